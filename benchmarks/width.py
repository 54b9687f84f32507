"""Every task, on every kind of model, through every interface, at two sizes of input.

Prints a Markdown table. A cell is the seconds for a small input, then for one ten times as large.
Scripts and commands are whole processes; Python and HTTP have the model loaded and warm.
"""

import json
import random
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from common import arguments, script, timed

import nextword
from nextword.files import remove
from nextword.tasks.nbest import read_nbest
from nextword.tasks.rescore import Weights

NEXTWORD = [sys.executable, "-m", "nextword"]
INTERFACES = ("script", "command", "python", "http")
TRAINERS = {"rnn": "lm_rnn", "ngram": "lm_ngram", "counts": "lm_count"}
EXPORTS = {"rnn": "onnx", "ngram": "onnx", "counts": "arpa"}
KINDS = (*TRAINERS, "arpa", "mixture", "onnx")
LINES = 30  # in a small input


class Task(NamedTuple):
    """A script's or the command's arguments, a call on a loaded model, and HTTP requests."""

    script: list | None = None
    command: list | None = None
    python: Callable[[nextword.LanguageModel], object] | None = None
    http: tuple[str, list[dict]] | None = None


def make_models() -> None:
    """The defaults, trained on the Penn Treebank."""
    recipes = {
        "rnn": script("lm_rnn.py"),
        "ngram": script("lm_ngram.py"),
        "counts": script("lm_count.py"),
        "arpa": [*NEXTWORD, "export", "counts", "--format", "arpa"],
        "mixture": [*NEXTWORD, "mix", "rnn", "counts", "--cache", "--tune", "data/ptb.valid.txt"],
        "onnx": [*NEXTWORD, "export", "rnn", "--format", "onnx"],
    }
    for kind, command in recipes.items():
        if not Path(kind).exists():
            timed([*command, "--out", kind])


def write(name: str, lines: list[str]) -> str:
    Path(name).write_text("".join(line + "\n" for line in lines))
    return name


def tasks(kind: str, size: int) -> Iterator[tuple[str, Task]]:
    """`size` is 1 or 10. The input is test text, which nothing was tuned on."""
    lines = Path("data/ptb.test.txt").read_text().splitlines()[: LINES * size]
    text, words, rng = write("text.txt", lines), " ".join(lines).split(), random.Random(0)
    # A request holds 20,000 characters at most.
    parts = [{"text": "\n".join(lines[at : at + 100])} for at in range(0, len(lines), 100)]
    prompt, length, top = " ".join(words[: 20 * size]), 20 * size, 10 * size

    yield (
        "predict",
        Task(
            ["infer.py", "--model", kind, prompt],
            ["predict", kind, prompt],
            lambda model: model.predict(prompt),
            ("predict", [{"text": prompt}]),
        ),
    )
    typed = prompt + " th"
    complete = Task(None, ["complete", kind, typed], lambda model: model.session().complete(typed))
    yield "complete", complete._replace(http=("complete", [{"text": typed}]))
    for name, beam in (("generate", {}), ("beam search", {"beam_size": 5})):
        how = {"seed": 1, "min_length": length, "max_length": length} | beam
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in how.items()]
        starts = write("starts.txt", [" ".join(line.split()[:3]) for line in lines[: 2 * size]])
        infer = ["infer.py", "--model", kind, "--beam-size", 5, "--input", starts]
        yield (
            name,
            Task(
                infer if beam else None,
                ["generate", kind, "the", *flags],
                lambda model, how=how: model.generate("the", **how),
                ("generate", [how | {"prompt": "the"}]),
            ),
        )
    score = Task(None, ["score", kind, text], lambda model: list(model.score_lines(lines)))
    yield "score", score._replace(http=("score", parts))
    yield "eval", Task(None, ["eval", kind, text], lambda model: model.eval(lines))
    stream = ["eval", kind, text, "--stream"]
    yield "eval --stream", Task(None, stream, lambda model: model.eval(lines, stream=True))

    yield "filter", Task(None, ["filter", kind, text, "--keep", 0.5, "--out", "out"])

    hypotheses = []
    for number, own in enumerate(map(str.split, lines[::2])):
        for rank in range(10):  # each differs from the last by one word
            hypotheses.append(f"{number}\t{rank}\t{-rank}\t{' '.join(own)}")
            own[rng.randrange(len(own))] = rng.choice(words)
    nbest, weights = read_nbest(write("nbest.tsv", hypotheses)), Weights(0.5, 0, 0)
    Path("weights.json").write_text(json.dumps(weights._asdict()))
    rescore = ["rescore", kind, "nbest.tsv", "--weights", "weights.json"]
    yield "rescore", Task(None, rescore, lambda model: model.rescore(nbest, weights))
    check = Task(None, ["check", kind, text], lambda model: model.check("\n".join(lines)))
    yield "check", check._replace(http=("check", parts))

    if kind not in ("counts", "arpa"):
        similar = ["similar", kind, "bank", "--top", top]
        request = "similar", [{"word": "bank", "top": top}]
        yield "similar", Task(None, similar, lambda model: model.similar("bank", top), request)
    if kind != "mixture":
        mix = ["mix", kind, "counts", "--cache", "--tune", text, "--out", "out"]
        yield "mix", Task(None, mix, lambda _: nextword.mix(mix[1:3], text, "out", cache=True))
    if size == 1:  # these have no input but the model
        yield "info", Task(None, ["info", kind], lambda model: model.info())
        if kind in EXPORTS:
            yield "export", Task(None, ["export", kind, "--format", EXPORTS[kind], "--out", "out"])
    if kind in TRAINERS:
        training = Path("data/ptb.train.txt").read_text().splitlines()[: 10 * LINES * size]
        module, corpus = __import__(TRAINERS[kind]), write("train.txt", training)
        train = [f"{TRAINERS[kind]}.py", "--train", corpus, "--out", "out"]
        yield (
            "train",
            Task(train, None, lambda _: module.train(module.Settings(train=corpus, out="out"))),
        )


def post(address: str, route: str, bodies: list[dict]) -> None:
    for body in bodies:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{address}api/{route}", json.dumps(body).encode(), headers
        )
        urllib.request.urlopen(request).read()


def seconds(call: Callable[[], Any]) -> float:
    """The least of as many runs as begin within a third of a second."""
    runs: list[float] = []
    while sum(runs) < 1 / 3:
        remove(Path("out"))
        began = time.perf_counter()
        call()
        runs.append(time.perf_counter() - began)
    return min(runs)


def measure(kind: str, address: str, only: list[str]) -> None:
    model, cells = nextword.load(kind), {}
    for bring_up in (
        model.predict,
        model.check,
        lambda text: post(address, "check", [{"text": text}]),
    ):
        bring_up("the frist call loads what it needs")
    run = {
        "script": lambda arguments: timed(script(*arguments)),
        "command": lambda arguments: timed([*NEXTWORD, *arguments]),
        "python": lambda call: call(model),
        "http": lambda request: post(address, *request),
    }
    for size in (1, 10):
        for name, task in tasks(kind, size):
            for interface, way in zip(INTERFACES, task, strict=True):
                if way and (name in only or not only):
                    took = seconds(lambda interface=interface, way=way: run[interface](way))
                    cells.setdefault(name, {}).setdefault(interface, []).append(f"{took:.2g}")
    for name, row in cells.items():
        shown = (", ".join(format(float(s), "g") for s in row.get(i, ())) for i in INTERFACES)
        print(f"| {kind} | {name} | {' | '.join(shown)} |", flush=True)


def main() -> None:
    flags = arguments(__doc__, kinds=KINDS, tasks=())
    make_models()
    print("| Model | Task | Script | Command | Python | HTTP |\n|---|---|---|---|---|---|")
    for kind in flags.kinds:
        serve = [*NEXTWORD, "serve", kind, "--port", "0"]
        with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
            try:
                measure(kind, server.stderr.readline().split()[-1], flags.tasks)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()

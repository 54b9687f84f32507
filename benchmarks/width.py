"""Every task, on every kind of model, through every interface, at two sizes of input.

Prints a Markdown table. A cell is the seconds for a small input, then for one ten times as large.
Scripts and commands are whole processes; Python and HTTP have the model loaded and warm.
"""

import functools
import json
import random
import string
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from common import arguments, script, timed

import nextword
from nextword.files import remove
from nextword.tasks.nbest import read_nbest
from nextword.tasks.rescore import Weights

NEXTWORD = [sys.executable, "-m", "nextword"]
TRAINERS = {"rnn": "lm_rnn", "ngram": "lm_ngram", "counts": "lm_count"}
EXPORTS = {"rnn": "onnx", "ngram": "onnx", "counts": "arpa"}
KINDS = (*TRAINERS, "arpa", "mixture", "onnx")
COUNT_KINDS = ("counts", "arpa")
LINES = 30  # in a small input
LEAST_SECONDS = 0.1  # for which a quick task is repeated
MOST_RUNS = 20
LABELS = ["<blank>", " ", *string.ascii_lowercase]


class Task(NamedTuple):
    """The command's arguments, a call, an HTTP route with its bodies, and a script's arguments."""

    command: list | None = None
    python: Callable[[], object] | None = None
    http: tuple[str, list[dict]] | None = None
    script: list | None = None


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


def write_nbest(lines: list[str]) -> str:
    """Ten hypotheses for each line, of which each differs from the last by one word."""
    rows, words, rng = [], " ".join(lines).split(), random.Random(0)
    for number, own in enumerate(map(str.split, lines)):
        for rank in range(10):
            rows.append(f"{number}\t{rank}\t{-rank}\t{' '.join(own)}")
            own[rng.randrange(len(own))] = rng.choice(words)
    return write("nbest.tsv", rows)


def made_up_logits(lines: list[str]) -> dict[str, np.ndarray]:
    """A noisy frame for each letter, and then one for a blank."""
    logits, rng = {}, np.random.default_rng(0)
    for number, line in enumerate(lines):
        columns = [at for c in line.strip() if c in LABELS for at in (LABELS.index(c), 0)]
        logits[str(number)] = rng.normal(14 * np.eye(len(LABELS))[columns], 2).astype("f")
    return logits


def tasks(kind: str, model: nextword.LanguageModel, size: int, session: str) -> dict[str, Task]:
    """`size` is 1 or 10. The input is test text, which nothing was tuned on."""
    lines = Path("data/ptb.test.txt").read_text().splitlines()[: LINES * size]
    file, text = write("text.txt", lines), "\n".join(lines)
    # A request holds 20,000 characters at most.
    parts = [{"text": "\n".join(lines[at : at + 100])} for at in range(0, len(lines), 100)]
    prompt, top = " ".join(text.split()[: 20 * size]), 10 * size
    typed = prompt + " th"
    starts = write("starts.txt", [" ".join(line.split()[:3]) for line in lines[: 2 * size]])
    nbest, weights = read_nbest(write_nbest(lines[::2])), Weights(0.5, 0, 0)
    write("weights.json", [json.dumps(weights._asdict())])
    logits, decoder = made_up_logits(lines[::10]), model.decoder(LABELS)
    np.savez("logits.npz", **logits)
    write("labels.json", [json.dumps(LABELS)])

    def generation(**how: int) -> Task:
        how |= {"seed": 1, "min_length": 20 * size, "max_length": 20 * size}
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in how.items()]
        return Task(
            ["generate", kind, "the", *flags],
            lambda: model.generate("the", **how),
            ("generate", [how | {"prompt": "the"}]),
        )

    found = {
        "predict": Task(
            ["predict", kind, prompt],
            lambda: model.predict(prompt),
            ("predict", [{"text": prompt}]),
            ["infer.py", "--model", kind, prompt],
        ),
        "complete": Task(
            ["complete", kind, typed],
            lambda: model.session().complete(typed),
            ("complete", [{"text": typed}]),
        ),
        "learn": Task(
            ["learn", kind, file, "--profile", "out"],
            lambda: model.session().learn(text),
            ("learn", [{"session": session, "text": text}]),
        ),
        "generate": generation(),
        "beam search": generation(beam_size=5)._replace(
            script=["infer.py", "--model", kind, "--beam-size", 5, "--input", starts]
        ),
        "score": Task(["score", kind, file], lambda: [*model.score_lines(lines)], ("score", parts)),
        "surprise": Task(http=("surprise", parts)),
        "eval": Task(["eval", kind, file], lambda: model.eval(lines)),
        "eval --stream": Task(["eval", kind, file, "--stream"], lambda: model.eval(lines, True)),
        "filter": Task(["filter", kind, file, "--keep", 0.5, "--out", "out"]),
        "rescore": Task(
            ["rescore", kind, "nbest.tsv", "--weights", "weights.json"],
            lambda: model.rescore(nbest, weights),
        ),
        "decode": Task(
            ["decode", kind, "logits.npz", "--labels", "labels.json"],
            lambda: decoder.decode_batch(logits),
        ),
        "check": Task(["check", kind, file], lambda: model.check(text), ("check", parts)),
    }
    remove(Path("profile"))
    user = model.session("profile")
    user.learn(text)
    found["forget"] = Task(  # a word that is absent, so that every run searches the same text
        ["forget", kind, "aardvark", "--profile", "profile"], lambda: user.forget("aardvark")
    )
    if kind not in COUNT_KINDS:
        found["similar"] = Task(
            ["similar", kind, "bank", "--top", top],
            lambda: model.similar("bank", top),
            ("similar", [{"word": "bank", "top": top}]),
        )
    if kind != "mixture":
        found["mix"] = Task(
            ["mix", kind, "counts", "--cache", "--tune", file, "--out", "out"],
            lambda: nextword.mix([kind, "counts"], file, "out", cache=True),
        )
    if kind in TRAINERS:
        training = Path("data/ptb.train.txt").read_text().splitlines()[: 10 * LINES * size]
        module, corpus = __import__(TRAINERS[kind]), write("train.txt", training)
        found["train"] = Task(
            python=lambda: module.train(module.Settings(train=corpus, out="out")),
            script=[f"{TRAINERS[kind]}.py", "--train", corpus, "--out", "out"],
        )
    if size == 1:  # these have no input but the model
        found["info"] = Task(["info", kind], model.info)
        if kind in EXPORTS:
            found["export"] = Task(["export", kind, "--format", EXPORTS[kind], "--out", "out"])
        if kind in COUNT_KINDS:
            found["compress"] = Task(
                ["compress", kind, "--max-size", "1MB", "--out", "out"],
                lambda: nextword.compress(kind, "out", max_size="1MB"),
            )
    return found


def post(address: str, route: str, bodies: list[dict]) -> bytes:
    """The answer to the last of `bodies`."""
    for body in bodies:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"{address}api/{route}", json.dumps(body).encode(), headers
        )
        answer = urllib.request.urlopen(request).read()
    return answer


def seconds(call: Callable[[], Any]) -> float:
    """The least of a few runs."""
    runs: list[float] = []
    while sum(runs) < LEAST_SECONDS and len(runs) < MOST_RUNS:
        remove(Path("out"))
        began = time.perf_counter()
        call()
        runs.append(time.perf_counter() - began)
    return min(runs)


def measure(kind: str, address: str, only: list[str]) -> None:
    model, cells = nextword.load(kind), {}
    first = "the frist call loads what it needs"
    model.predict(first)
    model.check(first)
    post(address, "check", [{"text": first}])
    session = json.loads(post(address, "sessions", [{}]))["session"]
    interfaces = {
        "script": lambda arguments: timed(script(*arguments)),
        "command": lambda arguments: timed([*NEXTWORD, *arguments]),
        "python": lambda call: call(),
        "http": lambda request: post(address, *request),
    }
    for size in (1, 10):
        for name, task in tasks(kind, model, size, session).items():
            for interface, run in interfaces.items():
                if (way := getattr(task, interface)) and (name in only or not only):
                    took = float(f"{seconds(functools.partial(run, way)):.2g}")
                    cells.setdefault(name, {}).setdefault(interface, []).append(f"{took:g}")
    for name, row in cells.items():
        shown = (", ".join(row.get(interface, ())) for interface in interfaces)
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

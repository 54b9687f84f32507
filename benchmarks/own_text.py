"""Training on other text with no flag but --train: quality, start-up, scale and being killed."""

import json
import lzma
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
from common import arguments, cold, report, script, timed

import data_util
from nextword.counts.build import estimate
from nextword.models.base import Sequences
from nextword.models.counts import CountModel
from nextword.store.load import open_model

TEXTS = {
    "shakespeare.txt": 3,
    "prose/treasure_island.txt": 3,
    "zh/songci.txt": 3,
    "zh/gsd_dev.txt": 1,
}


def quality(data: Path, work: Path) -> None:
    """Every twentieth run of 20 lines is kept from both models, and from every choice."""
    for name, order in TEXTS.items():
        how = cold(work)
        train, test, out = (Path(how["cwd"], part) for part in ("train.txt", "test.txt", "model"))
        lines = [line for line in (data / name).read_text("utf-8-sig").split("\n") if line.strip()]
        for path, held in ((train, False), (test, True)):
            own = (line + "\n" for n, line in enumerate(lines) if (n // 20 % 20 == 10) == held)
            path.write_text("".join(own), "utf-8")
        run = timed(script("lm_rnn.py", "--train", train, "--out", out), **how)
        # Kneser-Ney gets the same vocabulary, and also the text that the network held out.
        vocab = next(out.glob("pass-*/vocab.txt"))
        settings = data_util.DataSettings(train=train, test=test, vocab_file=vocab)
        corpus = data_util.load_corpus(settings, neural=False)
        counts = CountModel(
            corpus.vocab, corpus.tokenizer, estimate(corpus.train, corpus.vocab, order)[0]
        )
        sentences, known = (
            Sequences.sentences(corpus.test, corpus.vocab.eos),
            corpus.test != corpus.vocab.unk,
        )
        report(f"{name}, by {corpus.tokenizer}", f"{run.seconds:.0f} s")
        for label, model in (
            ("recurrent", open_model(out)),
            (f"Kneser-Ney, order {order}", counts),
        ):
            costs = -model.logprobs(sentences)
            both = np.exp(costs.mean()), np.exp(costs[known].mean())
            report(f"  {label}", "perplexity {:.1f}, without unknown words {:.1f}".format(*both))


def watch(flags: list, how: dict, lines: int) -> tuple[float, int, float]:
    """Seconds to the first step; then tokens/s and peak megabytes, some log lines later."""
    began, first = time.perf_counter(), 0.0
    with subprocess.Popen(
        script("lm_rnn.py", *flags), stderr=subprocess.PIPE, text=True, **how
    ) as run:
        steps = (line for line in run.stderr if line.startswith("step"))
        for _, line in zip(range(lines), steps, strict=False):
            first = first or time.perf_counter() - began
            speed = int(re.search(r"([\d,]+) tokens/s", line)[1].replace(",", ""))
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())[1]
        run.kill()
    return first, speed, int(peak) / 1000


def scale(data: Path, work: Path) -> None:
    novels, tenfold = data / "speech/novels.txt.xz", work / "tenfold.txt"
    tenfold.write_bytes(lzma.decompress(novels.read_bytes()) * 10)
    for label, path in (("novels", novels), ("ten times the novels", tenfold)):
        how = cold(work)
        for run, lines in (("first", 1), ("second", 3)):
            first, speed, peak = watch(["--train", path], how, lines)
            report(f"{label}, {run} run", f"first step after {first:.1f} s, {peak:.0f} MB")
        report("  with 50,000 words", f"{speed:,} tokens/s")
        shutil.rmtree(how["cwd"])
    tenfold.unlink()
    report("The same network on PTB", f"{watch(['--hidden', 256], cold(work), 3)[1]:,} tokens/s")


def kills(data: Path, work: Path) -> None:
    """Each run is killed at a random moment, then checked and resumed to its end."""
    how, rng = cold(work), random.Random(0)
    command = script("lm_rnn.py", "--train", data / "zh/gsd_dev.txt", "--hidden", 32, "--out")
    whole = timed([*command, "whole"], **how)

    def weights(name: str) -> bytes:
        last = json.loads(Path(how["cwd"], name, "run.json").read_text())["passes"][-1]["name"]
        return Path(how["cwd"], name, last, "step.pdiparams").read_bytes()

    killed = loaded = same = 0
    for attempt in range(100):
        quiet = dict(stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with subprocess.Popen([*command, str(attempt)], **quiet, **how) as run:
            time.sleep(rng.uniform(0.3, 0.9) * whole.seconds)
            run.kill()
        if run.returncode == -signal.SIGKILL:
            loaded += len([open_model(p) for p in Path(how["cwd"], str(attempt)).glob("pass-*")])
            timed([*command, attempt, "--resume"], **how)
            killed, same = killed + 1, same + (weights(str(attempt)) == weights("whole"))
        if killed == 20:
            break
    report(
        f"Killed {killed} times", f"all {loaded} passes loaded; {same} resumed to the same weights"
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, scale, kills)}
    flags = arguments(__doc__, data="the folder of data sets", parts=tuple(parts))
    for name in flags.parts:
        parts[name](flags.data, flags.work)

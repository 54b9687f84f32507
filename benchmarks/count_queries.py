"""Scoring with a 5-gram model on one core, beside KenLM's probing hash tables."""

import os
import statistics
import sys
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, medians, report, script, timed

import nextword
from nextword import kenlm as ours


def scan(model: kenlm.Model, words: list[str], context: str) -> list[str]:
    """KenLM has no call for the likeliest next words, so its users try them all."""
    state, after = kenlm.State(), kenlm.State()
    model.BeginSentenceWrite(state)
    for word in context.split():
        model.BaseScore(state, word, after)
        state, after = after, state
    scores = np.array([model.BaseScore(state, word, after) for word in words])
    return [words[id] for id in np.argpartition(-scores, 10)[:10]]


def start_up(name: str, line: str) -> None:
    clock = (
        f"import nextword, timeit; print(timeit.timeit(lambda: nextword.load({name!r}), number=1))"
    )
    opening = [float(timed([sys.executable, "-c", clock]).output) for _ in range(3)]
    report("  opening, in a new process", f"{statistics.median(opening):.3f} s")
    for call in ("predict", "score"):
        code = f"import nextword; nextword.load({name!r}).{call}({line!r})"
        seconds = statistics.median(timed([sys.executable, "-c", code]).seconds for _ in range(3))
        report(f"  process start to first {call}", f"{seconds:.2f} s")


def main() -> None:
    flags = arguments(
        __doc__,
        train="a sentence a line, with spaces between words",
        test="the lines to score",
        kenlm="holds lmplz and build_binary",
    )
    name = flags.train.stem
    if not Path(f"{name}.bin").exists():
        timed(
            [flags.kenlm / "lmplz", "-o", 5, "-S", "2G", "--text", flags.train, "--arpa", "lm.arpa"]
        )
        timed([flags.kenlm / "build_binary", "lm.arpa", f"{name}.bin"])
        Path("lm.arpa").unlink()
    if not Path(name).exists():
        how = "--tokenizer", "space", "--unwrap", "no", "--out", name
        timed(script("lm_count.py", "--train", flags.train, *how))
    if not Path(f"{name}-8bit").exists():
        nextword.compress(name, f"{name}-8bit", valid=flags.test)

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    lines = flags.test.read_text("utf-8").splitlines()
    tokens, theirs = sum(len(line.split()) + 1 for line in lines), kenlm.Model(f"{name}.bin")
    expected = np.array([theirs.score(line) for line in lines])
    for folder in (name, f"{name}-8bit"):
        model = ours.Model(folder)
        report(folder, "")
        calls = {
            "a list of lines": lambda model=model: model.score_lines(lines),
            "one sentence a call": lambda model=model: [model.score(line) for line in lines],
        }
        for label, call in calls.items():  # the sides take turns, so neither finds a warm cache
            peer, own = medians(lambda: [theirs.score(line) for line in lines], call, rounds=15)
            speeds = f"{tokens / own / 1e6:.1f} against {tokens / peer / 1e6:.1f} M tokens/s"
            report(f"  {label}", f"{speeds}, {peer / own:.2f} times")
        difference = np.abs(model.score_lines(lines) - expected).max()
        report("  largest difference in a line's log10 score", f"{difference:.1e}")
        start_up(folder, " ".join(lines[0].split()[:8]))

    model, contexts = nextword.load(name), [" ".join(line.split()[:4]) for line in lines[:3]]
    words = model.core.vocab.words
    peer, own = medians(
        lambda: [scan(theirs, words, context) for context in contexts],
        lambda: [model.predict(context, 10) for context in contexts],
        rounds=3,
    )
    report("Exact top 10", f"{own / len(contexts) * 1e3:.2f} ms, {peer / own:.0f} times a scan")


if __name__ == "__main__":
    main()

"""The models that the rescoring, proofreading and vector benchmarks share, trained once."""

import lzma
from pathlib import Path

from common import report, script, timed

import nextword

AGAIN = ["--learning-rate", 0.0012, "--table-rate", 0.06, "--seed", 2]  # for a second pass
HELD_OUT = 6000  # the last lines: a third to mix on, a third to tune on, a third to test on


def prepare(data: Path) -> list[str]:
    """Train what the working folder lacks. Returns the held-out lines."""
    lines = lzma.decompress((data / "speech/novels.txt.xz").read_bytes()).decode().splitlines()
    if not Path("novels.txt").exists():
        Path("novels.txt").write_text("\n".join(lines[:-HELD_OUT]) + "\n")
    recipes = {
        "novels-count": ["lm_count.py"],
        "novels-rnn": ["lm_rnn.py", "--hidden", 512, "--samples", 500, "--hashed-order", 1],
        "novels-rnn2": ["lm_rnn.py", "--init-from", "novels-rnn", "--samples", 500, *AGAIN],
    }
    for out, command in recipes.items():
        if not Path(out).exists():
            run = timed(script(*command, "--train", "novels.txt", "--out", out))
            report(f"Trained {out}", f"{run.seconds:.0f} s, {run.megabytes:.0f} MB")
    if not Path("novels-mix").exists():
        Path("novels-tune.txt").write_text("\n".join(lines[-HELD_OUT:][:2000]))
        nextword.mix(["novels-rnn", "novels-count"], "novels-tune.txt", "novels-mix")
    return lines[-HELD_OUT:]

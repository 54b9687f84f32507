"""The best preset on the Penn Treebank: alone, then mixed with Kneser-Ney and a cache."""

from pathlib import Path

from common import arguments, report, script, timed

import nextword
from nextword.text.ptb import ptb_file

if __name__ == "__main__":
    arguments(__doc__)
    for out, command in {"best": ["lm_rnn.py", "--preset", "best"], "kn": ["lm_count.py"]}.items():
        if not Path(out).exists():
            run = timed(script(*command, "--out", out))
            report(f"Trained {out}", f"{run.seconds / 60:.1f} min, {run.megabytes:.0f} MB")
    for out, cache in (("best+kn", False), ("best+kn+cache", True)):
        how = dict(cache=cache, stream=True, overwrite=True)
        facts = nextword.mix(["best", "kn"], ptb_file("valid"), out, **how)
        report(out, f"{facts['weights']}, {facts['cache']}, {facts['scores']}")
    for name in ("best", "best+kn", "best+kn+cache"):
        result = nextword.load(name).eval(Path(ptb_file("test")).read_text(), stream=True)
        report(f"{name}, test, stream", f"{result.perplexity:.2f}")

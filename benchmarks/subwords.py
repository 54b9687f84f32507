"""Subwords beside words: bits per character and training time, with default settings."""

import json
import sys

from common import arguments, cold, report, script, timed

flags = arguments(
    __doc__,
    train="text to train on",
    held_out="other text of the same kind, to score",
    scripts=("lm_count.py", "lm_rnn.py"),
    tokenizers=("words", "subword"),
)
for name in flags.scripts:
    for tokenizer in flags.tokenizers:
        out = flags.work / f"{name.removesuffix('.py')}-{tokenizer}"
        options = ["--train", flags.train, "--tokenizer", tokenizer, "--out", out, "--overwrite"]
        run = timed(script(name, *options), **cold(flags.work))
        evaluation = [sys.executable, "-m", "nextword", "eval", out, flags.held_out, "--json"]
        result = json.loads(timed(evaluation).output)
        report(
            f"{name}, {tokenizer}",
            f"{result['bits_per_character']:.3f} bits per character, "
            f"{result['oov'] / result['tokens']:.1%} unknown, {run.seconds:.1f} s",
        )

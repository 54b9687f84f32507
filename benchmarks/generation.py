"""The cost of whole words from a subword model, and the memory of a wide beam."""

import statistics
import sys
import time

import numpy as np
from common import arguments, report, script, timed

import nextword

flags = arguments(
    __doc__,
    words="a model with --tokenizer words",
    subwords="one with --tokenizer subword",
    text="plain text like theirs",
)
lines = [line.split() for line in flags.text.read_text("utf-8").splitlines()[:200]]
prompts = [" ".join(words[: len(words) // 2]) for words in lines]
for name in ("words", "subwords"):
    model = nextword.load(getattr(flags, name))
    seconds = []
    for prompt in prompts:
        context = model.context(prompt)
        began = time.perf_counter()
        model.predict(context, top=5)
        seconds.append(time.perf_counter() - began)
    median, first = statistics.median(seconds), seconds[0]
    report(f"predict, top 5, {name}", f"{median * 1e3:.2f} ms (the first: {first * 1e3:.0f} ms)")

# Random words are enough here, since memory depends only on the sizes.
ids = np.random.default_rng(0).permutation(400_000).reshape(-1, 10) % 200_000
with open("wide.txt", "w") as file:
    file.writelines(" ".join(f"w{id}" for id in row) + "\n" for row in ids)
timed(script("lm_count.py", "--train", "wide.txt", "--order", 2, "--out", "wide", "--overwrite"))
beam = ["generate", "wide", "--beam-size", 1000, "--min-length", 3, "--max-length", 3]
run = timed([sys.executable, "-m", "nextword", *beam])
report("Beam of 1,000 on 200,000 words, 3 steps", f"{run.megabytes:.0f} MB, {run.seconds:.1f} s")

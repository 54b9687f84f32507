"""lm_rnn.py --minutes on words, characters and subwords, beside a Transformer given that time.

The peer has one core, so to compare with it, hold the benchmark to one with `taskset -c 0`.
"""

import itertools
import json
import math
import os
from pathlib import Path

import numpy as np
from common import arguments, report, script, timed

import data_util
from nextword.options import flag

REUTERS_ARTICLES = dict(train=10_000, valid=100, test=150)  # 5 million words to train on
# Without these, glibc maps the peer's logits anew in each step, and page faults halve its speed.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 31)}


def shakespeare(data: Path) -> dict:
    """Every character is a token, as in nanoGPT, and the last tenth is the test text."""
    text = (data / "shakespeare.txt").read_text().replace(" ", "_").replace("\n", "|")
    cut = int(0.9 * len(text))
    Path("characters.train.txt").write_text(" ".join(text[:cut]))
    Path("characters.test.txt").write_text(" ".join(text[cut:]))
    return dict(train="characters.train.txt", test="characters.test.txt", tokenizer="space")


def reuters(data: Path) -> dict:
    with open(data / "reuters.jsonl") as file:
        articles = (line for line in file if "\\u0000" not in line)
        for split, count in REUTERS_ARTICLES.items():
            Path(f"reuters.{split}.jsonl").write_text("".join(itertools.islice(articles, count)))
    files = {split: f"reuters.{split}.jsonl" for split in REUTERS_ARTICLES}
    return files | dict(field="text", tokenizer="subword")


CORPORA = {"treebank": lambda data: {}, "shakespeare": shakespeare, "reuters": reuters}


def ours(name: str, settings: dict, minutes: str) -> None:
    flags = [f"{flag(key)}={value}" for key, value in settings.items()]
    out = Path(f"{name}-{minutes}")
    run = timed(script("lm_rnn.py", *flags, "--minutes", minutes, "--out", out, "--overwrite"))
    score = json.loads((out / "run.json").read_text())["scores"]["test"]["stream_perplexity"]
    result = f"{score:.2f} ({math.log(score):.3f} nats), {run.seconds / 60:.2f} min"
    report(f"{name}, --minutes {minutes}", result)


def transformer(name: str, settings: dict, minutes: str) -> None:
    corpus = data_util.load_corpus(data_util.DataSettings(**settings))
    splits = dict(train=corpus.train, valid=corpus.valid, test=corpus.test)
    np.savez(f"{name}.npz", words=len(corpus.vocab), **splits)
    command = script("benchmarks/torch_transformer.py", f"{name}.npz", minutes)
    peer = json.loads(timed(command, env=os.environ | KEEP_MEMORY).output)
    result = f"{peer['test']:.2f} ({math.log(peer['test']):.3f} nats), {peer['steps']:,} steps"
    report(f"{name}, Transformer, {minutes} min", result)


if __name__ == "__main__":
    sides = {"ours": ours, "transformer": transformer}
    flags = arguments(
        __doc__,
        data="the folder of data sets",
        corpora=tuple(CORPORA),
        minutes=("1", "5", "15"),
        sides=tuple(sides),
    )
    for minutes, name, side in itertools.product(flags.minutes, flags.corpora, flags.sides):
        sides[side](name, CORPORA[name](flags.data), minutes)

"""The three commands beside PyTorch's word language model example, on three corpora."""

import itertools
import json
import statistics
import sys
from pathlib import Path

import numpy as np
from common import arguments, cold, medians, report, script, timed

import data_util
from nextword.options import flag
from nextword.text.documents import Reader, read_prose
from nextword.text.ptb import ptb_file
from nextword.text.tokenizers import make_tokenizer

TOKENS = 1_000_000  # of each other corpus, a tenth of it for validation: the Treebank's size
VOCABULARY = dict(min_count=3, vocab_max_size=10_000)  # for both sides, on the other corpora
# The better of two libraries, since either may miss the processor's widest instructions.
PEAK = """
import numpy, timeit
from nextword.engine import paddle
square = numpy.ones((4096, 4096), "f")
runs = [timeit.repeat(lambda: a @ a, number=1) for a in (square, paddle.to_tensor(square))]
print(2 * 4096**3 / numpy.min(runs))
"""


def train(name: str, *flags: object) -> tuple[float, dict, dict]:
    how = cold(Path.cwd())
    run = timed(script(name, *flags), **how)
    [path] = Path(how["cwd"]).glob("models/*/run.json")
    record = json.loads(path.read_text())
    report(
        f"{name}, seed {record['settings']['seed']}", f"{run.seconds:.1f} s, {run.megabytes:.0f} MB"
    )
    for split, score in record["scores"].items():
        stream = (
            f", stream {score['stream_perplexity']:.1f}" if "stream_perplexity" in score else ""
        )
        report(f"  {split} perplexity", f"by sentence {score['perplexity']:.1f}{stream}")
    return run.seconds, record, how


def race(files: list, *flags: object) -> tuple[float, tuple[dict, ...], dict]:
    """The peer on tokenised `files`, then three seeds of lm_rnn.py with `flags`."""
    peer = timed(script("benchmarks/torch_example.py", *files))
    curve = [json.loads(line)["valid"] for line in peer.output.splitlines()]
    report("PyTorch example, six passes", f"{peer.seconds:.0f} s, {peer.megabytes:.0f} MB")
    report("  validation perplexity, stream", " ".join(f"{score:.1f}" for score in curve))
    runs = [train("lm_rnn.py", "--seed", seed, *flags) for seed in (1, 2, 3)]
    seconds, records, folders = zip(*runs, strict=True)
    reached = sum(r["scores"]["validation"]["stream_perplexity"] <= min(curve) for r in records)
    ratio = peer.seconds / statistics.median(seconds)
    report("lm_rnn.py, median", f"{ratio:.1f} times as fast; {reached} of 3 as good as the peer")
    if not reached:
        passes = records[0]["settings"]["passes"] + 1
        longer = train("lm_rnn.py", "--passes", passes, *flags)[0]
        report(f"lm_rnn.py --passes {passes}", f"{peer.seconds / longer:.1f} times as fast")
    return peer.seconds, records, folders[0]


def operations_per_token(settings: dict) -> float:
    """In the default network's matrix products: one forward and two backward for each weight."""
    import lm_rnn
    from nextword.training.sampler import Sampler

    s = lm_rnn.Settings(**settings)
    corpus, rng = data_util.load_corpus(s), np.random.default_rng(0)
    batches = data_util.train_data(corpus, s.layout, s.batch_size, s.window, passage=s.passage)
    sampler = Sampler(batches.counts, s.samples)
    candidates = np.mean([len(sampler(b, b, rng).candidates) for b in batches.read(0, 0)])
    inputs = s.embedding + s.hashed_embedding
    return 3 * 2 * (3 * s.hidden * (inputs + s.hidden) + candidates * s.embedding)


def treebank() -> None:
    peer, records, folder = race([ptb_file("train"), ptb_file("valid")])
    report("lm_ngram.py", f"{peer / train('lm_ngram.py')[0]:.1f} times as fast")

    port = json.loads(timed(script("benchmarks/torch_recipe.py"), **cold(Path.cwd())).output)
    ours = statistics.median(record["passes"][-1]["tokens_per_second"] for record in records)
    theirs = port["tokens_per_second"]
    report("Our recipe in PyTorch", f"{theirs:,.0f} tokens/s, validation {port['valid']:.1f}")
    report("Our recipe in Paddle", f"{ours:,.0f} tokens/s, {ours / theirs:.2f} times as many")

    infer, paddle = medians(
        lambda: timed(script("infer.py", "among", "a", "group", "of"), **folder),
        lambda: timed([sys.executable, "-c", "import paddle"]),
        rounds=5,
    )
    report("infer.py", f"{infer:.2f} s, {infer - paddle:+.2f} s on importing Paddle")

    peak = float(timed([sys.executable, "-c", PEAK]).output)
    used = ours * operations_per_token(records[0]["settings"])
    report("Matrix products", f"{used / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s, {used / peak:.0%}")


def other(name: str, files: list[Path], field: str | None, tokenizer: str) -> None:
    """We read the raw text. The peer is handed it tokenised, with the same vocabulary."""
    prose = read_prose(list(map(str, files)), Reader("utf-8", field))
    tokens, lines, ends = make_tokenizer(tokenizer).tokens, [], [0]
    for line in filter(str.strip, itertools.chain.from_iterable(map(str.splitlines, prose))):
        lines.append(line)
        ends.append(ends[-1] + len(tokens(line)) + 1)
        if ends[-1] >= TOKENS:
            break
    cut = np.searchsorted(ends, 0.9 * TOKENS)
    raw = {split: Path(f"{name}.{split}.txt").resolve() for split in ("train", "valid")}
    raw["train"].write_text("\n".join(lines[:cut]), "utf-8")
    raw["valid"].write_text("\n".join(lines[cut:]), "utf-8")
    corpus = data_util.load_corpus(data_util.DataSettings(**raw, **VOCABULARY))
    print(f"\n{name}\n{corpus.describe()}")
    files = [path.with_suffix(".tokens") for path in raw.values()]
    for path, ids in zip(files, (corpus.train, corpus.valid), strict=True):
        path.write_text(" ".join(corpus.vocab.decode(ids)).replace("<eos>", "\n"), "utf-8")
    race(files, *(f"{flag(name)}={value}" for name, value in (raw | VOCABULARY).items()))


if __name__ == "__main__":
    flags = arguments(
        __doc__, data="the folder of data sets", corpora=("treebank", "court", "zh-news")
    )
    if "treebank" in flags.corpora:
        treebank()
    if "court" in flags.corpora:
        other("court", [flags.data / "court.jsonl"], "text", "words")
    if "zh-news" in flags.corpora:
        other("zh-news", sorted(flags.data.glob("zh-news/*.md")), None, "char")

"""`nextword filter`: what it keeps, its speed beside sentencepiece and kenlm, and its memory.
Also how soon training starts from JSON Lines and from plain text."""

import base64
import collections
import itertools
import json
import random
import string
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from common import arguments, cold, report, script, timed

flags = arguments(
    __doc__,
    corpora="a folder with mail.{train,dev}.jsonl, reuters.jsonl, court.jsonl and novels/",
    kenlm="the folder that has KenLM's lmplz and build_binary",
    parts=("quality", "speed", "memory", "start"),
)
rng = random.Random(0)


def texts(name: str) -> Iterator[str]:
    with open(flags.corpora / name, encoding="utf-8") as file:
        yield from (json.loads(line)["text"] for line in file)


def excerpts(source: Iterator[str], lengths: list[int]) -> Iterator[str]:
    """Runs of lines about as long as the e-mails, so that length gives nothing away."""
    for text in source:
        lines = (line for line in text.split("\n") if line.strip())
        for excerpt in lines:
            wanted = rng.choice(lengths)
            while len(excerpt) < wanted and (line := next(lines, None)):
                excerpt += "\n" + line
            yield excerpt


def junk(length: int) -> str:
    """Generated: gibberish, base64, numbers, repetition, links, Chinese characters or nothing."""

    def word() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9)))

    makers = [
        lambda: " ".join(word() for _ in range(length // 6 + 1)),
        lambda: base64.b64encode(rng.randbytes(length)).decode(),
        lambda: " ".join(str(rng.randrange(10**5)) for _ in range(length // 6 + 1)),
        lambda: rng.choice(["the ", "Thanks ", "- ", "=", "!", "click here "]) * (length // 4 + 9),
        lambda: "\n".join(f"http://www.{word()}.com/{word()}" for _ in range(length // 30 + 1)),
        lambda: "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(length // 3 + 1)),
        lambda: rng.choice(["", " \n", "<unk> " * 40]),
    ]
    return rng.choice(makers)()


def write(name: str, documents: Iterator[tuple[str, str]], size: float = 1e12) -> None:
    with open(name, "w", encoding="utf-8") as file:
        for source, text in documents:
            size -= file.write(json.dumps({"source": source, "text": text}) + "\n")
            if size < 0:
                break


def make_pools() -> None:
    mails = list(texts("mail.dev.jsonl"))
    count, lengths = len(mails), [len(mail) for mail in mails]
    novels = (path.read_text("utf-8") for path in sorted((flags.corpora / "novels").iterdir()))
    others = {
        "reuters": itertools.islice(texts("reuters.jsonl"), 0, None, 20),
        "court": itertools.islice(excerpts(texts("court.jsonl"), lengths), 0, None, 40),
        "novels": itertools.islice(excerpts(novels, lengths), 0, None, 20),
        "junk": (junk(rng.choice(lengths)) for _ in itertools.count()),
    }
    pool, general = [("mail", mail) for mail in mails], []
    for name, source in others.items():
        taken = [(name, text) for text in itertools.islice(source, 2 * count)]
        pool += taken[::2]
        general += taken[1::2] if name != "junk" else []
    rng.shuffle(pool)
    write("pool.jsonl", iter(pool))
    write("general.jsonl", iter(general))
    for megabytes in (70, 700):
        long = zip(texts("reuters.jsonl"), excerpts(texts("court.jsonl"), lengths), strict=False)
        mixed = itertools.chain(pool, (("large", text) for pair in long for text in pair))
        write(f"pool-{megabytes}.jsonl", itertools.cycle(mixed), megabytes * 1e6)


def train_peer() -> None:
    import sentencepiece

    lines = "\n".join(texts("mail.train.jsonl")).split("\n")
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_prefix="peer", vocab_size=8000, minloglevel=2
    )
    pieces = sentencepiece.SentencePieceProcessor(model_file="peer.model")
    text = "".join(" ".join(pieces.encode_as_pieces(line)) + "\n" for line in lines)
    Path("peer.txt").write_text(text, "utf-8")
    timed([flags.kenlm / "lmplz", *"-o 5 -S 500M --text peer.txt --arpa peer.arpa".split()])
    timed([flags.kenlm / "build_binary", "peer.arpa", "peer.bin"])


def model(text: Path | str, tokenizer: str) -> str:
    name = f"{Path(text).stem}-{tokenizer}"
    if not Path(name).exists():
        timed(script("lm_count.py", "--train", text, "--tokenizer", tokenizer, "--out", name))
    return name


def filtering(tokenizer: str, pool: Path | str, *more: object) -> list:
    mail = model(flags.corpora / "mail.train.jsonl", tokenizer)
    out = ["--out", "kept.jsonl", "--overwrite"]
    return [sys.executable, "-m", "nextword", "filter", mail, pool, *out, *more]


def peak_megabytes(command: list) -> float:
    """The most that the command and its workers hold at once, with shared pages counted once."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as own:
        while own.poll() is None:
            try:
                family = [psutil.Process(own.pid), *psutil.Process(own.pid).children()]
                peak = max(peak, sum(process.memory_full_info().pss for process in family))
            except psutil.Error:
                continue
            time.sleep(0.2)
    return peak / 1e6


if not Path("pool-700.jsonl").exists():
    make_pools()

for tokenizer in ("words", "subword"):
    if "quality" in flags.parts:
        for against, share in itertools.product((False, True), ("5%", "10%", "20%")):
            more = ["--against", model("general.jsonl", tokenizer)] if against else []
            timed(filtering(tokenizer, "pool.jsonl", "--keep", share, *more))
            with open("kept.jsonl", encoding="utf-8") as file:
                kept = collections.Counter(json.loads(line)["source"] for line in file)
            what = f"{tokenizer}, keep {share}{', --against' if against else ''}"
            report(what, f"{kept['mail'] / kept.total():.1%} e-mail: {dict(kept)}")

    if "speed" in flags.parts:
        if not Path("peer.bin").exists():
            train_peer()
        timed(filtering(tokenizer, "pool.jsonl", "--keep", "0.1"))  # fills Numba's cache
        for pool in (Path("pool-70.jsonl"), flags.corpora / "reuters.jsonl"):
            with open(pool, "rb") as lines:
                documents = sum(1 for _ in lines)
            peer = ["peer.model", "peer.bin", pool, "peer.jsonl", 0.1]
            theirs = timed(script("benchmarks/kenlm_filter.py", *peer)).seconds
            ours = timed(filtering(tokenizer, pool, "--keep", "0.1")).seconds
            rates = f"{documents / ours:,.0f} against {documents / theirs:,.0f}"
            report(f"{tokenizer}, {pool.name}, documents/s", f"{rates}: {theirs / ours:.2f} times")

if "memory" in flags.parts:
    for megabytes in (70, 700):
        peak = peak_megabytes(filtering("subword", f"pool-{megabytes}.jsonl", "--keep", "0.1"))
        report(f"subword, peak memory on {megabytes} MB", f"{peak:,.0f} MB")

if "start" in flags.parts:
    mail = list(texts("mail.train.jsonl"))
    cases = {
        "e-mails": mail,
        "e-mails, a line a record": "\n".join(mail).split("\n"),
        "Reuters, 30,000 articles": list(itertools.islice(texts("reuters.jsonl"), 30_000)),
    }
    for what, documents in cases.items():
        write("start.jsonl", (("start", text) for text in documents))
        Path("start.txt").write_text("\n".join(documents), "utf-8")
        plain, records = (
            min(timed(command, **cold(flags.work)).seconds for _ in range(2))
            for name in ("start.txt", "start.jsonl")
            for command in [script("data_util.py", "--train", flags.work / name)]
        )
        report(
            what, f"{records:.2f} s from JSONL, {plain:.2f} s plain: {records / plain:.2f} times"
        )

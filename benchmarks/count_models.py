"""Count models of order 5 beside KenLM, on the Penn Treebank and on the novels."""

import lzma
import shutil
import statistics
import sys
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, cold, medians, report, script, timed

import nextword
from nextword import kenlm as ours
from nextword.tasks.score import evaluate
from nextword.text.ptb import ptb_file


def build(text: Path, tools: Path, work: Path, rounds: int) -> None:
    lmplz = [tools / "lmplz", "-o", 5, "-S", "2G", "--text", text, "--arpa", "theirs.arpa"]
    commands = {
        "lmplz": lmplz,
        "build_binary": [tools / "build_binary", "theirs.arpa", "theirs.bin"],
        "lm_count.py": script(
            "lm_count.py", "--train", text, "--out", work / "ours", "--overwrite"
        ),
        "nextword-lmplz": [sys.executable, "-m", "nextword.lmplz", *lmplz[1:-1], "ours.arpa"],
    }
    runs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(timed(command, **(cold(work) if name == "lm_count.py" else {})))
    seconds = {name: statistics.median(run.seconds for run in own) for name, own in runs.items()}
    for name, own in runs.items():
        report(f"  {name}", f"{seconds[name]:.2f} s, {own[0].megabytes:.0f} MB")
    ratio = (seconds["lmplz"] + seconds["build_binary"]) / seconds["lm_count.py"]
    report("  text to model", f"{ratio:.1f} times sooner")
    report("  text to ARPA", f"{seconds['nextword-lmplz'] / seconds['lmplz']:.2f} of the time")
    sizes = sum(p.stat().st_size for p in Path("ours").iterdir()), Path("theirs.bin").stat().st_size
    report("  size", f"{sizes[0] / 1e6:.0f} MB against {sizes[1] / 1e6:.0f} MB")
    for name in ("ours.arpa", "theirs.arpa"):
        with open(name) as file:
            next(file)
            report(
                f"  n-grams in {name}",
                " ".join(next(file).split("=")[-1].strip() for _ in range(5)),
            )


def agree(lines: list[str], rounds: int) -> None:
    quiet = kenlm.Config()
    quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    readers = lambda name: kenlm.Model(name, quiet), ours.Model
    for name in ("ours.arpa", "theirs.arpa"):
        scores = []
        for read in readers:
            model = read(name)
            scores.append(np.array([s for line in lines for s, _, _ in model.full_scores(line)]))
            del model
        report(f"  largest log10 difference on {name}", f"{abs(scores[0] - scores[1]).max():.1e}")
    code = ("import kenlm; kenlm.Model", "import nextword; nextword.load")
    reads = [
        [timed([sys.executable, "-c", f"{c}('theirs.arpa')"]) for c in code] for _ in range(rounds)
    ]
    a, b = (statistics.median(run.seconds for run in own) for own in zip(*reads, strict=True))
    report(
        "  reading ARPA, whole process",
        f"{b:.2f} s against {a:.2f} s; {reads[0][1].megabytes:.0f} MB",
    )


def query(lines: list[str]) -> None:
    theirs, model, drop_in = kenlm.Model("theirs.bin"), nextword.load("ours"), ours.Model("ours")
    clock = "import nextword, timeit; print(timeit.timeit(lambda: nextword.load('ours'), number=1))"
    report(
        "  opening, in a new process", f"{float(timed([sys.executable, '-c', clock]).output):.3f} s"
    )
    first = "import nextword; nextword.load('ours').predict('')"
    report(
        "  process start to first prediction",
        f"{timed([sys.executable, '-c', first]).seconds:.2f} s",
    )
    tokens = sum(len(line.split()) + 1 for line in lines)
    a, b, c = medians(
        lambda: [theirs.score(line) for line in lines],
        lambda: drop_in.score_lines(lines),
        lambda: [drop_in.score(line) for line in lines],
        rounds=15,
    )
    report("  perplexity", f"{10 ** (-drop_in.score_lines(lines).sum() / tokens):.3f}")
    report("  KenLM, a list of lines", f"{tokens / a / 1e6:.1f} M tokens/s")
    report("  score_lines", f"{tokens / b / 1e6:.1f} M tokens/s, {a / b:.2f} times")
    report("  score, a sentence at a time", f"{tokens / c / 1e6:.1f} M tokens/s, {a / c:.2f} times")

    words = [word for word in model.core.vocab.words if word not in ("<unk>", "<eos>")]
    contexts = [" ".join(line.split()[:4]) for line in lines[:10]]

    def scan(context: str) -> list[str]:
        state, after = kenlm.State(), kenlm.State()
        theirs.BeginSentenceWrite(state)
        for word in context.split():
            theirs.BaseScore(state, word, after)
            state, after = after, state
        scores = np.array([theirs.BaseScore(state, word, after) for word in words])
        return [words[id] for id in np.argpartition(-scores, 10)[:10]]

    a, b = medians(
        lambda: list(map(scan, contexts)), lambda: [model.predict(c, 10) for c in contexts]
    )
    same = sum(len(set(scan(c)) & set(dict(model.predict(c, 10)))) for c in contexts)
    report("  top 10", f"{b * 100:.3f} ms, {a / b:.0f} times sooner; {same} of 100 words agree")


def mixtures(work: Path) -> None:
    for name in ("rnn", "count"):
        if not (work / f"ptb-{name}").exists():
            timed(script(f"lm_{name}.py", "--out", f"ptb-{name}"))
    lines = Path(ptb_file("test")).read_text().splitlines()

    def perplexity(path: str) -> float:
        core = nextword.load(path).core
        return evaluate(core, core.encode_lines(lines).ids, stream=True).perplexity

    alone = perplexity("ptb-rnn")
    report("Recurrent model, PTB test, stream", f"{alone:.1f}")
    for cache in (False, True):
        how = dict(cache=cache, stream=True, overwrite=True)
        nextword.mix(["ptb-rnn", "ptb-count"], ptb_file("valid"), "ptb-mix", **how)
        mixed = perplexity("ptb-mix")
        report(
            "  with Kneser-Ney" + " and the cache" * cache,
            f"{mixed:.1f}, {1 - mixed / alone:.1%} lower",
        )


def main() -> None:
    flags = arguments(__doc__, data="the folder of data sets", kenlm="holds lmplz and build_binary")
    # lmplz reserves <unk>, so for both it is renamed to an ordinary word.
    train, test = (
        Path(ptb_file(s)).read_text().replace("<unk>", "unknown_") for s in ("train", "test")
    )
    novels = lzma.decompress((flags.data / "speech/novels.txt.xz").read_bytes()).decode()
    spoken = (flags.data / "speech/dev_clean.nbest.tsv").read_text().splitlines()[::10]
    spoken += (flags.data / "speech/dev_other.nbest.tsv").read_text().splitlines()[::10]
    corpora = {
        "PTB": (train, test.splitlines(), 3),
        "Novels": (novels, [s.split("\t")[3] for s in spoken], 1),
    }
    timed([sys.executable, "-m", "nextword.lmplz", "-o", 2, "--text", __file__])  # compiles, once
    for name, (text, lines, rounds) in corpora.items():
        report(name, "")
        (path := flags.work / "text.txt").write_text(text)
        build(path, flags.kenlm, flags.work, rounds)
        agree(lines, rounds)
        query(lines)
    for name in ("ours.arpa", "theirs.arpa", "theirs.bin", "text.txt"):
        Path(name).unlink()
    shutil.rmtree("ours")
    mixtures(flags.work)


if __name__ == "__main__":
    main()

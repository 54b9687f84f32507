"""Count models of order 5 beside KenLM, and mixtures, on the Penn Treebank."""

import shutil
import statistics
import sys
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, cold, report, script, timed

import nextword
from nextword import kenlm as ours
from nextword.tasks.score import evaluate
from nextword.text.ptb import ptb_file

ROUNDS = 3


def build(text: Path, tools: Path, work: Path) -> None:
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
    for _ in range(ROUNDS):
        for name, command in commands.items():
            runs[name].append(timed(command, **(cold(work) if name == "lm_count.py" else {})))
    seconds = {name: statistics.median(run.seconds for run in own) for name, own in runs.items()}
    for name, own in runs.items():
        report(name, f"{seconds[name]:.2f} s, {own[0].megabytes:.0f} MB")
    ratio = (seconds["lmplz"] + seconds["build_binary"]) / seconds["lm_count.py"]
    report("text to model", f"{ratio:.1f} times as fast")
    report("text to ARPA", f"{seconds['nextword-lmplz'] / seconds['lmplz']:.2f} of the time")
    sizes = sum(p.stat().st_size for p in Path("ours").iterdir()), Path("theirs.bin").stat().st_size
    report("size", f"{sizes[0] / 1e6:.0f} MB against {sizes[1] / 1e6:.0f} MB")
    for name in ("ours.arpa", "theirs.arpa"):
        with open(name) as file:
            next(file)
            report(
                f"n-grams in {name}",
                " ".join(next(file).split("=")[-1].strip() for _ in range(5)),
            )


def agree(lines: list[str]) -> None:
    quiet = kenlm.Config()
    quiet.show_progress, quiet.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    readers = lambda name: kenlm.Model(name, quiet), ours.Model
    for name in ("ours.arpa", "theirs.arpa"):
        scores = []
        for read in readers:
            model = read(name)
            scores.append(np.array([s for line in lines for s, _, _ in model.full_scores(line)]))
            del model
        report(f"largest log10 difference on {name}", f"{abs(scores[0] - scores[1]).max():.1e}")
    code = ("import kenlm; kenlm.Model", "import nextword; nextword.load")
    reads = [
        [timed([sys.executable, "-c", f"{c}('theirs.arpa')"]) for c in code] for _ in range(ROUNDS)
    ]
    a, b = (statistics.median(run.seconds for run in own) for own in zip(*reads, strict=True))
    report(
        "reading ARPA, whole process",
        f"{b:.2f} s against {a:.2f} s; {reads[0][1].megabytes:.0f} MB",
    )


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
            "  with Kneser-Ney and the cache" if cache else "  with Kneser-Ney",
            f"{mixed:.1f}, {1 - mixed / alone:.1%} lower",
        )


def main() -> None:
    flags = arguments(__doc__, kenlm="holds lmplz and build_binary")
    # lmplz reserves <unk>, so for both it is renamed to an ordinary word.
    train, test = (
        Path(ptb_file(s)).read_text().replace("<unk>", "unknown_") for s in ("train", "test")
    )
    timed([sys.executable, "-m", "nextword.lmplz", "-o", 2, "--text", __file__])  # compiles, once
    (path := flags.work / "text.txt").write_text(train)
    build(path, flags.kenlm, flags.work)
    agree(test.splitlines())
    for name in ("ours.arpa", "theirs.arpa", "theirs.bin", "text.txt"):
        Path(name).unlink()
    shutil.rmtree("ours")
    mixtures(flags.work)


if __name__ == "__main__":
    main()

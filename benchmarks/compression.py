"""`nextword compress` beside KenLM's quantised trie and count pruning, at equal file sizes."""

import shutil
import sys
from pathlib import Path

import kenlm
import numpy as np
from common import arguments, report, script, timed

import nextword
from nextword import kenlm as ours


def build_kenlm(tools: Path, text: Path, prune: str) -> Path:
    binary = Path(f"{text.stem}-{prune.replace(' ', '_')}.bin")
    if not binary.exists():
        flags = "-o", 5, "-S", "2G", "-T", ".", "--prune", *prune.split()
        timed([tools / "lmplz", *flags, "--text", text, "--arpa", "lm.arpa"])
        timed([tools / "build_binary", "-q", 8, "-b", 8, "-a", 22, "trie", "lm.arpa", binary])
        Path("lm.arpa").unlink()
    return binary


def build_ours(text: Path) -> str:
    if not Path(text.stem).exists():
        flags = "--tokenizer", "space", "--unwrap", "no", "--memory", "2G"
        timed(script("lm_count.py", "--train", text, "--out", text.stem, *flags))
    return text.stem


def perplexities(model: object, lines: list[str]) -> np.ndarray:
    """With unknown words, and without them."""
    scores, _, unknown = np.array([row for line in lines for row in model.full_scores(line)]).T
    return 10 ** -np.array([scores.mean(), scores[unknown == 0].mean()])


def compare(name: str, source: str, binary: Path, valid: Path, prune: bool) -> np.ndarray:
    size, lines = binary.stat().st_size, valid.read_text("utf-8").splitlines()
    limit = ["--max-size", size] if prune else []
    flags = "--out", "small", "--overwrite", "--valid", valid, *limit
    run = timed([sys.executable, "-m", "nextword", "compress", source, *flags])
    own_size = sum(file.stat().st_size for file in Path("small").iterdir())
    theirs = perplexities(kenlm.Model(str(binary)), lines)
    own = perplexities(ours.Model("small"), lines)
    report(name, f"{own_size / 1e6:.1f} MB against {size / 1e6:.1f} MB")
    for label, a, b in zip(("perplexity", "without unknown words"), own, theirs, strict=True):
        report(f"  {label}", f"{a:.2f} against {b:.2f}, {a / b - 1:+.1%}")
    report("  compressing", f"{run.seconds:.0f} s, {run.megabytes:.0f} MB")
    return own


def main() -> None:
    flags = arguments(
        __doc__,
        general="a large text",
        general_valid="held-out text of the same kind",
        domain="a small text of another kind",
        domain_valid="held-out text of that kind: half tunes the mixture, and half is scored",
        kenlm="holds lmplz and build_binary",
        prune=("0", "0 0 1", "0 1", "0 2 3"),
        merged_prune=("0 0 1", "0 2 3"),
    )
    general = build_ours(flags.general)
    exact = perplexities(ours.Model(general), flags.general_valid.read_text("utf-8").splitlines())
    for prune in filter(None, flags.prune):
        binary = build_kenlm(flags.kenlm, flags.general, prune)
        own = compare(f"lmplz --prune {prune}", general, binary, flags.general_valid, prune != "0")
        report("  against the whole model", f"{own[0] / exact[0] - 1:+.2%}")

    lines = flags.domain_valid.read_text("utf-8").splitlines(keepends=True)
    Path("tune.txt").write_text("".join(lines[: len(lines) // 2]), "utf-8")
    Path("test.txt").write_text("".join(lines[len(lines) // 2 :]), "utf-8")
    members = [build_ours(flags.domain), general]
    nextword.mix(members, "tune.txt", "mixed", unwrap="no", overwrite=True)
    both = Path(f"{flags.general.stem}+{flags.domain.stem}.txt")
    with open(both, "wb") as joined:
        for text in (flags.general, flags.domain):
            with open(text, "rb") as part:
                shutil.copyfileobj(part, joined)
    for prune in filter(None, flags.merged_prune):
        binary = build_kenlm(flags.kenlm, both, prune)
        compare(
            f"Merged, against concatenated --prune {prune}", "mixed", binary, Path("test.txt"), True
        )
    both.unlink()


if __name__ == "__main__":
    main()

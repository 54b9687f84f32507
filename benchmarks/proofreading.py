"""Proofreading on people's real mistakes, beside aspell and symspellpy."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable
from difflib import SequenceMatcher
from importlib.resources import files

from common import arguments, report
from symspellpy import SymSpell, Verbosity

import nextword
from nextword.tasks.proofread import Proofreader, apply_fixes
from nextword.tasks.proofread.tuning import Pair, read_pairs

WORD = re.compile(r"[A-Za-z]+(?:'[A-Za-z]+)*")
TOKEN = re.compile(r"[\w'-]+|\S")
FOLDS = 4


def changes(written: str, other: str) -> dict[range, list[str]]:
    """What `other` has in place of each run of words that differs. Equal runs go word by word."""
    old, new = TOKEN.findall(written), TOKEN.findall(other)
    found = {}
    for tag, start, stop, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if tag == "replace" and stop - start == last - first:
            found |= {range(at, at + 1): [word] for at, word in enumerate(new[first:last], start)}
        elif tag != "equal":
            found[range(start, max(stop, start + 1))] = new[first:last]
    return found


def english_result(pairs: list[Pair], output: str) -> str:
    errors = fixed = wrong = damaged = words = 0
    for (written, correct), line in zip(pairs, output.split("\n"), strict=True):
        due = changes(written, correct)
        for place, replacement in changes(written, line).items():
            if due.get(place) == replacement:
                fixed += 1
            elif any(at in error for at in place for error in due):
                wrong += 1
            else:
                damaged += 1
        errors, words = errors + len(due), words + len(WORD.findall(correct))
    return (
        f"{fixed / errors:.1%} fixed, {wrong / errors:.1%} wrongly changed, "
        f"{1000 * damaged / words:.1f} other changes in 1,000 words"
    )


def chinese_result(pairs: list[Pair], output: str) -> str:
    rows = [(*pair, line) for pair, line in zip(pairs, output.split("\n"), strict=True)]
    mended = sum(written != line == correct for written, correct, line in rows)
    due_and_made = sum((written != correct) + (written != line) for written, correct, line in rows)
    right = [
        due == made for row in rows for old, due, made in zip(*row, strict=True) if made != old
    ]
    f1, precision = 2 * mended / due_and_made, sum(right) / len(right)
    return f"sentence F1 {f1:.3f}, {precision:.0%} of changes right"


def aspell(text: str) -> str:
    words = sorted(set(WORD.findall(text)))
    asked = "".join(f"^{word}\n" for word in words)
    answer = subprocess.run(
        ["aspell", "-a", "-l", "en"], input=asked, capture_output=True, text=True
    )
    first = dict(re.findall(r"^& (\S+) \d+ \d+: ([^,\n]+)", answer.stdout, re.MULTILINE))
    return WORD.sub(lambda word: first.get(word[0], word[0]), text)


def symspell() -> Callable[[str], str]:
    speller = SymSpell()
    speller.load_dictionary(files("symspellpy") / "frequency_dictionary_en_82_765.txt", 0, 1)

    def correct(word: re.Match) -> str:
        return speller.lookup(word[0], Verbosity.TOP, include_unknown=True, transfer_casing=True)[
            0
        ].term

    return lambda text: WORD.sub(correct, text)


def ours(proofreader: Proofreader, all: bool) -> Callable[[str], str]:
    return lambda text: apply_fixes(text, proofreader.check(text), all)


def cross_validated(proofreader: Proofreader, pairs: list[Pair]) -> str:
    """Each quarter, corrected after tuning on the other three."""
    outputs = []
    for fold in range(FOLDS):
        start, stop = len(pairs) * fold // FOLDS, len(pairs) * (fold + 1) // FOLDS
        errors, text = (
            proofreader.tune(pairs[:start] + pairs[stop:]),
            written_text(pairs[start:stop]),
        )
        outputs.append(apply_fixes(text, proofreader.check(text, error_model=errors), all=True))
    return "\n".join(outputs)


def written_text(pairs: list[Pair]) -> str:
    return "\n".join(written for written, _ in pairs)


def time_it(name: str, correct: Callable[[str], str], text: str) -> None:
    """One pass, after a sentence that loads the dictionaries."""
    correct("The keepr climbs the stairs, nessasarily. " * 300)
    began = time.perf_counter()
    correct(text)
    report(name, f"{len(text.split()) / (time.perf_counter() - began):,.0f} words/s")


def main() -> None:
    flags = arguments(
        __doc__,
        pairs="a folder of written⇥correct .tsv files; the Chinese ones are named zh_*",
        edited="English text with next to no errors",
        english="a count model of English",
        mixture="that model, mixed with a network",
        chinese="a count model of Chinese",
        parts=("accuracy", "tuning", "speed"),
    )
    english, chinese = (nextword.load(path).proofreader for path in (flags.english, flags.chinese))
    edited = flags.edited.read_text("utf-8")
    peers = {"symspellpy": symspell()} | ({"aspell": aspell} if shutil.which("aspell") else {})
    for path in sorted(flags.pairs.glob("*.tsv")):
        pairs, is_chinese = read_pairs(str(path)), path.name.startswith("zh_")
        proofreader, result = (chinese, chinese_result) if is_chinese else (english, english_result)
        systems = {"--fix": ours(proofreader, False), "--fix-all": ours(proofreader, True)}
        if "accuracy" in flags.parts:
            for name, correct in (systems if is_chinese else systems | peers).items():
                report(f"{path.stem}, {name}", result(pairs, correct(written_text(pairs))))
        if "tuning" in flags.parts:
            report(
                f"{path.stem}, --fix-all --tune", result(pairs, cross_validated(proofreader, pairs))
            )
    if "accuracy" in flags.parts:
        certain = sum(finding.certain for finding in english.check(edited))
        report(
            "edited text, --fix",
            f"{5000 * certain / len(edited.split()):.2f} changes in 5,000 words",
        )
    if "speed" in flags.parts:
        learners = written_text(read_pairs(str(min(flags.pairs.glob("*.tsv")))))
        for kind, text in (("edited text", edited), ("text with errors", learners)):
            for name, path in (("count model", flags.english), ("mixture", flags.mixture)):
                time_it(f"{kind}, {name}", nextword.load(path).fix, text)
            for name, correct in peers.items():
                time_it(f"{kind}, {name}", correct, text)


if __name__ == "__main__":
    main()

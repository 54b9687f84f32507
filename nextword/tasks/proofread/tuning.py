"""Learn an error model and a threshold from pairs of written and corrected text."""

import dataclasses
import itertools
import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from nextword.errors import UserError
from nextword.tasks.nbest import unquoted
from nextword.tasks.proofread.error_model import THRESHOLD, ErrorModel
from nextword.tasks.proofread.findings import REPORT_ONLY, apply_fixes, by_part
from nextword.tasks.proofread.passages import UNIT, is_alphabetic, is_chinese, normalise
from nextword.tasks.proofread.proofreader import Proofreader, TextChecker
from nextword.tasks.proofread.spelling_rules import LONGEST_PIECE
from nextword.text.reading import read_lines
from nextword.text.tokenizers import pattern

Pair = tuple[str, str]  # as written, and correct
THRESHOLDS = np.arange(-4, 12, 0.25).tolist()
EDIT_DISCOUNT, EDIT_PRIOR = 0.75, 10  # P(edit) = (times made - discount) / (chances + prior)
CONFUSION_DISCOUNT, CONFUSION_PRIOR = 0.5, 2
MAX_EDITED_SHARE = 0.75  # of its letters; past this, a word was replaced and not misspelt


def tune(proofreader: Proofreader, pairs: Sequence[Pair], allow: Iterable[str] = ()) -> ErrorModel:
    """The costs are learnt from all the pairs. The threshold has the best F1 of corrections
    on each half of them, as checked with the costs from the other half."""
    if all(written == correct for written, correct in pairs):
        raise UserError("no pair has an error in it; give lines of written⇥correct text")
    allow = [allow] if isinstance(allow, str) else list(allow)
    pairs = list(dict.fromkeys((written, correct) for written, correct in pairs))
    halves = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
    outcomes: list[tuple[float, bool]] = []
    for held_out, rest in (halves, halves[::-1]):
        errors = learn(rest)
        # The correct sides are checked too, so that changing good text is paid for.
        for cases in (held_out, [(correct, correct) for _, correct in held_out]):
            outcomes += _outcomes(TextChecker(proofreader, THRESHOLDS[0], allow, errors), cases)
    mistakes = sum(_distance(written, correct) for written, correct in pairs)

    def f1(threshold: float) -> float:
        made = [right for score, right in outcomes if score > threshold]
        return 2 * sum(made) / max(len(made) + mistakes, 1)

    threshold = max(sorted(THRESHOLDS, key=lambda value: abs(value - THRESHOLD)), key=f1)
    return dataclasses.replace(learn(pairs), threshold=threshold)


def _outcomes(checker: TextChecker, pairs: Sequence[Pair]) -> Iterator[tuple[float, bool]]:
    """Each suggestion's score, and whether it brings its line closer to the correct one."""
    texts = [written + "\n\n" for written, _ in pairs]
    checked = by_part(checker.check("".join(texts)), list(map(len, texts)))
    for (written, correct), findings in zip(pairs, checked, strict=True):
        for finding in findings:
            if finding.corrections and finding.kind not in (*REPORT_ONLY, "capital"):
                fixed = apply_fixes(written, [finding], all=True)
                is_closer = _distance(fixed, correct) < _distance(written, correct)
                yield finding.corrections[0].score, is_closer


def learn(pairs: Sequence[Pair]) -> ErrorModel:
    """Costs from how often each edit was made, among the chances that misspelt words gave it."""
    confusions = Counter(confusion for pair in pairs for confusion in _confusions(*pair))
    edits: Counter[Pair] = Counter()
    chances: Counter[str] = Counter()
    misspelt: Counter[str] = Counter()
    for (typed, meant), count in confusions.items():
        misspelt[meant] += count
        if is_alphabetic(meant):  # each distinct misspelling counts once
            typed, meant = f"^{typed}$", f"^{meant}$"
            edits.update(set(_edits(typed, meant)))
            lengths = range(1, LONGEST_PIECE + 1)
            chances.update(meant[at : at + n] for n in lengths for at in range(len(meant) - n + 1))
    repeated = Counter({edit: count for edit, count in edits.items() if count > 1})
    return ErrorModel(
        edits=_costs(repeated, chances, EDIT_DISCOUNT, EDIT_PRIOR),
        confusions=_costs(confusions, misspelt, CONFUSION_DISCOUNT, CONFUSION_PRIOR),
    )


def _costs(
    made: Counter[Pair], chances: Counter[str], discount: float, prior: float
) -> dict[str, dict[str, float]]:
    costs: dict[str, dict[str, float]] = defaultdict(dict)
    for (typed, meant), count in sorted(made.items()):
        costs[typed][meant] = round(math.log((chances[meant] + prior) / (count - discount)), 2)
    return dict(costs)


def _confusions(written: str, correct: str) -> Iterator[Pair]:
    """The words and Chinese characters that were written for others."""
    typed, meant = _words(written.lower()), _words(correct.lower())
    for edit in Levenshtein.editops(typed, meant):
        if edit.tag == "replace":
            pair = typed[edit.src_pos], meant[edit.dest_pos]
            if all(map(is_chinese, pair)) or (
                all(map(is_alphabetic, pair))
                and Levenshtein.distance(*pair) <= max(map(len, pair)) * MAX_EDITED_SHARE
            ):
                yield pair


def _edits(typed: str, meant: str) -> Iterator[Pair]:
    """Each differing stretch, alone and with a letter of context on either side."""
    for tag, start, stop, typed_start, typed_stop in Levenshtein.opcodes(meant, typed).as_list():
        if tag == "equal":
            continue
        for left, right in itertools.product((0, 1), repeat=2):
            written = typed[typed_start - left : typed_stop + right]
            intended = meant[start - left : stop + right]
            if intended and max(len(written), len(intended)) <= LONGEST_PIECE:
                yield written, intended


def _distance(text: str, other: str) -> int:
    return Levenshtein.distance(_words(text), _words(other))


def _words(text: str) -> list[str]:
    return list(map(normalise, pattern(UNIT).findall(text)))


def read_pairs(name: str, encoding: str = "utf-8") -> list[Pair]:
    """The lines of a file of `written⇥correct` pairs."""
    pairs = []
    for number, line in enumerate(read_lines(name, encoding), 1):
        line = unicodedata.normalize("NFC", line).strip()
        sides = [" ".join(unquoted(side).split()) for side in line.split("\t")]
        if len(sides) == 2:
            pairs.append((sides[0], sides[1]))
        elif line:
            raise UserError(
                f"{name}, line {number}: expected the text as written, a tab, and its correction"
            )
    return pairs

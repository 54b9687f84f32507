"""What a proofreader reports, and how its corrections are applied to the text."""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal[
    "non-word", "real-word", "name", "indented", "capital", "character", "foreign"
]
REPORT_ONLY = ("name", "indented")  # what may be a name, or code
MAX_CORRECTIONS = 5


class Correction(NamedTuple):
    """`score` is the natural log of the odds that `word` was meant, and not what was written."""

    word: str
    score: float


class Finding(NamedTuple):
    """A likely error in `text[start:end]`, or a `foreign` stretch that could not be checked."""

    start: int
    end: int
    word: str
    corrections: list[Correction]  # best first; may be empty
    kind: Kind
    certain: bool = False  # whether the first correction is safe to make unseen

    def shifted(self, offset: int) -> "Finding":
        """The same finding, `offset` characters later."""
        return self._replace(start=self.start + offset, end=self.end + offset)


def applicable(findings: Iterable[Finding], all: bool = False) -> list[Finding]:
    """The certain findings or, with `all`, every one with a correction that may be made."""
    if all:
        return [f for f in findings if f.corrections and f.kind not in REPORT_ONLY]
    return [finding for finding in findings if finding.certain]


def apply_fixes(text: str, findings: Iterable[Finding], all: bool = False) -> str:
    """`text` with the applicable findings corrected, and every other character as it was."""
    parts, done = [], 0
    for finding in applicable(findings, all):
        parts += [text[done : finding.start], finding.corrections[0].word]
        done = finding.end
    return "".join(parts) + text[done:]


def by_part(findings: Iterable[Finding], lengths: Sequence[int]) -> list[list[Finding]]:
    """Share a text's findings among its parts, such as its lines, with offsets into each."""
    starts = list(itertools.accumulate(lengths, initial=0))
    parts: list[list[Finding]] = [[] for _ in lengths]
    for finding in findings:
        first = bisect.bisect_right(starts, finding.start) - 1
        for at in range(first, bisect.bisect_left(starts, finding.end)):  # foreign text runs on
            start = max(finding.start, starts[at])
            word = finding.word[start - finding.start : starts[at + 1] - finding.start].rstrip()
            own = finding._replace(start=start, end=start + len(word), word=word)
            parts[at].append(own.shifted(-starts[at]))
    return parts

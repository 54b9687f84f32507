"""Ranked corrections for places in passages, and how they become findings."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from nextword.tasks.proofread.findings import MAX_CORRECTIONS, Correction, Finding, Kind
from nextword.tasks.proofread.judge import Verdict
from nextword.tasks.proofread.passages import Passage

STYLE_REACH = 200  # characters on each side that show which apostrophe the writer uses


class Proposal(NamedTuple):
    """Corrections for `passage.words[start:stop]`."""

    passage: Passage
    start: int
    stop: int
    verdict: Verdict
    kind: Kind
    certain: bool = False

    @property
    def score(self) -> float:
        return self.verdict[0].score if self.verdict else -math.inf

    @property
    def is_likely(self) -> bool:
        """Whether the best correction is likelier than what is written."""
        return self.score > 0 and self.kind != "name"

    def finding(self, text: str) -> Finding:
        """The corrections take on the capitals and the apostrophes of `text`."""
        start, end = self.passage.starts[self.start], self.passage.ends[self.stop - 1]
        written, around = text[start:end], text[max(0, start - STYLE_REACH) : end + STYLE_REACH]
        curly = "’" in written or ("’" in around and "'" not in around)
        corrections: dict[str, Correction] = {}
        for word, score in self.verdict[:MAX_CORRECTIONS]:
            if written.isupper() and len(written) > 1:
                word = word.upper()
            elif written[0].isupper():
                word = capitalised(word)
            word = word.replace("'", "’") if curly else word
            corrections.setdefault(word, Correction(word, score))
        return Finding(start, end, written, list(corrections.values()), self.kind, self.certain)


def strongest(proposals: Iterable[Proposal]) -> list[Proposal]:
    """Of proposals that overlap, the one with the best score. A wrong word also makes its
    neighbours look wrong, so two that rest on context alone may not even touch."""
    kept: list[Proposal] = []
    taken: dict[Passage, set[int]] = defaultdict(set)
    beside: dict[Passage, set[int]] = defaultdict(set)
    for proposal in sorted(proposals, key=lambda proposal: -proposal.score):
        passage, start, stop, _, kind, _ = proposal
        places, by_context = range(start, stop), kind in ("real-word", "character")
        if taken[passage].isdisjoint(places) and (
            not by_context or beside[passage].isdisjoint(places)
        ):
            kept.append(proposal)
            taken[passage].update(places)
            if by_context:
                beside[passage].update((start - 1, stop))
    return kept


def capitalised(word: str) -> str:
    return word[0].upper() + word[1:]

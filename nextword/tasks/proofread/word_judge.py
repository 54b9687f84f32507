"""Rank the options for alphabetic words: by the model, and by the dictionary's word pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

from nextword.tasks.proofread.findings import Correction
from nextword.tasks.proofread.judge import Judge, Verdict, best_first
from nextword.tasks.proofread.options import OptionTable
from nextword.tasks.proofread.proposals import capitalised
from nextword.tasks.proofread.roles import Role, Word
from nextword.tasks.proofread.scoring import Options, Slot

MODEL_WEIGHT = 0.85
BIGRAM_WEIGHT = 0.5
FINALISTS = 8  # options for which the word pairs are asked
FAR_COST, FAR_WEIGHT = 3.0, 0.35  # several edits together are rarer than their sum says
BIGRAM_MARGIN = 2.0  # the most that the word pairs are expected to add to a score


@dataclass
class WordJudge:
    """All that the checks of one text's words share."""

    judge: Judge
    table: OptionTable
    threshold: float

    def __post_init__(self) -> None:
        self.known = self.table.known

    def rank(self, slots: Sequence[Slot], least: float) -> list[Verdict]:
        """For each slot, the options that score over `least`."""
        verdicts = self.judge.rank(slots, least - BIGRAM_MARGIN, MODEL_WEIGHT)
        return [
            best_first(self._rescored(slot, verdict), least) if verdict else []
            for slot, verdict in zip(slots, verdicts, strict=True)
        ]

    def _rescored(self, slot: Slot, verdict: Verdict) -> list[Correction]:
        passage, start, stop, options, _ = slot
        before, after = passage.words[start - 1 : start], passage.words[stop : stop + 1]

        def association(word: str) -> float:
            return BIGRAM_WEIGHT * self.known.association(" ".join([*before, word, *after]))

        def remoteness(word: str) -> float:
            return FAR_WEIGHT * max(0.0, options.cost_of(word) - FAR_COST)

        as_written = association(options.words[0])
        return [
            Correction(word, score + association(word) - as_written - remoteness(word))
            for word, score in verdict[:FINALISTS]
        ]


def slot_for(word: Word, options: Options, cost: float) -> Slot:
    """The options begin with a capital if the written word does."""
    written, others = word.passage.words[word.at], options.words[1:]
    if written != options.words[0]:
        if word.role in (Role.OPENING, Role.NAME):
            others = tuple(map(capitalised, others))
        options = options._replace(words=(written, *others))
    return Slot(word.passage, word.at, word.at + 1, options, cost)

"""Rank the options for many places, spending a slow model's time only where it can matter."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from nextword.models.base import Model
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.tasks.proofread.findings import Correction
from nextword.tasks.proofread.passages import Passage
from nextword.tasks.proofread.scoring import Slot, WindowScorer

FINALISTS = 5  # options that a mixture scores, of those that its count model screened
FINALIST_GAP = 7.0  # the furthest that a finalist may trail the best option
SCREEN_MARGIN = 2.0  # the most that the mixture is expected to add to the screen's score
NEURAL_OPTIONS = 10  # scored for each place, where there is no count model to screen them
SHORTLIST_CONTEXT = 3  # words before a place, in the first look that a network alone takes

Verdict: TypeAlias = list[Correction]  # best first


class Surprisal(NamedTuple):
    """A running total of -log P over the words of a passage."""

    totals: list[float]

    def of(self, start: int, stop: int) -> float:
        """-log P of these words. No correction among them can gain more than that."""
        return self.totals[min(stop, len(self.totals) - 1)] - self.totals[start]


class Judge:
    """A mixture's count model screens all the options, and the mixture scores the few left."""

    def __init__(self, model: Model) -> None:
        self.final = WindowScorer(model)
        counts = _count_model(model)
        self.screen = self.final if counts in (model, None) else WindowScorer(counts)
        self.left_only = None if counts else WindowScorer(model, SHORTLIST_CONTEXT, after=0)

    def surprise(self, passages: Sequence[Passage]) -> dict[Passage, Surprisal]:
        """How unlikely the words of each passage are as they stand."""
        logprobs = self.screen.word_logprobs(passages) if passages else []
        surprises = (Surprisal([0.0, *np.cumsum(-own).tolist()]) for own in logprobs)
        return dict(zip(passages, surprises, strict=True))

    def shortlist(
        self, slots: list[Slot], surprises: Mapping[Passage, Surprisal], least: float, weight: float
    ) -> list[Slot]:
        """For a network alone, only the options that would pass `rank` if they made the next word
        certain. A place's options share one softmax here, where `rank` takes three for each."""
        if self.left_only is None:
            return slots
        at_best = [
            slot._replace(
                cost=slot.cost - weight * surprises[slot.passage].of(slot.stop, slot.stop + 1)
            )
            for slot in slots
        ]
        verdicts = zip(slots, _verdicts(self.left_only, at_best, least, weight), strict=True)
        return [_with_only(slot, verdict) for slot, verdict in verdicts if verdict]

    def rank(self, slots: Sequence[Slot], least: float, weight: float = 1.0) -> list[Verdict]:
        """For each slot, the options that score over `least`. A score is `weight` times the gain
        in log-probability over what is written, less the costs of the error."""
        if self.left_only:
            slots = [slot._replace(options=slot.options.first(NEURAL_OPTIONS)) for slot in slots]
        if self.screen is self.final:
            return _verdicts(self.final, slots, least, weight)
        finalists = {}
        for at, verdict in enumerate(_verdicts(self.screen, slots, least - SCREEN_MARGIN, weight)):
            close = [c for c in verdict[:FINALISTS] if c.score > verdict[0].score - FINALIST_GAP]
            if close:
                finalists[at] = _with_only(slots[at], close)
        verdicts = _verdicts(self.final, list(finalists.values()), least, weight)
        by_place = dict(zip(finalists, verdicts, strict=True))
        return [by_place.get(at, []) for at in range(len(slots))]


def best_first(corrections: Iterable[Correction], least: float) -> Verdict:
    """The corrections that score over `least`, in order."""
    return sorted((c for c in corrections if c.score > least), key=lambda c: -c.score)


def _verdicts(
    scorer: WindowScorer, slots: Sequence[Slot], least: float, weight: float
) -> list[Verdict]:
    verdicts: list[Verdict] = [[] for _ in slots]
    if not slots:
        return verdicts
    fit, sizes = scorer.fit(slots), [len(slot.options.words) for slot in slots]
    firsts = np.cumsum(sizes) - sizes
    owners = np.repeat(np.arange(len(slots)), sizes)
    scores = weight * (fit - fit[firsts][owners])
    scores -= np.concatenate([slot.options.costs for slot in slots])
    scores -= np.array([slot.cost for slot in slots])[owners]
    scores[firsts] = -np.inf  # what is written is no correction
    passing = np.flatnonzero(scores > least)
    passing = passing[np.argsort(-scores[passing], kind="stable")]
    rows = passing - firsts[owners[passing]]
    for at, row, score in zip(
        owners[passing].tolist(), rows.tolist(), scores[passing].tolist(), strict=True
    ):
        verdicts[at].append(Correction(slots[at].options.words[row], score))
    return verdicts


def _with_only(slot: Slot, kept: Verdict) -> Slot:
    rows = [slot.options.words.index(correction.word, 1) for correction in kept]
    return slot._replace(options=slot.options.take(rows))


def _count_model(model: Model) -> Model | None:
    """The model if it is a count model, or else the weightiest one that it mixes."""
    if isinstance(model, Mixture):
        members = sorted(zip(model.weights, model.members, strict=True), key=lambda pair: -pair[0])
        return next(filter(None, (_count_model(member) for _, member in members)), None)
    return model if isinstance(model, CountModel) else None

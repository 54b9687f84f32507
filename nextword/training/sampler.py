"""The words that one training step's softmax runs over."""

from typing import NamedTuple

import numpy as np

from nextword.text.corpus import Batch

HEAD = 128  # the commonest words are always candidates


class Sample(NamedTuple):
    rows: np.ndarray  # the words that any worker touches in this step
    candidates: np.ndarray  # as places in `rows`
    log_chance: np.ndarray  # for each candidate, of its being one
    inputs: np.ndarray  # as places in `rows`
    targets: np.ndarray  # as places in `candidates`


class Sampler:
    """Candidates are the commonest words, the batch's targets and some unigram draws.

    Given the candidates, the target is word w with odds p(w | context) / chance(w is a candidate).
    So lowering each logit by the log of that chance leaves the model learning the full softmax.
    The chance treats the targets as independent, though words recur within a row. A correction
    would slow each step, for about 0.5% of perplexity on the Penn Treebank.
    """

    def __init__(self, counts: np.ndarray, draws: int) -> None:
        self.draws = draws
        self.head = np.argsort(-counts, kind="stable")[
            : HEAD if len(counts) > HEAD + draws else None
        ]
        tail = counts + 0.5  # a word that the text lacks must still be pushed down
        tail[self.head] = 0
        self.cumulative = np.cumsum(tail)
        # Log-chances that one target, and that all the draws, miss a word.
        self.one_target = np.log1p(-counts / (counts.sum() + 1))
        self.all_draws = draws * np.log1p(-tail / (tail.sum() + 0.1))
        self.all_draws[self.head] = -np.inf
        self.place, self.present = np.zeros(len(counts), np.int64), np.zeros(len(counts), bool)

    def __call__(self, whole: Batch, own: Batch, rng: np.random.Generator) -> Sample:
        """For a worker's `own` rows of the `whole` batch. All workers draw alike."""
        drawn = self.cumulative.searchsorted(rng.random(self.draws) * self.cumulative[-1])
        targets = own.targets[own.mask]
        candidates = self._distinct(self.head, drawn, targets)
        targets = self.place[targets]
        missed = len(targets) * self.one_target[candidates] + self.all_draws[candidates]
        log_chance = np.log(-np.expm1(missed)).astype(np.float32)
        rows = self._distinct(candidates, whole.targets[whole.mask], whole.inputs.ravel())
        return Sample(rows, self.place[candidates], log_chance, self.place[own.inputs], targets)

    def _distinct(self, *words: np.ndarray) -> np.ndarray:
        """Also notes the place of each in the result."""
        self.present[:] = False  # faster than np.unique, even over a million words
        self.present[np.concatenate(words)] = True
        distinct = np.flatnonzero(self.present)
        self.place[distinct] = np.arange(len(distinct))
        return distinct

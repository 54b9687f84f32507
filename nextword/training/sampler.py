"""The words that one training step's softmax runs over."""

from typing import NamedTuple

import numpy as np

HEAD = 128  # the commonest words are always candidates


class Sample(NamedTuple):
    rows: np.ndarray  # the words this step touches: candidates first, then the other inputs
    log_chance: np.ndarray  # for each candidate, of its being one
    inputs: np.ndarray  # as places in `rows`
    targets: np.ndarray


class Sampler:
    """Candidates are the commonest words, the batch's targets and some unigram draws.

    Given the candidates, the target is word w with odds p(w | context) / chance(w is a candidate).
    So lowering each logit by the log of that chance leaves the model learning the full softmax.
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
        self.place = np.zeros(len(counts), np.int64)

    def __call__(self, inputs: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Sample:
        drawn = self.cumulative.searchsorted(rng.random(self.draws) * self.cumulative[-1])
        candidates = np.unique(np.concatenate([self.head, targets, drawn]))
        others = inputs[candidates.take(self.place_of(candidates, inputs), mode="clip") != inputs]
        rows = np.concatenate([candidates, np.unique(others)])
        missed = len(targets) * self.one_target[candidates] + self.all_draws[candidates]
        log_chance = np.log(-np.expm1(missed)).astype(np.float32)
        return Sample(rows, log_chance, self.place_of(rows, inputs), self.place[targets])

    def place_of(self, rows: np.ndarray, words: np.ndarray) -> np.ndarray:
        """Where `words` stand in `rows`; anything at all for those that do not."""
        self.place[rows] = np.arange(len(rows))
        return self.place[words]

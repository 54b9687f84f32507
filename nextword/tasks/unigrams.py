"""A model's unigram distribution."""

import numpy as np

from nextword.models.base import Model

CHAINS, CHAIN_LENGTH = 8, 8  # of the sampled text
LOWEST_PROB = 1e-8


def unigram_logprobs(model: Model) -> np.ndarray:
    """From the training text's counts, with add-one smoothing, where the model has them."""
    counts = model.vocab.counts
    if counts.any():
        return np.log((counts + 1) / (counts.sum() + len(counts)))
    return np.log(np.maximum(sampled_unigrams(model), LOWEST_PROB))


def sampled_unigrams(model: Model) -> np.ndarray:
    """The mean next-token distribution over some text sampled from the model, with a fixed seed.

    Unlike counts, it exists for an ARPA file, and shows what a mixture or fine-tuning favours.
    """
    rng, total = np.random.default_rng(0), np.zeros(len(model.vocab))
    states = [model.start()] * CHAINS
    for _ in range(CHAIN_LENGTH):
        probs = np.exp(model.next_logprobs(states), dtype=float)
        total += probs.sum(0)
        sampled = [row.searchsorted(rng.random() * row[-1]) for row in probs.cumsum(1)]
        states = model.advance(states, [[id] for id in sampled])
    return total / total.sum()

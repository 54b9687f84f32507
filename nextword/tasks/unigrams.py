"""A model's unigram distribution."""

import numpy as np

from nextword.decoding.sampling import sample_chains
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
    total = np.zeros(len(model.vocab))
    for logprobs, _ in sample_chains(model, CHAINS, CHAIN_LENGTH):
        total += np.exp(logprobs, dtype=float).sum(0)
    return total / total.sum()

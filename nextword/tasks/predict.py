"""The likeliest next words."""

import numpy as np

from nextword.models.base import Model


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the `count` largest finite values, best first; ties go to the earlier place."""
    floor = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    places = np.flatnonzero(values >= floor if floor > -np.inf else values > floor)
    return places[np.argsort(-values[places], kind="stable")[:count]]


def top_words(model: Model, logprobs: np.ndarray, count: int) -> list[list[tuple[str, float]]]:
    """For each row of `logprobs`, which this overwrites: words, never `<unk>` or `<eos>`."""
    vocab = model.vocab
    logprobs[:, [vocab.unk, vocab.eos]] = -np.inf
    return [[(vocab.words[id], float(row[id])) for id in largest(row, count)] for row in logprobs]

"""How well a model predicts a text."""

from typing import NamedTuple

import numpy as np

from nextword.models.base import Model, Sequences


class Evaluation(NamedTuple):
    perplexity: float
    tokens: int  # with one `<eos>` for each sentence
    oov: int


def evaluate(model: Model, ids: np.ndarray, stream: bool = False) -> Evaluation:
    """Exact perplexity, with each sentence read afresh, or with the state carried throughout."""
    sequences = Sequences.of([ids]) if stream else Sequences.sentences(ids, model.vocab.eos)
    cost = -model.logprobs(sequences).mean(dtype=np.float64)
    return Evaluation(float(np.exp(min(cost, 700))), len(ids), int((ids == model.vocab.unk).sum()))


def accuracy(model: Model, ids: np.ndarray, tops: tuple[int, ...] = (1, 5)) -> list[float]:
    """For each k, the share of tokens that were among the model's k likeliest."""
    ranks = np.empty(len(ids), np.int64)
    for at, rows in model.walk(Sequences.sentences(ids, model.vocab.eos)):
        ranks[at] = (rows >= rows[np.arange(len(at)), ids[at], None]).sum(1)
    return [float((ranks <= k).mean()) for k in tops]

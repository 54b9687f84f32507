"""Choose among a recogniser's or translator's hypotheses with a language model's help."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model
from nextword.tasks.nbest import NBest, read_nbest  # noqa: F401
from nextword.tasks.score import explain_unknown
from nextword.tasks.unigrams import unigram_logprobs
from nextword.tasks.weights import fit_weights
from nextword.tasks.wer import word_errors

BATCH_SIZE = 4096  # hypotheses scored at once


class Weights(NamedTuple):
    """A hypothesis ranks by its own score, plus these times its features."""

    model: float  # the language model's natural log-probability
    length: float  # tokens
    unknown: float  # unknown tokens
    unigram: float = 0.0  # the unigram log-probability; tuning makes it negative, as in LODR


def features(model: Model, nbest: Iterable[Sequence[tuple[str, float]]]) -> Iterator[np.ndarray]:
    """For each list, [hypotheses, 5]: their own scores, then what `Weights` weighs.

    `<unk>` stands for a great many words, so one unknown word is given only a share of its
    probability. Otherwise a hypothesis could win by being unknown.
    """
    lists, explained = iter(nbest), False
    unigrams = unigram_logprobs(model)
    while True:
        batch, size = [], 0
        while size < BATCH_SIZE and (hypotheses := next(lists, None)) is not None:
            batch.append(hypotheses)
            size += len(hypotheses)
        if not batch:
            return
        texts, own = map(list, zip(*itertools.chain(*batch), strict=True))
        sequences = model.encode_lines(texts)
        explained = explained or explain_unknown(model, texts, sequences)
        unknown = np.add.reduceat(sequences.ids == model.vocab.unk, sequences.starts, dtype=float)
        logprobs = np.maximum(model.shared_logprobs(sequences), -100)
        logprob = np.add.reduceat(logprobs, sequences.starts, dtype=float)
        logprob -= unknown * math.log(max(len(model.vocab), 10_000))
        unigram = np.add.reduceat(unigrams[sequences.ids], sequences.starts)
        table = np.stack([own, logprob, sequences.lengths - 1, unknown, unigram], 1)
        yield from np.split(table, np.cumsum([len(hypotheses) for hypotheses in batch]))[:-1]


def best_of(table: np.ndarray, weights: Sequence[float]) -> int:
    """The row of `features` that ranks first."""
    return int((table @ [1, *weights]).argmax())


def rescore(model: Model, nbest: NBest, weights: Weights) -> Iterator[tuple[str, str]]:
    """Each id, with its best text."""
    for (id, hypotheses), table in zip(nbest.items(), features(model, nbest.values()), strict=True):
        yield id, hypotheses[best_of(table, Weights(*weights))][0]


def tune(
    model: Model,
    nbest: NBest,
    references: Mapping[str, str],
    progress: Callable[[Iterable], Iterable] = iter,
) -> Weights:
    """The weights that suit these lists. `progress` wraps the slow loop over them."""
    if missing := nbest.keys() - references.keys():
        raise UserError(f"there is no reference for {min(missing)}; give one for every list")
    errors = [[word_errors(text, references[id]) for text, _ in own] for id, own in nbest.items()]
    return Weights(*fit_weights(list(progress(features(model, nbest.values()))), errors))

"""Choose among a recogniser's or translator's hypotheses with language models' help."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model, Sequences
from nextword.tasks.batching import batched
from nextword.tasks.nbest import NBest
from nextword.tasks.score import explain_unknown
from nextword.tasks.unigrams import unigram_logprobs
from nextword.tasks.weights import LOWEST_LOGPROB, fit_weights
from nextword.tasks.wer import word_errors

BATCH_SIZE = 4096  # hypotheses scored at once
MIN_UNKNOWN_WORDS = 10_000  # that `<unk>` is taken to stand for


class Weights(NamedTuple):
    """A hypothesis ranks by its own score, plus these times its features."""

    model: float  # the first language model's natural log-probability
    length: float  # tokens
    unknown: float  # unknown tokens
    unigram: float = 0.0  # the unigram log-probability; tuning makes it negative, as in LODR
    others: Sequence[float] = ()  # the log-probability of each further model


def rescore(
    model: Model, nbest: NBest, weights: Sequence[Any], others: Sequence[Model] = ()
) -> Iterator[tuple[str, str]]:
    """Each id, with its best text. `weights` holds three or more of the fields of `Weights`."""
    *own, further = Weights(*weights)
    if len(further) != len(others):
        raise UserError(
            f"these weights are for {len(further)} other models, not {len(others)}; give the "
            "models that they were tuned with, in the same order"
        )
    tables = features(model, nbest.values(), others)
    for (id, hypotheses), table in zip(nbest.items(), tables, strict=True):
        yield id, hypotheses[(table @ np.hstack([1, own, further])).argmax()][0]


def tune(
    model: Model,
    nbest: NBest,
    references: Mapping[str, str],
    others: Sequence[Model] = (),
    progress: Callable[[Iterable], Iterable] = iter,
) -> Weights:
    """The weights that suit these lists. `progress` wraps the slow loop over them."""
    if missing := nbest.keys() - references.keys():
        raise UserError(f"there is no reference for {min(missing)}; give one for every list")
    errors = [[word_errors(text, references[id]) for text, _ in own] for id, own in nbest.items()]
    tables = list(progress(features(model, nbest.values(), others)))
    first, length, unknown, unigram, *further = fit_weights(tables, errors)
    return Weights(first, length, unknown, unigram, tuple(further))


def features(
    model: Model, nbest: Iterable[Sequence[tuple[str, float]]], others: Sequence[Model] = ()
) -> Iterator[np.ndarray]:
    """For each list, a row for each hypothesis: its own score, then what `Weights` weighs."""
    unigrams, explained = unigram_logprobs(model), False
    for batch in batched(nbest, BATCH_SIZE, len):
        texts = [text for hypotheses in batch for text, _ in hypotheses]
        sequences = model.encode_lines(texts)
        explained = explained or explain_unknown(model, texts, sequences)
        columns: list[Any] = [
            [score for hypotheses in batch for _, score in hypotheses],
            _logprobs(model, sequences),
            sequences.lengths - 1,
            np.add.reduceat(sequences.ids == model.vocab.unk, sequences.starts, dtype=float),
            np.add.reduceat(unigrams[sequences.ids], sequences.starts),
            *(_logprobs(other, other.encode_lines(texts)) for other in others),
        ]
        yield from np.split(np.column_stack(columns), np.cumsum(list(map(len, batch))))[:-1]


def _logprobs(model: Model, sequences: Sequences) -> np.ndarray:
    """Of each sequence. `<unk>` stands for a great many words, so one unknown word is given only a
    share of its probability. Otherwise a hypothesis could win by being unknown."""
    logprobs = np.maximum(model.shared_logprobs(sequences), LOWEST_LOGPROB)
    logprobs[sequences.ids == model.vocab.unk] -= math.log(max(len(model.vocab), MIN_UNKNOWN_WORDS))
    return np.add.reduceat(logprobs, sequences.starts, dtype=float)

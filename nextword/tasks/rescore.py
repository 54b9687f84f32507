"""Choose among a recogniser's or translator's hypotheses with a language model's help."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.models.base import Model
from nextword.tasks.nbest import NBest, read_nbest, read_references  # noqa: F401
from nextword.tasks.score import explain_unknown
from nextword.tasks.wer import error_rate, word_errors  # noqa: F401

HYPOTHESES = 4096  # scored at once


class Weights(NamedTuple):
    """A hypothesis ranks by its own score, plus these times its features."""

    model: float  # the language model's natural log-probability
    length: float  # tokens
    unknown: float  # unknown tokens


def read_weights(path: str) -> Weights:
    try:
        saved = json.loads(Path(path).read_bytes())
        weights = Weights(*(float(saved[name]) for name in Weights._fields))
        if all(map(math.isfinite, weights)):
            return weights
    except json.JSONDecodeError as error:
        raise UserError(f"{path} is not JSON ({error}); mend it, or tune again") from None
    except (ValueError, KeyError, TypeError):
        pass
    raise UserError(f"{path} should be JSON with numbers for model, length and unknown")


def features(model: Model, nbest: Iterable[Sequence[tuple[str, float]]]) -> Iterator[np.ndarray]:
    """For each list, [hypotheses, 4]: their own scores, then what `Weights` weighs.

    `<unk>` stands for a great many words, so one unknown word is given only a share of its
    probability. Otherwise a hypothesis could win by being unknown.
    """
    lists, explained = iter(nbest), False
    while True:
        batch, size = [], 0
        while size < HYPOTHESES and (hypotheses := next(lists, None)) is not None:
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
        table = np.stack([own, logprob, sequences.lengths - 1, unknown], 1)
        yield from np.split(table, np.cumsum([len(hypotheses) for hypotheses in batch]))[:-1]


def best_of(table: np.ndarray, weights: Weights) -> int:
    return int((table @ [1, *weights]).argmax())


def rescore(model: Model, nbest: NBest, weights: Weights) -> Iterator[tuple[str, str]]:
    """Each id, with its best text."""
    for (id, hypotheses), table in zip(nbest.items(), features(model, nbest.values()), strict=True):
        yield id, hypotheses[best_of(table, weights)][0]


def tune(
    model: Model,
    nbest: NBest,
    references: Mapping[str, str],
    progress: Callable[[Iterable], Iterable] = iter,
) -> Weights:
    if missing := nbest.keys() - references.keys():
        raise UserError(f"there is no reference for {min(missing)}; give one for every list")
    errors = [[word_errors(text, references[id]) for text, _ in own] for id, own in nbest.items()]
    return fit_weights(list(progress(features(model, nbest.values()))), errors)


def fit_weights(tables: Sequence[np.ndarray], errors: Sequence[Sequence[int]]) -> Weights:
    """The weights that give the fewest errors, by searching one at a time.

    A hard choice of the best hypothesis would make a jagged objective that fits the noise of the
    list. So each hypothesis counts in proportion to a softmax of its combined score.
    """
    sizes = [len(table) for table in tables]
    starts, wrong = np.cumsum([0, *sizes[:-1]]), np.concatenate(errors)
    table = np.concatenate([own - own.mean(0) for own in tables])
    spread = table.std(0)
    spread[spread == 0] = 1
    table /= spread

    def expected_errors(weights: np.ndarray) -> float:
        scores = table[:, 0] + table[:, 1:] @ weights
        scores *= 10 / (scores.std() or 1)
        shares = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        return (np.add.reduceat(shares * wrong, starts) / np.add.reduceat(shares, starts)).sum()

    weights, lowest = np.zeros(3), [0, -np.inf, -np.inf]  # the model's is never negative
    for step in (2, 1, 0.5, 0.25, 0.25, 0.1, 0.1, 0.05, 0.02):
        for axis in np.eye(3):
            tries = [
                np.maximum(weights + n * step * axis, lowest) for n in (0, 1, -1, 2, -2, 4, -4)
            ]
            weights = min(tries, key=expected_errors)
    return Weights(*(weights * spread[0] / spread[1:]).tolist())

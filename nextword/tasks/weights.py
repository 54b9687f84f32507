"""The weights that combine a recogniser with a language model, and how they are fitted."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextword.errors import UserError

LOWEST_LOGPROB = -100.0  # of a weighted token, since an unsmoothed model can give zero
SHARPNESS = 10  # the standard deviation that scores are scaled to, before the softmax
STEP_SIZES = (2, 1, 0.5, 0.25, 0.25, 0.1, 0.1, 0.05, 0.02)  # in standard deviations
L2_PENALTY = 0.1  # in errors. Without it, a few easy lists could drive the weights anywhere
MULTIPLES = (0, 1, -1, 2, -2, 4, -4)  # of a step, that a line search tries


def read_weights(path: str, names: Sequence[str], task: str) -> dict[str, Any]:
    """A JSON object of weights: model, length, unknown and any more of `names`.

    A file that says which `task` it was tuned for serves no other.
    """
    try:
        saved = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON ({error}); mend it, or tune again") from None
    if isinstance(saved, dict) and saved.get("task", task) != task:
        raise UserError(f"{path} holds weights for {saved['task']}, not {task}; tune with {task}")
    try:
        weights = {
            name: tuple(map(float, saved[name])) if name == "others" else float(saved[name])
            for name in names
            if name in saved or name in ("model", "length", "unknown")
        }
        if np.isfinite(np.hstack(list(weights.values()))).all():
            return weights
    except (ValueError, KeyError, TypeError, OverflowError):
        pass
    raise UserError(f"{path} should be JSON with numbers for model, length and unknown")


def fit_weights(
    tables: Sequence[np.ndarray], errors: Sequence[Sequence[int]], initial: Sequence[float] = ()
) -> list[float]:
    """The weights of each column but the first, for the fewest expected errors (minimum risk
    training). A table has a row for each hypothesis of a list. Its first column has weight 1, and
    its second a weight that is never negative. They are drawn towards `initial`, or zeros.

    A hard choice of the best hypothesis would make a jagged objective that fits the noise of the
    list. So each hypothesis counts in proportion to a softmax of its combined score.
    """
    sizes = [len(table) for table in tables]
    starts, wrong = np.cumsum([0, *sizes[:-1]]), np.concatenate(errors)
    table = np.concatenate([own - own.mean(0) for own in tables])
    spread = np.where(table.std(0) > 1e-9, table.std(0), 1)
    table /= spread
    features, count = table[:, 1:], table.shape[1] - 1
    prior = initial * spread[1:] / spread[0] if initial else np.zeros(count)

    def risk(weights: np.ndarray) -> float:
        scores = table[:, 0] + features @ weights
        scores *= SHARPNESS / (scores.std() or 1)
        shares = np.exp(scores - np.repeat(np.maximum.reduceat(scores, starts), sizes))
        expected = np.add.reduceat(shares * wrong, starts) / np.add.reduceat(shares, starts)
        return expected.sum() + L2_PENALTY * np.square(weights - prior).sum()

    # The features are correlated, so the search goes along directions in which they are not.
    covariance = features.T @ features / len(table) + 0.01 * np.eye(count)
    directions = np.linalg.inv(np.linalg.cholesky(covariance))
    directions[:, ~features.any(0)] = 0
    weights, lowest = prior, [0] + [-np.inf] * (count - 1)
    for step in STEP_SIZES:
        for direction in directions:
            tries = [np.maximum(weights + n * step * direction, lowest) for n in MULTIPLES]
            weights = min(tries, key=risk)
    return (weights * spread[0] / spread[1:]).tolist()

"""Relative-entropy pruning (Stolcke, 1998), made sound for Kneser-Ney models.

Kneser-Ney's lower orders are not the text's marginals: they describe only what follows where the
higher orders are silent. That spoils the usual method twice. The probability of a history cannot
be had from the chain rule, so we take it from the stationary distribution of the model as a Markov
chain. And the lower orders must stand in for what is pruned, so we fit the remaining
probabilities to the whole model again.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nextword.counts.orders import FLOOR, Order, leftovers

ROUNDING = 1e-6  # what a sum of float32 probabilities may be out by
MAX_STEPS = 50  # of the Markov chain
CONVERGED = 0.004  # the change in one step, summed over the unigrams, that is small enough
REFITS = 8  # rounds of expectation-maximisation
TOLERANCE = 0.003  # how far under the limit is close enough


class Frequencies(NamedTuple):
    """For each order, how often each n-gram occurs in the model's own text, per token."""

    histories: list[np.ndarray]  # just before a word is drawn
    joint: list[np.ndarray]  # just after


def prune(
    orders: list[Order], eos: int, measure: Callable[[list[Order]], int], whole: int, limit: int
) -> list[Order]:
    """The best model whose `measure` is within `limit`. That of `orders` is `whole`."""
    pruner, aim = Pruner(orders, eos), limit * (1 - TOLERANCE / 2)
    low, high = len(orders[0].words), len(pruner.ranked)
    low_size, high_size = measure(orders[:1]), whole
    # The size is nearly linear in the number of n-grams, so interpolation soon finds it.
    while high - low > 1 and low_size < limit * (1 - TOLERANCE):
        guess = low + int((high - low) * (aim - low_size) / (high_size - low_size))
        guess = min(max(guess, low + 1), high - 1)
        if (size := measure(pruner.select(guess))) <= limit:
            low, low_size = guess, size
        else:
            high, high_size = guess, size
    return pruner.refit(low)


class Pruner:
    """Ranks a model's n-grams once, and then cuts it to any number of them."""

    def __init__(self, orders: list[Order], eos: int) -> None:
        self.orders, self.frequencies = orders, stationary(orders, eos)
        self.scores = importances(orders, *self.frequencies)
        self.ranked = np.concatenate(self.scores)
        self.ranked.sort()

    def select(self, count: int) -> list[Order]:
        """The `count` most important n-grams, or a few fewer where they tie, as they stand."""
        result, numbers = [], np.zeros(1, np.int32)
        for order, kept in zip(self.orders, self._kept(count), strict=True):
            contexts, suffixes, words, probs = (column[kept] for column in order)
            result.append(Order(numbers.take(contexts), numbers.take(suffixes), words, probs))
            numbers = np.cumsum(kept, dtype=order.contexts.dtype) - 1
        return result

    def refit(self, count: int) -> list[Order]:
        """The same n-grams, with the probabilities that best stand in for the whole model."""
        kept = self._kept(count)
        histories, joint = (list(map(np.compress, kept, own)) for own in self.frequencies)
        return refit(self.select(count), histories, joint)

    def _kept(self, count: int) -> list[np.ndarray]:
        threshold = self.ranked[-count - 1] if count < len(self.ranked) else -np.inf
        return [scores > threshold for scores in self.scores]


def stationary(orders: list[Order], eos: int) -> Frequencies:
    """Power iteration. Converged or not, `joint` is exactly what follows from `histories`."""
    weights = [
        np.divide(*_leftovers(order, below), dtype=np.float32)
        for below, order in itertools.pairwise(orders)
    ]
    joint = [orders[0].probs, *(np.zeros(len(order.words), np.float32) for order in orders[1:])]
    for step in range(MAX_STEPS):
        histories = _histories(orders, joint, eos)
        # A history's word is drawn there, or it backs off and is drawn at the suffix. `settled`
        # is the mass of longer histories that never reaches an order; `extra` is what they draw.
        settled: Any = 0.0
        extra: Any = 0.0
        for n in range(len(orders) - 1, 0, -1):
            order, below = orders[n], orders[n - 1]
            arriving = (histories[n - 1] - settled).astype(np.float32)
            passed_on = arriving * weights[n - 1]
            joint[n] = (arriving.take(order.contexts) * order.probs + extra).astype(np.float32)
            lower = passed_on.take(order.contexts) * below.probs.take(order.suffixes)
            extra = np.bincount(order.suffixes, joint[n] - lower, len(below.words))
            size = len(orders[n - 2].words) if n > 1 else 1
            settled = np.bincount(below.suffixes, histories[n - 1] - passed_on, size)
        before, joint[0] = joint[0], ((1 - settled) * orders[0].probs + extra).astype(np.float32)
        if step >= len(orders) and np.abs(joint[0] - before).sum() < CONVERGED:
            break
    return Frequencies(histories, [np.maximum(probs, FLOOR, out=probs) for probs in joint])


def _leftovers(order: Order, below: Order) -> list[np.ndarray]:
    return [np.maximum(left, ROUNDING) for left in leftovers(order, below)]


def _histories(orders: list[Order], joint: list[np.ndarray], eos: int) -> list[np.ndarray]:
    """The probability of each n-gram as a context. After </s> comes a new sentence's <s>."""
    pairs = zip(orders[:-1], joint[:-1], strict=True)
    histories = [probs * (order.words != eos) for order, probs in pairs]
    histories[0][-1] = joint[0][eos]
    return histories


def importances(
    orders: list[Order], histories: list[np.ndarray], joint: list[np.ndarray]
) -> list[np.ndarray]:
    """For each n-gram, the relative entropy that removing it alone would add.

    None is less important than an n-gram of which it is the context or the suffix, so that any
    threshold leaves a whole model. Unigrams are never removed.
    """
    scores = [np.full(len(orders[0].words), np.inf, np.float32)]
    below = orders[0]._replace(probs=joint[0])
    for n in range(1, len(orders)):
        # Each order is judged by the marginals, which is what `refit` will move it towards.
        history = np.maximum(histories[n - 1], FLOOR).take(orders[n].contexts)
        order = orders[n]._replace(probs=joint[n] / np.maximum(history, joint[n]))
        own, lower = (left.take(order.contexts) for left in _leftovers(order, below))
        probs, shorter = order.probs, below.probs.take(order.suffixes)
        log_backoff = np.log((own + probs) / (lower + shorter))  # once the n-gram has gone
        change = probs * (np.log(probs) - np.log(shorter) - log_backoff)
        change += own * (np.log(own / lower) - log_backoff)
        scores.append((history * change).astype(np.float32))
        below = order
    for n in range(len(orders) - 1, 1, -1):
        np.maximum.at(scores[n - 1], orders[n].contexts, scores[n])
        np.maximum.at(scores[n - 1], orders[n].suffixes, scores[n])
    return scores


def refit(orders: list[Order], histories: list[np.ndarray], joint: list[np.ndarray]) -> list[Order]:
    """The probabilities for these n-grams that lie closest to the model that gave `joint`.

    Backing off is like drawing words from the shorter context until one comes that the longer
    lacks. The rejected draws are the hidden data of expectation-maximisation.
    """
    served = [probs.astype(float) for probs in joint]  # how often each n-gram gives the score
    backing_off = []  # and how often each context backs off
    for n, order in enumerate(orders[1:], 1):
        size = len(orders[n - 1].words)
        served[n - 1] -= np.bincount(order.suffixes, joint[n], size)
        rest = histories[n - 1] - np.bincount(order.contexts, joint[n], size)
        backing_off.append(np.maximum(rest, ROUNDING * histories[n - 1] + FLOOR))
    served = [np.maximum(own, ROUNDING * whole) for own, whole in zip(served, joint, strict=True)]

    orders = list(orders)
    for _ in range(REFITS):
        for n, order in enumerate(orders):
            draws = served[n]
            if n + 1 < len(orders):
                above = orders[n + 1]
                tries = (backing_off[n] / _leftovers(above, order)[1]).take(above.contexts)
                draws = draws + order.probs * np.bincount(above.suffixes, tries, len(draws))
            spare = backing_off[n - 1] if n else np.zeros(1)
            totals = np.bincount(order.contexts, draws, len(spare)) + spare
            orders[n] = order._replace(probs=(draws / totals.take(order.contexts)).astype("f"))
    return orders

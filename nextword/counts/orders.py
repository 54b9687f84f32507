"""A back-off model unpacked order by order, the form in which it is merged and pruned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nextword.counts import compiled_queries as queries
from nextword.counts.entries import Entries, build_trie
from nextword.counts.queries import weights_of
from nextword.counts.trie import Trie, TrieBuilder, node_type, read_only

FLOOR = np.finfo(np.float32).tiny  # stands for a probability of 0, so that all logs are finite
MAX_LOG_BACKOFF = 50.0  # SRILM writes 10 to the power of 99 where nothing can back off
LEAST_LEFT = 1e-9  # for backing off, where rounding has made a context's n-grams sum to 1
NOTHING_LEFT = 1e-11  # what a sum of float64 probabilities may be out by


class Order(NamedTuple):
    """The n-grams of one order, as the trie sorts them. Indices are into the order below; below
    the unigrams is one empty context."""

    contexts: np.ndarray  # each one without its last word
    suffixes: np.ndarray  # each one without its first word
    words: np.ndarray
    probs: np.ndarray


def edges(trie: Trie) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each order from 2: each n-gram's context, as an index into the order below, and word."""
    for n in range(2, len(trie.sizes) + 1):
        below, own = trie.nodes(n - 1), trie.nodes(n)
        first = queries.integers(trie.first, below.start, np.empty(trie.sizes[n - 2] + 1, np.int64))
        parents: np.ndarray = np.arange(len(first) - 1, dtype=node_type(own.stop))
        contexts = parents.repeat(np.diff(first))
        yield contexts, queries.integers(trie.words, own.start, np.empty(len(contexts), np.int32))


def children(trie: Trie, n: int, contexts: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The index in order `n` of each context and word. Either index is negative if absent."""
    nodes = np.where(contexts < 0, -1, contexts + np.int64(trie.nodes(n - 1).start))
    queries.descend(trie.words, trie.first, nodes, words)
    return np.maximum(nodes - trie.nodes(n).start, -1).astype(node_type(trie.sizes[n - 1]))


def unpack(trie: Trie, normalise: bool = False) -> list[Order]:
    """The trie's n-grams, and any suffixes of them that pruning removed.

    Rounding or quantisation leaves a context's total a little off 1. With `normalise`, that error
    is spread over its n-grams, where `pack` would leave it all to the back-off weight.
    """
    empty, words = np.zeros(trie.sizes[0], np.int32), np.arange(trie.sizes[0], dtype=np.int32)
    orders = [Order(empty, empty, words, _probs(trie, 1, words))]
    if normalise:
        orders[0].probs[:] /= orders[0].probs.sum(dtype=float)
    for n, (contexts, words) in enumerate(edges(trie), 2):
        suffixes = words if n == 2 else children(trie, n - 1, orders[-1].suffixes[contexts], words)
        if (suffixes < 0).any():
            return unpack(_with_suffixes(trie), normalise)
        order = Order(contexts, suffixes, words, _probs(trie, n, words))
        if normalise:
            own, lower = leftovers(order, orders[-1])
            backoffs = np.exp(weights_of(trie, trie.backoffs, n - 1).clip(max=MAX_LOG_BACKOFF))
            totals = 1 - own + backoffs * np.maximum(lower, 0)
            order.probs[:] /= np.maximum(totals, FLOOR).astype(np.float32).take(contexts)
        orders.append(order)
    return orders


def _probs(trie: Trie, n: int, words: np.ndarray) -> np.ndarray:
    probs = np.exp(weights_of(trie, trie.logprobs, n))
    probs[words == trie.sizes[0] - 1] = 0  # <s> is given, never predicted
    return np.maximum(probs, FLOOR, out=probs)


def _with_suffixes(trie: Trie) -> Trie:
    ngrams = [np.arange(trie.sizes[0], dtype=np.int32)[:, None]]
    for contexts, words in edges(trie):
        ngrams.append(np.column_stack([ngrams[-1][contexts], words]))
    orders = []
    for n, rows in enumerate(ngrams, 1):
        top = n == len(ngrams)
        backoffs = np.zeros(len(rows), np.float32) if top else weights_of(trie, trie.backoffs, n)
        orders.append(Entries(rows, weights_of(trie, trie.logprobs, n).copy(), backoffs))
    for n in range(len(orders), 2, -1):
        suffixes = orders[n - 1].ngrams[:, 1:].copy()
        missing = queries.find(trie.words, trie.first, suffixes, n - 1) < 0
        orders[n - 2] = orders[n - 2].including(suffixes[missing])
    return build_trie(orders)


def leftovers(order: Order, below: Order) -> tuple[np.ndarray, np.ndarray]:
    """For each context: the probability of the words that do not follow it in `order`, given the
    context and given its suffix. Their ratio is its back-off weight."""
    size = len(below.words)
    own = 1 - np.bincount(order.contexts, order.probs, size)
    lower = 1 - np.bincount(order.contexts, below.probs.take(order.suffixes), size)
    return own, lower


def pack(orders: list[Order]) -> Trie:
    """The model, with the back-off weights that normalise it. Empty orders are left out."""
    builder = TrieBuilder(sum(len(order.words) for order in orders))
    unigrams = np.maximum(orders[0].probs, FLOOR, dtype=float)
    below = orders[0]._replace(probs=unigrams / unigrams.sum())
    builder.add(below.words, np.append(np.log(below.probs[:-1]), 0))  # ARPA's usual entry for <s>
    for order in orders[1:]:
        if not len(order.words):
            break
        own, lower = leftovers(order, below)
        has_rest = lower > NOTHING_LEFT  # else every word follows the context, and none backs off
        spare = np.where(has_rest, np.maximum(own, LEAST_LEFT), 0)
        scale = np.divide(1 - spare, 1 - own, out=np.ones(len(own)), where=own < 1)
        backoffs = np.divide(spare, lower, out=np.ones(len(own)), where=has_rest)
        builder.link(np.log(backoffs), np.bincount(order.contexts, minlength=len(own)))
        below = order._replace(probs=np.maximum(order.probs, FLOOR) * scale.take(order.contexts))
        builder.add(order.words, np.minimum(np.log(below.probs), 0))
    return builder.trie()


def collapse(trie: Trie) -> Trie:
    """Fold the back-off weights into the probabilities (Heafield et al., 2012).

    A sentence scores as before, once the entry of <s> is added.
    """
    logprobs, below = [], np.zeros(1, np.float32)
    for n, order in enumerate(unpack(trie), 1):
        own = below.take(order.suffixes)  # the sum of the weights of all an n-gram's suffixes
        if n < len(trie.sizes):
            own += weights_of(trie, trie.backoffs, n)
        logprobs.append(weights_of(trie, trie.logprobs, n) + own - below.take(order.contexts))
        below = own
    zeros = np.zeros(len(trie.backoffs), np.float32)
    return trie._replace(logprobs=read_only(np.concatenate(logprobs)), backoffs=read_only(zeros))

"""Static interpolation of back-off models, as SRILM's `ngram -mix-lm` does it.

The result has every member's n-grams, each with the mixture's probability, and new back-off
weights. So only the scores that it finds by backing off differ from the mixture's.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nextword.counts.orders import FLOOR, Order, children, edges, unpack
from nextword.counts.queries import weights_of
from nextword.counts.trie import Trie, TrieBuilder, starts_run


class Member(NamedTuple):
    """A model to merge. Each array of words ends with <s>."""

    trie: Trie
    merged_ids: np.ndarray  # of its own words
    own_ids: np.ndarray  # of the merged words: its <unk>, for those that it lacks
    weights: np.ndarray  # for each merged word, the multiplier of its probability


def merge(members: Sequence[Member]) -> list[Order]:
    """The weighted sum of the members, over the union of their n-grams."""
    orders = unpack(_union(members))
    for order in orders:
        order.probs[:] = FLOOR
    for member in members:
        for order, probs in zip(orders, _member_probs(member, orders), strict=True):
            order.probs[:] += probs * member.weights.take(order.words)
    return orders


def _union(members: Sequence[Member]) -> Trie:
    """A trie of all the members' n-grams, whose weights mean nothing."""
    words = len(members[0].own_ids)
    builder = TrieBuilder(words + sum(sum(member.trie.sizes[1:]) for member in members))
    builder.add(np.arange(words), np.zeros(1))
    places = [member.merged_ids.astype(np.int64) for member in members]  # in the merged order
    for levels in itertools.zip_longest(*(edges(member.trie) for member in members)):
        keys = [
            own[level[0]] * words + member.merged_ids[level[1]] if level else own[:0]
            for member, own, level in zip(members, places, levels, strict=True)
        ]
        union = np.sort(np.concatenate(keys))
        union = union[starts_run(union)]
        places = [union.searchsorted(own) for own in keys]
        builder.link(np.zeros(1), np.bincount(union // words, minlength=builder.sizes[-1]))
        builder.add(union % words, np.zeros(1))
    return builder.trie()


def _member_probs(member: Member, orders: list[Order]) -> Iterator[np.ndarray]:
    """The member's probability for each merged n-gram, an order at a time."""
    trie, nodes = member.trie, member.own_ids
    logprobs = weights_of(trie, trie.logprobs, 1).take(nodes)
    yield np.exp(logprobs)
    for n, order in enumerate(orders[1:], 2):
        logprobs = logprobs.take(order.suffixes)
        if n <= len(trie.sizes):
            contexts = nodes.take(order.contexts)
            nodes = children(trie, n, contexts, member.own_ids.take(order.words))
            known, found = contexts >= 0, nodes >= 0
            logprobs[known] += weights_of(trie, trie.backoffs, n - 1).take(contexts[known])
            logprobs[found] = weights_of(trie, trie.logprobs, n).take(nodes[found])
        yield np.exp(logprobs)

"""A trie from lists of n-grams in any order, as an ARPA file gives them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.counts import compiled_queries as queries
from nextword.counts.trie import Trie, TrieBuilder, starts_run


class Entries(NamedTuple):
    """The n-grams of one order. A log-probability of NaN stands for what backing off gives."""

    ngrams: np.ndarray  # [entries, order]
    logprobs: np.ndarray
    backoffs: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["Entries"]) -> "Entries":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def including(self, ngrams: np.ndarray) -> "Entries":
        """With these n-grams too, in such a way that no score changes."""
        new = np.unique(ngrams, axis=0)
        weights = np.full(len(new), np.nan, np.float32), np.zeros(len(new), np.float32)
        return Entries.joined([self, Entries(new, *weights)])


def build_trie(orders: list[Entries]) -> Trie:
    """The unigrams must be in order of id. Contexts that pruning removed are added to `orders`."""
    builder = TrieBuilder(sum(len(entries.ngrams) for entries in orders))
    builder.add(orders[0].ngrams[:, 0], orders[0].logprobs)
    backoffs = orders[0].backoffs
    for n, entries in enumerate(orders[1:], 2):
        trie = builder.trie()
        contexts = queries.find(trie.words, trie.first, entries.ngrams, n - 1)
        if (contexts < 0).any():
            orders[n - 2] = orders[n - 2].including(entries.ngrams[contexts < 0, :-1])
            return build_trie(orders)
        contexts -= trie.nodes(n - 1).start
        if (unscored := np.isnan(entries.logprobs)).any():
            shorter = _score(trie, entries.ngrams[unscored, 1:])
            entries.logprobs[unscored] = np.minimum(shorter + backoffs[contexts[unscored]], 0)
        keys = contexts * trie.sizes[0] + entries.ngrams[:, -1]
        order = keys.argsort()
        order = order[starts_run(keys[order])]  # a repeated n-gram counts once
        builder.link(backoffs, np.bincount(contexts[order], minlength=len(backoffs)))
        builder.add(entries.ngrams[order, -1], entries.logprobs[order])
        backoffs = entries.backoffs[order]
    return builder.trie()


def _score(trie: Trie, ngrams: np.ndarray) -> np.ndarray:
    contexts, ids, ends = ngrams[:, :-1].copy(), ngrams[:, -1].copy(), np.arange(len(ngrams)) + 1
    return queries.score(*trie.columns, contexts, ids, ends, alternatives=True, eos=-1, bos=-1)[0]

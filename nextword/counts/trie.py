"""A back-off n-gram model as four flat arrays, which are saved and memory-mapped as they are."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

MAX_ORDER = 16
MAX_NGRAMS = 2**31 - 2
ARRAYS = ("words", "logprobs", "backoffs", "first")


class Trie(NamedTuple):
    """Nodes are numbered order by order, each order sorted by (context, word).

    The unigram of word w is node w. The last unigram is `<s>`, which is no word of the vocabulary.
    """

    words: np.ndarray  # each node's last word
    logprobs: np.ndarray
    backoffs: np.ndarray  # for the nodes below the top order
    first: np.ndarray  # the children of node n are first[n] to first[n + 1]
    sizes: tuple[int, ...]  # n-grams of each order

    def save(self, folder: Path) -> None:
        for name in ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name), allow_pickle=False)


def open_trie(folder: Path, sizes: Sequence[int]) -> Trie:
    arrays = [np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ARRAYS]
    return Trie(arrays[0], arrays[1], arrays[2], arrays[3], tuple(sizes))


class TrieBuilder:
    """Takes one order after another. Room that is never written to costs no memory."""

    def __init__(self, room: int) -> None:
        self.words, self.first = np.empty(room, np.int32), np.zeros(room + 1, np.int32)
        self.logprobs, self.backoffs = np.empty(room, np.float32), np.empty(room, np.float32)
        self.sizes: list[int] = []

    def add(self, words: np.ndarray, logprobs: np.ndarray) -> None:
        start = sum(self.sizes)
        self.words[start : start + len(words)] = words
        self.logprobs[start : start + len(words)] = logprobs
        self.sizes.append(len(words))

    def link(self, backoffs: np.ndarray, children: np.ndarray) -> None:
        """Give each n-gram of the latest order its back-off weight and its number of children."""
        start, end = sum(self.sizes[:-1]), sum(self.sizes)
        self.backoffs[start:end] = backoffs
        self.first[start] = end
        np.cumsum(children, out=self.first[start + 1 : end + 1])
        self.first[start + 1 : end + 1] += end

    def trie(self) -> Trie:
        nodes, inner = sum(self.sizes), sum(self.sizes[:-1])
        arrays = self.words[:nodes], self.logprobs[:nodes], self.backoffs[:inner]
        trie = Trie(*arrays, self.first[: inner + 1], tuple(self.sizes))
        for array in trie[:4]:
            array.flags.writeable = False  # as when mapped, so each kernel compiles only once
        return trie

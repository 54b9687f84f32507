"""A back-off n-gram model as four flat columns, which are memory-mapped and queried as saved."""

import math
from typing import Any, NamedTuple

import numpy as np

from nextword.resources import release_pages

MAX_ORDER = 16
LN10 = math.log(10)  # we hold natural logs; ARPA files and KenLM use log10
COLUMNS = ("words", "logprobs", "backoffs", "first")
PACKED_BLOCK = 64  # integers that share a base and a width, so a block fills `width` 64-bit words


class Packed(NamedTuple):
    """Integers, bit-packed as offsets from the least in their block (frame of reference)."""

    blocks: np.ndarray  # [blocks + 1, 2]: each block's base, and where it starts in `bits`
    bits: np.ndarray  # uint64


class Quantised(NamedTuple):
    """Real numbers as 8-bit codes."""

    codes: np.ndarray
    codebook: np.ndarray  # [orders, 256]


class Parents(NamedTuple):
    """Which nodes have children or a back-off weight. In a pruned model most have neither."""

    flags: np.ndarray  # uint64, a bit for each node
    ranks: np.ndarray  # how many bits are set before each of those words


class SparseFirst(NamedTuple):
    """`Trie.first`, held for the parents alone."""

    parents: Parents
    offsets: Packed  # less each parent's rank, which leaves little where most have one child


class SparseBackoffs(NamedTuple):
    """`Trie.backoffs`, held for the parents alone."""

    parents: Parents
    weights: Quantised


class Trie(NamedTuple):
    """Nodes are numbered order by order, each order sorted by (context, word).

    The unigram of word w is node w. The last unigram is `<s>`, which is no word of the vocabulary.
    Each column is an array or, in a compressed trie, one of the types above.
    """

    words: Any  # each node's last word
    logprobs: Any
    backoffs: Any  # for the nodes below the top order
    first: Any  # the children of node n are first[n] to first[n + 1]
    sizes: tuple[int, ...]  # n-grams of each order

    @property
    def columns(self) -> tuple:
        return self[: len(COLUMNS)]

    @property
    def is_compressed(self) -> bool:
        return isinstance(self.words, Packed)

    def nodes(self, order: int) -> slice:
        """Where the n-grams of one order are."""
        return slice(sum(self.sizes[: order - 1]), sum(self.sizes[:order]))

    def release(self) -> None:
        """Give back the pages of memory-mapped columns, so that a scan holds few at a time."""
        for column in self.columns:
            release_pages(column)


def node_type(nodes: int) -> type:
    """The type of `Trie.first`, and of any other array of node numbers."""
    return np.int32 if nodes <= np.iinfo(np.int32).max else np.int64


def read_only(array: np.ndarray) -> np.ndarray:
    """As a memory-mapped array is. Numba would compile each query again for writable ones."""
    array.flags.writeable = False
    return array


def starts_run(values: np.ndarray) -> np.ndarray:
    """Which values differ from the one before."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    return is_new


class TrieBuilder:
    """Takes one order after another. Room that is never written to costs no memory."""

    def __init__(self, room: int) -> None:
        self.words = np.empty(room, np.int32)
        self.first: np.ndarray = np.zeros(room + 1, node_type(room))
        self.logprobs, self.backoffs = np.empty(room, np.float32), np.empty(room, np.float32)
        self.sizes: list[int] = []

    def add(self, words: np.ndarray, logprobs: np.ndarray) -> None:
        """Begin the next order."""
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
        """The model so far."""
        nodes, inner = sum(self.sizes), sum(self.sizes[:-1])
        return Trie(
            read_only(self.words[:nodes]),
            read_only(self.logprobs[:nodes]),
            read_only(self.backoffs[:inner]),
            read_only(self.first[: inner + 1]),
            tuple(self.sizes),
        )

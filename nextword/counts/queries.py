"""Look-ups in a trie, written so that both Python and Numba can run them.

Starting Numba takes longer than answering one small question in Python, so `kernels` hands out
this module at first, and `compiled_queries` once there is more to do.

Each query takes the trie's four columns first. A context is order - 1 word ids, oldest first,
padded on the left with -1. A node of -1 is an n-gram that the trie lacks.
"""

import functools
import sys
from typing import Any

import numpy as np

from nextword.counts.trie import (
    PACKED_BLOCK,
    Packed,
    Parents,
    Quantised,
    SparseBackoffs,
    SparseFirst,
    Trie,
)

Array = np.ndarray
ZERO: Any = np.float32(0)
SEARCHES = 1024  # advance together: enough to overlap cache misses, few enough to stay in cache
FEW_SEARCHES = 64  # cannot keep the memory busy with one probe each
WAYS = 8  # so each cuts its range into this many parts at a step
SHORT_TEXT = 256  # tokens. For so few, it pays to fetch what may not be needed
WORK_ROWS = 7
PYTHON_TOKENS = 2000  # take about 0.1 s in Python
CALL_TOKENS = 400  # the least that a call counts for, so a long job soon moves to compiled code

_tokens_asked = 0


def kernels(tokens: int) -> Any:
    """The module that should answer a query about so many tokens."""
    global _tokens_asked
    _tokens_asked += max(tokens, CALL_TOKENS)
    return sys.modules[__name__] if _tokens_asked <= PYTHON_TOKENS else _compiled()


@functools.cache
def _compiled() -> Any:
    from nextword.counts import compiled_queries

    return compiled_queries


def u(number: Any) -> Any:
    """When compiled, a cast to uint64. An unsigned index spares the check for a negative one."""
    return int(number)


def prefetch(column: Any, node: int) -> None:
    """When compiled, start to bring an entry of an array into the cache."""


def plain_integer(column: Array, node: int) -> int:
    return u(column[u(node)])


def packed_integer(column: Packed, node: int) -> int:
    block, place = u(node) // u(PACKED_BLOCK), u(node) % u(PACKED_BLOCK)
    start = u(column.blocks[block, 1])
    width = u(column.blocks[block + u(1), 1]) - start
    at, shift = start + place * width // u(64), place * width % u(64)
    low, high = u(column.bits[at]) >> shift, u(column.bits[at + u(1)]) << u(1) << (u(63) - shift)
    return u(column.blocks[block, 0]) + ((low | high) & ((u(1) << width) - u(1)))


def rank(parents: Parents, node: int) -> int:
    """How many parents come before `node`."""
    at = u(node) // u(64)
    bits = u(parents.flags[at]) & ((u(1) << u(node) % u(64)) - u(1))
    bits -= bits >> u(1) & u(0x5555555555555555)  # a population count; one instruction, compiled
    bits = (bits & u(0x3333333333333333)) + (bits >> u(2) & u(0x3333333333333333))
    bits = (bits + (bits >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
    return u(parents.ranks[at]) + (bits * u(0x0101010101010101) >> u(56) & u(0xFF))


def sparse_integer(column: SparseFirst, node: int) -> int:
    place = rank(column.parents, node)
    return integer(column.offsets, place) + place


def plain_real(column: Array, node: int, order: int) -> float:
    return column[u(node)]


def quantised_real(column: Quantised, node: int, order: int) -> float:
    return column.codebook[u(order - 1), column.codes[u(node)]]


def sparse_real(column: SparseBackoffs, node: int, order: int) -> float:
    is_parent = u(column.parents.flags[u(node) // u(64)]) >> u(node) % u(64) & u(1)
    return real(column.weights, rank(column.parents, node), order) if is_parent else ZERO


INTEGERS: dict[type, Any] = {Packed: packed_integer, SparseFirst: sparse_integer}
REALS: dict[type, Any] = {Quantised: quantised_real, SparseBackoffs: sparse_real}


def integer(column: Any, node: int) -> int:
    """One entry of `Trie.words` or `Trie.first`."""
    return INTEGERS.get(type(column), plain_integer)(column, node)


def real(column: Any, node: int, order: int) -> float:
    """One entry of `Trie.logprobs` or `Trie.backoffs`, for a node of the given order."""
    return REALS.get(type(column), plain_real)(column, node, order)


def descend(words: Any, first: Any, nodes: Array, wanted: Array) -> None:
    """Replace each node, which must lie below the top order, by its child for the wanted word."""
    search(words, first, nodes, wanted, np.empty((3, min(len(nodes), SEARCHES)), np.int64))


def search(words: Any, first: Any, nodes: Array, wanted: Array, work: Array) -> None:
    """`descend`, in the first three rows of `work`.

    The binary searches advance together, a step at a time, and no branch depends on the data.
    So the processor overlaps their cache misses, which are most of the cost. Where there are too
    few for that, each makes several probes a step.
    """
    searched, rows, sizes = 0, 1, 2
    for start in range(0, len(nodes), SEARCHES):
        total = u(0)
        for row in range(start, min(start + SEARCHES, len(nodes))):
            work[searched, total] = row
            total += u(nodes[u(row)] >= 0)
            prefetch(first, nodes[u(row)])
        count = u(0)
        for i in range(total):
            row = u(work[searched, i])
            low, end = integer(first, nodes[row]), integer(first, u(nodes[row]) + u(1))
            nodes[row] = np.int64(low) | -np.int64(low >= end)
            size = min(end - low, u(wanted[row]) + u(1))  # the children's ids rise from 0 or more
            work[rows, count], work[sizes, count] = row, size
            count += u(size > u(1))
            prefetch(words, low + (size >> u(1)))
            if len(nodes) <= SHORT_TEXT:
                prefetch(first, low)
        while u(0) < count <= u(FEW_SEARCHES):
            running, count = count, u(0)
            for i in range(running):
                row, size = u(work[rows, i]), u(work[sizes, i])
                low, word, step = u(nodes[row]), u(wanted[row]), (size + u(WAYS - 1)) // u(WAYS)
                last = low + size - u(1)
                passed = u(0)
                for probe in range(1, WAYS):
                    passed += u(integer(words, min(low + u(probe) * step, last)) <= word)
                nodes[row] = min(low + passed * step, last - step + u(1))
                work[rows, count], work[sizes, count] = row, step
                count += u(step > u(1))
                prefetch(first, nodes[row])  # for the next order, if the search ends near here
        while count:
            running, count = count, u(0)
            for i in range(running):
                row, size = u(work[rows, i]), u(work[sizes, i])
                half, low = size >> u(1), u(nodes[row])
                nodes[row] = low + (half & -u(integer(words, low + half) <= u(wanted[row])))
                work[rows, count], work[sizes, count] = row, size - half
                count += u(size > u(2))
                prefetch(words, u(nodes[row]) + (half >> u(1)))  # the next probe, or beside it
        for i in range(total):
            row = u(work[searched, i])
            nodes[row] |= -np.int64(integer(words, max(nodes[row], 0)) != u(wanted[row]))


def find(words: Any, first: Any, ngrams: Array, length: int) -> Array:
    """The node of the first `length` words of each row of `ngrams`."""
    nodes = ngrams[:, 0].astype(np.int64)
    for column in range(1, length):
        descend(words, first, nodes, ngrams[:, column].copy())
    return nodes


def context_nodes(words: Any, first: Any, contexts: Array) -> Array:
    """[lengths, contexts]: the nodes of each context's last word, last two words, and so on."""
    rows, longest = contexts.shape
    nodes = np.empty((longest, rows), np.int64)
    for length in range(1, longest + 1):
        found = find(words, first, contexts[:, longest - length :], length)
        for row in range(rows):
            nodes[length - 1, row] = found[row]
    return nodes


def back_off(
    words: Any,
    logprobs: Any,
    backoffs: Any,
    first: Any,
    openings: Array,
    ids: Array,
    ends: Any,
    alternatives: bool,
    eos: int,
    bos: int,
    result: Array,
    work: Array,
) -> None:
    """`score`, given the `context_nodes` of the contexts and WORK_ROWS of int64 for each id.

    It fills `result`, and leaves the lengths in the last row of `work`.
    """
    longest, contexts, found, lengths = work[3], work[4], work[5], work[6]
    for at in range(len(ids)):
        result[at], lengths[at], longest[at], found[at] = 0, 1, ids[at], ids[at]

    for length in range(1, len(openings) + 1):
        after_eos, start = bos if length == 1 else -1, 0
        for row in range(len(ends)):
            context = openings[length - 1, row if openings.shape[1] > 1 else 0]
            for at in range(u(start), u(ends[row])):
                following = after_eos if ids[at] == eos else found[at]
                contexts[at] = found[at] = context
                if len(ids) <= SHORT_TEXT:  # these arrive while the searches run
                    prefetch(backoffs, context)
                    prefetch(logprobs, longest[at])
                context = context if alternatives else following
            start = ends[row]
        search(words, first, found, ids, work)
        for at in range(len(ids)):
            hit, backs_off = found[at] >= 0, (found[at] < 0) & (contexts[at] >= 0)
            weight = real(backoffs, contexts[at] * backs_off, length)  # node 0 spares a branch
            result[at] = ZERO if hit else result[at] + (weight if backs_off else ZERO)
            longest[at] = max(longest[at], found[at])  # higher orders have higher numbers
            lengths[at] = length + 1 if hit else lengths[at]

    for at in range(len(ids)):
        result[at] += real(logprobs, longest[at], lengths[at])


def score(
    words: Any,
    logprobs: Any,
    backoffs: Any,
    first: Any,
    contexts: Array,
    ids: Array,
    ends: Array,
    alternatives: bool,
    eos: int,
    bos: int,
) -> tuple[Array, Array]:
    """Each id's log-probability, and the length of the n-gram that gave it.

    There is a context for each sequence, or one for all. After `eos` the context is `bos`.
    If the ids of a sequence are `alternatives`, each follows the context directly.
    """
    openings = context_nodes(words, first, contexts)
    result, lengths = np.empty(len(ids), np.float32), np.empty(len(ids), np.uint8)
    start = row = 0
    for stop in range(1, len(ends) + 1):  # a few sequences at a time, to stay in the cache
        end = ends[stop - 1]
        if end - start >= SEARCHES or stop == len(ends):
            own = (openings[:, row:stop] if len(contexts) > 1 else openings).copy()
            work, scores = np.empty((WORK_ROWS, end - start), np.int64), result[start:end]
            text = ids[start:end], ends[row:stop] - start, alternatives, eos, bos
            back_off(words, logprobs, backoffs, first, own, *text, scores, work)
            for at in range(end - start):
                lengths[start + at] = work[-1, at]
            start, row = end, stop
    return result, lengths


def distributions(
    words: Any, logprobs: Any, backoffs: Any, first: Any, contexts: Array, unigrams: Array
) -> Array:
    """For each context, the log-probability of every word, given that of each word alone."""
    nodes = context_nodes(words, first, contexts)
    result = np.empty((len(contexts), len(unigrams)), np.float32)
    weights = np.zeros(len(nodes) + 1, np.float32)  # of backing off to a context of each length
    for row in range(len(contexts)):
        for length in range(len(nodes), 0, -1):
            node = nodes[length - 1, row]
            own = real(backoffs, node, length) if node >= 0 else ZERO
            weights[length - 1] = weights[length] + own
        np.add(unigrams, weights[0], result[row])
        for length in range(1, len(nodes) + 1):
            node = nodes[length - 1, row]
            if node >= 0:
                for child in range(integer(first, node), integer(first, node + 1)):
                    word = integer(words, child)
                    if word < u(len(unigrams)):  # an ARPA file may predict <s>
                        result[row, word] = real(logprobs, child, length + 1) + weights[length]
    return result


def needed_length(words: Any, backoffs: Any, first: Any, contexts: Array) -> int:
    """How many words of the first context can still change a score."""
    nodes = context_nodes(words, first, contexts)
    for length in range(len(nodes), 0, -1):
        node = nodes[length - 1, 0]
        if node >= 0:
            has_children = integer(first, node) < integer(first, node + 1)
            if has_children or real(backoffs, node, length) != 0:
                return length
    return 0


def integers(column: Any, start: int, out: Array) -> Array:
    """Fill `out` with a run of `Trie.words` or `Trie.first`."""
    for at in range(len(out)):
        out[at] = integer(column, start + at)
    return out


def reals(column: Any, start: int, order: int, out: Array) -> Array:
    """Fill `out` with a run of `Trie.logprobs` or `Trie.backoffs`."""
    for at in range(len(out)):
        out[at] = real(column, start + at, order)
    return out


def weights_of(trie: Trie, column: Any, order: int) -> Array:
    """One order's part of `trie.logprobs` or `trie.backoffs`."""
    nodes = trie.nodes(order)
    if isinstance(column, np.ndarray):
        return column[nodes]
    if isinstance(column, Quantised):
        return column.codebook[order - 1].take(column.codes[nodes])
    return _compiled().reals(
        column, nodes.start, order, np.empty(trie.sizes[order - 1], np.float32)
    )

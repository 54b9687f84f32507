"""Compiled look-ups in a trie. Each takes the trie's four arrays first.

A context is up to order - 1 word ids, oldest first, padded on the left with -1.
"""

import numpy as np

from nextword.compiled import compiled

Array = np.ndarray
BLOCK = 2048
u = np.uint64  # an unsigned index spares the check for a negative one


@compiled
def _descend(words: Array, first: Array, nodes: Array, wanted: Array) -> None:
    """Replace each node by its child for the wanted word, or by -1.

    The binary searches advance together, a step at a time, and no branch depends on the data.
    So the processor overlaps their cache misses, which are most of the cost.
    """
    for start in range(0, len(nodes), BLOCK):
        own, word = nodes[start : start + BLOCK], wanted[start : start + BLOCK]
        rows, sizes = np.empty(len(own), np.uint32), np.empty(len(own), np.uint32)
        count = u(0)
        for row in range(len(own)):
            low = end = u(0)
            if u(own[row]) < u(len(first) - 1):
                low, end = u(first[u(own[row])]), u(first[u(own[row]) + u(1)])
            some = (low < end) & (end <= u(len(words)))
            own[row] = np.int64(low) if some else -1
            rows[count], sizes[count] = row, end - low
            count += u(some & (end - low > u(1)))
        while count:
            running, count = count, u(0)
            for i in range(running):
                at, size = rows[i], sizes[i]
                half = size >> 1
                own[at] += half * (words[u(own[at] + half)] <= word[at])
                rows[count], sizes[count] = at, size - half
                count += u(size > 2)
        for row in range(len(own)):
            own[row] |= -np.int32(words[u(max(own[row], 0))] != word[row])


@compiled
def find(words: Array, first: Array, ngrams: Array) -> Array:
    """The node of each row of `ngrams`, or -1."""
    nodes = ngrams[:, 0].copy()
    for column in range(1, ngrams.shape[1]):
        if len(nodes) == 1 and nodes[0] < 0:
            break
        _descend(words, first, nodes, ngrams[:, column].copy())
    return nodes


@compiled
def score(
    words: Array,
    logprobs: Array,
    backoffs: Array,
    first: Array,
    contexts: Array,
    ids: Array,
    ends: Array,
    eos: int,
    bos: int,
) -> tuple[Array, Array]:
    """Each id's log-probability, and the length of the n-gram that gave it.

    There is a context for each sequence, or one for all. After `eos` the context is `bos`.
    """
    result, lengths = np.empty(len(ids), np.float32), np.ones(len(ids), np.uint8)
    before = np.empty(len(ids) + 1, np.int32)  # the node of the n-gram that ends before each id
    for at in range(len(ids)):
        result[at] = logprobs[u(ids[at])]
        before[at + 1] = bos if ids[at] == eos else ids[at]
    active, nodes = np.empty(len(ids), np.uint32), np.empty(len(ids), np.int32)
    wanted = np.empty(len(ids), np.int32)

    longest = contexts.shape[1]
    for n in range(1, longest + 1):
        openings = find(words, first, contexts[:, longest - n :].copy())
        for row in range(len(ends)):
            before[ends[row - 1] if row else 0] = openings[row if len(openings) > 1 else 0]
        count = 0
        for at in range(len(ids)):
            active[u(count)], nodes[u(count)] = at, before[at]
            count += int(u(before[at]) < u(len(backoffs)))
        if count == 0:
            continue
        before[:] = -1
        for i in range(count):
            result[active[i]] += backoffs[u(nodes[i])]
            wanted[i] = ids[active[i]]
        _descend(words, first, nodes[:count], wanted[:count])
        found = 0
        for i in range(count):
            active[u(found)], nodes[u(found)] = active[i], nodes[i]
            found += nodes[i] >= 0
        for i in range(found):
            place = active[i]
            result[place], lengths[place] = logprobs[u(nodes[i])], n + 1
            before[place + 1] = -1 if ids[place] == eos else nodes[i]
    return result, lengths


@compiled
def distributions(
    words: Array, logprobs: Array, backoffs: Array, first: Array, contexts: Array, size: int
) -> Array:
    """For each context, the log-probabilities of the first `size` words."""
    rows, longest = contexts.shape
    result = np.empty((rows, size), np.float32)
    for row in range(rows):
        for word in range(size):
            result[row, word] = logprobs[word]
    for n in range(1, longest + 1):
        for row, node in enumerate(find(words, first, contexts[:, longest - n :].copy())):
            if 0 <= node < len(backoffs):
                out, weight = result[row], backoffs[node]
                for word in range(size):
                    out[word] += weight
                for child in range(max(first[node], 0), min(first[node + 1], len(words))):
                    if u(words[child]) < u(size):
                        out[u(words[child])] = logprobs[child]
    return result

"""Compiled text-to-ids, for a tokeniser whose tokens never cross a space.

A chunk is what lies between spaces. The tokeniser sees each distinct chunk once; after that a
hash table gives its ids. As in KenLM, a 64-bit hash stands for the chunk.
"""

import array
from collections.abc import Callable

import numpy as np

from nextword.compiled import compiled

NEWLINE, SPACE, TAB = b"\n \t"
FNV_OFFSET, FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # spreads hashes over the slots
LINE_END = 0  # the number of the chunk that a line feed stands for
u = np.uint64  # an unsigned index spares Numba's check for a negative one


class ChunkEncoder:
    """Remembers up to `capacity` chunks, a power of two, and then starts again."""

    def __init__(self, encode_chunk: Callable[[str], list[int]], eos: int, capacity: int) -> None:
        self.encode_chunk, self.eos, self.capacity = encode_chunk, eos, capacity
        self._forget()

    def _forget(self) -> None:
        self.table = np.zeros((2 * self.capacity, 2), np.uint64)  # rows of (hash, chunk's number)
        self.ids = array.array("i", [self.eos])  # those of chunk n are ids[offsets[n]:offsets[n+1]]
        self.offsets = array.array("q", [0, 1])

    def encode(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts, with `<eos>` for every line feed, and where each text ends."""
        encoded = [text.encode() + b" " for text in texts]
        data, limits = b"".join(encoded), np.cumsum([len(text) for text in encoded], dtype=np.int64)
        codes, ends = np.frombuffer(data, np.uint8), np.zeros(len(texts), np.int64)
        parts, at = [np.empty(0, np.int32)], 0
        while at < len(data):
            if len(self.offsets) > self.capacity:
                self._forget()
            known = len(self.offsets) - 1
            numbers, counts, new, at = _number(self.table, known, codes, at, limits)
            for start, end in new.tolist():
                self.ids.extend(self.encode_chunk(data[start:end].decode()))
                self.offsets.append(len(self.ids))
            ids, offsets = np.frombuffer(self.ids, np.int32), np.frombuffer(self.offsets, np.int64)
            parts.append(_expand(numbers, counts, ids, offsets, ends))
            del ids, offsets  # an array cannot grow while NumPy looks at it
        return np.concatenate(parts), np.cumsum(ends)


@compiled
def _number(
    table: np.ndarray, known: int, data: np.ndarray, at: int, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Number the chunks from `at` until the table is half full.

    Returns their numbers, how many each text has, the span of each new chunk, and where it stopped.
    """
    numbers, counts = np.empty(len(data) - at, np.int32), np.zeros(len(limits), np.int64)
    new = np.empty((min((len(data) - at) // 2 + 1, len(table) // 2 - known), 2), np.int64)
    mask, count, added = u(len(table) - 1), 0, 0
    for text, limit in enumerate(limits):
        before = count
        while at < limit and added < len(new):
            start, hash, byte = at, FNV_OFFSET, data[u(at)]
            while byte > SPACE or (byte != SPACE and byte != NEWLINE and byte != TAB):
                hash = (hash ^ u(byte)) * FNV_PRIME
                at += 1
                byte = data[u(at)]
            if at > start:
                slot = (hash * GOLDEN_RATIO >> u(32)) & mask
                while table[slot, 0] != hash and table[slot, 1] != 0:
                    slot = (slot + u(1)) & mask
                if table[slot, 1] == 0:
                    table[slot, 0], table[slot, 1] = hash, known + added
                    new[added, 0], new[added, 1] = start, at
                    added += 1
                numbers[u(count)] = table[slot, 1]
                count += 1
            if byte == NEWLINE:
                numbers[u(count)] = LINE_END
                count += 1
            at += 1
        counts[text] = count - before
    return numbers[:count], counts, new[:added], at


@compiled
def _expand(
    numbers: np.ndarray, counts: np.ndarray, ids: np.ndarray, offsets: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """The ids of the numbered chunks. Adds to `sizes` how many of them each text has."""
    total = at = 0
    for text, count in enumerate(counts):
        size = 0
        for number in numbers[at : at + count]:
            size += offsets[u(number + 1)] - offsets[u(number)]
        sizes[text] += size
        total, at = total + size, at + count
    result, at = np.empty(total, np.int32), 0
    for number in numbers:
        for source in range(offsets[u(number)], offsets[u(number + 1)]):
            result[u(at)] = ids[u(source)]
            at += 1
    return result

"""Compiled text-to-ids, for a tokeniser whose tokens never cross a space.

A chunk is what lies between spaces. The tokeniser sees each distinct chunk once; after that a
hash table gives its ids.
"""

import itertools
from array import array
from collections.abc import Callable

import numpy as np

from nextword.compiled import compiled, u
from nextword.text.tokenizers import EOS, Tokenizer
from nextword.text.word_table import (
    HASH,
    NEWLINE,
    VALUE,
    as_bytes,
    empty_table,
    find_row,
    hash_word,
)

LINE_END = 0  # the number of the chunk that a line feed stands for


class ChunkEncoder:
    """Remembers up to `capacity` chunks, a power of two, and then starts again."""

    def __init__(self, tokenizer: Tokenizer, lookup: Callable[[str], int], capacity: int) -> None:
        self.tokenizer, self.lookup, self.capacity = tokenizer, lookup, capacity
        self.eos = lookup(EOS)
        self._forget()

    def _forget(self) -> None:
        self.table = empty_table(self.capacity)  # of each chunk's number
        self.ids = array("i", [self.eos])  # those of chunk n are ids[offsets[n] : offsets[n + 1]]
        self.offsets = array("q", [0, 1])
        # The packed ids of each part, since a new chunk is often a known word and a mark.
        self.parts: dict[str, bytes] = {}

    def encode(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all the texts, with `<eos>` for every line feed, and where each text ends."""
        encoded = [text.encode() + b" " for text in texts]
        data = as_bytes(b"".join(encoded))
        limits = np.cumsum(list(map(len, encoded)), dtype=np.int64)
        sizes = np.zeros(len(texts), np.int64)
        results, at = [np.empty(0, np.int32)], 0
        while at < len(data):
            if len(self.offsets) > self.capacity:
                self._forget()
            numbers, counts, new, at = _number(self.table, len(self.offsets) - 1, data, at, limits)
            new_chunks = new.tobytes().decode().split("\n")[:-1]
            for is_usual, chunks in itertools.groupby(new_chunks, _is_usual):
                self._learn(list(chunks), is_usual)
            ids, offsets = np.frombuffer(self.ids, np.int32), np.frombuffer(self.offsets, np.int64)
            results.append(_expand(numbers, counts, ids, offsets, sizes))
            del ids, offsets  # an array cannot grow while NumPy looks at it
        return np.concatenate(results), np.cumsum(sizes)

    def _learn(self, chunks: list[str], together: bool) -> None:
        """Append the ids of new chunks. Tokenising them `together` is faster, where it works."""
        if together:
            parts = self.tokenizer.split_chunks(chunks)
            new = [part for part in dict.fromkeys(parts) if part not in self.parts]
            for part, tokens in zip(new, self.tokenizer.part_tokens(new), strict=True):
                self.parts[part] = array("i", map(self.lookup, tokens)).tobytes()
            ids = np.frombuffer(b"".join(map(self.parts.__getitem__, parts)), np.int32)
            ends = np.flatnonzero(ids == self.eos)
            if len(ends) == len(chunks):
                self.offsets.extend((len(self.ids) + ends - np.arange(len(ends))).tolist())
                self.ids.frombytes(np.delete(ids, ends).tobytes())
                return
        for chunk in chunks:
            self.ids.extend(map(self.lookup, self.tokenizer.tokens(chunk)))
            self.offsets.append(len(self.ids))


def _is_usual(chunk: str) -> bool:
    """Whether it is surely free of white space and of typed markers such as `<eos>`."""
    return chunk.isprintable() and "<" not in chunk


@compiled
def _number(
    table: np.ndarray, known: int, data: np.ndarray, at: int, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """Number the chunks from `at` until the table is half full.

    Returns their numbers, how many each text has, a line for each new chunk, and where it stopped.
    """
    numbers, counts = np.empty(len(data) - at, np.int32), np.zeros(len(limits), np.int64)
    new, room = np.empty(len(data) - at, np.uint8), len(table) // 2 - known
    count = added = written = 0
    for text, limit in enumerate(limits):
        before = count
        while at < limit and added < room:
            start = at
            hash, at = hash_word(data, start)
            ends_line = data[u(at)] == NEWLINE
            if at > start:
                row = find_row(table, hash)
                if table[row, HASH] == 0:
                    table[row, HASH], table[row, VALUE] = hash, known + added
                    for source in range(start, at):
                        new[written + source - start] = data[source]
                    added, written = added + 1, written + at - start + 1
                    new[written - 1] = NEWLINE
                numbers[u(count)] = table[row, VALUE]
                count += 1
            if ends_line:
                numbers[u(count)] = LINE_END
                count += 1
            at += 1
        counts[text] = count - before
    return numbers[:count], counts, new[:written], at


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

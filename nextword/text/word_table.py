"""A hash table from the words of UTF-8 text to integers. Compiled, so import this late.

Its rows are (hash, value), with linear probing, and a hash of 0 marks an empty row. As in KenLM,
a 64-bit hash stands for the word, which is not stored.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextword.compiled import FNV_OFFSET, FNV_PRIME, GOLDEN_RATIO, compiled, inlined, u

NEWLINE, TAB, SPACE, RETURN = b"\n\t \r"
HASH, VALUE = 0, 1  # the columns


def as_bytes(text: str | bytes) -> np.ndarray:
    """The form in which compiled code takes text."""
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return np.frombuffer(data, np.uint8)


def empty_table(words: int) -> np.ndarray:
    """A table that so many words leave at least half empty. Its length is a power of two."""
    return np.zeros((2 << (words - 1).bit_length(), 2), np.uint64)


def word_table(words: Sequence[str], ids: np.ndarray) -> np.ndarray:
    """A table of each word's id, for `read_word`."""
    table = empty_table(len(words))
    _fill(table, as_bytes("\n".join([*words, ""])), ids.astype(np.uint64))
    return table


@inlined
def is_gap(byte: int) -> bool:
    return byte in (SPACE, NEWLINE, TAB, RETURN)


@inlined
def hash_word(data: Any, at: int) -> tuple[np.uint64, int]:
    """The FNV-1a hash of the word that starts at `at`, and where it ends. `data` ends in a gap."""
    hash, byte = FNV_OFFSET, data[u(at)]
    while byte > SPACE or not is_gap(byte):  # the first test settles nearly every byte
        hash = (hash ^ u(byte)) * FNV_PRIME
        at += 1
        byte = data[u(at)]
    return hash, at


@inlined
def find_row(table: np.ndarray, hash: np.uint64) -> np.uint64:
    """The row that has `hash`, or else the empty one where it belongs."""
    mask = u(len(table) - 1)
    row = (hash * GOLDEN_RATIO >> u(32)) & mask
    while table[row, HASH] != hash and table[row, HASH] != 0:
        row = (row + u(1)) & mask
    return row


@inlined
def read_word(table: np.ndarray, data: Any, at: int) -> tuple[Any, int]:
    """The id of the word that starts at `at`, or -1; and where it ends."""
    hash, end = hash_word(data, at)
    row = find_row(table, hash)
    return (np.int64(table[row, VALUE]) if table[row, HASH] else -1), end


@compiled
def _fill(table: np.ndarray, lines: np.ndarray, ids: np.ndarray) -> None:
    at = 0
    for id in ids:
        hash, at = hash_word(lines, at)
        row = find_row(table, hash)
        table[row, HASH], table[row, VALUE] = hash, id
        at += 1

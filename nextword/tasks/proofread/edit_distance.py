"""Weighted edit distance with rules that replace one substring by another (Brill and Moore, 2000).

Imports Numba, so import this late.
"""

import numpy as np

from nextword.compiled import compiled, inlined
from nextword.tasks.proofread.spelling_rules import LONGEST_PIECE

Array = np.ndarray


@inlined
def _pieces(word: Array, keys: Array) -> Array:
    """For each end and length, the place in `keys` of that substring of `word`, or -1."""
    pieces = np.full((len(word) + 1, LONGEST_PIECE + 1), -1, np.int32)
    for end in range(len(word) + 1):
        key = np.int64(0)
        pieces[end, 0] = 0
        for length in range(1, min(end, LONGEST_PIECE) + 1):
            key = (key << 21) | np.int64(word[end - length])
            at = np.searchsorted(keys, key)
            if at < len(keys) and keys[at] == key:
                pieces[end, length] = at
    return pieces


@compiled
def distances(
    words: Array, ends: Array, typed: Array, keys: Array, rules: Array, plain: Array
) -> Array:
    """The cheapest way to turn each of `words`, which lie end to end, into `typed`.

    `rules[a, b]` is the cost of writing piece `keys[b]` for piece `keys[a]`. `plain` holds the
    cost of any other omission, insertion, substitution and transposition.
    """
    omit, insert, substitute, transpose = plain[0], plain[1], plain[2], plain[3]
    result, typed_pieces = np.empty(len(ends)), _pieces(typed, keys)
    for row in range(len(ends)):
        meant = words[ends[row - 1] if row else 0 : ends[row]]
        meant_pieces = _pieces(meant, keys)
        table = np.empty((len(meant) + 1, len(typed) + 1))
        for i in range(len(meant) + 1):
            for j in range(len(typed) + 1):
                best = np.inf if i or j else 0.0
                if i:
                    best = min(best, table[i - 1, j] + omit)
                if j:
                    best = min(best, table[i, j - 1] + insert)
                if i and j:
                    same = meant[i - 1] == typed[j - 1]
                    best = min(best, table[i - 1, j - 1] + (0.0 if same else substitute))
                if (
                    i > 1
                    and j > 1
                    and meant[i - 1] == typed[j - 2]
                    and meant[i - 2] == typed[j - 1]
                ):
                    best = min(best, table[i - 2, j - 2] + transpose)
                for m in range(LONGEST_PIECE + 1):
                    if meant_pieces[i, m] >= 0:
                        for t in range(0 if m else 1, LONGEST_PIECE + 1):
                            if typed_pieces[j, t] >= 0:
                                rule = rules[meant_pieces[i, m], typed_pieces[j, t]]
                                best = min(best, table[i - m, j - t] + rule)
                table[i, j] = best
        result[row] = table[-1, -1]
    return result


@compiled
def sharing_letters(letter_sets: Array, letters: np.uint32, edits: int) -> Array:
    """The places of the bit sets that differ from `letters` by at most `edits` bits each way.
    An edit adds at most one letter and removes at most one, so no other word is that near."""
    extra, missing = letter_sets & ~letters, ~letter_sets & letters
    for _ in range(edits):
        for at in range(len(letter_sets)):  # clear the lowest bit that is set
            extra[at] &= extra[at] - np.uint32(1)
            missing[at] &= missing[at] - np.uint32(1)
    return np.flatnonzero((extra | missing) == 0)


def piece_key(piece: str) -> int:
    """The number by which `distances` knows a substring."""
    return sum(ord(letter) << (21 * at) for at, letter in enumerate(piece))

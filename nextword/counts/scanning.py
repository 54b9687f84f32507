"""Compiled reading and scoring of lines, for models whose tokens are what lies between spaces.

Python would spend longer splitting and looking up words than the model does scoring them.
"""

import functools
import math
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import typeof
from numba.extending import register_jitable

from nextword.compiled import compiled, u
from nextword.counts.compiled_queries import UNCOUNTED
from nextword.counts.queries import WORK_ROWS, Array, back_off
from nextword.counts.trie import LN10, Trie
from nextword.text.tokenizers import pattern
from nextword.text.vocab import Vocab
from nextword.text.word_table import NEWLINE, is_gap, read_word

LONG_WORD = 1000  # bytes. What becomes of a longer unknown word is left to the tokeniser
CODE_POINTS = 0x20000  # Unicode's first two planes, which hold emoji too
MAY_CHANGE = 255  # in place of a combining class


@functools.cache
def combining_classes() -> Array:
    """Each code point's canonical combining class, or MAY_CHANGE if a tokeniser might split a
    word at it, remove it or compose it, or if it may begin a marker such as <s>."""
    text = np.arange(CODE_POINTS, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.fromiter(map(unicodedata.combining, text), np.uint8)
    for run in pattern(r"[<\p{C}\p{Z}\P{NFC_Quick_Check=Yes}]+").finditer(text):
        classes[run.start() : run.end()] = MAY_CHANGE
    return classes


@register_jitable(**UNCOUNTED)
def _is_normal(classes: Array, data: Any, at: int, end: int) -> bool:
    """Whether a word is a token just as it stands: the NFC quick check of Unicode's annex 15."""
    if end - at > LONG_WORD:
        return False
    previous = 0
    while at < end:
        lead = np.int64(data[at])
        more = int(lead >= 0xC0) + int(lead >= 0xE0) + int(lead >= 0xF0)  # bytes in its character
        code = lead & (0x3F >> more) if more else lead
        for following in range(at + 1, at + 1 + more):
            code = code << 6 | data[following] & 0x3F
        own = classes[code] if code < len(classes) else MAY_CHANGE
        if own == MAY_CHANGE or 0 < own < previous:
            return False
        previous, at = own, at + 1 + more
    return True


@register_jitable(**UNCOUNTED)
def _read_line(
    table: Array, classes: Array, data: Any, at: int, unk: int, ids: Array, count: int
) -> tuple[int, int, bool]:
    """Put a line's words into `ids` from `count`. Returns where the next line starts, the new
    count, and whether the line has an unknown word that only the real tokeniser can judge."""
    doubtful = False
    while data[u(at)] != NEWLINE:
        if not is_gap(data[u(at)]):
            id, end = read_word(table, data, at)
            if id < 0:
                id = unk
                doubtful |= not _is_normal(classes, data, at, end)
            ids[u(count)] = id
            count, at = count + 1, end + (data[u(end)] != NEWLINE)
        else:
            at += 1
    return at + 1, count, doubtful


@compiled
def split_lines(
    table: Array, classes: Array, data: bytes, lines: int, unk: int, eos: int
) -> tuple[Array, ...]:
    """Ids, each line's end among them, and which lines the real tokeniser must see."""
    ids = np.empty(len(data) // 2 + lines + 1, np.int32)
    ends, doubtful = np.zeros(lines, np.int64), np.zeros(lines, np.bool_)
    at = count = 0
    for line in range(lines):
        at, count, doubtful[line] = _read_line(table, classes, data, at, unk, ids, count)
        ids[count] = eos
        count += 1
        ends[line] = count
    if at < len(data):  # some line holds a line feed, so those after it are out of step
        doubtful[:] = True
    return ids[:count], ends, doubtful


def sentence_scorer(
    trie: Trie, table: Array, vocab: Vocab, bos: bool, eos: bool
) -> Callable[[bytes], float]:
    """A function from one line, with its line feed, to its log10 probability; or to NaN, if the
    real tokeniser must see it."""
    openings = np.full((len(trie.sizes) - 1, 1), -1, np.int64)
    if bos:
        openings[:1] = len(vocab)
    model = *trie.columns, table, combining_classes(), openings, vocab.unk, vocab.eos, eos
    # Choosing the machine code for the arguments' types would take a tenth of every call.
    machine_code = _score_sentence.compile(tuple(map(typeof, (*model, b""))))
    return functools.partial(machine_code, *model)


@compiled
def _score_sentence(
    words: Any,
    logprobs: Any,
    backoffs: Any,
    first: Any,
    table: Array,
    classes: Array,
    openings: Array,
    unk: int,
    eos: int,
    add_eos: bool,
    data: bytes,
) -> float:
    ids = np.empty(len(data) // 2 + 1, np.int32)
    at, count, doubtful = _read_line(table, classes, data, 0, unk, ids, 0)
    if doubtful or at < len(data):
        return math.nan
    ids[count] = eos
    count += add_eos
    scores, work = np.empty(count, np.float32), np.empty((WORK_ROWS, count), np.int64)
    ids, ends = ids[:count], (count,)
    back_off(words, logprobs, backoffs, first, openings, ids, ends, False, eos, -1, scores, work)
    total = 0.0
    for at in range(count):
        total += scores[at]
    return total / LN10

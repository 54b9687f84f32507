"""Compiled reading and writing of the lines of an ARPA file."""

import math
from typing import Any

import numpy as np

from nextword.compiled import compiled, inlined, u
from nextword.counts.queries import Array, integer, real
from nextword.counts.trie import LN10
from nextword.text.word_table import NEWLINE, SPACE, TAB, is_gap, read_word

MINUS, PLUS, POINT, ZERO = b"-+.0"
LOWER_CASE = 32  # the bit that an ASCII capital lacks
POWERS = 10.0 ** np.arange(-300, 301)
MAX_BACKOFF = 1000  # log10. SRILM writes at most 99


@inlined
def _skip_gaps(data: Array, at: int) -> int:
    while data[u(at)] != NEWLINE and is_gap(data[u(at)]):
        at += 1
    return at


@compiled
def _number(data: Array, at: int) -> tuple[float, int]:
    """A decimal number, or NaN; and where it ends."""
    sign = -1.0 if data[at] == MINUS else 1.0
    at += data[at] == MINUS or data[at] == PLUS
    if data[at] | LOWER_CASE == ord("i"):  # inf or Infinity
        while not is_gap(data[at]):
            at += 1
        return sign * math.inf, at
    value, digits, power, after_point = 0.0, 0, 0, False
    while ZERO <= data[u(at)] <= ZERO + 9 or (data[u(at)] == POINT and not after_point):
        if data[u(at)] == POINT:
            after_point = True
        else:
            value = value * 10 + (data[u(at)] - ZERO)
            digits, power = digits + 1, power - after_point
        at += 1
    if data[at] | LOWER_CASE == ord("e"):
        direction = -1 if data[at + 1] == MINUS else 1
        at += 1 + (data[at + 1] == MINUS or data[at + 1] == PLUS)
        exponent = 0
        while ZERO <= data[at] <= ZERO + 9:
            exponent, at = min(exponent * 10 + int(data[at]) - ZERO, 999), at + 1
        power += direction * exponent
    if digits == 0 or not is_gap(data[at]):
        return math.nan, at
    return sign * value * POWERS[min(max(power, -300), 300) + 300], at


@compiled
def parse_ngrams(table: Array, data: Array, at: int, order: int) -> tuple[Array, Array, Array, int]:
    """Read ARPA entries from `at`, up to a line that is not one. Also returns where that starts."""
    room = (len(data) - at) // (2 * order + 2) + 1
    ngrams = np.empty((room, order), np.int32)
    logprobs, backoffs = np.empty(room, np.float32), np.zeros(room, np.float32)
    count = 0
    while at < len(data):
        now = _skip_gaps(data, at)
        if data[now] != NEWLINE:
            logprob, now = _number(data, now)
            good = logprob <= 0
            for column in range(order):
                ngrams[count, column], now = read_word(table, data, _skip_gaps(data, now))
                good &= ngrams[count, column] >= 0
            backoff, now = 0.0, _skip_gaps(data, now)
            if data[now] != NEWLINE:
                backoff, now = _number(data, now)
                now = _skip_gaps(data, now)
            if not (good and backoff <= MAX_BACKOFF and data[now] == NEWLINE):
                break
            logprobs[count], backoffs[count] = logprob * LN10, backoff * LN10
            count += 1
        at = now + 1
    return ngrams[:count].copy(), logprobs[:count].copy(), backoffs[:count].copy(), at


@inlined
def _put_number(out: Array, at: int, logprob: float) -> int:
    """Write a natural log as log10, to six decimals. ARPA's way to say log 0 is -99."""
    millionths = u(min(abs(logprob / LN10), 99.0) * 1e6 + 0.5)
    if millionths == 0:
        out[at] = ZERO
        return at + 1
    out[at] = MINUS
    at += logprob < 0
    end = at + 8 + int(millionths >= u(10_000_000))
    for place in range(end - 1, at - 1, -1):
        if place == end - 7:
            out[u(place)] = POINT
        else:
            out[u(place)], millionths = u(ZERO) + millionths % u(10), millionths // u(10)
    return end


@compiled
def format_ngrams(
    words: Any,
    logprobs: Any,
    backoffs: Any,
    first: Any,
    spellings: Array,
    starts: Array,
    path: Array,
    end: int,
    has_backoffs: bool,
    out: Array,
    margin: int,
) -> int:
    """Write ARPA entries into `out`, from node `path[-1]` until `end` or until `out` is full.

    `path` holds the node and its ancestors, and is moved along. Returns the bytes written.
    """
    at, top = 0, len(path) - 1
    while path[top] < end and at < len(out) - margin:
        node = path[top]
        for level in range(top - 1, -1, -1):
            while integer(first, path[level] + 1) <= u(path[level + 1]):
                path[level] += 1
        at = _put_number(out, at, real(logprobs, node, top + 1))
        for level in range(top + 1):
            out[at] = SPACE if level else TAB
            at, word = at + 1, integer(words, path[level])
            for i in range(starts[word], starts[word + u(1)] - 1):
                out[u(at)] = spellings[u(i)]
                at += 1
        if has_backoffs or top == 0:
            out[at] = TAB
            at = _put_number(out, at + 1, real(backoffs, node, top + 1) if has_backoffs else 0.0)
        out[at] = NEWLINE
        at += 1
        path[top] += 1
    return at

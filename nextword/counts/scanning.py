"""Compiled reading and writing of text as bytes: word look-up, and the lines of an ARPA file."""

import math
from collections.abc import Sequence

import numpy as np

from nextword.compiled import compiled, inlined
from nextword.counts.queries import Array, u

LN10 = math.log(10)
NEWLINE, TAB, SPACE, RETURN, MINUS, PLUS, POINT, ZERO, LESS = b"\n\t \r-+.0<"
SEED = np.uint64(0xCBF29CE484222325)
POWERS = 10.0 ** np.arange(-300, 301)


def as_bytes(text: str | bytes) -> Array:
    data = text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
    return np.frombuffer(data, np.uint8)


def word_table(words: Sequence[str], ids: Array) -> Array:
    """A hash table whose rows are (hash, id). As in KenLM, 64 bits of hash stand for a word."""
    table = np.zeros((1 << (2 * len(words)).bit_length(), 2), np.uint64)
    _fill(table, as_bytes("\n".join([*words, ""])), ids.astype(np.uint64))
    return table


@inlined
def _is_gap(byte: int) -> bool:
    return byte in (SPACE, NEWLINE, TAB, RETURN)


@inlined
def _mix(hash: np.uint64, byte: int) -> np.uint64:
    return (hash ^ u(byte)) * u(0x100000001B3)  # FNV-1a


@inlined
def _slot(table: Array, hash: np.uint64) -> np.uint64:
    mask = u(len(table) - 1)
    slot = (hash * u(0x9E3779B97F4A7C15) >> u(32)) & mask
    while table[slot, 0] != hash and table[slot, 0] != 0:
        slot = (slot + u(1)) & mask
    return slot


@inlined
def _word(table: Array, data: Array, at: int) -> tuple[int, int]:
    """The id of the word that starts at `at`, or -1; and where it ends. `data` ends in a gap."""
    hash = SEED
    while data[u(at)] > SPACE or not _is_gap(data[u(at)]):
        hash = _mix(hash, data[u(at)])
        at += 1
    slot = _slot(table, hash)
    return (np.int64(table[slot, 1]) if table[slot, 0] else -1), at  # type: ignore[return-value]


@compiled
def _fill(table: Array, data: Array, ids: Array) -> None:
    number, hash = 0, SEED
    for byte in data:
        if byte == NEWLINE:
            slot = _slot(table, hash)
            table[slot, 0], table[slot, 1] = hash, ids[number]
            number, hash = number + 1, SEED
        else:
            hash = _mix(hash, byte)


@compiled
def split_lines(table: Array, data: Array, lines: int, unk: int, eos: int) -> tuple[Array, ...]:
    """Ids, each line's end among them, and which lines the real tokeniser must see.

    Those have a word that is not in the table and is not plain ASCII either.
    """
    ids = np.empty(len(data) // 2 + lines + 1, np.int32)
    ends, doubtful = np.zeros(lines, np.int64), np.zeros(lines, np.bool_)
    at = count = line = 0
    while line < lines:
        if data[u(at)] > SPACE or not _is_gap(data[u(at)]):
            id, end = _word(table, data, at)
            if id < 0:
                id = unk
                doubtful[line] |= data[at] == LESS or end - at > 1000
                for i in range(at, end):
                    doubtful[line] |= not SPACE < data[i] < 128
            ids[u(count)] = id
            count, at = count + 1, end
        if data[u(at)] == NEWLINE:
            ids[count] = eos
            count += 1
            ends[line] = count
            line += 1
        at += 1
    return ids[:count], ends, doubtful


@inlined
def _skip_gaps(data: Array, at: int) -> int:
    while data[u(at)] != NEWLINE and _is_gap(data[u(at)]):
        at += 1
    return at


@compiled
def _number(data: Array, at: int) -> tuple[float, int]:
    """A decimal number, or NaN; and where it ends."""
    sign = -1.0 if data[at] == MINUS else 1.0
    at += data[at] == MINUS or data[at] == PLUS
    if data[at] | 32 == ord("i"):  # inf or Infinity
        while not _is_gap(data[at]):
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
    if data[at] | 32 == ord("e"):
        direction = -1 if data[at + 1] == MINUS else 1
        at += 1 + (data[at + 1] == MINUS or data[at + 1] == PLUS)
        exponent = 0
        while ZERO <= data[at] <= ZERO + 9:
            exponent, at = min(exponent * 10 + int(data[at]) - ZERO, 999), at + 1
        power += direction * exponent
    if digits == 0 or not _is_gap(data[at]):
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
                ngrams[count, column], now = _word(table, data, _skip_gaps(data, now))
                good &= ngrams[count, column] >= 0
            backoff, now = 0.0, _skip_gaps(data, now)
            if data[now] != NEWLINE:
                backoff, now = _number(data, now)
                now = _skip_gaps(data, now)
            if not (good and backoff < math.inf and data[now] == NEWLINE):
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
    words: Array,
    logprobs: Array,
    backoffs: Array,
    first: Array,
    spellings: Array,
    starts: Array,
    path: Array,
    end: int,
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
            while first[path[level] + 1] <= path[level + 1]:
                path[level] += 1
        at = _put_number(out, at, logprobs[node])
        for level in range(top + 1):
            out[at] = SPACE if level else TAB
            at, word = at + 1, words[path[level]]
            for i in range(starts[word], starts[word + 1] - 1):
                out[u(at)] = spellings[u(i)]
                at += 1
        if node < len(backoffs) or top == 0:
            out[at] = TAB
            at = _put_number(out, at + 1, backoffs[node] if node < len(backoffs) else 0.0)
        out[at] = NEWLINE
        at += 1
        path[top] += 1
    return at

"""The compiled part of CTC prefix beam search (Hannun et al., 2014).

It never calls the language model. A word in progress is scored by unigram look-ahead. When a
surviving prefix ends a word, the search pauses that utterance, and the caller supplies the scores
for all paused utterances in one batch. Words and prefixes are identified by 64-bit hashes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from nextword.compiled import compiled, inlined
from nextword.decoding.ctc.labels import BLANK, SPACE

Array = np.ndarray
Record = Any  # one element of a structured array
u64 = np.uint64

HASH_BASE = 0x9E3779B97F4A7C15  # a word's hash is a polynomial in this, over its code points
HASH_MIXER = u64(0xBF58476D1CE4E5B9)
RECENT_BITS = u64(21)  # of each word's hash in `recent`, which so holds the last three words
MAX_LABELS = 16  # tried in one frame

# A label's script. A word ends where the script changes, and may end after any UNSPACED label.
LETTERS, UNSPACED, PUNCTUATION = range(3)
# What a frame does to a prefix.
NOTHING, BEGINS_WORD, CONTINUES_WORD, REPEATS_LABEL = range(4)

LABEL = np.dtype(
    [
        ("multiplier", "u8"),  # a word's hash with this label added is hash * multiplier + addend
        ("addend", "u8"),
        ("length", "i4"),  # in characters
        ("script", "i2"),
        ("after_space", "?"),
    ],
    align=True,
)
# A slot of the look-ahead hash table, for the start of a word or for a whole word and a space.
ENTRY = np.dtype([("key", "u8"), ("logprob", "f4"), ("boost", "f4")], align=True)
# A backpointer: one non-blank frame of a prefix's alignment.
STEP = np.dtype([("previous", "i4"), ("frame", "i4"), ("label", "i4"), ("action", "i4")])
# An utterance's place in the batch of frames, the frames that it has had, and its beam's size.
CURSOR = np.dtype([("row", "i8"), ("end", "i8"), ("frame", "i8"), ("size", "i8")])
PREFIX = np.dtype(
    [
        ("blank", "f8"),  # log-probability of the alignments that end in a blank
        ("nonblank", "f8"),  # of those that end in `label`
        ("acoustic", "f8"),  # of both
        ("fused", "f8"),  # the weighted language model score of the finished words
        ("lookahead", "f8"),  # an estimate of that for the word in progress
        ("context", "u8"),  # hash of the finished words
        ("recent", "u8"),  # hash of the last few of them
        ("word", "u8"),  # hash of the word in progress
        ("ended", "u8"),  # hash of a word that has just ended, until the caller scores it
        ("ended_step", "i4"),  # the last step of that word
        ("history", "i4"),  # the caller's number for the finished words
        ("length", "i4"),  # characters in the word in progress
        ("label", "i4"),  # the last one of that word, or BLANK
        ("step", "i4"),  # the last step, or -1
        ("action", "i4"),  # of the current frame
    ],
    align=True,
)


class Scoring(NamedTuple):
    """The look-ahead's weights, and the limits of pruning."""

    model_weight: float
    word_bonus: float
    unknown_bonus: float
    unknown_logprob: float  # of a word outside the lexicon, before its spelling is paid for
    letter_logprob: float  # of each character of such a word
    threshold: float  # how far below the best a prefix may fall
    per_context: int  # how many prefixes may differ only before their last few words


@inlined
def _slot(table: Array, key: np.uint64) -> np.int64:
    """Where `key` is, or the empty slot where it belongs. The size is a power of two."""
    at = np.int64((key * HASH_MIXER) >> u64(32)) & (len(table) - 1)
    while table[at].key != key and table[at].key != 0:
        at = (at + 1) & (len(table) - 1)
    return at


@compiled
def fill_lookahead(table: Array, codes: Array, probs: Array, boosts: Array) -> None:
    """Give each start of a word the total probability of the words that begin so, and its share of
    their boost. `codes` holds the words' code points, with a space after each word."""
    first = 0
    for word, last in enumerate(np.flatnonzero(codes == ord(" "))):
        key = u64(0)
        for at in range(first, last + 1):
            key = key * u64(HASH_BASE) + u64(codes[at])
            entry = table[_slot(table, key)]
            entry.key = key
            entry.logprob += probs[word]
            entry.boost = max(entry.boost, boosts[word] * min(1, (at - first + 1) / (last - first)))
        first = int(last) + 1
    for entry in table:
        entry.logprob = math.log(entry.logprob) if entry.logprob > 0 else -np.inf


@inlined
def _logaddexp(a: float, b: float) -> float:
    high, low = max(a, b), min(a, b)
    return high if low == -np.inf else high + math.log1p(math.exp(low - high))


@compiled
def _estimate(table: Array, key: np.uint64, length: int, script: int, scoring: Scoring) -> float:
    """The weighted score that a word, or the start of one, can expect."""
    if script == PUNCTUATION:
        return 0.0
    spelled = scoring.unknown_logprob + scoring.letter_logprob * length
    score = scoring.model_weight * spelled + scoring.unknown_bonus
    entry = table[_slot(table, key)]
    if entry.logprob > -np.inf:
        score = max(score, scoring.model_weight * entry.logprob + entry.boost)
    return score + scoring.word_bonus


@inlined
def _end_word(prefix: Record, labels: Array, table: Array, scoring: Scoring) -> None:
    whole = prefix.word * u64(HASH_BASE) + u64(ord(" "))
    prefix.fused += _estimate(table, whole, prefix.length, labels[prefix.label].script, scoring)
    mixed = whole * HASH_MIXER
    prefix.context = ((prefix.context ^ (prefix.context >> u64(29))) + mixed) * HASH_MIXER
    prefix.recent = (prefix.recent << RECENT_BITS) | (mixed >> (u64(64) - RECENT_BITS))
    prefix.ended, prefix.ended_step = prefix.word, prefix.step
    prefix.word, prefix.length, prefix.label, prefix.lookahead = u64(0), 0, BLANK, 0.0


@inlined
def _add_label(prefix: Record, label: Any, labels: Array, table: Array, scoring: Scoring) -> None:
    own = labels[label]
    prefix.action = CONTINUES_WORD if prefix.length else BEGINS_WORD
    prefix.word = prefix.word * own.multiplier + own.addend
    prefix.length += own.length
    prefix.label = label
    prefix.lookahead = _estimate(table, prefix.word, prefix.length, own.script, scoring)


@inlined
def _score(prefix: Record) -> float:
    return prefix.acoustic + prefix.fused + prefix.lookahead


@inlined
def _merge(pool: Array, count: int, slots: Array) -> int:
    """Keep the candidate `pool[count]`, or add it to an equal one. Returns the new count."""
    new = pool[count]
    key = (new.context + new.word * HASH_MIXER + u64(new.label)) * HASH_MIXER
    at = np.int64(key >> u64(32)) & (len(slots) - 1)
    while slots[at] >= 0:
        old = pool[slots[at]]
        if old.context == new.context and old.word == new.word and old.label == new.label:
            if new.acoustic > old.acoustic:  # timings follow the likelier alignment
                old.step, old.action = new.step, new.action
            old.blank = _logaddexp(old.blank, new.blank)
            old.nonblank = _logaddexp(old.nonblank, new.nonblank)
            old.acoustic = _logaddexp(old.acoustic, new.acoustic)
            return count
        at = (at + 1) & (len(slots) - 1)
    slots[at] = count
    return count + 1


@compiled
def _expand(
    beam: Array, frame: Array, pool: Array, labels: Array, table: Array, scoring: Scoring
) -> int:
    """Fill `pool` with what the prefixes may become in this frame. Returns how many there are."""
    tried = np.flatnonzero(frame[SPACE:] > frame.max() - scoring.threshold) + SPACE
    if len(tried) > MAX_LABELS:
        tried = tried[np.argsort(-frame[tried])[:MAX_LABELS]]
    room = 2 * len(beam) * (len(tried) + 1)
    slots = np.full(2 << int(math.log2(room)), -1, np.int32)
    count, best = 0, -np.inf

    for old in beam:  # a blank, or the last label again, leaves a prefix as it is
        pool[count] = old
        new = pool[count]
        silent = frame[BLANK] if old.length else _logaddexp(frame[BLANK], frame[SPACE])
        new.blank = old.acoustic + silent
        new.nonblank = old.nonblank + frame[old.label]
        new.acoustic = _logaddexp(new.blank, new.nonblank)
        new.action = REPEATS_LABEL if new.nonblank > new.blank else NOTHING
        best = max(best, _score(new))
        count = _merge(pool, count, slots)

    for old in beam:
        for label in tried:
            acoustic = (old.blank if label == old.label else old.acoustic) + frame[label]
            if acoustic + old.fused + old.lookahead <= best - scoring.threshold:
                continue
            own, last = labels[label], labels[old.label]
            must_end = old.length > 0 and (own.after_space or own.script != last.script)
            may_end = must_end or (old.length > 0 and own.script == UNSPACED)
            for ends in (False, True):
                if (ends and not may_end) or (not ends and (must_end or label == SPACE)):
                    continue
                pool[count] = old
                new = pool[count]
                new.acoustic = acoustic
                if ends:
                    _end_word(new, labels, table, scoring)
                if label == SPACE:
                    new.blank, new.nonblank, new.action = acoustic, -np.inf, BEGINS_WORD
                else:
                    new.blank, new.nonblank = -np.inf, acoustic
                    _add_label(new, label, labels, table, scoring)
                if may_end and not ends and table[_slot(table, new.word)].key == 0:
                    continue  # unspaced characters join up only into the lexicon's words
                if _score(new) > best - scoring.threshold:
                    best = max(best, _score(new))
                    count = _merge(pool, count, slots)
    return count


@compiled
def _prune(pool: Array, beam: Array, scoring: Scoring) -> int:
    """Copy the best candidates into `beam`. Returns how many."""
    scores = np.array([_score(candidate) for candidate in pool])
    close = np.flatnonzero(scores > scores.max() - scoring.threshold)
    size = 0
    for index in close[np.argsort(-scores[close])]:
        new, alike = pool[index], 0
        for kept in beam[:size]:
            alike += kept.recent == new.recent and kept.word == new.word and kept.label == new.label
        if alike < scoring.per_context:
            beam[size] = new
            size += 1
            if size == len(beam):
                break
    return size


@compiled
def advance(
    frames: Array,
    cursors: Array,
    beams: Array,
    steps: Array,
    used: int,
    pool: Array,
    labels: Array,
    table: Array,
    scoring: Scoring,
) -> tuple[Array, int]:
    """Search each utterance until a word ends, its frames run out, or `steps` is full.

    Returns the flat indices in `beams` of the prefixes that have ended a word, and how much of
    `steps` is now used.
    """
    width = beams.shape[1]
    waiting, count = np.empty(beams.size, np.int64), 0
    for utterance, cursor in enumerate(cursors):
        beam, before = beams[utterance], count
        while cursor.row < cursor.end and count == before and used + width <= len(steps):
            found = _expand(beam[: cursor.size], frames[cursor.row], pool, labels, table, scoring)
            cursor.size = _prune(pool[:found], beam, scoring)
            for index, prefix in enumerate(beam[: cursor.size]):
                if prefix.action != NOTHING:
                    step = steps[used]
                    step.previous, step.frame = prefix.step, cursor.frame
                    step.label, step.action = prefix.label or SPACE, prefix.action
                    prefix.step, used = used, used + 1
                if prefix.ended:
                    waiting[count], count = utterance * width + index, count + 1
            cursor.row += 1
            cursor.frame += 1
    return waiting[:count], used

"""Count n-grams and estimate their probabilities, in NumPy.

Interpolated modified Kneser-Ney follows Chen and Goodman (1998), with the conventions of KenLM's
lmplz (Heafield et al., 2013). docs/count-models.md has the formulas.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from nextword.console import log
from nextword.counts.trie import MAX_NGRAMS, Trie, TrieBuilder
from nextword.errors import UserError
from nextword.text.vocab import Vocab

FALLBACK = (0.5, 1.0, 1.5)  # lmplz's discounts, for text that cannot give its own
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
CHUNK = 1 << 15  # elements handled at once: few enough to stay in the processor's cache


class Level(NamedTuple):
    """The distinct n-grams of one order, sorted. Indices are into the order below."""

    context: np.ndarray  # the n-gram without its last word
    suffix: np.ndarray  # the n-gram without its first word
    word: np.ndarray
    count: np.ndarray  # type: ignore[assignment]


def check_memory(tokens: int, order: int) -> None:
    """Refuse a text that might not fit, supposing most of its long n-grams to be distinct."""
    needed, free = tokens * (30 + 16 * order), psutil.virtual_memory().available
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdecimal():
        free = min(free, int(limit))
    if needed > free or tokens * (order - 1) > MAX_NGRAMS:
        raise UserError(
            f"order {order} on {tokens:,} tokens needs about {needed / 1e9:.1f} GB and at most "
            f"{MAX_NGRAMS:,} n-grams, and {free / 1e9:.1f} GB is free; use less text or a lower "
            "order, or build on disk with KenLM's lmplz and load its ARPA file"
        )


def estimate(
    ids: np.ndarray,
    vocab: Vocab,
    order: int,
    *,
    kneser_ney: bool = True,
    prune: Sequence[int] = (),
    allowed: np.ndarray | None = None,
    fallback: Sequence[float] = FALLBACK,
    say: Callable[[str], None] = log.info,
) -> tuple[Trie, Vocab]:
    """The model of `ids`, and what pruning leaves of its vocabulary.

    An n-gram is pruned if it occurs at most `prune[n - 1]` times or has a word not `allowed`.
    """
    if len(prune) > order or list(prune) != sorted(prune):
        raise UserError("--prune takes at most one count for each order, and they may not fall")
    check_memory(len(ids), order)
    limits = [*prune, *[max(prune, default=0)] * order]
    builder = TrieBuilder(len(vocab) + 1 + (order - 1) * len(ids))
    levels = _count(ids, len(vocab), vocab.eos, order)
    level = next(levels)

    words = (level.count > limits[0]) | (limits[0] == 0)
    words[:-1] &= True if allowed is None else allowed
    words[[vocab.unk, vocab.eos, -1]] = True
    new_ids = np.cumsum(words, dtype=np.int32) - 1
    pruning = limits[-1] > 0 or not words.all()

    lower = np.array([1 / (words.sum() - 1)], np.float32)  # uniform, over all but <s>
    kept, kept_below = words, np.ones(1, bool)
    for n, above in enumerate(itertools.chain(levels, [None]), 1):
        if pruning and n > 1:
            kept = kept_below[level.context] & kept_below[level.suffix]
            kept &= level.count > limits[n - 1]
        counts = level.count
        if kneser_ney and above is not None:
            # Count the words seen before an n-gram. Only one that starts with <s> has none.
            before = np.bincount(above.suffix, minlength=len(counts))
            np.copyto(counts, before, where=before > 0, casting="unsafe")
            del before
        amounts = _discounts(counts) if kneser_ney else (0, 0, 0)
        if amounts is None and len(counts):
            say(f"Too few rare {n}-grams to estimate discounts; using {list(fallback)}")
        discounts = np.array([0, *(amounts or fallback)], np.float32)
        lower, backoffs, children = _interpolate(level, discounts, lower, kept if pruning else None)
        if n == 1:
            lower[-1] = 1  # <s> is given, never predicted
        these, those = (kept, kept_below) if pruning else (slice(None), slice(None))
        with np.errstate(divide="ignore"):  # maximum likelihood has true zeros
            if n > 1:
                builder.link(np.log(backoffs, out=backoffs)[those], children[those])
            del backoffs, children
            last = new_ids[level.word[these]] if pruning else level.word
            builder.add(last, np.log(lower[these]))
        if above is not None:
            level, kept_below = above, kept

    if not words.all():
        vocab = Vocab(list(itertools.compress(vocab.words, words)), vocab.counts[words[:-1]])
    say("N-grams: " + "; ".join(f"{size:,}" for size in builder.sizes))
    return builder.trie(), vocab


def _discounts(counts: np.ndarray) -> Sequence[float] | None:
    """What a count of 1, 2, and 3 or more gives up (Chen and Goodman's equation 26)."""
    n = [int(np.count_nonzero(counts == count)) for count in range(5)]
    if not all(n[1:4]):
        return None
    y = n[1] / (n[1] + 2 * n[2])
    found = [k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3)]
    return found if min(found) > 0 else None


def _interpolate(
    level: Level, discounts: np.ndarray, lower: np.ndarray, kept: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each n-gram's probability; and each context's back-off weight and number of children."""
    probs = np.empty(len(level.word), np.float32)
    backoffs, children = np.ones(len(lower), np.float32), np.zeros(len(lower), np.int32)
    for part in _chunks(level.context):
        start, end = level.context[part.start], level.context[part.stop - 1] + 1
        context, counts = (level.context[part] - start).astype(np.intp), level.count[part]
        given = discounts.take(counts, mode="clip")
        if kept is not None:  # a pruned n-gram gives up all it has
            given = np.where(kept[part], given, counts)
        totals = np.bincount(context, counts)
        np.divide(np.bincount(context, given), totals, out=backoffs[start:end], where=totals > 0)
        children[start:end] = np.bincount(context, None if kept is None else kept[part])
        shorter = backoffs[start:end].take(context) * lower.take(level.suffix[part])
        probs[part] = (counts - given) / totals.take(context) + shorter
    return probs, backoffs, children


def _chunks(groups: np.ndarray) -> Iterator[slice]:
    """Slices of a sorted array that split no run. One longer than CHUNK is a single run."""
    marks = groups[::CHUNK]
    edges = {*groups.searchsorted(marks).tolist(), *groups.searchsorted(marks, "right").tolist()}
    return itertools.starmap(slice, itertools.pairwise(sorted(edges | {len(groups)})))


def _count(ids: np.ndarray, bos: int, eos: int, order: int) -> Iterator[Level]:
    """The n-grams of each order in turn. None reaches across a sentence's end."""
    nothing = np.zeros(bos + 1, np.int32)
    counts = np.bincount(ids, minlength=bos + 1).astype(np.int32)
    yield Level(nothing, nothing, np.arange(bos + 1, dtype=np.int32), counts)

    # Places in the text, sorted by the n-gram that comes before them: their context.
    keys = np.roll(ids, 1).astype(np.int64)
    keys[keys == eos] = bos
    keys <<= 32
    keys |= np.arange(len(ids), dtype=np.int32)
    keys.sort()
    places, contexts = keys.astype(np.int32), (keys >> 32).astype(np.int32)
    del keys
    ending_at = ids.astype(np.int32)  # the longest n-gram so far that ends at each place

    for n in range(2, order + 1):
        level = Level(*(np.empty(len(places), np.int32) for _ in Level._fields))
        found = going_on = 0
        for part in list(_chunks(contexts)):
            # Sorting integers is several times as fast as argsort, so the index rides along.
            size, at = part.stop - part.start, places[part]
            context = contexts[part] - contexts[part.start]
            shift = size.bit_length()
            keys = (context.astype(np.int64) * bos + ids.take(at)) << shift | np.arange(size)
            keys.sort()
            at = at.take(keys & (1 << shift) - 1)
            keys >>= shift
            is_new = np.ones(size, bool)
            np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
            heads = np.flatnonzero(is_new)
            word = keys - context.astype(np.int64) * bos

            new = slice(found, found + len(heads))
            level.context[new] = contexts[part].take(heads)
            level.suffix[new] = ending_at.take(at.take(heads))
            level.word[new] = word.take(heads)
            level.count[new] = np.diff(heads, append=size)
            if n < order:
                ending_at[at] = number = np.cumsum(is_new, dtype=np.int32) + (found - 1)
                inside = np.flatnonzero(word != eos)
                more = slice(going_on, going_on + len(inside))
                places[more], contexts[more] = at.take(inside) + 1, number.take(inside)
                going_on = more.stop
            found = new.stop
        places, contexts = places[:going_on], contexts[:going_on]
        if n == order:
            del places, contexts, ending_at
        yield Level(*(column[:found] for column in level))

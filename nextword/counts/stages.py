"""The stages of estimation that run on one piece of the text or one partition at a time.

Each token has a window: the word before the n-grams that begin there, then their `order` words.
A partition holds the windows whose first two words lie in one range. So it has a contiguous run
of each order of the trie, every n-gram that shares a context of two or more words, and the words
that precede each n-gram. All that it needs from elsewhere is the probability of each suffix.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nextword.counts.trie import starts_run
from nextword.counts.workspace import Stored, Workspace

PREVIOUS, FIRST, SECOND = 0, 1, 2  # columns of a window
CHUNK = 1 << 16  # elements sorted at once: few enough to stay in the processor's cache
HALF = 32  # bits of a sort key that hold each of two numbers
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)  # a window's hash is a polynomial in this
# The groups of the workspace that are spent once an order is interpolated.
LEVEL_GROUPS = ("contexts", "counts", "sources", "extensions", "lower")


class Job(NamedTuple):
    """What every task knows."""

    workspace: Workspace
    order: int
    eos: int
    bos: int
    kneser_ney: bool
    splitters: np.ndarray  # the least `pair_keys` of each partition after the first
    capacity: int  # windows that a task has the memory for
    thresholds: Sequence[int]  # for each order, the greatest count that is pruned
    new_ids: Stored | None  # if anything is pruned: each word's id afterwards, or -1


class Level(NamedTuple):
    """A partition's distinct n-grams of one order, sorted."""

    contexts: Stored  # each one without its last word, as an index into the order below
    counts: Stored  # adjusted
    kept: Stored | None  # by pruning
    words: Stored  # the last word of each that is kept, as the trie holds it
    sources: Stored  # the partition of each one's suffix or, for a bigram, its last word
    extensions: Stored | None  # the suffix's index, for each longer n-gram whose suffix is here
    context_count: int
    count_of_counts: np.ndarray
    requests: np.ndarray  # how many suffixes lie in each partition


class Partition(NamedTuple):
    """What counting makes of one partition."""

    first_words: np.ndarray  # the contexts of its bigrams
    levels: dict[int, Level]  # by order, from 2


class ContextSums(NamedTuple):
    """For each context, sums over the n-grams that follow it."""

    counts: np.ndarray
    freed: np.ndarray  # by discounting and pruning
    children: np.ndarray  # that are kept

    def backoffs(self) -> np.ndarray:
        weights = np.ones(len(self.counts), np.float32)
        return np.divide(self.freed, self.counts, out=weights, where=self.counts > 0)


class Interpolated(NamedTuple):
    """What interpolation makes of one level: pieces of the trie, and input for the next order."""

    logprobs: Stored
    lower: Stored | None  # the probability of each of `Level.extensions`
    backoffs: Stored = np.empty(0)  # of the order below, unless that is the unigrams
    first: Stored = np.empty(0)  # likewise


def pair_keys(first: np.ndarray, second: np.ndarray, eos: int, bos: int) -> np.ndarray:
    """Integers that sort as the bigrams do. In the text, `<eos>` is also the next `<s>`."""
    keys = first.astype(np.int64)
    keys[first == eos] = bos
    keys <<= HALF
    keys |= second
    return keys


def count_of_counts(counts: np.ndarray) -> np.ndarray:
    """How many are 0, 1, 2, 3 and 4."""
    return np.array([np.count_nonzero(counts == count) for count in range(5)])


def distribute(job: Job, text: Stored, before: int, after: int) -> tuple[Stored, np.ndarray]:
    """Group the windows of a piece of text by partition. Also returns where each group starts.

    The piece overlaps its neighbours. At the text's ends it lacks so many ids `before` or `after`.
    """
    ids = np.pad(np.asarray(text), (before, after), constant_values=job.eos)
    windows = np.lib.stride_tricks.sliding_window_view(ids, job.order + 1)
    if not len(job.splitters):
        return job.workspace.put("windows", windows), np.array([0, len(windows)])
    partitions = _partitions(job, windows[:, FIRST], windows[:, SECOND])
    starts = np.cumsum([0, *np.bincount(partitions, minlength=len(job.splitters) + 1)])
    # Seen as one opaque item, a window is copied in one go.
    items = windows.view(f"V{windows[0].nbytes}")[:, 0]
    grouped = items[partitions.argsort(kind="stable")].view(ids.dtype).reshape(windows.shape)
    return job.workspace.put("windows", grouped), starts


def _partitions(job: Job, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    found = job.splitters.searchsorted(pair_keys(first, second, job.eos, job.bos), "right")
    return found.astype(np.min_scalar_type(len(job.splitters)))


def count(job: Job, pieces: Sequence[Stored]) -> Partition:
    """Find a partition's n-grams, adjust their counts and mark those that pruning keeps."""
    windows, weights = _read_windows(job, pieces)
    rows, contexts, first_words = _sort_by_first_word(job, windows)
    new_ids = None if job.new_ids is None else np.asarray(job.new_ids)
    kept = None if new_ids is None else new_ids[first_words] >= 0
    put, levels = job.workspace.put, {}
    words = sources = first_words

    for n in range(2, job.order + 1):
        words_below = words
        nodes, contexts, words = _refine(rows, contexts, windows, n)
        counts = np.bincount(nodes, None if weights is None else weights[rows], len(words))
        final_words = words
        if new_ids is not None and kept is not None:
            kept = kept[contexts] & (counts > job.thresholds[n - 1]) & (new_ids[words] >= 0)
            final_words = new_ids[words[kept]]

        extensions = None
        if n < job.order:
            suffixes = _left_extensions(job, windows, rows, nodes, first_words)
            extensions = put(f"extensions-{n}", suffixes)
            if job.kneser_ney:
                counts = _adjust(counts, suffixes)

        if n == 2:
            sources = words
        elif n == 3:
            sources = _partitions(job, words_below.take(contexts), words)
        else:
            sources = sources.take(contexts)
        levels[n] = Level(
            put(f"contexts-{n}", contexts),
            put(f"counts-{n}", counts.astype(np.min_scalar_type(int(counts.max(initial=0))))),
            None if kept is None else put(f"kept-{n}", kept),
            put("words", final_words),
            put(f"sources-{n}", sources),
            extensions,
            len(words_below),
            count_of_counts(counts),
            np.bincount(sources if n > 2 else sources[:0], minlength=len(job.splitters) + 1),
        )
        if n < job.order:
            inside = (words != job.eos).take(nodes)  # no n-gram reaches across a sentence's end
            rows, contexts = rows[inside], nodes[inside]
    return Partition(first_words, levels)


def _read_windows(job: Job, pieces: Sequence[Stored]) -> tuple[np.ndarray, np.ndarray | None]:
    """A partition's windows. If they would not fit, repeats are merged and given weights."""
    if sum(map(len, pieces)) <= job.capacity:
        return np.concatenate(pieces), None
    windows, weights = np.asarray(pieces[0][:0]), np.empty(0)
    batches = np.cumsum([len(piece) for piece in pieces]) // max(job.capacity // 4, 1)
    for _, batch in itertools.groupby(range(len(pieces)), batches.__getitem__):
        windows = np.concatenate([windows, *(pieces[number] for number in batch)])
        weights = np.pad(weights, (0, len(windows) - len(weights)), constant_values=1)
        windows, weights = _merge_repeats(windows, weights, job.eos)
    return windows, weights


def _merge_repeats(windows: np.ndarray, weights: np.ndarray, eos: int) -> tuple[np.ndarray, ...]:
    """Sorting by a hash brings equal windows together. A collision costs only a missed merge."""
    windows[windows[:, FIRST] == eos, PREVIOUS] = eos  # blank what lies outside the sentence
    for column in range(SECOND + 1, windows.shape[1]):
        windows[windows[:, column - 1] == eos, column] = eos
    hashes = np.zeros(len(windows), np.uint64)
    for words in windows.T:
        hashes = hashes * HASH_BASE + words.astype(np.uint64)
    order = hashes.argsort()
    windows = windows.take(order, axis=0)
    is_new = np.ones(len(windows), bool)
    is_new[1:] = (windows[1:] != windows[:-1]).any(axis=1)
    return windows[is_new], np.bincount(np.cumsum(is_new) - 1, weights[order])


def _sort_by_first_word(job: Job, windows: np.ndarray) -> tuple[np.ndarray, ...]:
    """The rows in order, the index of each one's first word, and the distinct first words."""
    # Sorting integers is several times as fast as argsort, so the row rides along in the key.
    keys = pair_keys(windows[:, FIRST], np.arange(len(windows)), job.eos, job.bos)
    keys.sort()
    words = (keys >> HALF).astype(np.int32)
    is_new = starts_run(words)
    return keys.astype(np.int32), np.cumsum(is_new, dtype=np.int32) - 1, words[is_new]


def _refine(
    rows: np.ndarray, contexts: np.ndarray, windows: np.ndarray, column: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sort `rows`, which are in order of context, by one more column, in place.

    Returns the index of each row's n-gram, and each distinct n-gram's context and last word.
    """
    nodes, own_contexts, own_words = (np.empty(len(rows), np.int32) for _ in range(3))
    last_words, found = np.ascontiguousarray(windows[:, column]), 0
    word_bits = int(last_words.max(initial=0)).bit_length()
    for part in _chunks(contexts):
        size, least = part.stop - part.start, contexts[part.start]
        row_bits = (size - 1).bit_length()
        keys = (contexts[part] - least).astype(np.int64)
        keys <<= word_bits
        keys |= last_words.take(rows[part])
        keys <<= row_bits
        keys |= np.arange(size)
        keys.sort()
        rows[part] = rows[part].take(keys & ((1 << row_bits) - 1))
        keys >>= row_bits
        is_new = starts_run(keys)
        distinct = keys.compress(is_new)
        np.cumsum(is_new, out=nodes[part])
        nodes[part] += found - 1
        own_contexts[found : found + len(distinct)] = (distinct >> word_bits) + least
        own_words[found : found + len(distinct)] = distinct & ((1 << word_bits) - 1)
        found += len(distinct)
    return nodes, own_contexts[:found].copy(), own_words[:found].copy()


def _chunks(groups: np.ndarray) -> Iterator[slice]:
    """Slices of a sorted array that split no run. One longer than CHUNK is a single run."""
    marks = groups[::CHUNK]
    edges = {*groups.searchsorted(marks).tolist(), *groups.searchsorted(marks, "right").tolist()}
    return itertools.starmap(slice, itertools.pairwise(sorted(edges | {len(groups)})))


def _left_extensions(
    job: Job, windows: np.ndarray, rows: np.ndarray, nodes: np.ndarray, first_words: np.ndarray
) -> np.ndarray:
    """For each distinct pair of a previous word and an n-gram, the n-gram's index.

    Each pair is an n-gram of the next order, and they come in the trie's order.
    """
    if job.bos in first_words[-1:]:  # <s> sorts last, and nothing comes before it
        inside = len(rows) - np.count_nonzero(windows[:, FIRST].take(rows) == job.eos)
        rows, nodes = rows[:inside], nodes[:inside]
    keys = pair_keys(windows[:, PREVIOUS].take(rows), nodes, job.eos, job.bos)
    keys.sort()
    return keys.astype(np.int32).compress(starts_run(keys))


def _adjust(counts: np.ndarray, extensions: np.ndarray) -> np.ndarray:
    """Kneser-Ney's counts: how many words are seen before each n-gram, if <s> lets any be."""
    adjusted = np.bincount(extensions, minlength=len(counts))
    np.copyto(adjusted, counts, where=adjusted == 0, casting="unsafe")
    return adjusted


def discounted(counts: np.ndarray, kept: np.ndarray | None, discounts: np.ndarray) -> np.ndarray:
    """What each n-gram gives up of its count. A pruned one gives up all."""
    freed = discounts.take(counts, mode="clip")
    return freed if kept is None else np.where(kept, freed, counts)


def sum_contexts(level: Level, discounts: np.ndarray) -> ContextSums:
    """The sums of a level. Those of bigrams are partial, where partitions share a first word."""
    contexts, counts, kept = _read_level(level)
    return _sums(contexts, counts, kept, discounted(counts, kept, discounts), level.context_count)


def _read_level(level: Level) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    kept = None if level.kept is None else np.asarray(level.kept)
    return np.asarray(level.contexts).astype(np.intp), np.asarray(level.counts), kept


def _sums(
    contexts: np.ndarray, counts: np.ndarray, kept: np.ndarray | None, freed: np.ndarray, size: int
) -> ContextSums:
    children = np.bincount(contexts if kept is None else contexts[kept], minlength=size)
    return ContextSums(
        np.bincount(contexts, counts, size), np.bincount(contexts, freed, size), children
    )


def interpolate_bigrams(
    job: Job, discounts: np.ndarray, unigrams: Stored, level: Level, sums: ContextSums
) -> Interpolated:
    """The probabilities of a partition's bigrams, given the sums over all partitions."""
    contexts, counts, kept = _read_level(level)
    lower = np.asarray(unigrams).take(np.asarray(level.sources))
    own = counts - discounted(counts, kept, discounts)
    probs = _interpolate(contexts, own, sums.counts, sums.backoffs(), lower)
    logprobs, for_next_order = _keep_probs(job, 2, level, probs, kept)
    return Interpolated(logprobs, for_next_order)


def interpolate(
    job: Job,
    n: int,
    discounts: np.ndarray,
    level: Level,
    suffix_probs: Sequence[Stored],
    kept_contexts: Stored | None,
    start: np.integer,
) -> Interpolated:
    """The probabilities of a partition's n-grams, and the back-off weights of their contexts.

    `suffix_probs` has a piece from each partition. `start` is the first n-gram's node in the trie.
    """
    contexts, counts, kept = _read_level(level)
    lower = np.concatenate(suffix_probs)
    if len(job.splitters):
        lower[np.asarray(level.sources).argsort(kind="stable")] = lower.copy()
    freed = discounted(counts, kept, discounts)
    sums = _sums(contexts, counts, kept, freed, level.context_count)
    backoffs, children = sums.backoffs(), sums.children
    probs = _interpolate(contexts, counts - freed, sums.counts, backoffs, lower)
    logprobs, for_next_order = _keep_probs(job, n, level, probs, kept)

    if kept_contexts is not None:
        remain = np.asarray(kept_contexts)
        backoffs, children = backoffs[remain], children[remain]
    first = (np.cumsum(children) - children + start).astype(start.dtype)
    put = job.workspace.put
    return Interpolated(
        logprobs, for_next_order, put("backoffs", to_logs(backoffs)), put("first", first)
    )


def _interpolate(
    contexts: np.ndarray,
    own: np.ndarray,
    totals: np.ndarray,
    backoffs: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    """P(w | h) = (c(hw) - D) / c(h·) + γ(h) P(w | h′)"""
    probs = own.astype(np.float32, copy=False) / totals.astype(np.float32).take(contexts)
    probs += backoffs.take(contexts) * lower
    return probs


def _keep_probs(
    job: Job, n: int, level: Level, probs: np.ndarray, kept: np.ndarray | None
) -> tuple[Stored, Stored | None]:
    """Store the logs for the trie, and the probabilities that the next order interpolates with."""
    logprobs = job.workspace.put("logprobs", to_logs(probs if kept is None else probs[kept]))
    if level.extensions is None:
        return logprobs, None
    return logprobs, job.workspace.put(f"lower-{n + 1}", probs.take(np.asarray(level.extensions)))


def to_logs(probs: np.ndarray) -> np.ndarray:
    """Probabilities as the trie holds them."""
    with np.errstate(divide="ignore"):  # maximum likelihood has true zeros
        return np.log(probs, dtype=np.float32)

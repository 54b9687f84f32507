"""Validation text taken from the training text, and duplicates between the two.

A set of ranges is an array of [start, end) rows, which index the ids of an `Encoded` text.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nextword.text.corpus import chunks, sentence_ends
from nextword.text.encoded import EOS_TYPE

MIN_TEXT = 2_000  # tokens; nothing is held out of less
SHARE, MAX_TOKENS = 20, 50_000  # a twentieth of the text is held out, up to this many tokens
MAX_RUNS, MIN_RUN = 50, 100  # in up to this many runs, of at least this many tokens
REACH = 4  # a run may grow to this many times its size, so as to end where a sentence does
MIN_DOCUMENTS, MAX_MEAN_DOCUMENT = 20, 10_000  # for whole documents to be held out
MIN_NOVEL_SHARE = 0.25  # of validation tokens; with less, lines are taken out of training too
MAX_REMOVED_SHARE = 0.1  # of the training tokens
MIN_DISTINCT = 200  # sentences; a text with fewer is a closed set, with nothing to generalise to
NO_RANGES = np.empty((0, 2), np.int64)


class Split(NamedTuple):
    valid: np.ndarray  # ids, with `<eos>` after every sentence
    left_out: np.ndarray  # the ranges not to train on
    notes: list[str]


def outside(ids: np.ndarray, ranges: np.ndarray) -> Iterator[np.ndarray]:
    """The ids that lie in none of the ranges, in chunks."""
    for offset, part in chunks(ids):
        own = np.clip(ranges - offset, 0, len(part))
        own = own[own[:, 0] < own[:, 1]]
        if len(own):
            opened, closed = (np.bincount(edge, minlength=len(part) + 1) for edge in own.T)
            part = part[np.cumsum(opened - closed)[:-1] == 0]
        yield part


def hold_out(ids: np.ndarray, documents: np.ndarray, filtered: np.ndarray) -> Split | None:
    """About a twentieth of the text, from all through it, with no sentence that training sees.

    `documents` says where each begins, and the `filtered` ranges are not trained on in any case.
    """
    if len(ids) < MIN_TEXT:
        return None
    ends, notes = sentence_ends(ids, EOS_TYPE), []
    total = min(len(ids) // SHARE, MAX_TOKENS)
    runs = _document_runs(np.unique(np.append(documents, len(ids))), len(ends), total)
    if runs:
        notes.append("Validation text is held out in whole documents")
    held = np.array(runs or _sentence_runs(ends, total))
    # EOS_TYPE is 0, so this gives each run exactly one `<eos>` at its end and none at its start.
    valid = np.concatenate([np.append(np.trim_zeros(ids[a:b]), EOS_TYPE) for a, b in held])
    split = Split(valid, np.concatenate([filtered, held]), notes)
    return _without_duplicates(split, ids, ends)


def _sentence_runs(ends: np.ndarray, total: int) -> list[tuple[int, int]]:
    count = min(total // MIN_RUN, MAX_RUNS)
    size, length = total // count, int(ends[-1])

    def next_sentence(at: int) -> int:
        start = int(ends[min(int(ends.searchsorted(at, "right")), len(ends) - 1)])
        return start if at < start <= at + REACH * size else at

    starts = [next_sentence((2 * run + 1) * length // (2 * count)) for run in range(count)]
    return [(start, next_sentence(start + size)) for start in starts]


def _document_runs(edges: np.ndarray, sentences: int, total: int) -> list[tuple[int, int]]:
    """Runs of whole documents, or none if the documents are few, long or single sentences."""
    documents, length = len(edges) - 1, int(edges[-1])
    mean = length // documents
    if not MIN_DOCUMENTS <= documents < sentences or mean > MAX_MEAN_DOCUMENT:
        return []
    count = min(total // max(mean, MIN_RUN), MAX_RUNS)
    runs: list[tuple[int, int]] = []
    owed = end = 0
    for run in range(count):
        owed += total // count
        middle = (2 * run + 1) * length // (2 * count)
        first = min(int(edges.searchsorted(max(middle, end))), documents - 1)
        last = max(int(edges.searchsorted(edges[first] + owed, "right")) - 1, first + 1)
        if owed > 0 and edges[first] >= end and edges[last] - edges[first] <= 2 * total:
            start, end = int(edges[first]), int(edges[last])
            runs.append((start, end))
            owed -= end - start
    return runs


def _sentence_hashes(ids: np.ndarray, eos: int) -> np.ndarray:
    """For each sentence, the sum of a 64-bit hash of each token together with its position."""
    ends = sentence_ends(ids, eos)
    running, totals = np.zeros(1, np.uint64), []
    for offset, part in chunks(ids):
        is_eos = part == eos
        sentence = ends.searchsorted(offset, "right") + np.cumsum(is_eos) - is_eos
        from_end = ends[sentence] - np.arange(offset, offset + len(part))
        mixed = (part.astype(np.uint64) << np.uint64(32)) + from_end.astype(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # those of SplitMix64
            mixed *= np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(31)
        running = np.cumsum(mixed) + running[-1:]
        totals.append(running[is_eos])
    return np.diff(np.concatenate(totals), prepend=np.uint64(0))


def _without_duplicates(split: Split, ids: np.ndarray, ends: np.ndarray) -> Split:
    """Drop the validation sentences that are also trained on. If too little would be left, as
    when every line is there twice, keep the rarest and drop their copies from training."""
    lengths = np.diff(sentence_ends(split.valid, EOS_TYPE), prepend=0)
    hashes, which = np.unique(_sentence_hashes(split.valid, EOS_TYPE), return_inverse=True)

    everything, starts = _sentence_hashes(ids, EOS_TYPE), np.append(0, ends[:-1])
    opened, closed = (np.sort(edge).searchsorted(starts, "right") for edge in split.left_out.T)
    nearest = hashes.searchsorted(everything).clip(max=len(hashes) - 1)
    copies = np.flatnonzero((hashes[nearest] == everything) & (opened == closed))
    copy_of = nearest[copies]
    copied_tokens = np.bincount(copy_of, (ends - starts)[copies], len(hashes))

    keep, notes, left_out = copied_tokens == 0, list(split.notes), split.left_out
    if lengths[keep[which]].sum() < MIN_NOVEL_SHARE * len(split.valid):
        rarest = np.argsort(np.bincount(copy_of, minlength=len(hashes)), kind="stable")
        affordable = rarest[np.cumsum(copied_tokens[rarest]) <= MAX_REMOVED_SHARE * len(ids)]
        if len(np.unique(everything)) < MIN_DISTINCT or not len(affordable):
            notes.append("The text repeats a few lines, so validation cannot test on new ones")
            return split._replace(notes=notes)
        keep[affordable] = True
        removed = copies[keep[copy_of]]
        left_out = np.concatenate([left_out, np.column_stack([starts[removed], ends[removed]])])
        notes.append(f"{len(removed):,} copies of validation sentences are left out of training")
    if dropped := np.count_nonzero(~keep[which]):
        notes.append(f"{dropped:,} copies of training sentences are left out of validation")
    return Split(split.valid[np.repeat(keep[which], lengths)], left_out, notes)


def duplicate_share(valid: np.ndarray, train: np.ndarray, eos: int) -> float:
    """The share of `valid`'s tokens that lie in sentences which `train` has too."""
    seen = np.isin(_sentence_hashes(valid, eos), _sentence_hashes(train, eos))
    return float(np.diff(sentence_ends(valid, eos), prepend=0)[seen].sum() / len(valid))

"""The words that an alphabetic word may have been meant as."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from nextword.tasks.proofread.known_words import KnownWords
from nextword.tasks.proofread.spelling_rules import sound_keys, unaccented

COMMON_WORDS = 10_000  # only these are taken to be meant in place of another real word
NEAR_WORDS = 25_000  # only these are sought at more than two edits
MAX_FOUND = 25  # by one search for one word
EDIT_WEIGHT = 3.0  # of an edit, against the log of a word's rank, in choosing those
# The least frequency of each of two words that were run together. Every letter and most pairs of
# letters are listed, as abbreviations.
MIN_PART_FREQUENCY = {1: 4e-3, 2: 2e-4, 3: 2e-6}  # by length


class Index:
    """Finds words by edit distance and by sound. Accents are ignored."""

    def __init__(self, ranked: Sequence[str]) -> None:
        self.ranked = ranked
        lengths, plain = np.array(list(map(len, ranked))), list(map(unaccented, ranked))
        self.ranks = np.argsort(lengths, kind="stable")  # the rest is in this order too
        self.plain = np.array(plain, object)[self.ranks]
        self.letters, self.lengths = _letter_sets(plain)[self.ranks], lengths[self.ranks].tolist()

    def within(self, typed: Sequence[str], edits: int) -> Iterator[tuple[str, list[str]]]:
        """Each of `typed`, with the nearest and commonest words at most `edits` from it."""
        from nextword.tasks.proofread.edit_distance import sharing_letters

        plain = list(map(unaccented, typed))
        for word, query, letters in zip(typed, plain, _letter_sets(plain), strict=True):
            start = bisect.bisect_left(self.lengths, len(word) - edits)
            stop = bisect.bisect_right(self.lengths, len(word) + edits)
            places = start + sharing_letters(self.letters[start:stop], letters, edits)
            near = process.extract(
                query,
                self.plain[places].tolist(),
                scorer=OSA.distance,
                score_cutoff=edits,
                limit=None,
            )
            ranks = self.ranks[places[[at for _, _, at in near]]]
            if len(ranks) > MAX_FOUND:
                distances = np.array([distance for _, distance, _ in near])
                ranks = ranks[np.argsort(EDIT_WEIGHT * distances + np.log1p(ranks))[:MAX_FOUND]]
            yield word, [self.ranked[rank] for rank in ranks.tolist()]

    def sounding_like(self, typed: Sequence[str]) -> Iterator[tuple[str, list[str]]]:
        """Each of `typed`, with the commonest words that have the same consonant sounds."""
        for word, key in zip(typed, sound_keys(typed), strict=True):
            yield word, self._by_sound.get(key, [])[:MAX_FOUND]

    @functools.cached_property
    def _by_sound(self) -> dict[str, list[str]]:
        words = defaultdict(list)
        for word, key in zip(self.ranked, sound_keys(self.ranked), strict=True):
            words[key].append(word)
        return words


class Candidates:
    """Words are in lower case, and a candidate may be two words with a space between."""

    def __init__(self, known: KnownWords) -> None:
        self.known = known

    def for_non_words(self, typed: Sequence[str]) -> dict[str, set[str]]:
        """Up to two edits away, or more for a long word; alike in sound; or two words."""
        found = {word: set(self._splits(word)) for word in typed}
        _add(found, self._all.within([word for word in typed if len(word) <= 3], 1))
        _add(found, self._all.within([word for word in typed if len(word) > 3], 2))
        far = [
            word
            for word in typed
            if not process.extractOne(
                word, found[word] - {word}, scorer=OSA.distance, score_cutoff=1
            )
        ]
        _add(found, self._near.within([word for word in far if 6 <= len(word) < 9], 3))
        _add(found, self._near.within([word for word in far if len(word) >= 9], 4))
        _add(found, self._near.sounding_like(typed))
        return found

    def for_real_words(self, typed: Sequence[str]) -> dict[str, set[str]]:
        """Common words that are one edit away, alike in sound, or longer by an ending."""
        forms = ((word + "ed", word + "es", word + "'s") for word in typed)
        found = {
            word: set(filter(self.known.counts.__contains__, own))
            for word, own in zip(typed, forms, strict=True)
        }
        _add(found, self._common.within(typed, 1))
        _add(found, self._common.sounding_like(typed))
        return found

    def _splits(self, word: str) -> Iterator[str]:
        for cut in range(1, len(word)):
            if self._stands_alone(word[:cut]) and self._stands_alone(word[cut:]):
                yield f"{word[:cut]} {word[cut:]}"

    def _stands_alone(self, part: str) -> bool:
        least = MIN_PART_FREQUENCY[min(len(part), 3)]
        return part[0] != "'" and self.known.frequency(part) > least

    @functools.cached_property
    def _all(self) -> Index:
        return Index(self.known.ranked)

    @functools.cached_property
    def _near(self) -> Index:
        return Index(self.known.ranked[:NEAR_WORDS])

    @functools.cached_property
    def _common(self) -> Index:
        return Index(self.known.ranked[:COMMON_WORDS])


def _letter_sets(words: Sequence[str]) -> np.ndarray:
    """Each word's letters, hashed into 32 bits."""
    codes = np.frombuffer("".join(words).encode("utf-32-le"), "<u4")
    lengths = np.array(list(map(len, words)), np.int64)
    return np.bitwise_or.reduceat(np.uint32(1) << (codes & 31), np.cumsum(lengths) - lengths)


def _add(found: dict[str, set[str]], search: Iterator[tuple[str, list[str]]]) -> None:
    for word, near in search:
        found[word].update(near)

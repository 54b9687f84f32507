"""The words that an alphabetic word may have been meant as."""

import bisect
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import OSA

from nextword.tasks.proofread.known_words import KnownWords
from nextword.tasks.proofread.spelling_rules import sound_keys, unaccented

COMMON_WORDS = 10_000  # only these are taken to be meant in place of another real word
NEAR_WORDS = 25_000  # only these are sought at more than two edits
MAX_SOUND_ALIKES = 100
MIN_PART_FREQUENCY = 2e-6  # of each of two words that were run together
QUERIES = 256  # compared with the whole list at once


class Index:
    """Finds words by edit distance and by sound. Accents are ignored."""

    def __init__(self, words: list[str]) -> None:
        self.words = sorted(words, key=len)
        self.plain = list(map(unaccented, self.words))
        self.lengths = list(map(len, self.words))
        self.by_sound = defaultdict(list)
        for word, key in zip(words, sound_keys(words), strict=False):
            self.by_sound[key].append(word)

    def within(self, typed: list[str], edits: int) -> Iterator[tuple[str, list[str]]]:
        """Each of `typed`, with the words that are at most `edits` from it."""
        by_length = defaultdict(list)
        for word in typed:
            by_length[len(word)].append(word)
        for length, group in by_length.items():
            start = bisect.bisect_left(self.lengths, length - edits)
            choices = self.plain[start : bisect.bisect_right(self.lengths, length + edits)]
            for at in range(0, len(group), QUERIES):
                queries = group[at : at + QUERIES]
                distances = process.cdist(
                    list(map(unaccented, queries)),
                    choices,
                    scorer=OSA.distance,
                    score_cutoff=edits,
                    dtype=np.uint8,
                )
                for word, row in zip(queries, distances <= edits, strict=True):
                    yield word, [self.words[start + at] for at in row.nonzero()[0].tolist()]

    def sounding_like(self, typed: list[str]) -> Iterator[tuple[str, list[str]]]:
        """Each of `typed`, with the commonest words that have the same consonant sounds."""
        for word, key in zip(typed, sound_keys(typed), strict=False):
            yield word, self.by_sound.get(key, [])[:MAX_SOUND_ALIKES]


class Candidates:
    """Words are in lower case, and a candidate may be two words with a space between."""

    def __init__(self, known: KnownWords) -> None:
        self.known = known

    def for_non_words(self, typed: Collection[str]) -> dict[str, set[str]]:
        """Up to two edits away, or more for a long word; alike in sound; or two words."""
        words = list(typed)
        found = {word: set(self._splits(word)) for word in words}
        for search in (
            self._all.within([word for word in words if len(word) <= 3], 1),
            self._all.within([word for word in words if len(word) > 3], 2),
            self._near.within([word for word in words if 6 <= len(word) < 9], 3),
            self._near.within([word for word in words if len(word) >= 9], 4),
            self._all.sounding_like(words),
        ):
            for word, near in search:
                found[word].update(near)
        return {word: near - {word} for word, near in found.items()}

    def for_real_words(self, typed: Collection[str]) -> dict[str, set[str]]:
        """Common words that are one edit away, alike in sound, or differ by an ending."""
        words = list(typed)
        found = {word: set(near) for word, near in self._common.within(words, 1)}
        for word, near in self._common.sounding_like(words):
            found[word].update(near)
            found[word].update(
                filter(self.known.is_common, (word + "ed", word + "es", word + "'s"))
            )
        return {word: near - {word} for word, near in found.items()}

    def _splits(self, word: str) -> Iterator[str]:
        for cut in range(1, len(word)):
            parts = word[:cut], word[cut:]
            if all(self._stands_alone(part) for part in parts):
                yield " ".join(parts)

    def _stands_alone(self, part: str) -> bool:
        # Every letter and most pairs are listed, as abbreviations.
        least = MIN_PART_FREQUENCY * {1: 2000, 2: 100}.get(len(part), 1)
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

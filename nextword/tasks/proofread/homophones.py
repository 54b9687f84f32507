"""The Chinese characters and words that a writer may have meant, found by pinyin."""

import functools
import itertools
import math
import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import rjieba
from pypinyin.contrib.tone_convert import to_normal
from pypinyin.phrases_dict import phrases_dict
from pypinyin.pinyin_dict import pinyin_dict

from nextword.tasks.proofread.scoring import Options

# The cost of writing a character for one that has:
SAME_TONE, SAME_SYLLABLE, NEAR_SYLLABLE, UNRELATED = 0.0, 1.0, 3.5, 12.0
NEAR_SOUNDS = re.compile(r"(?<=^[zcs])h|(?<=n)g$")  # zh and z, ing and in, and so on
MIN_READING_SHARE = 0.1  # of a character's uses in pypinyin's phrases, for a reading to be common
HOMOPHONES, PAIR_HOMOPHONES, PAIRS, COMPLETIONS = 30, 15, 10, 8
COMMON_CHARACTERS = 1500
DICTIONARY_TOKENS = 6e7  # the sum of the counts in jieba's dictionary
CACHED = 1 << 16


class Homophones:
    """Offers only characters that are in `counts`, which are those of the training text."""

    def __init__(self, counts: Mapping[str, float]) -> None:
        self.counts = counts
        self.common = sorted(counts, key=counts.__getitem__, reverse=True)[:COMMON_CHARACTERS]
        self.by_sound = defaultdict(list)
        for character in counts:
            for sound in {near for _, _, near in readings(character)}:
                self.by_sound[sound].append(character)
        self.alike = functools.cache(self._alike)
        self.share = functools.cache(self._share)
        self.completing = functools.cache(self._completing)
        self.words_like = functools.lru_cache(CACHED)(self._words_like)

    def _alike(self, typed: str) -> dict[str, float]:
        """Like-sounding characters with their costs, likeliest first."""
        costs: dict[str, float] = {}
        for toned, plain, near in readings(typed):
            for meant in self.by_sound[near]:
                theirs = readings(meant)
                if any(reading[0] == toned for reading in theirs):
                    cost = SAME_TONE
                elif any(reading[1] == plain for reading in theirs):
                    cost = SAME_SYLLABLE
                else:
                    cost = NEAR_SYLLABLE
                costs[meant] = min(cost, costs.get(meant, cost))
        costs.pop(typed, None)
        ranked = sorted(costs, key=lambda meant: costs[meant] - math.log1p(self.counts[meant]))
        return {meant: costs[meant] for meant in ranked[:HOMOPHONES]}

    def _share(self, typed: str) -> float:
        """How often the sound of `typed` is written so, as a log. An input method offers the
        common characters first, so they are the ones that get typed by mistake."""
        own = self.counts.get(typed, 0) + 1
        others = sum(self.counts[c] * math.exp(-cost) for c, cost in self.alike(typed).items())
        return math.log(own / (own + others))

    def _completing(self, before: str, after: str) -> list[str]:
        """The characters that make the commonest words with one neighbour."""
        found = [c for c in self.common if rjieba.has_word(before + c + after)]
        return sorted(found, key=lambda c: -word_logprob(before + c + after))[:COMPLETIONS]

    def _words_like(self, typed: str) -> dict[str, float]:
        """Words that sound like the two characters `typed`, and share neither with it."""
        first, second = (list(self.alike(c).items())[:PAIR_HOMOPHONES] for c in typed)
        costs = {
            a + b: a_cost + b_cost
            for (a, a_cost), (b, b_cost) in itertools.product(first, second)
            if rjieba.has_word(a + b)
        }
        ranked = sorted(costs, key=lambda word: costs[word] - word_logprob(word))
        return {word: costs[word] for word in ranked[:PAIRS]}


def as_options(typed: str, costs: Mapping[str, float]) -> Options:
    words = (typed, *costs)
    return Options(
        words, np.array([0.0, *costs.values()]), np.array(list(map(word_logprob, words)))
    )


@functools.lru_cache(CACHED)
def word_logprob(word: str) -> float:
    """By the frequencies in jieba's dictionary."""
    count = rjieba.suggest_freq(word) if rjieba.has_word(word) else 1
    return math.log(count / DICTIONARY_TOKENS)


@functools.cache
def readings(character: str) -> list[tuple[str, str, str]]:
    """Each common reading: with its tone, without it, and with near sounds merged."""
    listed = pinyin_dict.get(ord(character), "").split(",")
    uses = _reading_counts().get(character, {})
    least = MIN_READING_SHARE * sum(uses.values())
    common = [r for at, r in enumerate(listed) if r and (at == 0 or uses.get(r, 0) > least)]
    return [(r, _toneless(r), NEAR_SOUNDS.sub("", _toneless(r))) for r in common]


_toneless = functools.cache(to_normal)


@functools.cache
def _reading_counts() -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))
    for phrase, syllables in phrases_dict.items():
        for character, syllable in zip(phrase, syllables, strict=False):
            counts[character][syllable[0]] += 1
    return counts

"""For each distinct alphabetic word, the options worth scoring, with their costs."""

import math
from collections.abc import Callable, Collection

import numpy as np

from nextword.tasks.proofread.candidates import Candidates, Index
from nextword.tasks.proofread.error_model import ErrorModel
from nextword.tasks.proofread.known_words import FAMILIAR, KnownWords
from nextword.tasks.proofread.passages import Passage, is_alphabetic
from nextword.tasks.proofread.scoring import DICTIONARY_WEIGHT, Options

NON_WORD_OPTIONS, REAL_WORD_OPTIONS = 30, 10
MAX_REAL_WORD_COST = 7.0
MAX_CONTEXT_GAIN = 8.0  # what context may be expected to add to a real word's prior odds
UNLISTED_COST = 2.0  # of a correction that only the training text has
NAME_COST = 2.0  # of a correction that would add a capital
# A spelling that the training text has n times, and the dictionary lacks, is at most
# (1 + n) ** this times as likely as a new word. So the corpus's own typos count for little.
ATTESTATION_POWER = 1.5
CORPUS_TYPO_RATE = 0.05  # the most that a word is expected to be misspelt in the training text
STRAY_USES = 2  # so few say nothing for a spelling, however small the training text
SLIGHT_EDIT_COST = 4.5  # one ordinary slip
OWN_WORD_FREQUENCY = 1e-3
NEVER = -60.0
CACHED_WORDS = 100_000


class OptionTable:
    """Remembers its answers. Words are given in lower case."""

    def __init__(
        self,
        known: KnownWords,
        candidates: Candidates,
        errors: ErrorModel,
        own_words: frozenset[str],
    ) -> None:
        self.known, self.candidates, self.errors = known, candidates, errors
        # Hunspell's lists put a word's affix flags after a slash.
        forms = [word.partition("/")[0] for word in sorted(own_words)]
        self.own_words = {form.lower(): form for form in forms}
        self._own_index = Index(list(filter(is_alphabetic, self.own_words)))
        self._own_lengths = {len(word) for word in self.own_words if not is_alphabetic(word)}
        self._options: dict[str, Options] = {}

    def protect_own_words(self, passage: Passage) -> None:
        """Mark the user's words as unchecked. One may span several, as in Chinese or `e-mail`."""
        if not self.own_words:
            return
        words = [word.lower() for word in passage.words]
        longest = max(self._own_lengths, default=1)
        for start in range(len(words)):
            joined = ""
            for stop in range(start + 1, min(start + longest, len(words)) + 1):
                joined += words[stop - 1]
                if joined.removesuffix("'s") in self.own_words or joined in self.own_words:
                    passage.checked[start:stop] = [False] * (stop - start)

    def for_non_words(self, typed: Collection[str]) -> dict[str, Options]:
        """Options for words that the dictionary lacks."""
        return self._remembered(typed, self._non_word_options)

    def for_real_words(self, typed: Collection[str]) -> dict[str, Options]:
        """Options for words that the dictionary has."""
        return self._remembered(typed, self._real_word_options)

    def for_merge(self, first: str, second: str) -> Options:
        """Two words as they stand, and as one."""
        apart, joined = f"{first} {second}", first + second
        cost = self.errors.costs(apart.lower(), [joined.lower()])[0]
        cost += 0 if self.known.listed(joined.lower()) else 2 * UNLISTED_COST
        parts = [first.lower(), second.lower()]
        as_written = sum(
            self._background(part)
            if self.known.listed(part)
            else self.known.new_word_logprobs([part])[0]
            for part in parts
        )
        background = [as_written, self._background(joined.lower())]
        return Options((apart, joined), np.array([0.0, cost]), np.array(background))

    def is_corpus_typo(self, word: str) -> bool:
        """Whether only the training text has `word`, and no more often than as a typo."""
        if (
            not self.known.dictionary
            or " " in word
            or self.known.listed(word)
            or word in self.own_words
        ):
            return False
        _, *meant = (options := self.for_non_words([word])[word]).words
        return self._explained_as_typo(word, meant, options.costs[1:])

    def _explained_as_typo(self, word: str, meant: list[str], costs: np.ndarray) -> bool:
        frequencies = np.array([self.known.frequency(other.lower()) for other in meant])
        if self.known.count(word) <= STRAY_USES and any(
            (frequencies > FAMILIAR) & (costs <= SLIGHT_EDIT_COST)
        ):
            return True
        return bool(self.known.frequency(word) < CORPUS_TYPO_RATE * frequencies @ np.exp(-costs))

    def _remembered(
        self, typed: Collection[str], make: Callable[[list[str]], dict[str, Options]]
    ) -> dict[str, Options]:
        remembered = self._options  # another thread may replace it
        new = [word for word in typed if word not in remembered]
        if new:
            remembered.update(make(new))
        if len(remembered) > CACHED_WORDS:
            self._options = {}
        return {word: remembered[word] for word in typed}

    def _non_word_options(self, typed: list[str]) -> dict[str, Options]:
        candidates, options = self.candidates.for_non_words(typed), {}
        for word, near in self._own_index.within(typed, 2):
            candidates[word].update(near)
        for word, as_new in zip(typed, self.known.new_word_logprobs(typed), strict=True):
            meant, costs = self._likeliest(word, candidates[word], NON_WORD_OPTIONS, -math.inf)
            ceiling = 0.0
            if self.known.dictionary:
                count = 0 if self._explained_as_typo(word, meant, costs) else self.known.count(word)
                ceiling = as_new + ATTESTATION_POWER * math.log1p(count)
            background = as_new - math.log(DICTIONARY_WEIGHT)
            if self.known.listed(word):
                background, ceiling = max(background, self._background(word)), 0.0
            options[word] = self._as_options(word, background, meant, costs, min(ceiling, 0))
        return options

    def _real_word_options(self, typed: list[str]) -> dict[str, Options]:
        candidates, options = self.candidates.for_real_words(typed), {}
        for word in typed:
            least = self._prior(word) - MAX_CONTEXT_GAIN
            meant, costs = self._likeliest(
                word, candidates[word], REAL_WORD_OPTIONS, least, MAX_REAL_WORD_COST
            )
            options[word] = self._as_options(word, self._background(word), meant, costs, 0.0)
        return options

    def _likeliest(
        self, typed: str, candidates: set[str], count: int, least: float, max_cost: float = math.inf
    ) -> tuple[list[str], np.ndarray]:
        """The best candidates before any context is seen, and their costs."""
        words = sorted(candidates.union(self.errors.confusions.get(typed, ())))
        facts = np.array(list(map(self._facts, words))).reshape(-1, 2)
        costs = self.errors.costs(typed, words) + facts[:, 1]
        priors = np.where(costs < max_cost, facts[:, 0] - costs, -np.inf)
        best = np.argsort(-priors, kind="stable")[: min(count, np.count_nonzero(priors > least))]
        return [words[at] for at in best], costs[best]

    def _facts(self, word: str) -> tuple[float, float]:
        cost = 0.0
        if " " not in word and word not in self.own_words:
            if self.known.dictionary and not self.known.listed(word):
                cost += UNLISTED_COST
            if self.known.is_name(word):
                cost += NAME_COST
        return self._prior(word), cost

    def _as_options(
        self, typed: str, background: float, meant: list[str], costs: np.ndarray, ceiling: float
    ) -> Options:
        forms = [" ".join(map(self._form, words.split())) for words in meant]
        backgrounds = np.array([background, *map(self._background, meant)])
        return Options((typed, *forms), np.append(0.0, costs), backgrounds, ceiling)

    def _form(self, word: str) -> str:
        return self.own_words.get(word) or self.known.usual_form(word)

    def _prior(self, words: str) -> float:
        return sum(self._log(word, self.known.frequency(word)) for word in words.split())

    def _background(self, words: str) -> float:
        return sum(self._log(word, self.known.listed(word)) for word in words.split())

    def _log(self, word: str, frequency: float) -> float:
        if word in self.own_words:
            frequency = max(frequency, OWN_WORD_FREQUENCY)
        return math.log(frequency) if frequency else NEVER

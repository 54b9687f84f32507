"""For each distinct alphabetic word, the options worth scoring, with their costs."""

import functools
import math
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from nextword.tasks.proofread.candidates import Candidates, Index
from nextword.tasks.proofread.error_model import ErrorModel
from nextword.tasks.proofread.known_words import FAMILIAR, KnownWords
from nextword.tasks.proofread.passages import Passage, is_alphabetic
from nextword.tasks.proofread.scoring import DICTIONARY_WEIGHT, Options

NON_WORD_OPTIONS, REAL_WORD_OPTIONS = 20, 10
MAX_CONTEXT_GAIN = 8.0  # what context may be expected to add to a real word's prior odds
MAX_REAL_WORD_COST = 7.0
SLIGHT_EDIT_COST = 4.5  # one ordinary typo
UNLISTED_COST = 2.0  # of a correction that only the training text has
NAME_COST = 2.0  # of a correction that would add a capital
OWN_WORD_LOGPROB = -7.0  # the user's words are likely in the user's text
ZERO_LOGPROB = -60.0  # the log of a frequency of 0
# A spelling that the dictionary lacks and the training text has n times is at most
# (1 + n) ** ATTESTATION_POWER times as likely as a new word, unless those n are typos.
ATTESTATION_POWER = 1.5
CORPUS_TYPO_RATE = 0.05  # the most that a word is expected to be misspelt in the training text
STRAY_USES = 2  # so few say nothing for a spelling, however small the training text
CACHED_WORDS = 100_000


class Entry(NamedTuple):
    """What is known of a candidate, whatever was typed."""

    form: str  # with its usual capitals
    prior: float  # its log-frequency
    background: float  # the same, by the dictionary alone
    cost: float  # added to that of the error


class OptionTable:
    """Remembers its answers. Words are given in lower case."""

    def __init__(
        self, known: KnownWords, candidates: Candidates, errors: ErrorModel, own: frozenset[str]
    ) -> None:
        self.known, self.candidates, self.errors = known, candidates, errors
        forms = [word.partition("/")[0] for word in sorted(own)]  # Hunspell's flags follow a slash
        self.own_words = {form.lower(): form for form in forms}
        self._own_index = Index(list(filter(is_alphabetic, self.own_words)))
        self._own_span = max((len(w) for w in self.own_words if not is_alphabetic(w)), default=1)
        self._options: dict[str, Options] = {}
        self._entry = functools.lru_cache(CACHED_WORDS)(self._make_entry)

    def protect_own_words(self, passage: Passage) -> None:
        """Mark the user's words as unchecked. One may span several, as in Chinese or `e-mail`."""
        words = [word.lower() for word in passage.words] if self.own_words else []
        for start in range(len(words)):
            joined = ""
            for stop, word in enumerate(words[start : start + self._own_span], start + 1):
                joined += word
                if joined in self.own_words or joined.removesuffix("'s") in self.own_words:
                    passage.checked[start:stop] = [False] * (stop - start)

    def for_non_words(self, typed: Collection[str]) -> dict[str, Options]:
        """Options for words that the dictionary lacks or finds rare."""
        return self._remembered(typed, self._non_word_options)

    def for_real_words(self, typed: Collection[str]) -> dict[str, Options]:
        """Options for common words."""
        return self._remembered(typed, self._real_word_options)

    def for_merge(self, first: str, second: str) -> Options:
        """Two words as they stand, and as one."""
        parts, joined = [first.lower(), second.lower()], self._entry((first + second).lower())
        [cost] = self.errors.costs(" ".join(parts), ["".join(parts)]) + joined.cost
        unlisted = [part for part in parts if not self.known.listed(part)]
        apart = sum(self._entry(part).background for part in parts if part not in unlisted)
        if unlisted:
            apart += self.known.new_words.logprobs(unlisted).sum()
        words = f"{first} {second}", first + second
        return Options(words, np.array([0.0, cost]), np.array([apart, joined.background]))

    def corpus_typos(self, words: Iterable[str]) -> set[str]:
        """Those of `words` that only the training text has, and no more often than as typos."""
        known = self.known
        unlisted = {
            word
            for word in set(words) - self.own_words.keys()
            if known.dictionary and known.count(word) and not known.listed(word)
        }
        return {word for word, own in self.for_non_words(unlisted).items() if self._is_typo(own)}

    def _is_typo(self, options: Options) -> bool:
        word, *meant = options.words
        frequencies = np.exp([self._entry(other.lower()).prior for other in meant])
        frequencies[options.costs[1:] > SLIGHT_EDIT_COST] = 0
        if self.known.count(word) <= STRAY_USES:
            return any(frequencies > FAMILIAR)
        expected = CORPUS_TYPO_RATE * frequencies @ np.exp(-options.costs[1:])
        return bool(self.known.frequency(word) < expected)

    def _remembered(
        self, typed: Collection[str], make: Callable[[list[str]], dict[str, Options]]
    ) -> dict[str, Options]:
        remembered = self._options  # another thread may replace it
        if new := [word for word in typed if word not in remembered]:
            remembered.update(make(new))
        if len(remembered) > CACHED_WORDS:
            self._options = {}
        return {word: remembered[word] for word in typed}

    def _non_word_options(self, typed: list[str]) -> dict[str, Options]:
        known, candidates, found = self.known, self.candidates.for_non_words(typed), {}
        for word, near in self._own_index.within(typed, 2):
            candidates[word].update(near)
        for word, as_new in zip(typed, known.new_words.logprobs(typed).tolist(), strict=True):
            options = self._likeliest(word, candidates[word], NON_WORD_OPTIONS)
            options.background[0] = max(options.background[0], as_new - math.log(DICTIONARY_WEIGHT))
            if known.dictionary and known.count(word) and not known.listed(word):
                uses = 0 if self._is_typo(options) else known.count(word)
                options = options._replace(ceiling=as_new + ATTESTATION_POWER * math.log1p(uses))
            found[word] = options
        return found

    def _real_word_options(self, typed: list[str]) -> dict[str, Options]:
        return {
            word: self._likeliest(
                word,
                near,
                REAL_WORD_OPTIONS,
                self._entry(word).prior - MAX_CONTEXT_GAIN,
                MAX_REAL_WORD_COST,
            )
            for word, near in self.candidates.for_real_words(typed).items()
        }

    def _likeliest(
        self,
        typed: str,
        candidates: set[str],
        count: int,
        least: float = -math.inf,
        max_cost: float = math.inf,
    ) -> Options:
        """The best candidates before any context is seen: by their frequency, less their cost."""
        words = sorted(candidates.union(self.errors.confusions.get(typed, ())) - {typed})
        words = [word for word in words if self._entry(word).prior > least]
        edit_costs = self.errors.costs(typed, words).tolist() if words else []
        ranked = []
        for entry, edit_cost in zip(map(self._entry, words), edit_costs, strict=True):
            cost = edit_cost + entry.cost
            if cost < max_cost and entry.prior - cost > least:
                ranked.append((cost - entry.prior, entry.form, cost, entry.background))
        as_written = (0.0, typed, 0.0, self._entry(typed).background)
        _, forms, costs, backgrounds = zip(as_written, *sorted(ranked)[:count], strict=True)
        return Options(forms, np.array(costs), np.array(backgrounds))

    def _make_entry(self, word: str) -> Entry:
        known = self.known
        if " " in word:
            a, b = map(self._entry, word.split())
            return Entry(f"{a.form} {b.form}", a.prior + b.prior, a.background + b.background, 0.0)
        if word in self.own_words:
            return Entry(self.own_words[word], OWN_WORD_LOGPROB, OWN_WORD_LOGPROB, 0.0)
        cost = NAME_COST if known.is_name(word) else 0.0
        if known.dictionary and not known.listed(word):
            cost += UNLISTED_COST
        return Entry(
            known.usual_form(word), _log(known.frequency(word)), _log(known.listed(word)), cost
        )


def _log(frequency: float) -> float:
    return math.log(frequency) if frequency else ZERO_LOGPROB

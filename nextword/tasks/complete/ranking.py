"""Ranks the words for one place, by interpolating the model with the user's history."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from nextword.tasks.complete import typos
from nextword.tasks.complete.history import History
from nextword.tasks.complete.prose import letter_case
from nextword.tasks.context import Context
from nextword.tasks.words import NextWord, lexicon

SPARE_CANDIDATES = 8  # asked of the model, since case twins merge and the history reorders them
WRONG_CASE = 0.03  # how often a word's first or second letter is typed in the other case
TYPO = 2e-4  # how often a prefix has one particular typo
SHORTEST_WITH_TYPO = 3  # letters
LIKELIEST_TYPO_WORD = 0.02  # a guess at the top probability among the words that a typo could mean
LOWER_CASE_SHARE = 0.1  # a word is a name if it is rarer than this in lower case
UNSEEN_WORD = 1e-10  # the probability of a word with this prefix that neither part knows


class Guess(NamedTuple):
    word: str
    prob: float


class Prediction:
    """The model's view of the word that follows a text. It can serve many keystrokes."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @functools.cached_property
    def next_word(self) -> NextWord:
        return self.context.next_word()


class Ranker:
    """For the word that `prediction` is of, which follows the tokens of `history` and `more`."""

    def __init__(self, prediction: Prediction, history: History, more: Sequence[str] = ()) -> None:
        self.prediction, self.history, self.forecast = prediction, history, history.forecast(more)
        self.lexicon = lexicon(prediction.context.model)

    def rank(self, prefix: str, count: int, free_capital: bool = False) -> dict[str, Guess]:
        """Guesses by their folded words, best first. With a prefix, probabilities are given it.

        A `free_capital`, as at the start of a sentence, says nothing about which word is meant.
        """
        key = self.history.fold(prefix)
        modelled = self.prediction.next_word.top(count + SPARE_CANDIDATES, prefix, words_only=True)
        followers = [word for word in self.forecast.followers if word.startswith(key)]
        learnt = {*followers[: 2 * count], *self.history.beginning(key, 2 * count)}
        guesses = self._interpolate(modelled, learnt, prefix, free_capital)
        best = max((guess.prob for guess in guesses.values()), default=0)
        if len(key) >= SHORTEST_WITH_TYPO and key.isalpha() and best < TYPO * LIKELIEST_TYPO_WORD:
            guesses = self._despite_typo(prefix, count, free_capital) | guesses
        total = 1.0
        if prefix:
            total = sum(guess.prob for guess in guesses.values()) + UNSEEN_WORD
            if len(modelled) == count + SPARE_CANDIDATES:
                total += self._unlisted(prefix, modelled)
        ranked = sorted(guesses.items(), key=lambda item: (-item[1].prob, item[0]))
        return {key: Guess(word, prob / total) for key, (word, prob) in ranked if prob > 0}

    def _unlisted(self, prefix: str, modelled: list[tuple[str, float]]) -> float:
        """The probability of the model's other words with this prefix."""
        listed = sum(math.exp(logprob) for _, logprob in modelled)
        rest = max(0, math.exp(self.prediction.next_word.prefix_logprob(prefix)) - listed)
        fitting = sum(math.exp(lp) * _case_fit(form, prefix, False) for form, lp in modelled)
        return self.forecast.model_share * rest * fitting / (listed or 1)

    def _despite_typo(self, prefix: str, count: int, free_capital: bool) -> dict[str, Guess]:
        key = self.history.fold(prefix)
        words = typos.near_words(self.lexicon, prefix, count + SPARE_CANDIDATES)
        logprobs = self.prediction.next_word.logprobs(words).tolist() if words else []
        modelled = list(zip(words, logprobs, strict=True))
        alike = self.history.beginning(key[:2], SPARE_CANDIDATES) | self.history.beginning("", 100)
        learnt = {word for word in alike if typos.is_near(key, word)}
        guesses = self._interpolate(modelled, learnt, prefix, free_capital)
        return {key: Guess(word, TYPO * prob) for key, (word, prob) in guesses.items()}

    def _interpolate(
        self, modelled: list[tuple[str, float]], learnt: set[str], prefix: str, free_capital: bool
    ) -> dict[str, Guess]:
        """Case twins become one guess, in the form that is likeliest here."""
        followers, unigram_scale, model_share = self.forecast
        probs: dict[str, float] = defaultdict(float)
        likeliest: dict[str, tuple[float, str]] = {}
        is_shouted = letter_case(self.lexicon) == "upper"
        for form, logprob in modelled:
            if not prefix and not form[0].isalpha():
                continue  # a guessed number is seldom right, and is easy to accept by mistake
            form = form.lower() if is_shouted else form
            key = self.history.fold(form)
            prob = math.exp(logprob) * _case_fit(form, prefix, free_capital)
            probs[key] += model_share * prob
            likeliest[key] = max((prob, form), likeliest.get(key, (-1.0, "")))
        forms = {key: form for key, (_, form) in likeliest.items()}
        for key in learnt | (forms.keys() & self.history.uses.keys()):
            if key[0].isalpha() or (prefix and key[0].isdigit()):
                own = self._users_form(key)
                is_meant = own not in self.lexicon.counts or prefix[:1] == own[0]
                if key not in forms or (is_meant and not own.islower() and not own.isupper()):
                    forms[key] = own
                prob = followers.get(key, 0) + unigram_scale * self.history.weight(key)
                probs[key] += prob * _case_fit(own, prefix, free_capital)
        return {key: Guess(forms[key], prob) for key, prob in probs.items()}

    def _users_form(self, key: str) -> str:
        """Truecasing: a capital that only ever began a sentence is dropped from a known word."""
        form, is_deliberate = self.history.spelling(key)
        known = [] if is_deliberate else self.lexicon.forms(key)
        if not known:
            return form
        counts = self.lexicon.counts
        is_ordinary = key in counts and counts[key] >= LOWER_CASE_SHARE * counts[known[0]]
        return key if is_ordinary or letter_case(self.lexicon) == "upper" else known[0]

    def is_name(self, key: str) -> bool:
        """Whether the user has written this word as a name, or the model lacks it."""
        if key not in self.history.uses:
            return False
        return not self._users_form(key).islower() or not self.lexicon.forms(key)


def _case_fit(form: str, prefix: str, free_capital: bool) -> float:
    """How likely someone who means `form` is to type `prefix` in the case that it has."""
    if form.startswith(prefix):
        return 1.0
    fit = 1.0
    if form[0].isupper() != prefix[0].isupper() and not free_capital:
        fit *= WRONG_CASE
    if len(prefix) > 1 and form[1:2].isupper() != prefix[1].isupper():
        fit *= WRONG_CASE
    return fit

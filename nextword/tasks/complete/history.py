"""A cache language model of what one user has written (Kuhn and De Mori, 1990).

It keeps the positions at which each word was used, and counts n-grams when it is asked. So learning
a word is one append, taking it back is one pop, and the cost of a query has a fixed bound.
"""

import bisect
import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nextword.tasks.complete.prose import LONGEST_WORD, SENTENCE_MARKS, TOKEN
from nextword.text.tokenizers import pattern

# These were tuned for keystroke savings on e-mail that no reported figure uses.
UNIGRAM_SHARE = 0.04  # of the probability, at most
MATCH_SHARES = (0.1, 0.3, 0.6, 0.7, 0.8)  # at most, for what followed the last 1, 2, ... tokens
MATCH_PRIOR = 1.5  # a context gets half of its share when its uses weigh this much
UNIGRAM_PRIOR = 5.0
HALF_WEIGHT_AGE = 80  # tokens
LASTING_WEIGHT = 0.03  # of a use, however old

MOST_USES = 300  # of a word, the latest, that a query looks at
MOST_DATED_USES = 10  # of a word, the latest, whose age counts towards its unigram weight
RECENT_TOKENS = 200
NEW_TEXT = "\n"
_BEFORE_A_CAPITAL = {NEW_TEXT, *SENTENCE_MARKS, ":", '"', "“", "(", "-", "*"}


class Spelling(NamedTuple):
    form: str
    is_deliberate: bool  # False if its capital may only mark the start of a sentence


class Forecast(NamedTuple):
    """Next-token probabilities, interpolated over context lengths as in Witten-Bell smoothing."""

    followers: dict[str, float]  # the tokens that have followed this context, likeliest first
    unigram_scale: float  # times `History.weight` gives each word's further probability
    model_share: float  # what is left for the model


class History:
    """A sequence of tokens. A key is a token's folded form."""

    def __init__(self, fold: Callable[[str], str]) -> None:
        self.fold = fold
        self.forms: list[str] = []
        self.keys: list[str] = []
        self.uses: dict[str, list[int]] = {}
        self._by_opening: dict[str, list[str]] = defaultdict(list)  # sorted, by first two letters
        self._forecasts: dict[tuple[str, ...], Forecast] = {}  # valid until the next change

    def __len__(self) -> int:
        return len(self.keys)

    def extend(self, tokens: Iterable[str]) -> None:
        self._forecasts.clear()
        for token in tokens:
            if token[0] == "\n" or len(token) > LONGEST_WORD:
                token = NEW_TEXT
            key = sys.intern(self.fold(token) or NEW_TEXT)
            if key not in self.uses:
                self.uses[key] = []
                bisect.insort(self._by_opening[key[:2]], key)
            self.uses[key].append(len(self.keys))
            self.keys.append(key)
            self.forms.append(sys.intern(token))

    def add_text(self, text: str) -> None:
        self.extend([NEW_TEXT, *pattern(TOKEN).findall(text)])

    def truncate(self, length: int) -> None:
        """Take back all but the first `length` tokens."""
        self._forecasts.clear()
        for key in self.keys[length:]:
            self.uses[key].pop()
            if not self.uses[key]:
                del self.uses[key]
                keys = self._by_opening[key[:2]]
                del keys[bisect.bisect_left(keys, key)]
        del self.keys[length:], self.forms[length:]

    def forecast(self, more: Sequence[str] = ()) -> Forecast:
        """For the token after the whole history and `more` keys."""
        context = (NEW_TEXT, *self.keys[-len(MATCH_SHARES) :], *more)
        if context not in self._forecasts:
            self._forecasts[context] = self._forecast(context)
        return self._forecasts[context]

    def _forecast(self, context: Sequence[str]) -> Forecast:
        size = len(self)
        total = LASTING_WEIGHT * size + HALF_WEIGHT_AGE * math.log1p(size / HALF_WEIGHT_AGE)
        unigram_scale = UNIGRAM_SHARE / (total + UNIGRAM_PRIOR)
        model_share = 1 - unigram_scale * total
        followers: dict[str, float] = {}
        places = [at + 1 for at in self.uses.get(context[-1], [])[-MOST_USES:] if at + 1 < size]
        for length, (key, most) in enumerate(zip(context[::-1], MATCH_SHARES, strict=False), 1):
            places = [at for at in places if at >= length and self.keys[at - length] == key]
            if not places:
                break
            weights: dict[str, float] = defaultdict(float)
            for at in places:
                weights[self.keys[at]] += math.sqrt(_recency(size - at))
            scale = most / (sum(weights.values()) + MATCH_PRIOR * math.sqrt(len(weights)))
            kept = 1 - scale * sum(weights.values())
            followers = {word: kept * prob for word, prob in followers.items()}
            for word, weight in weights.items():
                followers[word] = followers.get(word, 0) + scale * weight
            unigram_scale *= kept
            model_share *= kept
        followers = dict(sorted(followers.items(), key=lambda item: -item[1]))
        return Forecast(followers, unigram_scale, model_share)

    def weight(self, key: str) -> float:
        """How much and how lately a word has been used."""
        uses = self.uses.get(key, [])
        dated = uses[-MOST_DATED_USES:]
        undated = LASTING_WEIGHT * (len(uses) - len(dated))
        return undated + sum(_recency(len(self.keys) - at) for at in dated)

    def beginning(self, prefix: str, count: int) -> set[str]:
        """Some keys that begin with `prefix`: the latest and, from two letters, the most used."""
        if len(prefix) < 2:
            recent = dict.fromkeys(reversed(self.keys[-RECENT_TOKENS:]))
            return set([key for key in recent if key.startswith(prefix)][:count])
        keys = self._by_opening.get(prefix[:2], [])
        low, high = (bisect.bisect_left(keys, prefix + end) for end in ("", chr(sys.maxunicode)))
        commonest = heapq.nlargest(count, keys[low:high], lambda key: len(self.uses[key]))
        latest = heapq.nlargest(count, keys[low:high], lambda key: self.uses[key][-1])
        return {*commonest, *latest}

    def spelling(self, key: str) -> Spelling:
        """How the user last wrote a word, away from the start of a sentence if possible."""
        uses = self.uses[key][-MOST_DATED_USES:]
        for at in reversed(uses):
            form = self.forms[at]
            if not form.istitle() or self.keys[at - 1] not in _BEFORE_A_CAPITAL:
                return Spelling(form, True)
        return Spelling(self.forms[uses[-1]], False)


def _recency(age: int) -> float:
    return LASTING_WEIGHT + HALF_WEIGHT_AGE / (HALF_WEIGHT_AGE + age)

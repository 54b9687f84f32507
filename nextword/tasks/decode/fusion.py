"""Shallow fusion: the language model's weighted score of each word, and the hotwords' boost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword.models.base import Sequences, State
from nextword.tasks.decode.hotwords import Hotwords, Match
from nextword.tasks.decode.spoken import HOTWORD_LOGPROB, SpokenLexicon, Tokens
from nextword.tasks.weights import LOWEST_LOGPROB


class FusionWeights(NamedTuple):
    """A transcript ranks by its acoustic log-probability, plus these times its features."""

    model: float = 0.6  # the language model's natural log-probability
    length: float = -1.0  # words
    unknown: float = -2.0  # unknown words


@dataclass(slots=True)
class History:
    """Some words. The model reads the last of them only once another is scored after it."""

    state: State  # before `unread`
    unread: Tokens = ()
    word: str = ""  # the last that has tokens
    logprob: float = 0.0
    length: int = 0
    unknown: int = 0
    match: Match = Match()
    score: float = 0.0


@dataclass
class Fusion:
    """The search's scorer."""

    lexicon: SpokenLexicon
    weights: FusionWeights
    hotwords: Hotwords
    hotword_weight: float

    def start(self) -> History:
        """The history of no words."""
        return History(self.lexicon.model.start())

    def extend(self, histories: Sequence[History], words: Sequence[str]) -> list[History]:
        """Each history with its word added. A word's probability is the sum over its forms, of
        which the model goes on from the likeliest."""
        self._catch_up(histories)
        choices = [self.lexicon.tokens(h.word, w) for h, w in zip(histories, words, strict=True)]
        states = [h.state for h, forms in zip(histories, choices, strict=True) for _ in forms]
        logprobs = iter(self._logprobs(states, [form for forms in choices for form in forms]))
        unk, result = self.lexicon.model.vocab.unk, []
        for before, word, forms in zip(histories, words, choices, strict=True):
            logprob, tokens = next(logprobs), forms[0]
            if len(forms) > 1:
                scored = [(logprob, tokens), *((next(logprobs), form) for form in forms[1:])]
                logprob, tokens = math.log(sum(math.exp(own) for own, _ in scored)), max(scored)[1]
            unknown, match = unk in tokens, before.match
            if self.hotwords.words:
                match = self.hotwords.read(match, word)
                if match.words and (unknown or word not in self.lexicon.probs):
                    logprob, unknown = max(logprob, HOTWORD_LOGPROB), False
            if unknown:
                logprob = self.lexicon.unknown_logprob(word, logprob)
            after = History(
                before.state,
                tokens,
                word if tokens else before.word,
                before.logprob + logprob,
                before.length + bool(tokens),
                before.unknown + unknown,
                match,
            )
            after.score = self._score(after, match.finished + match.pending)
            result.append(after)
        return result

    def finish(self, histories: Sequence[History]) -> list[History]:
        """Each history with the end of its sentence scored."""
        self._catch_up(histories)
        states, ends = [history.state for history in histories], self.lexicon.sentence_ends
        logprobs = np.logaddexp.reduce([self._logprobs(states, [(e,)] * len(states)) for e in ends])
        result = []
        for before, logprob in zip(histories, logprobs.tolist(), strict=True):
            after = History(None, (), "", before.logprob + logprob, before.length, before.unknown)
            after.score = self._score(after, before.match.finished)
            result.append(after)
        return result

    def _score(self, history: History, hotwords: int) -> float:
        model, length, unknown = self.weights
        fused = model * history.logprob + length * history.length + unknown * history.unknown
        return fused + self.hotword_weight * hotwords

    def _catch_up(self, histories: Sequence[History]) -> None:
        behind = list({id(history): history for history in histories if history.unread}.values())
        if behind:
            states = [history.state for history in behind]
            states = self.lexicon.model.advance(states, [history.unread for history in behind])
            for history, state in zip(behind, states, strict=True):
                history.state, history.unread = state, ()

    def _logprobs(self, states: Sequence[State], words: Sequence[Tokens]) -> list[float]:
        """The log-probability of each word's tokens after its state."""
        model, lengths = self.lexicon.model, np.fromiter(map(len, words), np.int64)
        ids = np.array([id for tokens in words for id in tokens], np.int32)
        logprobs = model.logprobs(Sequences(ids, lengths.cumsum()), states)
        totals = np.bincount(np.arange(len(words)).repeat(lengths), logprobs, len(words))
        return np.maximum(totals, LOWEST_LOGPROB).tolist()

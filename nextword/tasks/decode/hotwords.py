"""Contextual biasing: finding the user's words and phrases in a text as it grows."""

from collections.abc import Sequence
from typing import NamedTuple

from nextword.tasks.wer import words_of


class Match(NamedTuple):
    """How a text stands against the phrases."""

    words: tuple[str, ...] = ()  # its last words, as far as they begin a phrase
    pending: int = 0  # how many of those are in no finished phrase
    finished: int = 0  # how many of all its words are in one


class Hotwords:
    """Pending words are boosted too, which keeps a phrase in the beam until it is finished."""

    def __init__(self, phrases: Sequence[str]) -> None:
        self.words = [word for phrase in phrases for word in words_of(phrase)]
        self.phrases = {tuple(words_of(phrase.casefold())) for phrase in phrases}
        self.starts = {phrase[:n] for phrase in self.phrases for n in range(1, len(phrase) + 1)}

    def read(self, match: Match, text: str) -> Match:
        """`match` with `text` added."""
        words, pending, finished = match
        for word in words_of(text.casefold()):
            words = (*words, word)
            while words and words not in self.starts:
                words = words[1:]
            pending = min(pending + 1, len(words))
            if ended := [n for n in range(1, len(words) + 1) if words[-n:] in self.phrases]:
                counted = min(pending, ended[-1])
                pending, finished = pending - counted, finished + counted
        return Match(words, pending, finished)

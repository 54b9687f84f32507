"""The distribution of the next word."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

import numpy as np

from nextword.decoding.topk import largest
from nextword.tasks.words.lexicon import Lexicon


class NextWord(ABC):
    """Keeps the model's output, so that many questions about one context share its cost."""

    line_end: float  # the log-probability of `<eos>`

    @abstractmethod
    def top(
        self, count: int, prefix: str = "", words_only: bool = False, banned: Collection[str] = ()
    ) -> list[tuple[str, float]]:
        """The likeliest known words that begin with `prefix` in any case, with log-probabilities.

        `words_only` leaves out marks and labels. `banned` holds case-folded words to leave out.
        """

    @abstractmethod
    def logprobs(self, words: Sequence[str]) -> np.ndarray:
        """The log-probability of each word as it is spelled; minus infinity if it is `<unk>`."""

    @abstractmethod
    def prefix_logprob(self, prefix: str) -> float:
        """The log-probability that the word begins with `prefix`, in any case."""


class NextToken(NextWord):
    """For a lexicon in which each word is one token."""

    def __init__(self, lexicon: Lexicon, row: np.ndarray) -> None:
        self.lexicon, self.row = lexicon, row
        self.line_end = row.item(lexicon.vocab.eos)
        row[lexicon.hidden] = -np.inf

    def top(
        self, count: int, prefix: str = "", words_only: bool = False, banned: Collection[str] = ()
    ) -> list[tuple[str, float]]:
        lexicon, row = self.lexicon, self.row
        if words_only or banned:
            row = row.copy()
            row[lexicon.vocab.encode(form for w in banned for form in lexicon.forms(w))] = -np.inf
            if words_only:
                row[lexicon.marks] = -np.inf
        if prefix:
            ids = lexicon.token_ids_beginning(prefix)
            best = ids[largest(row[ids], count)]
        else:
            best = largest(row, count)
        words = lexicon.vocab.words
        return [(words[id], row.item(id)) for id in best.tolist()]

    def logprobs(self, words: Sequence[str]) -> np.ndarray:
        return self.row[self.lexicon.vocab.encode(words)]

    def prefix_logprob(self, prefix: str) -> float:
        logprobs = self.row[self.lexicon.token_ids_beginning(prefix)]
        return float(np.logaddexp.reduce(logprobs, initial=-np.inf))

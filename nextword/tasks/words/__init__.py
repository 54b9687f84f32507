"""The word-level view of any model, whether its tokens are words, subwords or characters.

A `Lexicon` is what the model knows of words. A `NextWord` is the distribution of the word that
follows some text. All log-probabilities are natural logs.
"""

import weakref
from collections.abc import Sequence

from nextword.models.base import Model, State
from nextword.tasks.words.lexicon import Lexicon, SpelledLexicon
from nextword.tasks.words.next_word import NextToken, NextWord
from nextword.tasks.words.search import NextSpelledWord

__all__ = ["Lexicon", "NextWord", "SpelledLexicon", "lexicon", "next_words", "token_lexicon"]

_LEXICONS: weakref.WeakKeyDictionary[Model, dict[type, Lexicon]] = weakref.WeakKeyDictionary()


def token_lexicon(model: Model) -> Lexicon:
    """A lexicon in which each token counts as a word, even if it is only a character."""
    return _cached(model, Lexicon)


def lexicon(model: Model) -> Lexicon:
    """The model's whole words."""
    return _cached(model, SpelledLexicon if model.tokenizer.spells_words else Lexicon)


def _cached(model: Model, kind: type[Lexicon]) -> Lexicon:
    made = _LEXICONS.setdefault(model, {})
    if kind not in made:
        made[kind] = kind(model.vocab, model.tokenizer)
    return made[kind]


def next_words(
    model: Model,
    states: Sequence[State],
    histories: Sequence[Sequence[int]],
    words: Lexicon | None = None,
) -> list[NextWord]:
    """The distribution of the next word after each state, from one call of the model.

    A history is the ids that led to a state. Only its last matters.
    """
    words, rows = words or lexicon(model), model.next_logprobs(states)
    if not isinstance(words, SpelledLexicon):
        return [NextToken(words, rows[row]) for row in range(len(states))]
    return [
        NextSpelledWord(words, row, model, state, history)
        for row, state, history in zip(rows, states, histories, strict=True)
    ]

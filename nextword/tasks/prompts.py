"""Typed text, read as leniently as a prompt deserves."""

from collections.abc import Iterator
from typing import NamedTuple

from nextword.models.base import Model
from nextword.text.tokenizer import UNSPACED, pattern
from nextword.text.vocab import Vocab

LONGEST_WORD = 8  # characters, in a script without spaces


class Prompt(NamedTuple):
    ids: list[int]
    unknown: list[str]


def read_prompt(model: Model, text: str) -> Prompt:
    vocab = model.vocab
    words = [word for token in model.tokenizer.tokens(text) for word in _as_known(vocab, token)]
    return Prompt(list(map(vocab.lookup, words)), [w for w in words if w not in vocab.ids])


def _as_known(vocab: Vocab, token: str) -> Iterator[str]:
    """The token in a case the model knows, or unspaced text as the longest words it knows."""
    for form in (token, token.lower(), token.upper(), token.capitalize()):
        if form in vocab.ids:
            yield form
            return
    if token.isascii() or not pattern(f"[{UNSPACED}]+").fullmatch(token):
        yield token
        return
    while token:
        size = next((n for n in range(LONGEST_WORD, 1, -1) if token[:n] in vocab.ids), 1)
        yield token[:size]
        token = token[size:]

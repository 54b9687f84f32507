"""Logits processors: callables that constrain what is generated, by search or by sampling.

A processor takes the ids generated so far and the log-probabilities of the next token, and
changes those in place. A token is ruled out by a score of minus infinity.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

Processor: TypeAlias = Callable[[Sequence[int], np.ndarray], None]

REPEAT_WINDOW = 1000  # tokens within which an n-gram may not repeat
MAX_WORD_TOKENS = 24  # a word that runs past this many subwords is cut off


def compose(processors: Iterable[Processor]) -> Processor:
    """One processor that applies these in order."""
    steps = list(processors)

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        for step in steps:
            step(generated, scores)

    return process


def suppress(ids: Sequence[int] | np.ndarray) -> Processor:
    """Never these tokens."""
    indices = np.asarray(ids, np.int64)

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        scores[indices] = -np.inf

    return process


def suppress_first(ids: np.ndarray) -> Processor:
    """None of these tokens at the very start."""

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        if not generated:
            scores[ids] = -np.inf

    return process


def no_repeat_ngram(size: int, exempt: np.ndarray) -> Processor:
    """No run of `size` tokens comes twice, unless the mask `exempt` holds its last token."""

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        recent = generated[-REPEAT_WINDOW:]
        if 0 < size <= len(recent):
            ngrams = np.lib.stride_tricks.sliding_window_view(np.array(recent), size)
            repeats = ngrams[(ngrams[:, :-1] == ngrams[-1, 1:]).all(1), -1]
            scores[repeats[~exempt[repeats]]] = -np.inf

    return process


def line_length(eos: int, min_length: int, max_length: int) -> Processor:
    """Each line has from `min_length` to `max_length` tokens before its `<eos>`."""

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        length = len(_current_line(generated, eos, max_length))
        if length >= max_length:
            scores[:eos] = scores[eos + 1 :] = -np.inf
        elif length < min_length:
            scores[eos] = -np.inf

    return process


def line_length_in_words(
    eos: int, min_length: int, max_length: int, continues_word: np.ndarray
) -> Processor:
    """As `line_length`, for subwords. Tokens in the mask `continues_word` are not counted."""

    def process(generated: Sequence[int], scores: np.ndarray) -> None:
        line = _current_line(generated, eos, (max_length + 1) * MAX_WORD_TOKENS)
        continuing = continues_word[np.array(line, np.int64)]
        length = np.count_nonzero(~continuing)
        if length >= max_length:
            # The line ends when the word does, so `<eos>` stands for every way to end the word.
            ending = np.logaddexp.reduce(scores[~continues_word])
            scores[~continues_word] = -np.inf
            scores[eos] = ending
        elif length < min_length:
            scores[eos] = -np.inf
        if len(line) >= MAX_WORD_TOKENS and continuing[-MAX_WORD_TOKENS:].all():
            scores[continues_word] = -np.inf

    return process


def _current_line(generated: Sequence[int], eos: int, longest: int) -> Sequence[int]:
    recent = generated[-longest - 1 :]
    if eos not in recent:
        return recent
    return recent[len(recent) - recent[::-1].index(eos) :]

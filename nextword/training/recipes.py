"""Hyperparameters as functions of the text and the length of the run.

The scripts' `defaults` are made of these. docs/models.md gives the rules and the reasons.
"""

import math
from typing import Any

import numpy as np

from nextword.text.corpus import Corpus
from nextword.training.settings import MAX_HASHED_ORDER

MAX_DROPOUT, MAX_HASHED_DROPOUT, DROPOUT_PER_LOG_EPOCH = 0.5, 0.3, 0.13
WORD_ENTROPY = 9.5  # bits; of a unigram model of English words
MIN_HASHED_TEXT, TOKENS_A_BUCKET, MAX_BUCKETS = 100_000, 16, 1 << 18
ALPHABET_EMBEDDING = 64  # enough for a vocabulary of letters
WEIGHT_DECAY_AN_EPOCH = 0.12


def few_epochs(corpus: Corpus, width: int, epochs: float) -> dict[str, Any]:
    """A recurrent network that is short of steps: the cheaper cell, and high rates that decay."""
    tokens, repeats = len(corpus.train) * epochs, max(epochs, 1)
    scale, short_run = long_run_lr_scale(tokens, reference=1e6), tokens < 2e6
    return dict(
        cell="gru",
        shortcut=False,
        embedding=width,
        schedule="decay",
        average=0.0,
        learning_rate=round(0.005 * scale * min(1, 256 / width) ** 0.5, 5),
        table_rate=round((0.3 if short_run else 0.18) * scale / min(repeats, 4) ** 0.5, 3),
        weight_decay=0.1,
        table_decay=round(1 / repeats, 3) if short_run else 0.0,
    )


def many_epochs(
    corpus: Corpus, width: int, batch_tokens: int, learning_rate: float | None
) -> dict[str, Any]:
    """A recurrent network that is short of text. The noise of a constant learning rate keeps it
    from overfitting, and weight averaging then removes that noise."""
    learning_rate = learning_rate or round(0.004 * min(1, 160 / width) ** 0.25, 5)
    weight_decay = WEIGHT_DECAY_AN_EPOCH * batch_tokens / (learning_rate * len(corpus.train))
    two_thirds = 32 * round(width / 48)
    embedding = max(ALPHABET_EMBEDDING, min(two_thirds, len(corpus.vocab)))
    return dict(
        cell="lstm",
        shortcut=True,
        embedding=min(embedding, width),
        schedule="constant",
        average=0.4,
        learning_rate=learning_rate,
        table_rate=round(0.13 * word_likeness(corpus), 3),
        weight_decay=round(min(weight_decay, 0.3), 3),
        table_decay=0.5,
    )


def width_for(tokens: float) -> int:
    """The recurrent hidden size that makes the most of so many tokens, repeats included."""
    width = 128 * (tokens / 1e6) ** 0.4
    return min(768, max(128, 32 * round(width / 32)))


def dropout(corpus: Corpus, epochs: float) -> dict[str, Any]:
    """A first epoch cannot overfit, and a text too short to validate on should be memorised."""
    if corpus.valid is None:
        return dict(dropout=0.0, hashed_dropout=0.0)
    rate = DROPOUT_PER_LOG_EPOCH * math.log(max(epochs, 1))
    return dict(
        dropout=round(min(MAX_DROPOUT, rate * word_likeness(corpus)), 2),
        hashed_dropout=round(min(MAX_HASHED_DROPOUT, rate), 2),
    )


def unigram_entropy(corpus: Corpus) -> float:
    """In bits, and at least one."""
    counts = corpus.vocab.counts
    chances = counts[counts > 0] / counts.sum()
    return max(1.0, float(-chances @ np.log2(chances)))


def word_likeness(corpus: Corpus) -> float:
    """1 for words, subwords and Chinese characters, and about a half for letters. Letters recur
    so often that they need less dropout and smaller steps."""
    return min(1.0, unigram_entropy(corpus) / WORD_ENTROPY)


def hashed_ngrams(corpus: Corpus) -> dict[str, Any]:
    """Embed the longest n-grams that still recur: those of which there are about four times as
    many likely ones as the text has tokens. That is 2 for a million words, and 5 for letters."""
    tokens = len(corpus.train)
    order = min(round(math.log2(4 * tokens) / unigram_entropy(corpus)), MAX_HASHED_ORDER)
    return dict(
        hashed_order=max(order, 1) if tokens >= MIN_HASHED_TEXT else 1,
        hashed_buckets=min(MAX_BUCKETS, 2 ** round(math.log2(1 + tokens / TOKENS_A_BUCKET))),
        hashed_embedding=64,
        hashed_decay=1.5,
    )


def long_run_lr_scale(tokens: float, reference: float) -> float:
    """A run of more tokens than the `reference` does better with smaller steps."""
    return min(1, (reference / tokens) ** 0.15)

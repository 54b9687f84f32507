"""A back-off n-gram model, whether counted here or read from an ARPA file.

The compiled modules are imported by the first query, so that opening a model is quick.
"""

import functools
import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nextword.counts.trie import Trie
from nextword.models.base import Ids, Model, Sequences, State
from nextword.text.tokenizers import EOS, Tokenizer, make_tokenizer
from nextword.text.vocab import Vocab


@dataclass(eq=False)
class CountModel(Model):
    """A state is a tuple of the sentence's last order - 1 ids, padded on the left with -1."""

    vocab: Vocab
    tokenizer: Tokenizer
    trie: Trie

    def __post_init__(self) -> None:
        self.order, self.bos = len(self.trie.sizes), len(self.vocab)
        self.threads = min(os.cpu_count() or 1, 4)
        self.nothing = (-1,) * (self.order - 1)
        self._start = (*self.nothing, self.bos)[1:]
        self._starts = np.array([self._start], np.int32)

    def start(self) -> State:
        return self._start

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        result = []
        for state, run in zip(states, tokens, strict=True):
            for id in run[-self.order :]:
                state = self._start if id == self.vocab.eos else (*state, int(id))[1:]
            result.append(state)
        return result

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        from nextword.counts import queries

        return queries.distributions(*self.trie[:4], self._contexts(states), len(self.vocab))

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        from nextword.counts import queries

        contexts = self._starts if states is None else self._contexts(states)
        ids = np.ascontiguousarray(sequences.ids, np.int32)
        if len(ids) and ids.view(np.uint32).max() >= len(self.vocab):
            raise IndexError("an id lies outside the vocabulary")
        trie, eos = self.trie[:4], self.vocab.eos
        return queries.score(*trie, contexts, ids, sequences.ends, eos, self.bos)[0]

    def _contexts(self, states: Sequence[State]) -> np.ndarray:
        return np.array(states, np.int32).reshape(len(states), self.order - 1)

    def encode_lines(self, lines: Sequence[str]) -> Sequences:
        """Python would spend longer splitting and looking up words than the model does scoring
        them. So where tokens are just what lies between spaces, plain lines take a short cut."""
        from nextword.counts.scanning import as_bytes, split_lines

        text = "\n".join([*lines, ""])
        plain = self.tokenizer in (make_tokenizer("space"), make_tokenizer("kenlm"))
        if not plain or len(lines) < 50 or text.count("\n") != len(lines):
            return super().encode_lines(lines)
        vocab = self.vocab
        ids, ends, doubtful = split_lines(
            self._table, as_bytes(text), len(lines), vocab.unk, vocab.eos
        )
        quick = Sequences(ids, ends)
        if not doubtful.any():
            return quick
        slow = super().encode_lines(list(itertools.compress(lines, doubtful.tolist())))
        lengths = quick.lengths
        lengths[doubtful] = slow.lengths
        redone = np.repeat(doubtful, lengths)
        merged = np.empty(len(redone), np.int32)
        merged[redone], merged[~redone] = slow.ids, ids[np.repeat(~doubtful, quick.lengths)]
        return Sequences(merged, np.cumsum(lengths))

    @functools.cached_property
    def _table(self) -> np.ndarray:
        from nextword.counts.scanning import word_table

        words = enumerate(self.vocab.words)
        ids = np.array([id for id, word in words if word.isprintable() and word != EOS], np.int64)
        return word_table(self.vocab.decode(ids), ids)

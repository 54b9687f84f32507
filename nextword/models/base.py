"""The one interface of every model. All log-probabilities are natural logs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nextword.text.tokenizer import Tokenizer
from nextword.text.vocab import Vocab

State: TypeAlias = Any  # never changed once made, so a caller may keep it and branch from it
Ids: TypeAlias = Sequence[int] | np.ndarray

CELLS = 1 << 22  # numbers in one batch of next-token distributions


class Sequences(NamedTuple):
    """Sequences of ids, end to end."""

    ids: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[Ids]) -> "Sequences":
        parts = [np.asarray(sequence, np.int32) for sequence in sequences]
        ends = np.cumsum([len(part) for part in parts], dtype=np.int64)
        return cls(np.concatenate([np.empty(0, np.int32), *parts]), ends)

    @classmethod
    def sentences(cls, ids: np.ndarray, eos: int) -> "Sequences":
        return cls(ids, np.flatnonzero(ids == eos) + 1)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.ends, prepend=0)

    @property
    def starts(self) -> np.ndarray:
        return self.ends - self.lengths

    def longest_first(self, rows: int) -> Iterator[np.ndarray]:
        """The indices of the non-empty sequences, in groups of like length."""
        order = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        return (order[at : at + rows] for at in range(0, len(order), rows))


class Model(ABC):
    """A state is what has been read so far. `<eos>` is a token like any other, so a sequence
    that holds several sentences is read as a stream."""

    vocab: Vocab
    tokenizer: Tokenizer

    @abstractmethod
    def start(self) -> State:
        """The state at the start of a sentence, with nothing read."""

    @abstractmethod
    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        """Each state after reading its own run of tokens."""

    @abstractmethod
    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        """The distribution of the next token: a new array of [states, vocabulary]."""

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        """The log-probability of each of `sequences.ids`, read from `states` or from the start."""
        result = np.empty(len(sequences.ids), np.float32)
        for at, rows in self.walk(sequences, states):
            result[at] = rows[np.arange(len(at)), sequences.ids[at]]
        return result

    def walk(
        self, sequences: Sequences, states: Sequence[State] | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of positions in `sequences.ids`, with the distribution just before each."""
        starts = sequences.starts
        for group in sequences.longest_first(max(1, CELLS // len(self.vocab))):
            now = [self.start() if states is None else states[row] for row in group]
            at = starts[group]
            while now:
                yield at, self.next_logprobs(now)
                at = at[at + 1 < sequences.ends[group[: len(at)]]]
                now = self.advance(now[: len(at)], list(sequences.ids[at, None]))
                at = at + 1

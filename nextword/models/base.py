"""The one interface of every model. All log-probabilities are natural logs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

import numpy as np

from nextword.text.encoder import Encoder
from nextword.text.tokenizers import Tokenizer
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

    def split(self, values: np.ndarray | None = None) -> list[np.ndarray]:
        """The sequences, or other `values` for their tokens, as separate arrays."""
        return np.split(self.ids if values is None else values, self.ends)[:-1]

    def longest_first(self, rows: int) -> Iterator[np.ndarray]:
        """The indices of the non-empty sequences, in groups of like length."""
        order = np.argsort(-self.lengths, kind="stable")[: np.count_nonzero(self.lengths)]
        return (order[at : at + rows] for at in range(0, len(order), rows))


class Model(ABC):
    """A state is what has been read so far. `<eos>` is a token like any other, so a sequence
    that holds several sentences is read as a stream."""

    vocab: Vocab
    tokenizer: Tokenizer
    threads = 1  # how many may usefully call the model at once
    pickled: tuple | None = None  # for a saved model: a function that reopens it, and its arguments

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self.pickled or super().__reduce_ex__(protocol)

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
        for at, before in self.walk(sequences, states):
            result[at] = self.next_logprobs(before)[np.arange(len(at)), sequences.ids[at]]
        return result

    def candidate_logprobs(self, states: Sequence[State], candidates: Sequences) -> np.ndarray:
        """The log-probability of each of `candidates.ids` as the next token. Each state has one
        sequence, which lists alternatives. This can be far cheaper than whole distributions."""
        rows = np.repeat(np.arange(len(states)), candidates.lengths)
        return self.next_logprobs(states)[rows, candidates.ids]

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        """The same as `logprobs`, but meant for sequences of which many begin alike."""
        return self.logprobs(sequences)

    def walk(
        self, sequences: Sequences, states: Sequence[State] | None = None
    ) -> Iterator[tuple[np.ndarray, list[State]]]:
        """Batches of positions in `sequences.ids`, in any order, and the state before each."""
        states = [self.start()] * len(sequences.ends) if states is None else states
        # Cut long sequences into stretches, which can then be stepped through side by side.
        # A cut costs about as much as a step, so there should be about as many of each.
        firsts, cuts, stretch = [], [], min(256, 32 + math.isqrt(len(sequences.ids)))
        for state, start, end in zip(states, sequences.starts, sequences.ends, strict=True):
            for at in range(start, end, stretch):
                if at > start:
                    [state] = self.advance([state], [sequences.ids[at - stretch : at]])
                firsts.append(state)
                cuts.append(min(at + stretch, end))
        stretches = Sequences(sequences.ids, np.array(cuts, np.int64))
        starts = stretches.starts
        for group in stretches.longest_first(max(1, CELLS // 4 // len(self.vocab))):
            now, places = [firsts[row] for row in group], starts[group]
            while now:
                yield places, now
                places = places[places + 1 < stretches.ends[group[: len(places)]]]
                now = self.advance(now[: len(places)], list(sequences.ids[places, None]))
                places = places + 1

    def encode_lines(self, lines: Sequence[str]) -> Sequences:
        """One sequence for each line, blank or not, ending in one `<eos>`."""
        return Sequences(*Encoder(self.tokenizer, self.vocab.lookup).lines(lines))

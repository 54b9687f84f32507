"""A neural model, recurrent or feed-forward, run from its three inference programs."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword.models.base import CELLS, Ids, Model, Sequences, State
from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab

ROWS, TOKENS = 64, 2048  # sequences and tokens in one run of the sequence program
INPUT_SCALE = 4.0  # of the word vectors that a recurrent network with a shortcut reads
NORM_SCALE = 0.4  # of the feed-forward network's normalised output


class Programs(NamedTuple):
    """Each takes its feeds in order. A feed-forward network has no memory to feed or return.

    step:     a [1, rows] array for each context word, memory → logits, hidden, memory
    sequence: a [steps, rows] array for each context word, memory → hidden, memory
    output:   hidden, rows of it, a target for each → their logits, every row's softmax denominator
    """

    step: Callable[..., list[np.ndarray]]
    sequence: Callable[..., list[np.ndarray]]
    output: Callable[..., list[np.ndarray]]


class NeuralState(NamedTuple):
    words: list[int]  # the last `context` tokens
    memory: np.ndarray
    hidden: np.ndarray
    logprobs: np.ndarray


def feed_names(context: int) -> list[str]:
    """The feed-forward network's feeds, oldest word first."""
    first = ["firstw", "secondw", "thirdw", "fourthw"]
    return [*first, *(f"word{n + 1}" for n in range(len(first), context))][:context]


def contexts(words: np.ndarray, size: int, eos: int) -> np.ndarray:
    """Windows over [time, rows], as [size, time - size + 1, rows], oldest word first.

    Words before a sentence's start read as `<eos>`.
    """
    steps = len(words) - size + 1
    windows = np.array([words[at : at + steps] for at in range(size)], np.int64)
    for at in reversed(range(size - 1)):
        windows[at][windows[at + 1] == eos] = eos
    return windows


def log_softmax(logits: np.ndarray) -> np.ndarray:
    """In place."""
    logits -= logits.max(-1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
    return logits


@dataclass(eq=False)
class NeuralModel(Model):
    vocab: Vocab
    tokenizer: Tokenizer
    programs: Programs
    context: int  # words fed at each step
    memory: int  # numbers carried from step to step

    def start(self) -> State:
        return self._start

    @functools.cached_property
    def _start(self) -> NeuralState:
        words = np.full((self.context, 1), self.vocab.eos)
        return self._step(words, np.zeros((1, self.memory), np.float32))[0]

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        result, by_length = list(states), defaultdict(list)
        for row, run in enumerate(tokens):
            by_length[len(run)].append(row)
        by_length.pop(0, None)
        for rows in by_length.values():
            words = np.array([(*states[row].words, *tokens[row]) for row in rows]).T
            memory = np.array([states[row].memory for row in rows])
            unread, steps = words[1:-1] if self.memory else words[:0], 1 + TOKENS // len(rows)
            for at in range(0, len(unread), steps):
                _, memory = self._run(self.programs.sequence, unread[at : at + steps], memory)
            for row, state in zip(rows, self._step(words[-self.context :], memory), strict=True):
                result[row] = state
        return result

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        return np.array([state.logprobs for state in states]).reshape(-1, len(self.vocab))

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        ids, starts, lengths = sequences.ids, sequences.starts, sequences.lengths
        result = np.empty(len(ids), np.float32)
        for group in sequences.longest_first(ROWS):
            now = [self._start if states is None else states[row] for row in group]
            first = starts[group]
            result[first] = [state.logprobs[id] for state, id in zip(now, ids[first], strict=True)]
            for at, hidden in self._hidden(ids, first, lengths[group], now):
                result[at] = self._output(hidden, np.arange(len(at)), ids[at])
        return super().logprobs(sequences, states) if np.isnan(result).any() else result

    def hidden(self, sequences: Sequences, states: Sequence[State]) -> np.ndarray:
        """The vector that predicts each of `sequences.ids`."""
        ids, starts, lengths = sequences.ids, sequences.starts, sequences.lengths
        result = np.empty((len(ids), len(self._start.hidden)), np.float32)
        for group in sequences.longest_first(ROWS):
            now = [states[row] for row in group]
            result[starts[group]] = [state.hidden for state in now]
            for at, hidden in self._hidden(ids, starts[group], lengths[group], now):
                result[at] = hidden
        return result

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        """Walk the tree of prefixes a level at a time, running the network once for each."""
        ids, lengths, start = sequences.ids, sequences.lengths, self._start
        result = np.empty(len(ids), np.float32)
        at, ends = sequences.starts[lengths > 0], sequences.ends[lengths > 0]
        result[at] = start.logprobs[ids[at]]
        node, words, memory = (
            np.zeros(len(at), np.int64),
            np.array([start.words]).T,
            start.memory[None],
        )
        while (more := at + 1 < ends).any():
            at, ends = at[more], ends[more]
            edges, node = np.unique(node[more] * len(self.vocab) + ids[at], return_inverse=True)
            parent, word = np.divmod(edges, len(self.vocab))
            words = np.vstack([words[1:, parent], word])
            hidden, memory = self._run(self.programs.sequence, words, memory[parent])
            at += 1
            result[at] = self._output(hidden, node, ids[at])
        return super().logprobs(sequences) if np.isnan(result).any() else result

    def _output(self, hidden: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The log-probability of each target after its row of `hidden`.

        The program skips the usual shift by the largest logit, which saves two passes over the
        vocabulary. Where that overflows the result is NaN, and callers take the slow way.
        """
        result = np.empty(len(rows), np.float32)
        blocks = -(-len(hidden) // max(256, CELLS // len(self.vocab)))
        size = -(-len(hidden) // blocks)
        for start in range(0, len(hidden), size):
            own = np.flatnonzero(rows // size == start // size)
            part, places = hidden[start : start + size], rows[own] - start
            logits, totals = self.programs.output(part, places, targets[own].astype(np.int64))
            totals[~((totals > 1e-30) & (totals < 1e30))] = np.nan
            result[own] = logits - np.log(totals)[places]
        return result

    def _hidden(
        self, ids: np.ndarray, first: np.ndarray, lengths: np.ndarray, states: list[NeuralState]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions after the first of each sequence, with the hidden vectors that predict them.

        `lengths` falls, so the rows still running are always the first ones.
        """
        before = np.array([state.words for state in states]).T
        memory = np.stack([state.memory for state in states])
        done = 0
        while rows := np.count_nonzero(lengths > done + 1):
            time = np.arange(done, min(done + TOKENS // rows, lengths[0] - 1))[:, None]
            words = np.concatenate([before[:, :rows], ids.take(first[:rows] + time, mode="clip")])
            hidden, memory = self._run(self.programs.sequence, words[1:], memory[:rows])
            real = time + 1 < lengths[:rows]
            yield (first[:rows] + time + 1)[real], hidden[real.ravel()]
            before, done = words[-self.context :], done + len(time)

    def _step(self, words: np.ndarray, memory: np.ndarray) -> list[NeuralState]:
        logits, hidden, memory = self._run(self.programs.step, words, memory)
        return list(map(NeuralState, words.T.tolist(), memory, hidden, log_softmax(logits)))

    def _run(self, program: Callable, words: np.ndarray, memory: np.ndarray) -> list[np.ndarray]:
        feeds = contexts(words, self.context, self.vocab.eos)
        return program(*feeds, memory) if self.memory else [*program(*feeds), memory]

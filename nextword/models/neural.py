"""A neural model, recurrent or feed-forward, run from its three inference programs."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword.models.base import CELLS, Ids, Model, Sequences, State
from nextword.text.tokenizer import Tokenizer
from nextword.text.vocab import Vocab

ROWS, TOKENS = 64, 2048  # sequences and tokens in one run of the sequence program


class Programs(NamedTuple):
    """Each takes its feeds in order. A feed-forward network has no memory to feed or return.

    step:     a [1, rows] array for each context word, memory → logits, hidden, memory
    sequence: a [steps, rows] array for each context word, memory → hidden, memory
    output:   hidden, targets → the targets' logits, the softmax's denominators
    """

    step: Callable[..., list[np.ndarray]]
    sequence: Callable[..., list[np.ndarray]]
    output: Callable[..., list[np.ndarray]]


class NeuralState(NamedTuple):
    words: np.ndarray  # the last `context` tokens
    memory: np.ndarray
    logprobs: np.ndarray


def contexts(words: np.ndarray, size: int, eos: int) -> np.ndarray:
    """Windows over [time, rows], as [size, time - size + 1, rows], oldest word first.

    Words before a sentence's start read as `<eos>`.
    """
    steps = len(words) - size + 1
    windows = np.stack([words[at : at + steps] for at in range(size)]).astype(np.int64)
    for at in reversed(range(size - 1)):
        windows[at][windows[at + 1] == eos] = eos
    return windows


def log_softmax(logits: np.ndarray) -> np.ndarray:
    logits = logits - logits.max(-1, keepdims=True)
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
        result = list(states)
        for length in {len(run) for run in tokens} - {0}:
            rows = [row for row, run in enumerate(tokens) if len(run) == length]
            words = np.array([np.append(states[row].words, tokens[row]) for row in rows]).T
            memory = np.stack([states[row].memory for row in rows])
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
                logits, totals = self.programs.output(hidden, ids[at].astype(np.int64))
                # The output program skips the usual shift by the largest logit, which saves two
                # passes over the vocabulary. Where that overflows, take the slow way.
                if not 1e-30 < totals.min() <= totals.max() < 1e30:
                    return super().logprobs(sequences, states)
                result[at] = logits - np.log(totals)
        return result

    def _hidden(
        self, ids: np.ndarray, first: np.ndarray, lengths: np.ndarray, states: list[NeuralState]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions after the first of each sequence, with the hidden vectors that predict them.

        `lengths` falls, so the rows still running are always the first ones.
        """
        before = np.stack([state.words for state in states], 1)
        memory = np.stack([state.memory for state in states])
        block, done = max(16, CELLS // len(self.vocab)), 0
        while rows := np.count_nonzero(lengths > done + 1):
            time = np.arange(done, min(done + TOKENS // rows, lengths[0] - 1))[:, None]
            words = np.concatenate([before[:, :rows], ids.take(first[:rows] + time, mode="clip")])
            hidden, memory = self._run(self.programs.sequence, words[1:], memory[:rows])
            real = time + 1 < lengths[:rows]
            at, hidden = (first[:rows] + time + 1)[real], hidden[real.ravel()]
            for cut in range(0, len(at), block):
                yield at[cut : cut + block], hidden[cut : cut + block]
            before, done = words[-self.context :], done + len(time)

    def _step(self, words: np.ndarray, memory: np.ndarray) -> list[NeuralState]:
        logits, _, memory = self._run(self.programs.step, words, memory)
        parts = zip(words.T.copy(), memory, log_softmax(logits), strict=True)
        return [NeuralState(*part) for part in parts]

    def _run(self, program: Callable, words: np.ndarray, memory: np.ndarray) -> list[np.ndarray]:
        feeds = contexts(words, self.context, self.vocab.eos)
        return program(*feeds, memory) if self.memory else [*program(*feeds), memory]

"""A neural model, recurrent or feed-forward, run from its inference programs."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from nextword.models.base import CELLS, Ids, Model, Sequences, State
from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab

Program: TypeAlias = Callable[..., list[np.ndarray]]

MAX_ROWS, MAX_TOKENS = 64, 2048  # sequences and tokens in one run of the sequence program
NO_MEMORY = np.empty(0, np.float32)
MIN_OUTPUT_ROWS = 256  # fewer make the product with the word table slow


class Programs(NamedTuple):
    """Each takes its feeds in order. `memory` is the recurrent hidden state, which a feed-forward
    network neither takes nor returns.

    step:     a [1, rows] array for each context word, memory → logits, hidden vectors, memory
    sequence: a [steps, rows] array for each context word, memory → hidden vectors, memory
    output:   hidden vectors, rows of them, a target for each → the targets' logits, and every
              vector's softmax denominator
    chosen:   as `output`, but it may skip the denominators, which are nearly all of the work
    """

    step: Program
    sequence: Program
    output: Program
    chosen: Program


@dataclass(slots=True, eq=False)
class NeuralState:
    """The last word is run through the network only when its result is first needed, so that
    reading a word and predicting the next take one run of one program."""

    words: list[int]  # the last `context` tokens
    previous_memory: np.ndarray  # before the last of them
    memory: Any = None  # after it
    hidden: Any = None  # the vector that predicts the next token
    log_total: float | None = None  # of the softmax's denominator


def contexts(words: np.ndarray, size: int, eos: int) -> np.ndarray:
    """Windows over [time, rows], as [size, time - size + 1, rows], oldest word first.

    Words before a sentence's start read as `<eos>`.
    """
    steps = len(words) - size + 1
    windows = np.array([words[at : at + steps] for at in range(size)], np.int64)
    for at in reversed(range(size - 1)):
        windows[at][windows[at + 1] == eos] = eos
    return windows


@dataclass(eq=False)
class NeuralModel(Model):
    """The same code serves whichever runtime supplies the `programs`."""

    vocab: Vocab
    tokenizer: Tokenizer
    programs: Programs
    context: int  # words fed at each step
    memory: int  # the size of the recurrent hidden state; 0 for a feed-forward network

    def start(self) -> State:
        return self._start

    @functools.cached_property
    def _start(self) -> NeuralState:
        return NeuralState([self.vocab.eos] * self.context, np.zeros(self.memory, np.float32))

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        if not self.memory:
            return [
                NeuralState([*state.words, *run[-self.context :]][-self.context :], NO_MEMORY)
                for state, run in zip(states, tokens, strict=True)
            ]
        self._evaluate(states)
        result, unread = [], {}
        for state, run in zip(states, tokens, strict=True):
            result.append(NeuralState([run[-1]], state.memory) if len(run) else state)
            if len(run) > 1:
                unread[result[-1]] = run[:-1]
        if unread:
            self._read(list(unread), list(unread.values()))
        return result

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        if not len(states):
            return np.empty((0, len(self.vocab)), np.float32)
        logits, hidden, memory = self._run_last_words(self.programs.step, states)
        for row, state in enumerate(states):  # a row at a time, which stays in the cache
            own = logits[row]
            peak = own.item(own.argmax())
            log_total = peak + math.log(np.exp(own - peak).sum())
            own -= log_total
            state.memory, state.hidden, state.log_total = memory[row], hidden[row], log_total
        return logits

    def candidate_logprobs(self, states: Sequence[State], candidates: Sequences) -> np.ndarray:
        if not len(candidates.ids):
            return np.empty(0, np.float32)
        self._evaluate(states)
        if new := list({state: None for state in states if state.log_total is None}):
            hidden, rows = np.array([state.hidden for state in new]), np.arange(len(new))
            _, log_totals = self._output(hidden, rows, np.zeros_like(rows))
            for state, log_total in zip(new, log_totals.tolist(), strict=True):
                state.log_total = log_total
            self.next_logprobs([new[row] for row in np.flatnonzero(np.isnan(log_totals))])
        rows = np.repeat(np.arange(len(states), dtype=np.int64), candidates.lengths)
        hidden = np.array([state.hidden for state in states])
        logits = self.programs.chosen(hidden, rows, candidates.ids.astype(np.int64))[0]
        return logits - np.array([state.log_total for state in states], np.float32)[rows]

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        result = np.empty(len(sequences.ids), np.float32)
        starts = sequences.starts
        for group, initial in self._groups(sequences, states):
            first = starts[group]
            result[first] = self._first_logprobs(initial, sequences.ids[first])
            for at, hidden in self._later_hidden(sequences, group, initial):
                logits, log_totals = self._output(hidden, np.arange(len(at)), sequences.ids[at])
                result[at] = logits - log_totals
        return super().logprobs(sequences, states) if np.isnan(result).any() else result

    def hidden(self, sequences: Sequences, states: Sequence[State]) -> np.ndarray:
        """The vector that predicts each of `sequences.ids`."""
        self._evaluate([self._start])
        result = np.empty((len(sequences.ids), len(self._start.hidden)), np.float32)
        starts = sequences.starts
        for group, initial in self._groups(sequences, states):
            result[starts[group]] = [state.hidden for state in initial]
            for at, hidden in self._later_hidden(sequences, group, initial):
                result[at] = hidden
        return result

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        """Walk the tree of prefixes a level at a time, running the network once for each prefix."""
        ids, lengths, start = sequences.ids, sequences.lengths, self._start
        result = np.empty(len(ids), np.float32)
        at, ends = sequences.starts[lengths > 0], sequences.ends[lengths > 0]
        result[at] = self.next_logprobs([start])[0, ids[at]]
        node = np.zeros(len(at), np.int64)  # each sequence's place among this level's prefixes
        words, memory = np.array([start.words]).T, start.memory[None]
        while (more := at + 1 < ends).any():
            at, ends = at[more], ends[more]
            edges, node = np.unique(node[more] * len(self.vocab) + ids[at], return_inverse=True)
            parent, word = np.divmod(edges, len(self.vocab))
            words = np.vstack([words[1:, parent], word])
            hidden, memory = self._run(self.programs.sequence, words, memory[parent])
            at += 1
            logits, log_totals = self._output(hidden, node, ids[at])
            result[at] = logits - log_totals
        return super().logprobs(sequences) if np.isnan(result).any() else result

    def _evaluate(self, states: Sequence[NeuralState]) -> None:
        """Give each state its memory and hidden vector."""
        if new := [state for state in states if state.hidden is None]:
            hidden, memory = self._run_last_words(self.programs.sequence, new)
            for row, state in enumerate(new):
                state.memory, state.hidden = memory[row], hidden[row]

    def _read(self, states: list[NeuralState], runs: list[Ids]) -> None:
        """Move the `previous_memory` of new states on through `runs`, all in one batch."""
        text = Sequences.of(runs)
        for group in text.longest_first(MAX_ROWS):
            starts, lengths = text.starts[group], text.lengths[group]
            memory, done = np.array([states[row].previous_memory for row in group]), 0
            while rows := np.count_nonzero(lengths > done):
                time = np.arange(done, min(done + MAX_TOKENS // rows, lengths[rows - 1]))
                words = text.ids[starts[:rows] + time[:, None]]
                _, memory[:rows] = self._run(self.programs.sequence, words, memory[:rows])
                done += len(time)
            for row, own in zip(group, memory, strict=True):
                states[row].previous_memory = own

    def _groups(
        self, sequences: Sequences, states: Sequence[State] | None
    ) -> Iterator[tuple[np.ndarray, list[NeuralState]]]:
        """Batches of sequences of like length, longest first, with their evaluated states."""
        for group in sequences.longest_first(MAX_ROWS):
            initial = [self._start if states is None else states[row] for row in group]
            self._evaluate(initial)
            yield group, initial

    def _first_logprobs(self, states: list[NeuralState], ids: np.ndarray) -> np.ndarray:
        return self.candidate_logprobs(states, Sequences(ids, np.arange(1, len(ids) + 1)))

    def _later_hidden(
        self, sequences: Sequences, group: np.ndarray, states: list[NeuralState]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions after the first of each sequence, with the hidden vectors that predict them."""
        ends = sequences.ends[group]
        starts = np.where(group > 0, sequences.ends[group - 1], 0)
        lengths, done = ends - starts, 0
        before = np.array([state.words for state in states]).T
        memory = np.array([state.memory for state in states])
        while rows := np.count_nonzero(lengths > done + 1):  # the longest come first
            time = np.arange(done, min(done + MAX_TOKENS // rows, lengths[0] - 1))[:, None]
            at = starts[:rows] + time
            words = np.concatenate([before[:, :rows], sequences.ids.take(at, mode="clip")])
            hidden, memory = self._run(self.programs.sequence, words[1:], memory[:rows])
            real = at + 1 < ends[:rows]
            yield at[real] + 1, hidden[real.ravel()]
            before, done = words[-self.context :], done + len(time)

    def _output(
        self, hidden: np.ndarray, rows: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """For each target after its row of `hidden`: its logit, and the log softmax denominator.

        The program skips the usual shift by the largest logit, which saves two passes over the
        vocabulary. Where that overflows the result is NaN, and callers use `next_logprobs`.
        """
        logits, log_totals = np.empty((2, len(rows)), np.float32)
        blocks = -(-len(hidden) // max(MIN_OUTPUT_ROWS, CELLS // len(self.vocab)))
        size = -(-len(hidden) // blocks)
        for start in range(0, len(hidden), size):
            own = np.flatnonzero(rows // size == start // size)
            part, places = hidden[start : start + size], (rows[own] - start).astype(np.int64)
            with np.errstate(over="ignore", invalid="ignore"):
                logits[own], totals = self.programs.output(
                    part, places, targets[own].astype(np.int64)
                )
            totals[~((totals > 1e-30) & (totals < 1e30))] = np.nan
            log_totals[own] = np.log(totals)[places]
        return logits, log_totals

    def _run_last_words(self, program: Program, states: Sequence[NeuralState]) -> list[np.ndarray]:
        words = np.array([state.words for state in states], np.int64).T
        return self._run(program, words, np.array([state.previous_memory for state in states]))

    def _run(self, program: Program, words: np.ndarray, memory: np.ndarray) -> list[np.ndarray]:
        """`words` is [time, rows]. The last result is the new memory, for either network."""
        if self.memory:
            return program(words.astype(np.int64, copy=False), memory)
        return [*program(*contexts(words, self.context, self.vocab.eos)), memory]

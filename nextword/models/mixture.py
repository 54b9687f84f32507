"""A weighted average of models and, optionally, of a cache of recent words."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from nextword.models.base import Ids, Model, Sequences, State
from nextword.models.caches import Cache, NeuralCache, Recent
from nextword.models.neural import NeuralModel
from nextword.text.tokenizers import common_tokenizer
from nextword.text.vocab import Vocab

LEAST_FLOAT32 = 1e-30  # a smaller probability needs double precision


class MixtureState(NamedTuple):
    """Each member's state, and what the cache holds."""

    members: tuple[State, ...]
    recent: Recent


@dataclass(eq=False)
class Mixture(Model):
    """Linear interpolation, over the union of the members' vocabularies.

    A member's probability for `<unk>` covers the words that it lacks too. They get its
    `unknown_share` of that, evenly, and `<unk>` keeps the rest, so the total stays 1.
    With no shares given, `<unk>` counts as just one more of those words.
    """

    members: Sequence[Model]
    weights: Sequence[float]
    cache: Cache | NeuralCache = Cache()
    unknown_shares: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.tokenizer = common_tokenizer([member.tokenizer for member in self.members])
        self.threads = min(member.threads for member in self.members)
        words = list(dict.fromkeys(word for m in self.members for word in m.vocab.words))
        self.own_ids = [member.vocab.encode(words) for member in self.members]
        self.same_vocab = [member.vocab.words == words for member in self.members]
        counts = np.zeros(len(words), np.int64)
        for member, ids in zip(self.members, self.own_ids, strict=True):
            own_counts = np.where(ids == member.vocab.unk, 0, member.vocab.counts[ids])
            counts = np.maximum(counts, own_counts)
        self.vocab = Vocab(words, counts)
        self.log_shares = [self._log_shares(n) for n in range(len(self.members))]
        # A neural cache takes its keys from the first of these.
        self.networks = [(n, m) for n, m in enumerate(self.members) if isinstance(m, NeuralModel)]
        self.has_neural_cache = isinstance(self.cache, NeuralCache)

    def lacked_by(self, n: int) -> np.ndarray:
        """Which of the mixture's words member `n` does not have."""
        lacked = self.own_ids[n] == self.members[n].vocab.unk
        lacked[self.vocab.unk] = False
        return lacked

    def _log_shares(self, n: int) -> np.ndarray:
        """For each word, the log of its share of what member `n` gives to `own_ids[n]` of it."""
        lacked, logs = self.lacked_by(n), np.zeros(len(self.vocab), np.float32)
        if count := np.count_nonzero(lacked):
            share = self.unknown_shares[n] if self.unknown_shares else count / (count + 1)
            logs[lacked], logs[self.vocab.unk] = math.log(share / count), math.log1p(-share)
        return logs

    def start(self) -> State:
        return MixtureState(tuple(m.start() for m in self.members), Recent())

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        ends = list(itertools.accumulate(map(len, tokens)))
        ids = np.fromiter(itertools.chain.from_iterable(tokens), np.int32)
        runs = list(map(slice, [0, *ends], ends))
        moved = []
        for n, member in enumerate(self.members):
            own = self.own_ids[n].take(ids).tolist()
            moved.append(member.advance(_states_of(n, states), [own[run] for run in runs]))
        recent = [state.recent for state in states]
        if self.cache.weight:
            keys = None
            if self.has_neural_cache:
                keys = self.keys(Sequences(ids, np.array(ends, np.int64)), states)
            recent = [
                before.extended(ids[run], None if keys is None else keys[run])
                for before, run in zip(recent, runs, strict=True)
            ]
        return list(map(MixtureState, zip(*moved, strict=True), recent))

    def walk(
        self, sequences: Sequences, states: Sequence[State] | None = None
    ) -> Iterator[tuple[np.ndarray, list[State]]]:
        """The text fixes what the cache holds everywhere, so only the members are stepped."""
        if not self.cache.weight:
            yield from super().walk(sequences, states)
            return
        states = states or [self.start()] * len(sequences.ends)
        keys = self.keys(sequences, states) if self.has_neural_cache else None
        caches = [
            state.recent.along(sequences.ids[start:end], None if keys is None else keys[start:end])
            for state, start, end in zip(states, sequences.starts, sequences.ends, strict=True)
        ]
        starts = sequences.starts
        for at, before in self._without_cache.walk(sequences, states):
            rows = sequences.ends.searchsorted(at, side="right")
            recent = (caches[row](n) for row, n in zip(rows, at - starts[rows], strict=True))
            yield at, list(map(MixtureState, (state.members for state in before), recent))

    @functools.cached_property
    def _without_cache(self) -> "Mixture":
        return replace(self, cache=Cache())

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        probs = self._next_probs(states, np.float32)
        if probs.min(initial=1) < LEAST_FLOAT32:
            probs = self._next_probs(states, np.float64)
        with np.errstate(divide="ignore"):
            return np.log(probs, out=probs).astype(np.float32, copy=False)

    def _next_probs(self, states: Sequence[State], dtype: type) -> np.ndarray:
        # A new array: np.add.at is ten times slower on one that came from cached Numba code.
        probs: np.ndarray = np.zeros((len(states), len(self.vocab)), dtype)
        for n, member in enumerate(self.members):
            own = member.next_logprobs(_states_of(n, states))
            if not self.same_vocab[n]:
                own = own.take(self.own_ids[n], 1)
                own += self.log_shares[n]
            own = own.astype(dtype, copy=False)
            np.exp(own, out=own)
            own *= self.weights[n]
            probs += own
        for row, state in zip(probs, states, strict=True):
            if len(state.recent.ids):
                shares: np.ndarray = self._cache_shares(state).astype(dtype)
                row *= 1 - shares.sum()
                np.add.at(row, state.recent.ids, shares)
        return probs

    def candidate_logprobs(self, states: Sequence[State], candidates: Sequences) -> np.ndarray:
        members = self._probs_from(
            candidates, lambda n, m, own: m.candidate_logprobs(_states_of(n, states), own)
        )
        probs = np.asarray(self.weights) @ members
        if self.cache.weight:
            for state, start, end in zip(states, candidates.starts, candidates.ends, strict=True):
                if len(state.recent.ids) and start < end:
                    self._add_cache(state, candidates.ids[start:end], probs[start:end])
        return _log(probs)

    def _add_cache(self, state: MixtureState, ids: np.ndarray, probs: np.ndarray) -> None:
        """Interpolate the members' `probs` for `ids` with the cache, in place."""
        shares = self._cache_shares(state)
        words, places = np.unique(state.recent.ids, return_inverse=True)
        at = words.searchsorted(ids).clip(max=len(words) - 1)
        probs *= 1 - shares.sum()
        probs += np.where(words[at] == ids, np.bincount(places, shares)[at], 0)

    def _cache_shares(self, state: MixtureState) -> np.ndarray:
        """What the cache gives each of `state.recent.ids`. The members must have scored `state`."""
        key: Any = (
            _unit(state.members[self.networks[0][0]].hidden) if self.has_neural_cache else None
        )
        return self.cache.weight * self.cache.shares(state.recent, key)

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        return self._combine(self.member_probs(sequences, states), sequences, states)

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        members = self._probs_from(sequences, lambda n, member, own: member.shared_logprobs(own))
        return self._combine(members, sequences, None)

    def _combine(
        self, members: np.ndarray, sequences: Sequences, states: Sequence[State] | None
    ) -> np.ndarray:
        probs = np.asarray(self.weights) @ members
        if self.cache.weight:
            states = states or [self.start()] * len(sequences.ends)
            keys: Any = self.keys(sequences, states) if self.has_neural_cache else None
            own, handed_out = self.cache.recall(sequences, keys, [s.recent for s in states])
            probs = probs * (1 - self.cache.weight * handed_out) + self.cache.weight * own
        return _log(probs)

    def member_probs(self, sequences: Sequences, states: Sequence[State] | None) -> np.ndarray:
        """[members, tokens]: each member's probability of each token."""
        return self._probs_from(
            sequences, lambda n, m, own: m.logprobs(own, states and _states_of(n, states))
        )

    def _probs_from(
        self, sequences: Sequences, logprobs: Callable[[int, Model, Sequences], np.ndarray]
    ) -> np.ndarray:
        """[members, tokens]: probabilities, from a call that scores a member's own ids."""
        rows = np.empty((len(self.members), len(sequences.ids)))
        for n, member in enumerate(self.members):
            rows[n] = logprobs(n, member, self._own(n, sequences))
            if not self.same_vocab[n]:
                rows[n] += self.log_shares[n].take(sequences.ids)
        return np.exp(rows, out=rows)

    def keys(self, sequences: Sequences, states: Sequence[State]) -> np.ndarray:
        """[tokens, width], for a neural cache."""
        n, network = self.networks[0]
        return _unit(network.hidden(self._own(n, sequences), _states_of(n, states)))

    def _own(self, n: int, sequences: Sequences) -> Sequences:
        return Sequences(self.own_ids[n].take(sequences.ids), sequences.ends)


def _states_of(member: int, states: Sequence[State]) -> list[State]:
    return [state.members[member] for state in states]


def _log(probs: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(probs).astype(np.float32)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20)

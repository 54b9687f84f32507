"""A weighted average of models and, optionally, of a cache of recent words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nextword.models.base import Ids, Model, Sequences, State
from nextword.models.caches import Cache, KeyedCache, Recent
from nextword.models.neural import NeuralModel
from nextword.text.vocab import Vocab

FAINT = 1e-30  # a smaller probability needs double precision


class MixtureState(NamedTuple):
    members: tuple[State, ...]
    recent: Recent


@dataclass(eq=False)
class Mixture(Model):
    """The vocabulary is the members' union. Each member's probability for `<unk>` is shared
    evenly between `<unk>` and the words that it lacks, so the total stays 1."""

    members: Sequence[Model]
    weights: Sequence[float]
    cache: Cache | KeyedCache = Cache()

    def __post_init__(self) -> None:
        # An ARPA file has no tokeniser of its own to insist on.
        self.tokenizer = min((m.tokenizer for m in self.members), key=lambda t: t.kind == "kenlm")
        words = list(dict.fromkeys(word for m in self.members for word in m.vocab.words))
        self.own_ids = [member.vocab.encode(words) for member in self.members]
        self.discounts, counts = [], np.zeros(len(words), np.int64)
        for member, ids in zip(self.members, self.own_ids, strict=True):
            lacks = ids == member.vocab.unk
            self.discounts.append((lacks * -np.log(lacks.sum())).astype(np.float32))
            counts = np.maximum(counts, member.vocab.counts[ids] * ~lacks)
        self.vocab = Vocab(words, counts)
        self.alike = [member.vocab.words == words for member in self.members]
        # A keyed cache takes its keys from the first of these.
        self.networks = [(n, m) for n, m in enumerate(self.members) if isinstance(m, NeuralModel)]
        self.keyed = isinstance(self.cache, KeyedCache)

    def start(self) -> State:
        return MixtureState(tuple(m.start() for m in self.members), Recent())

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        runs = [np.asarray(run, np.int32) for run in tokens]
        moved = [
            member.advance([s.members[n] for s in states], [self.own_ids[n][run] for run in runs])
            for n, member in enumerate(self.members)
        ]
        recent = [state.recent for state in states]
        if self.cache.weight:
            text = Sequences.of(runs)
            keys = text.split(self.keys(text, states)) if self.keyed else [None] * len(runs)
            recent = list(map(Recent.then, recent, runs, keys))
        return list(map(MixtureState, zip(*moved, strict=True), recent))

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        probs = self._next_probs(states, np.float32)
        if probs.min(initial=1) < FAINT:
            probs = self._next_probs(states, np.float64)
        with np.errstate(divide="ignore"):
            return np.log(probs, out=probs).astype(np.float32, copy=False)

    def _next_probs(self, states: Sequence[State], kind: type) -> np.ndarray:
        probs: Any = 0
        for n, member in enumerate(self.members):
            own = member.next_logprobs([state.members[n] for state in states])
            if not self.alike[n]:
                own = own.take(self.own_ids[n], 1) + self.discounts[n]
            own = own.astype(kind, copy=False)
            np.exp(own, out=own)
            own *= self.weights[n]
            probs = np.add(own, probs, out=own)
        for row, (members, recent) in zip(probs, states, strict=True):
            if len(recent.ids):
                key: Any = self.keyed and _unit(members[self.networks[0][0]].hidden)
                shares = (self.cache.weight * self.cache.shares(recent, key)).astype(kind)
                row *= 1 - shares.sum()
                np.add.at(row, recent.ids, shares)
        return probs

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        return self._combine(self.member_probs(sequences, states), sequences, states)

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        return self._combine(self.member_probs(sequences, None, shared=True), sequences, None)

    def _combine(
        self, members: np.ndarray, sequences: Sequences, states: Sequence[State] | None
    ) -> np.ndarray:
        probs = np.asarray(self.weights) @ members
        if self.cache.weight:
            states = states or [self.start()] * len(sequences.ends)
            keys: Any = self.keyed and self.keys(sequences, states)
            own, everyone = self.cache.recall(sequences, keys, [s.recent for s in states])
            probs = probs * (1 - self.cache.weight * everyone) + self.cache.weight * own
        with np.errstate(divide="ignore"):
            return np.log(probs).astype(np.float32)

    def member_probs(
        self, sequences: Sequences, states: Sequence[State] | None, shared: bool = False
    ) -> np.ndarray:
        """[members, tokens]"""
        rows = []
        for n, member in enumerate(self.members):
            own, theirs = self._for_member(n, sequences, states)
            logprobs = member.shared_logprobs(own) if shared else member.logprobs(own, theirs)
            rows.append(logprobs + self.discounts[n][sequences.ids])
        return np.exp(np.array(rows, np.float64))

    def keys(self, sequences: Sequences, states: Sequence[State]) -> np.ndarray:
        """[tokens, width], for a keyed cache."""
        n, network = self.networks[0]
        return _unit(network.hidden(*self._for_member(n, sequences, states)))

    def _for_member(
        self, n: int, sequences: Sequences, states: Sequence[State] | None
    ) -> tuple[Sequences, Any]:
        own = Sequences(self.own_ids[n][sequences.ids], sequences.ends)
        return own, states and [state.members[n] for state in states]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-20)

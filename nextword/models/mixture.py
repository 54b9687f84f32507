"""A weighted average of models and, optionally, of a cache of recent words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword.models.base import Ids, Model, Sequences, State
from nextword.text.vocab import Vocab

WINDOW = 1000  # tokens that the cache remembers


class Cache(NamedTuple):
    """The token of `age` steps ago gets `weight` × (1 - decay) × decay^age of the probability.

    What an empty or part-filled cache does not hand out stays with the models.
    """

    weight: float = 0.0
    decay: float = 0.99

    def shares(self, tokens: int) -> np.ndarray:
        """By age, before `weight`."""
        return (1 - self.decay) * self.decay ** np.arange(tokens)

    def recall(self, ids: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Before `weight`: each id's share of its cache of `seen` tokens, and all ids' share."""
        seen, shares = np.minimum(seen, WINDOW), self.shares(WINDOW)
        order = np.argsort(ids, kind="stable")
        repeat = ids[order[1:]] == ids[order[:-1]]
        previous = np.full(len(ids), -WINDOW - 1)  # the last place with the same word
        previous[order[1:][repeat]] = order[:-1][repeat]
        own, at, earlier = np.zeros(len(ids)), np.arange(len(ids)), previous
        while (near := at - earlier <= seen[at]).any():
            at, earlier = at[near], earlier[near]
            own[at] += shares[at - earlier - 1]
            earlier = previous[earlier]
        return own, 1 - self.decay**seen


class MixtureState(NamedTuple):
    members: tuple[State, ...]
    recent: np.ndarray  # oldest first


@dataclass(eq=False)
class Mixture(Model):
    """The vocabulary is the members' union. Each member's probability for `<unk>` is shared
    evenly between `<unk>` and the words that it lacks, so the total stays 1."""

    members: Sequence[Model]
    weights: Sequence[float]
    cache: Cache = Cache()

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

    def start(self) -> State:
        return MixtureState(tuple(m.start() for m in self.members), np.empty(0, np.int32))

    def advance(self, states: Sequence[State], tokens: Sequence[Ids]) -> list[State]:
        runs = [np.asarray(run, np.int32) for run in tokens]
        moved = [
            member.advance([s.members[n] for s in states], [self.own_ids[n][run] for run in runs])
            for n, member in enumerate(self.members)
        ]
        return [
            MixtureState(
                tuple(own), np.append(s.recent, run)[-WINDOW:] if self.cache.weight else s.recent
            )
            for s, run, *own in zip(states, runs, *moved, strict=True)
        ]

    def next_logprobs(self, states: Sequence[State]) -> np.ndarray:
        probs = np.zeros((len(states), len(self.vocab)))
        for n, member in enumerate(self.members):
            own = member.next_logprobs([state.members[n] for state in states])
            shared = own.take(self.own_ids[n], 1) + self.discounts[n]
            probs += self.weights[n] * np.exp(shared, dtype=np.float64)
        for row, state in zip(probs, states, strict=True):
            if len(state.recent):
                shares = self.cache.weight * self.cache.shares(len(state.recent))
                row *= 1 - shares.sum()
                np.add.at(row, state.recent[::-1], shares)
        with np.errstate(divide="ignore"):
            return np.log(probs).astype(np.float32)

    def logprobs(self, sequences: Sequences, states: Sequence[State] | None = None) -> np.ndarray:
        return self._combine(self.member_probs(sequences, states), sequences, states)

    def shared_logprobs(self, sequences: Sequences) -> np.ndarray:
        return self._combine(self.member_probs(sequences, None, shared=True), sequences, None)

    def _combine(
        self, members: np.ndarray, sequences: Sequences, states: Sequence[State] | None
    ) -> np.ndarray:
        probs = np.asarray(self.weights) @ members
        if self.cache.weight:
            own, everyone = recalled(self.cache, sequences, states)
            probs = probs * (1 - self.cache.weight * everyone) + self.cache.weight * own
        with np.errstate(divide="ignore"):
            return np.log(probs).astype(np.float32)

    def member_probs(
        self, sequences: Sequences, states: Sequence[State] | None, shared: bool = False
    ) -> np.ndarray:
        """[members, tokens]"""
        rows = []
        for n, member in enumerate(self.members):
            own = Sequences(self.own_ids[n][sequences.ids], sequences.ends)
            theirs = None if states is None else [state.members[n] for state in states]
            logprobs = member.shared_logprobs(own) if shared else member.logprobs(own, theirs)
            rows.append(logprobs + self.discounts[n][sequences.ids])
        return np.exp(np.array(rows, np.float64))


def recalled(
    cache: Cache, sequences: Sequences, states: Sequence[State] | None
) -> tuple[np.ndarray, np.ndarray]:
    """`Cache.recall` for sequences, each after what its state remembers."""
    whole, known = sequences, np.zeros(len(sequences.ends), np.int64)
    if states is not None:
        pairs = zip(states, sequences.split(), strict=True)
        whole = Sequences.of([np.append(state.recent, run) for state, run in pairs])
        known = whole.lengths - sequences.lengths
    seen = np.arange(len(whole.ids)) - np.repeat(whole.starts, whole.lengths)
    new = seen >= np.repeat(known, whole.lengths)
    own, everyone = cache.recall(whole.ids, seen)
    return own[new], everyone[new]

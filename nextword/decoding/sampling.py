"""Ancestral sampling, with temperature, top-k and nucleus (top-p) truncation."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from nextword.decoding.processors import Processor
from nextword.decoding.topk import largest
from nextword.models.base import Model, State

Sampler: TypeAlias = Callable[[np.ndarray], int]  # log-probabilities → the index drawn
Truncation: TypeAlias = Callable[[np.ndarray], np.ndarray]  # weights → those that are kept

GREEDY_TEMPERATURE = 1e-4  # below this, the likeliest token is taken


def keep_top_k(k: int) -> Truncation:
    """Keep the `k` likeliest tokens."""

    def truncate(weights: np.ndarray) -> np.ndarray:
        kept, best = np.zeros_like(weights), largest(weights, k)
        kept[best] = weights[best]
        return kept

    return truncate


def keep_top_p(p: float) -> Truncation:
    """Keep the fewest tokens that hold the share `p` of the probability."""

    def truncate(weights: np.ndarray) -> np.ndarray:
        falling = np.sort(weights)[::-1]  # sorting values is far quicker than sorting indices
        totals = falling.cumsum(dtype=float)
        return weights * (weights >= falling[totals.searchsorted(p * totals[-1])])

    return truncate


def make_sampler(
    rng: np.random.Generator, temperature: float = 1.0, truncations: Sequence[Truncation] = ()
) -> Sampler:
    """Draw from the softmax at `temperature`, after each truncation in turn."""

    def draw(logprobs: np.ndarray) -> int:
        if temperature < GREEDY_TEMPERATURE:
            return int(logprobs.argmax())
        weights = np.exp((logprobs - logprobs.max()) / temperature)
        for truncate in truncations:
            weights = truncate(weights)
        totals = weights.cumsum(dtype=float)
        return int(totals.searchsorted(rng.random() * totals[-1], "right"))

    return draw


def sample_chains(model: Model, chains: int, steps: int) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Unconstrained samples, the same every time: each step's distributions, and the ids drawn."""
    draw, states = make_sampler(np.random.default_rng(0)), [model.start()] * chains
    for _ in range(steps):
        logprobs = model.next_logprobs(states)
        ids = list(map(draw, logprobs))
        yield logprobs, ids
        states = model.advance(states, [[id] for id in ids])


def sample(
    model: Model, state: State, sampler: Sampler, processor: Processor, lines: int = 1
) -> Iterator[int]:
    """Generate ids, with `<eos>` between lines but not after the last."""
    eos = model.vocab.eos
    generated: list[int] = []
    while True:
        scores = model.next_logprobs([state])[0]
        processor(generated, scores)
        id = sampler(scores) if scores.max() > -np.inf else eos
        if id == eos:
            lines -= 1
            if not lines:
                return
        yield id
        generated.append(id)
        [state] = model.advance([state], [[id]])

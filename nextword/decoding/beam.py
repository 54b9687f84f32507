"""Beam search, for many prefixes at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nextword.decoding.rules import Rules
from nextword.models.base import Model, State
from nextword.tasks.predict import largest


class Beam(NamedTuple):
    logprob: float
    ids: tuple[int, ...]


def beam_search(
    model: Model, states: Sequence[State], width: int, rules: Rules
) -> list[list[Beam]]:
    """From each state, the `width` likeliest ways found to finish the sentence, best first.

    A continuation keeps to `rules`. Its log-probability includes the `<eos>` after it, so
    all are comparable, and each equals that text's score.
    """
    eos, words = model.vocab.eos, len(model.vocab)
    done: list[list[Beam]] = [[] for _ in states]
    owners, beams = list(range(len(states))), [Beam(0.0, ())] * len(states)
    for length in range(rules.max_length + 1):
        scores = model.next_logprobs(states) + np.array([[beam.logprob] for beam in beams])
        for own, beam in zip(scores, beams, strict=True):
            rules.apply(own, beam.ids, length)

        growing: list[tuple[int, Beam]] = []
        bounds = np.searchsorted(owners, range(len(done) + 1))
        for finished, first, last in zip(done, bounds, bounds[1:], strict=False):
            own = scores[first:last].ravel()
            for place in largest(own, width):
                row, id = first + place // words, int(place % words)
                if len(finished) == width and own[place] <= finished[-1].logprob:
                    break  # scores only fall from here
                if id == eos:
                    finished.append(Beam(float(own[place]), beams[row].ids))
                    finished[:] = sorted(finished, reverse=True)[:width]
                else:
                    growing.append((row, Beam(float(own[place]), (*beams[row].ids, id))))
        if not growing:
            break
        owners, beams = [owners[row] for row, _ in growing], [beam for _, beam in growing]
        states = model.advance([states[row] for row, _ in growing], [b.ids[-1:] for b in beams])
    return done

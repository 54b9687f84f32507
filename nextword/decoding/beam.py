"""Beam search, for many prompts at once."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from nextword.decoding.processors import Processor, compose, line_length, suppress
from nextword.decoding.topk import largest
from nextword.models.base import CELLS, Model, State


class Beam(NamedTuple):
    """A continuation, and its log-probability under the model."""

    logprob: float
    ids: tuple[int, ...]


class _Hypothesis(NamedTuple):
    prompt: int  # its index
    beam: Beam
    state: State


class _Extension(NamedTuple):
    score: float  # after the processors, which only rank
    logprob: float
    parent: _Hypothesis
    id: int


def beam_search(
    model: Model,
    states: Sequence[State],
    width: int,
    max_length: int,
    processors: Sequence[Processor] = (),
    min_length: int = 1,
) -> list[list[Beam]]:
    """From each state, the `width` likeliest ways found to finish the line, best first.

    A continuation never holds `<unk>`. Its log-probability includes the `<eos>` after it, so all
    are comparable, and each equals that text's score.
    """
    eos = model.vocab.eos
    limits = [suppress([model.vocab.unk]), line_length(eos, min_length, max_length)]
    processor = compose([*processors, *limits])
    finished: list[list[Beam]] = [[] for _ in states]
    live = [_Hypothesis(prompt, Beam(0.0, ()), state) for prompt, state in enumerate(states)]
    while live:
        growing = []
        for prompt, extensions in _best_extensions(model, live, width, processor).items():
            done = finished[prompt]
            for extension in extensions:
                if len(done) == width and extension.score <= done[-1].logprob:
                    break  # scores only fall from here
                if extension.id == eos:
                    done.append(Beam(extension.logprob, extension.parent.beam.ids))
                    done[:] = sorted(done, reverse=True)[:width]
                else:
                    growing.append(extension)
        moved = model.advance([e.parent.state for e in growing], [[e.id] for e in growing])
        live = [
            _Hypothesis(parent.prompt, Beam(logprob, (*parent.beam.ids, id)), state)
            for (_, logprob, parent, id), state in zip(growing, moved, strict=True)
        ]
    return finished


def _best_extensions(
    model: Model, live: list[_Hypothesis], width: int, processor: Processor
) -> dict[int, list[_Extension]]:
    """The `width` best for each prompt. Only a bounded batch of distributions is held at once."""
    best: dict[int, list[_Extension]] = defaultdict(list)
    rows = max(1, CELLS // len(model.vocab))
    for at in range(0, len(live), rows):
        batch = live[at : at + rows]
        logprobs = model.next_logprobs([hypothesis.state for hypothesis in batch])
        for parent, row in zip(batch, logprobs, strict=True):
            kept, so_far = best[parent.prompt], parent.beam.logprob
            scores = row.copy()
            processor(parent.beam.ids, scores)
            if len(kept) < width:
                ids = largest(scores, width)
            else:  # only what beats the worst that is kept, which is soon very little
                ids = np.flatnonzero(scores > kept[-1].score - so_far)
                ids = ids[largest(scores[ids], width)] if len(ids) > width else ids
            kept += [
                _Extension(so_far + scores.item(id), so_far + row.item(id), parent, id)
                for id in ids.tolist()
            ]
            if len(ids):
                kept.sort(key=attrgetter("score"), reverse=True)
                del kept[width:]
    return best

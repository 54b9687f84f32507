"""Write text, by sampling or by beam search."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from nextword.decoding.beam import beam_search
from nextword.decoding.rules import Rules
from nextword.errors import UserError
from nextword.models.base import Model, State
from nextword.options import Options, option
from nextword.tasks.predict import Context, largest


@dataclass(frozen=True)
class Writing(Options):
    seed: int | None = option(None, "the same seed gives the same text", 0, 2**63)
    temperature: float = option(0.9, "higher is bolder; 0 always takes the likeliest word", 0, 100)
    top_k: int = option(0, "sample among this many words; 0 for all")
    top_p: float = option(0.95, "sample among the words that make up this much probability", 0, 1)
    beam_size: int | None = option(None, "search for the likeliest ending instead", 1, 1000)
    lines: int = option(1, "lines to write", 1, 10_000)
    min_length: int = option(1, "fewest tokens in a line", 0, 10_000)
    max_length: int = option(100, "most tokens in a line", 1, 10_000)
    ban: tuple[str, ...] = option((), "words or phrases never to write")
    no_repeat: int | None = option(None, "no run of this many tokens comes twice (default: 4)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_length > self.max_length:
            raise UserError("--min-length is over --max-length; lower one or raise the other")
        if self.beam_size and self.lines > 1:
            raise UserError("beam search ends one line; leave out --lines or --beam-size")


def write(context: Context, how: Writing, count: int = 1) -> Iterator[Iterator[str]]:
    """`count` texts to follow `context`, each as pieces that come with their own spaces."""
    model, names = context.model, ("min_length", "max_length", "ban", "no_repeat")
    rules = Rules(model, prompt=context.prompt.ids, **{name: getattr(how, name) for name in names})
    if how.beam_size:
        [beams] = beam_search(model, [context.state], how.beam_size, rules)
        texts = {"".join(_pieces(context, beam.ids)): beam.ids for beam in beams}  # each once
        return (_pieces(context, ids) for ids in list(texts.values())[:count])
    rngs = (
        np.random.default_rng(None if how.seed is None else (how.seed, n)) for n in range(count)
    )
    return (_pieces(context, _sample(model, context.state, how, rules, rng)) for rng in rngs)


def _pieces(context: Context, ids: Iterable[int]) -> Iterator[str]:
    vocab, spaced = context.model.vocab, context.text[-1:].isspace()
    tokens = (vocab.words[id] for id in itertools.chain(context.prompt.ids, ids))
    for piece in itertools.islice(
        context.model.tokenizer.spaced(tokens), len(context.prompt.ids), None
    ):
        yield piece.lstrip(" ") if spaced else piece
        spaced = False


def _sample(
    model: Model, state: State, how: Writing, rules: Rules, rng: np.random.Generator
) -> Iterator[int]:
    eos = model.vocab.eos
    written: list[int] = []
    for line in range(how.lines):
        for length in range(how.max_length + 1):
            scores = model.next_logprobs([state])[0]
            rules.apply(scores, written, length)
            id = choose(scores, how, rng) if scores.max() > -np.inf else eos
            if id == eos and line == how.lines - 1:
                return
            yield id
            written.append(id)
            [state] = model.advance([state], [[id]])
            if id == eos:
                break


def choose(logprobs: np.ndarray, how: Writing, rng: np.random.Generator) -> int:
    if how.temperature < 1e-4:
        return int(logprobs.argmax())
    weights = np.exp((logprobs - logprobs.max()) / how.temperature)
    if how.top_k:
        kept = np.zeros_like(weights)
        best = largest(logprobs, how.top_k)
        kept[best] = weights[best]
        weights = kept
    if how.top_p < 1:
        falling = np.sort(weights)[::-1]  # sorting values is far quicker than sorting places
        totals = falling.cumsum(dtype=float)
        weights[weights < falling[totals.searchsorted(how.top_p * totals[-1])]] = 0
    totals = weights.cumsum(dtype=float)
    return int(totals.searchsorted(rng.random() * totals[-1], "right"))

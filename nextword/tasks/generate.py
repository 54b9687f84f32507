"""Generate text, by sampling or by beam search."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nextword.decoding import processors, sampling
from nextword.decoding.beam import beam_search
from nextword.decoding.processors import MAX_WORD_TOKENS, Processor
from nextword.errors import UserError
from nextword.models.base import Model
from nextword.options import Options, option
from nextword.tasks.bans import make_bans
from nextword.tasks.context import Context
from nextword.tasks.predict import offered
from nextword.tasks.words import SpelledLexicon
from nextword.text.tokenizers import SPACE

NO_REPEAT = 4  # tokens
NO_REPEAT_LETTERS = 20  # letter by letter, a shorter repeat is only a word
MIN_SPACE_SHARE = 0.05  # of the tokens, in text that is spelled letter by letter
LONGEST_WORD = 100  # characters
PREFIX_CANDIDATES = 50  # words among which a half-typed one is finished


@dataclass(frozen=True)
class GenerationConfig(Options):
    """How to generate. The fields are the flags of `nextword generate`."""

    seed: int | None = option(None, "the same seed gives the same text", 0, 2**63)
    temperature: float = option(0.9, "softmax temperature; 0 is greedy decoding", 0, 100)
    top_k: int = option(0, "sample among this many tokens; 0 for all")
    top_p: float = option(0.95, "nucleus sampling: keep this much of the probability", 0, 1)
    beam_size: int | None = option(None, "use beam search of this width, not sampling", 1, 1000)
    lines: int = option(1, "lines to write", 1, 10_000)
    min_length: int = option(1, "fewest tokens in a line; words, for a subword model", 0, 10_000)
    max_length: int = option(100, "most tokens in a line; words, for a subword model", 1, 10_000)
    ban: tuple[str, ...] = option((), "words or phrases never to write")
    no_repeat: int | None = option(None, "no n-gram of this size comes twice (default: 4)")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_length > self.max_length:
            raise UserError("--min-length is over --max-length; lower one or raise the other")
        if self.beam_size and self.lines > 1:
            raise UserError("beam search ends one line; leave out --lines or --beam-size")


class Ending(NamedTuple):
    """One way to end a line."""

    logprob: float
    pieces: list[str]  # its text
    rest: str  # what it adds to a word that the prompt left unfinished
    ids: tuple[int, ...]  # the tokens after that


class _Start(NamedTuple):
    """A prompt, after any half-typed word has been finished by the characters `rest`."""

    context: Context
    rest: str = ""
    logprob: float = 0.0  # of `rest`


def write(
    context: Context, config: GenerationConfig, count: int = 1, prefix: str = ""
) -> Iterator[Iterator[str]]:
    """`count` texts to follow `context`, each as pieces that come with their own spaces.

    `prefix` is a half-typed word after the context. Each text then begins with its rest.
    """
    if config.beam_size:
        [endings] = search([context], config, prefix)
        return (iter(ending.pieces) for ending in endings[:count])
    seeds = (None if config.seed is None else (config.seed, number) for number in range(count))
    return (_sample(context, config, prefix, np.random.default_rng(seed)) for seed in seeds)


def search(
    contexts: Sequence[Context], config: GenerationConfig, prefix: str = ""
) -> list[list[Ending]]:
    """For each context, the distinct endings that beam search finds, best first.

    Several contexts are searched together only if there are no bans, which depend on the context.
    """
    assert config.beam_size and (len(contexts) == 1 or not config.ban)
    model = contexts[0].model
    greedy = sampling.make_sampler(np.random.default_rng(), temperature=0)
    starts = [_finish_word(context, config, prefix, greedy) for context in contexts]
    longest = config.max_length
    if model.tokenizer.open_vocabulary:
        longest = (config.max_length + 1) * MAX_WORD_TOKENS  # a processor counts the words
    results: list[list[Ending]] = []
    for finished_word, grouped in itertools.groupby(starts, lambda start: bool(start.rest)):
        group = list(grouped)
        constraints = _constraints(group[0].context, config, finished_word)
        states = [start.context.state for start in group]
        found = beam_search(model, states, config.beam_size, longest, constraints, min_length=0)
        for start, beams in zip(group, found, strict=True):
            distinct: dict[str, Ending] = {}
            for logprob, ids in beams:
                ending = Ending(start.logprob + logprob, list(_pieces(start, ids)), start.rest, ids)
                distinct.setdefault("".join(ending.pieces), ending)
            results.append(list(distinct.values()))
    return results


def _sample(
    context: Context, config: GenerationConfig, prefix: str, rng: np.random.Generator
) -> Iterator[str]:
    truncations = []
    if config.top_k:
        truncations.append(sampling.keep_top_k(config.top_k))
    if config.top_p < 1:
        truncations.append(sampling.keep_top_p(config.top_p))
    sampler = sampling.make_sampler(rng, config.temperature, truncations)
    start = _finish_word(context, config, prefix, sampler)
    processor = processors.compose(_constraints(start.context, config, bool(start.rest)))
    ids = sampling.sample(context.model, start.context.state, sampler, processor, config.lines)
    return _pieces(start, ids)


def _finish_word(
    context: Context, config: GenerationConfig, prefix: str, sampler: sampling.Sampler
) -> _Start:
    """Choose a known word to finish one that is half typed."""
    if context.model.tokenizer.character_level:
        return _Start(context.extend(prefix))
    before, stem = context.split_unfinished()
    typed = stem + prefix
    if not typed:
        return _Start(context)
    banned = make_bans(offered(context.model), config.ban).after(before.prompt.ids)
    following = before.next_word()
    words = following.top(PREFIX_CANDIDATES, typed, banned=banned)
    if not words:
        return _Start(context.extend(prefix))
    word, logprob = words[sampler(np.array([logprob for _, logprob in words]))]
    rest = word[len(typed) :]
    return _Start(context.extend(prefix + rest), rest, logprob - following.prefix_logprob(typed))


def _constraints(
    context: Context, config: GenerationConfig, finished_word: bool
) -> list[Processor]:
    """No `<unk>`, no banned word, no loops, and lines of a bounded length."""
    model, words = context.model, offered(context.model)
    eos = model.vocab.eos
    steps = [processors.suppress(words.unwritable)]
    if config.ban:
        steps.append(make_bans(words, config.ban).processor(context.prompt.ids))
    # Barring a subword that continues a word would leave that word broken.
    continues_word = words.continues_word
    may_repeat = continues_word.copy()
    may_repeat[eos] = True
    steps.append(processors.no_repeat_ngram(_no_repeat_size(model, config), may_repeat))
    # A word that has just been finished may be all that the line needs.
    shortest = config.min_length - 1 if finished_word else config.min_length
    if isinstance(words, SpelledLexicon):
        if _ends_in_whole_word(context, words):
            steps.append(processors.suppress_first(np.flatnonzero(continues_word)))
        steps.append(
            processors.line_length_in_words(eos, shortest, config.max_length, continues_word)
        )
    else:
        steps.append(processors.line_length(eos, shortest, config.max_length))
    return steps


def _ends_in_whole_word(context: Context, words: SpelledLexicon) -> bool:
    """A subword model may go on with a prompt's last word only if that is not a word already."""
    text = context.text[-LONGEST_WORD:]
    last = context.model.tokenizer.word_spans(text)[-1:]
    known = bool(last and words.forms(last[0].token))
    return text[-1:].isspace() or (known and words.tokenizer.is_open_ended(text))


def _no_repeat_size(model: Model, config: GenerationConfig) -> int:
    if config.no_repeat is not None:
        return config.no_repeat
    counts, space = model.vocab.counts, model.vocab.ids.get(SPACE)
    spaces = counts[space] if model.tokenizer.character_level and space is not None else 0
    return NO_REPEAT_LETTERS if spaces > MIN_SPACE_SHARE * counts.sum() else NO_REPEAT


def _pieces(start: _Start, ids: Iterable[int]) -> Iterator[str]:
    if start.rest:
        yield start.rest
    model = start.context.model
    tokens = (model.vocab.words[id] for id in ids)
    yield from filter(None, model.tokenizer.spaced(tokens, after=start.context.text))

"""How well a model predicts a text. Tokens are taken exactly as the tokeniser gives them."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from nextword.console import log
from nextword.errors import UserError
from nextword.models.base import Model, Sequences, State
from nextword.tasks.prompts import read_spans
from nextword.text.tokenizers import UNK

LINES = 1024  # scored at once
SPELLING = 8 * math.log(2)  # nats for each byte of an unknown word, and for its end


class Perplexity(NamedTuple):
    perplexity: float
    tokens: int  # with one `<eos>` for each sentence
    oov: int


class Score(NamedTuple):
    text: str
    logprob: float  # natural log, of the tokens and the `<eos>` after them
    perplexity: float
    tokens: list[str]
    token_logprobs: list[float]
    oov: list[str]  # the tokens that were scored as `<unk>`


class Surprise(NamedTuple):
    start: int
    end: int
    logprob: float
    unknown: bool


class Evaluation(NamedTuple):
    perplexity: float
    tokens: int
    oov: int
    perplexity_without_oov: float
    top1: float
    top5: float
    bits_per_character: float


def perplexity(logprob: float, tokens: int) -> float:
    return math.inf if logprob < -700 * tokens else math.exp(-logprob / max(tokens, 1))


def in_batches(lines: Iterable[str], size: int = LINES) -> Iterator[list[str]]:
    stream = iter(lines)
    return iter(lambda: list(itertools.islice(stream, size)), [])


def evaluate(model: Model, ids: np.ndarray, stream: bool = False) -> Perplexity:
    """Exact perplexity, with each sentence read afresh, or with the state carried throughout."""
    sequences = Sequences.of([ids]) if stream else Sequences.sentences(ids, model.vocab.eos)
    total = model.logprobs(sequences).sum(dtype=float)
    return Perplexity(perplexity(total, len(ids)), len(ids), int((ids == model.vocab.unk).sum()))


def ranked(
    model: Model, sequences: Sequences, states: list[State] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's log-probability, and its place among the model's guesses. Ties count against."""
    logprobs, places = np.empty(len(sequences.ids)), np.empty(len(sequences.ids), np.int64)
    for at, _, rows in model.walk(sequences, states):
        logprobs[at] = own = rows[np.arange(len(at)), sequences.ids[at]]
        places[at] = [np.count_nonzero(row >= bar) for row, bar in zip(rows, own, strict=True)]
    return logprobs, places


def line_logprobs(model: Model, lines: Iterable[str]) -> np.ndarray:
    """The log-probability of each line, with its `<eos>`."""

    def totals(batch: list[str]) -> np.ndarray:
        sequences = model.encode_lines(batch)
        return np.add.reduceat(model.logprobs(sequences), sequences.starts, dtype=float)

    with ThreadPoolExecutor(model.threads) as pool:
        run = pool.map if model.threads > 1 else map
        return np.concatenate([np.empty(0), *run(totals, in_batches(lines))])


def score_lines(model: Model, lines: Iterable[str], state: State) -> Iterator[Score]:
    """A score for every line, each read afresh or as a continuation of `state`."""
    explained = False
    for batch in in_batches(lines):
        sequences = model.encode_lines(batch)
        explained = explained or explain_unknown(model, batch, sequences)
        logprobs = model.logprobs(
            sequences, None if state is model.start() else [state] * len(batch)
        )
        words, values = model.vocab.decode(sequences.ids.tolist()), logprobs.tolist()
        ends = sequences.ends.tolist()
        for line, start, end in zip(batch, [0, *ends], ends, strict=False):
            tokens, own = words[start:end], values[start:end]
            oov = _unknown_words(model, line) if UNK in tokens else []
            if oov:
                names = iter(oov)
                tokens = [next(names) if token == UNK else token for token in tokens]
            yield Score(line, sum(own), perplexity(sum(own), len(own)), tokens, own, oov)


def surprises(model: Model, text: str) -> list[Surprise]:
    """For showing to a reader: each token's place and log-probability, read as prompts are."""
    places, runs, offset = [], [], 0
    for line in text.split("\n"):
        spans = read_spans(model, line)
        places += [(offset + start, offset + end) for _, start, end in spans]
        runs.append(model.vocab.encode(span.token for span in spans))
        offset += len(line) + 1
    sequences = Sequences.of(runs)
    logprobs, unknown = model.logprobs(sequences), sequences.ids == model.vocab.unk
    rows = zip(places, logprobs.tolist(), unknown.tolist(), strict=True)
    return [Surprise(*place, logprob, new) for place, logprob, new in rows]


def _unknown_words(model: Model, line: str) -> list[str]:
    known = model.vocab.ids
    return [token for token in model.tokenizer.tokens(line) if token == UNK or token not in known]


def explain_unknown(model: Model, lines: list[str], sequences: Sequences) -> bool:
    """If most of the text is unknown to the model, say what the likely cause is."""
    vocab, words = model.vocab, len(sequences.ids) - len(lines)
    if np.count_nonzero(sequences.ids == vocab.unk) <= max(words / 2, 1):
        return False
    unknown = [word for line in lines[:200] for word in _unknown_words(model, line)]
    cause = "it may be in another language, or split into words another way"
    cures = {
        "the model's words are in lower case, so lower-case the text": str.lower,
        "the model's words are in capitals, so upper-case the text": str.upper,
        "the model's text had punctuation split off or removed, so do the same": _bare,
    }
    for cure, change in cures.items():
        if sum(change(word) in vocab.ids for word in unknown) > len(unknown) / 2:
            cause = cure
            break
    log.warning("Most of this text is unknown to the model: %s", cause)
    return True


def _bare(word: str) -> str:
    return "".join(filter(str.isalnum, word))


def evaluate_lines(model: Model, lines: Iterable[str], stream: bool = False) -> Evaluation:
    """Every measure over a whole text. Blank lines are passed over, as they are in training."""
    tokens = oov = characters = first = first_five = 0
    known_logprob = unknown_logprob = spelling = 0.0
    states, explained = [model.start()] if stream else None, False
    for batch in in_batches(filter(str.strip, lines)):
        sequences = model.encode_lines(batch)
        if (sequences.lengths == 1).any():  # lines that held only markers or dropped characters
            batch = list(itertools.compress(batch, sequences.lengths > 1))
            sequences = model.encode_lines(batch)
        explained = explained or explain_unknown(model, batch, sequences)
        unknown = sequences.ids == model.vocab.unk
        for line, ids in zip(batch, sequences.split(), strict=True):
            characters += len(unicodedata.normalize("NFC", " ".join(line.split()))) + 1
            for word in _unknown_words(model, line) if model.vocab.unk in ids else ():
                spelling += SPELLING * (len(word.encode(errors="replace")) + 1) * (word != UNK)
        if states:
            sequences = Sequences.of([sequences.ids])
        logprobs, places = ranked(model, sequences, states)
        if states:
            states = model.advance(states, [sequences.ids])
        tokens, oov = tokens + len(unknown), oov + int(unknown.sum())
        known_logprob += logprobs[~unknown].sum(dtype=float)
        unknown_logprob += logprobs[unknown].sum(dtype=float)
        first += int((places[~unknown] == 1).sum())
        first_five += int((places[~unknown] <= 5).sum())
    if not tokens:
        raise UserError("there are no words to score; give a file with text in it")
    total = known_logprob + unknown_logprob
    bits = float(spelling - total) / math.log(2) / characters
    without_oov = perplexity(known_logprob, tokens - oov)
    accuracy = first / tokens, first_five / tokens
    return Evaluation(perplexity(total, tokens), tokens, oov, without_oov, *accuracy, bits)

"""How well a model predicts a text. Tokens are taken exactly as the tokeniser gives them."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from nextword.console import log
from nextword.errors import UserError
from nextword.models.base import Model, Sequences, State
from nextword.tasks.prompts import read_spans
from nextword.text.tokenizers import EOS, UNK

LINES = 1024  # scored at once
BITS_PER_BYTE = 8  # what an unknown word pays to be spelled out

Number = TypeVar("Number", float, np.ndarray)


class Perplexity(NamedTuple):
    """Of a text that is already encoded."""

    perplexity: float
    tokens: int  # with one `<eos>` for each sentence
    oov: int


class Score(NamedTuple):
    """Of one line or record."""

    text: str
    logprob: float  # natural log, of the tokens and the `<eos>` after them
    perplexity: float
    tokens: list[str]
    token_logprobs: list[float]
    oov: list[str]  # the tokens that were scored as `<unk>`
    bits_per_character: float


class Surprise(NamedTuple):
    """A token's place in a text, and its log-probability."""

    start: int
    end: int
    logprob: float
    unknown: bool


class Ranked(NamedTuple):
    """Each token's log-probability and place among the model's guesses, and the last state."""

    logprobs: np.ndarray
    places: np.ndarray
    state: State


class Evaluation(NamedTuple):
    """Of a whole text. docs/scoring.md defines each measure."""

    perplexity: float
    tokens: int
    oov: int
    perplexity_without_oov: float
    top1: float
    top5: float
    bits_per_character: float


def perplexity(logprob: float, tokens: int) -> float:
    """From the total natural log-probability. Infinite where `exp` would overflow."""
    return math.inf if logprob < -700 * tokens else math.exp(-logprob / max(tokens, 1))


def bits_per_character(logprob: Number, spelled: Number, characters: Number) -> Number:
    """The cost of a text, with its unknown words spelled out in so many bytes."""
    return (BITS_PER_BYTE * spelled - logprob / math.log(2)) / characters


def count_characters(text: str) -> int:
    """A run of white space is one character, as is the text's end."""
    line = text.strip().replace("\n", " ")
    if "  " in line or not line.isprintable():  # else splitting, which is slow, changes nothing
        line = " ".join(line.split())
    return len(unicodedata.normalize("NFC", line)) + 1


def spelled_bytes(word: str) -> int:
    """The bytes of an unknown word and its end. A typed `<unk>` has no spelling."""
    return 0 if word == UNK else len(word.encode(errors="replace")) + 1


def token_width(token: str) -> int:
    """The most characters that a token may take credit for, with a space. The bound keeps what
    the tokeniser masks or drops, and so never predicts, from making a text look cheap."""
    return 1 if token in (EOS, UNK) else len(token) + 1


def in_batches(lines: Iterable[str], size: int = LINES) -> Iterator[list[str]]:
    """Full batches, and then the rest."""
    stream = iter(lines)
    return iter(lambda: list(itertools.islice(stream, size)), [])


def evaluate(model: Model, ids: np.ndarray, stream: bool = False) -> Perplexity:
    """Exact perplexity, with the state reset for each sentence, or carried throughout."""
    sequences = Sequences.of([ids]) if stream else Sequences.sentences(ids, model.vocab.eos)
    total = model.logprobs(sequences).sum(dtype=float)
    return Perplexity(perplexity(total, len(ids)), len(ids), int((ids == model.vocab.unk).sum()))


def ranked(model: Model, sequences: Sequences, states: list[State] | None = None) -> Ranked:
    """Score and rank every token. Ties count against it."""
    ids, after = sequences.ids, None
    logprobs, places = np.empty(len(ids)), np.empty(len(ids), np.int64)
    for at, before in model.walk(sequences, states):
        rows = model.next_logprobs(before)
        logprobs[at] = own = rows[np.arange(len(at)), ids[at]]
        places[at] = [np.count_nonzero(row >= bar) for row, bar in zip(rows, own, strict=True)]
        if at.max() == len(ids) - 1:
            [after] = model.advance([before[at.argmax()]], [ids[-1:]])
    return Ranked(logprobs, places, after)


def line_logprobs(model: Model, lines: Iterable[str]) -> np.ndarray:
    """The log-probability of each line, with its `<eos>`."""

    def totals(batch: list[str]) -> np.ndarray:
        sequences = model.encode_lines(batch)
        return np.add.reduceat(model.logprobs(sequences), sequences.starts, dtype=float)

    with ThreadPoolExecutor(model.threads) as pool:
        run = pool.map if model.threads > 1 else map
        return np.concatenate([np.empty(0), *run(totals, in_batches(lines))])


def score_lines(model: Model, lines: Iterable[str], state: State) -> Iterator[Score]:
    """A score for every line, each read from the start or as a continuation of `state`."""
    return itertools.chain.from_iterable(map(_LineScorer(model, state).score, in_batches(lines)))


def score_documents(model: Model, batches: Iterable[list[str]], state: State) -> Iterator[Score]:
    """A score for every text, which for one of several lines is the sum of theirs.

    A batch is answered in full before the next is asked for.
    """
    scorer = _LineScorer(model, state)
    for texts in itertools.chain.from_iterable(map(in_batches, batches)):
        groups = [[line for line in text.split("\n") if line.strip()] or [""] for text in texts]
        scores = scorer.score(list(itertools.chain.from_iterable(groups)))
        for text, lines in zip(texts, groups, strict=True):
            parts = list(itertools.islice(scores, len(lines)))
            if len(parts) == 1:
                yield parts[0]._replace(text=text)
                continue
            tokens = [token for part in parts for token in part.tokens]
            logprobs = [logprob for part in parts for logprob in part.token_logprobs]
            yield _score(text, tokens, logprobs, [word for part in parts for word in part.oov])


class _LineScorer:
    """Scores batches of lines. If most of a batch is unknown, it says why, but only once."""

    def __init__(self, model: Model, state: State) -> None:
        self.model, self.state, self.explained = model, state, False

    def score(self, lines: list[str]) -> Iterator[Score]:
        model, sequences = self.model, self.model.encode_lines(lines)
        self.explained = self.explained or explain_unknown(model, lines, sequences)
        states = None if self.state is model.start() else [self.state] * len(lines)
        logprobs = model.logprobs(sequences, states).tolist()
        words, ends = model.vocab.decode(sequences.ids.tolist()), sequences.ends.tolist()
        for line, start, end in zip(lines, [0, *ends], ends, strict=False):
            tokens = words[start:end]
            oov = _unknown_words(model, line) if UNK in tokens else []
            if oov:
                names = iter(oov)
                tokens = [next(names) if token == UNK else token for token in tokens]
            yield _score(line, tokens, logprobs[start:end], oov)


def _score(text: str, tokens: list[str], logprobs: list[float], oov: list[str]) -> Score:
    logprob = sum(logprobs)
    characters = min(count_characters(text), sum(map(token_width, tokens)))
    bits = bits_per_character(logprob, sum(map(spelled_bytes, oov)), characters)
    return Score(text, logprob, perplexity(logprob, len(tokens)), tokens, logprobs, oov, bits)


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
    tokens = oov = characters = spelled = first = first_five = 0
    known_logprob = unknown_logprob = 0.0
    state, explained = model.start(), False
    for batch in in_batches(filter(str.strip, lines)):
        sequences = model.encode_lines(batch)
        if (sequences.lengths == 1).any():  # lines that held only markers or dropped characters
            batch = list(itertools.compress(batch, sequences.lengths > 1))
            sequences = model.encode_lines(batch)
        if not batch:
            continue
        explained = explained or explain_unknown(model, batch, sequences)
        unknown = sequences.ids == model.vocab.unk
        for line, ids in zip(batch, sequences.split(), strict=True):
            characters += count_characters(line)
            if model.vocab.unk in ids:
                spelled += sum(map(spelled_bytes, _unknown_words(model, line)))
        if stream:
            logprobs, places, state = ranked(model, Sequences.of([sequences.ids]), [state])
        else:
            logprobs, places, _ = ranked(model, sequences)
        tokens, oov = tokens + len(unknown), oov + int(unknown.sum())
        known_logprob += logprobs[~unknown].sum(dtype=float)
        unknown_logprob += logprobs[unknown].sum(dtype=float)
        first += int((places[~unknown] == 1).sum())
        first_five += int((places[~unknown] <= 5).sum())
    if not tokens:
        raise UserError("there are no words to score; give a file with text in it")
    total = known_logprob + unknown_logprob
    bits = bits_per_character(float(total), spelled, characters)
    without_oov = perplexity(known_logprob, tokens - oov)
    accuracy = first / tokens, first_five / tokens
    return Evaluation(perplexity(total, tokens), tokens, oov, without_oov, *accuracy, bits)

"""Beam search over a batch of utterances: runs the kernels, and calls the language model."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from nextword.decoding.ctc import kernels
from nextword.decoding.ctc.labels import Alphabet
from nextword.text.tokenizers import pattern

History = Any  # a scorer's record of the words so far. Its `score` is added to the acoustic one
MAX_HISTORIES = 50_000  # before those that have left the beams are dropped


class Scorer(Protocol):
    """What the search needs of a language model."""

    def start(self) -> History:
        """The history of no words."""

    def extend(self, histories: Sequence[History], words: Sequence[str]) -> list[History]:
        """Each history with its word added."""

    def finish(self, histories: Sequence[History]) -> list[History]:
        """Each history with the end of its sentence scored."""


class Word(NamedTuple):
    """A word, a Chinese character or a punctuation mark, heard in frames[start:end]."""

    word: str
    start: int
    end: int


class Prefix(NamedTuple):
    """A prefix in the beam."""

    history: History
    acoustic: float
    step: int  # for `Search.align`


@functools.lru_cache(1 << 16)
def script_of(text: str) -> int:
    """How a label or word joins its neighbours. Apostrophes and hyphens count as letters."""
    if pattern(r"[\p{P}--['’\-]]+").fullmatch(text):
        return kernels.PUNCTUATION
    if pattern(r"[\p{Han}\p{Hiragana}\p{Katakana}ー]").match(text):
        return kernels.UNSPACED
    return kernels.LETTERS


def label_table(alphabet: Alphabet) -> np.ndarray:
    """The alphabet in the kernels' form."""
    rows = []
    for text in alphabet.texts:
        letters, multiplier, addend = text.strip(), 1, 0
        for letter in letters:
            multiplier = multiplier * kernels.HASH_BASE % 2**64
            addend = (addend * kernels.HASH_BASE + ord(letter)) % 2**64
        rows.append((multiplier, addend, len(letters), script_of(letters), text.startswith(" ")))
    return np.array(rows, kernels.LABEL)


def lookahead_table(words: Sequence[str], probs: np.ndarray, boosts: np.ndarray) -> np.ndarray:
    """The look-ahead for words that have these unigram probabilities and hotword boosts."""
    text = "".join(word + " " for word in words)
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    table = np.zeros(1 << int(1.2 * len(codes) + 1).bit_length(), kernels.ENTRY)
    kernels.fill_lookahead(table, codes, probs, boosts)
    return table


class SearchSpace(NamedTuple):
    """All that searches with the same model and settings share."""

    alphabet: Alphabet
    labels: np.ndarray
    lookahead: np.ndarray
    scoring: kernels.Scoring
    beam_size: int
    scorer: Scorer


class Search:
    """The beams of `count` utterances, which advance side by side."""

    def __init__(self, space: SearchSpace, count: int) -> None:
        self.space = space
        self.beams = np.zeros((count, space.beam_size), kernels.PREFIX)
        self.beams["nonblank"][:, 0], self.beams["step"][:, 0] = -np.inf, -1
        self.cursors = np.zeros(count, kernels.CURSOR)
        self.cursors["size"] = 1
        self.pool = np.empty(space.beam_size * 2 * (kernels.MAX_LABELS + 1), kernels.PREFIX)
        self.steps, self.used = np.empty(self.beams.size * 8, kernels.STEP), 0
        self.histories = {0: space.scorer.start()}
        self.numbers = itertools.count(1)
        self.successors: dict[tuple[int, int], int] = {}  # by history's number and word's hash
        self.spellings: dict[int, str] = {}  # by hash
        self.shown: dict[int, str] = {}  # the words of the last partial text, by their last step

    def feed(self, logprobs: Sequence[np.ndarray]) -> None:
        """Search on through some more frames of each utterance."""
        frames, lengths = np.concatenate(logprobs), [len(own) for own in logprobs]
        self.cursors["end"] = np.cumsum(lengths)
        self.cursors["row"] = self.cursors["end"] - lengths
        fixed = self.pool, self.space.labels, self.space.lookahead, self.space.scoring
        while True:
            if len(self.steps) < self.used + self.beams.size:
                self.steps = np.concatenate([self.steps, np.empty_like(self.steps)])
            waiting, self.used = kernels.advance(
                frames, self.cursors, self.beams, self.steps, self.used, *fixed
            )
            if len(waiting):
                self._score_ended_words(waiting)
            elif (self.cursors["row"] == self.cursors["end"]).all():
                return

    def finish(self) -> None:
        """End the words in progress, by a last frame that is certainly a space."""
        frame = np.full((1, len(self.space.labels)), -np.inf, np.float32)
        frame[0, kernels.SPACE] = 0
        self.feed([frame] * len(self.beams))

    def prefixes(self, utterance: int) -> list[Prefix]:
        """The utterance's beam, best first."""
        beam = self.beams[utterance, : self.cursors["size"][utterance]]
        beam = beam[np.argsort(-(beam["acoustic"] + beam["fused"] + beam["lookahead"]))]
        rows = beam[["history", "acoustic", "step"]].tolist()
        return [Prefix(self.histories[number], acoustic, step) for number, acoustic, step in rows]

    def align(self, step: int) -> tuple[str, list[Word]]:
        """The text that ends at `step`, and its words with their frames."""
        words = []
        while step >= 0:
            word, step = self._word_ending_at(step)
            words.append(word)
        words.reverse()
        text = " ".join("".join(word for word, _, _ in words).split())
        return text, [Word(word.strip(), start, end) for word, start, end in words if word != " "]

    def partial_text(self, utterance: int) -> str:
        """The best text so far. It is traced back only to where it leaves the last one given."""
        step, new = self.prefixes(utterance)[0].step, []
        while step >= 0 and step not in self.shown:
            word, before = self._word_ending_at(step)
            new.append((step, word.word))
            step = before
        while self.shown and next(reversed(self.shown)) != step:
            self.shown.popitem()
        self.shown.update(reversed(new))
        return "".join(self.shown.values()).replace("  ", " ").strip()

    def _word_ending_at(self, step: int) -> tuple[Word, int]:
        """The word with any space before it, or a lone space; and the step before that."""
        text, end, action = "", 0, kernels.NOTHING
        while action != kernels.BEGINS_WORD:
            step, frame, label, action = self.steps.item(step)
            end = end or frame + 1
            if action != kernels.REPEATS_LABEL:
                text = self.space.alphabet.texts[label] + text
        return Word(text, frame, end), step

    def _score_ended_words(self, waiting: np.ndarray) -> None:
        """Replace the estimates in these prefixes by the language model's scores."""
        prefixes = self.beams.reshape(-1)
        columns = [prefixes[name][waiting].tolist() for name in ("history", "ended", "ended_step")]
        numbers, new, before, words = [], [], [], []
        for history, hash, step in zip(*columns, strict=True):
            if (number := self.successors.get((history, hash))) is None:
                number = self.successors[history, hash] = next(self.numbers)
                if hash not in self.spellings:
                    self.spellings[hash] = self._word_ending_at(step)[0].word.strip()
                new.append(number)
                before.append(self.histories[history])
                words.append(self.spellings[hash])
            numbers.append(number)
        if new:
            self.histories.update(zip(new, self.space.scorer.extend(before, words), strict=True))
        prefixes["history"][waiting] = numbers
        prefixes["fused"][waiting] = [self.histories[number].score for number in numbers]
        prefixes["ended"][waiting] = 0
        if len(self.histories) > MAX_HISTORIES + self.beams.size:
            in_beam = np.arange(self.space.beam_size) < self.cursors["size"][:, None]
            live = self.beams["history"][in_beam].tolist()
            self.histories = {number: self.histories[number] for number in live}
            self.successors, self.spellings = {}, {}

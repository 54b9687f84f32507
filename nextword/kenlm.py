"""KenLM's Python module over any of our models: `from nextword import kenlm`. Scores are log10."""

import dataclasses
import enum
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nextword.counts.trie import LN10
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.counts import CountModel
from nextword.store.load import open_model
from nextword.tasks.score import line_logprobs
from nextword.text.tokenizers import BOS

UNBOUNDED = 64  # the `order` of a model that has none, since callers size histories by it
ASCII_SPACE = re.compile(r"[ \t-\r]")


class LoadMethod(enum.IntEnum):
    LAZY, POPULATE_OR_LAZY, POPULATE_OR_READ, READ, PARALLEL_READ = range(5)


class ARPALoadComplain(enum.IntEnum):
    ALL, EXPENSIVE, NONE = range(3)


@dataclasses.dataclass(slots=True)
class Config:
    """KenLM's options for loading. None of them changes a score, and none has an effect here."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


@dataclasses.dataclass(order=True, unsafe_hash=True, slots=True)
class State:
    """Filled in by the model. Two states are equal if every continuation scores the same."""

    key: tuple[int, ...] = ()  # the ids of the context that matters
    value: Any = dataclasses.field(default=None, compare=False)  # the model's; None for no context


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


class Model:
    """A saved model of any kind, or an ARPA file."""

    def __init__(self, path: str | bytes | os.PathLike, config: Config | None = None) -> None:
        self.path = os.fsencode(os.path.abspath(path))
        try:
            self.core = open_model(os.fsdecode(path))
        except UserError as error:
            raise OSError(str(error)) from None
        self._counts = self.core if isinstance(self.core, CountModel) else None
        self.order = self._counts.order if self._counts else UNBOUNDED
        self._begin, self._null = State(), State()
        self._write(self._begin, self.core.start(), ())
        self._known: dict[str, list[int]] = {}  # the ids of pieces that are words of the vocabulary
        self._has_scored = False
        self._compiled: dict[tuple[bool, bool], Callable[[bytes], float]] = {}

    def __contains__(self, word: str | bytes) -> bool:
        return self.core.vocab.unk not in self._word_ids(word)

    def __reduce__(self) -> tuple:
        return Model, (self.path,)

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        """The log10 probability of a sentence, with or without <s> before it and </s> after."""
        if scorer := self._compiled.get((bos, eos)):
            line = sentence if isinstance(sentence, str) else _text(sentence)
            total = scorer(f"{line}\n".encode("utf-8", "surrogatepass"))
            if total == total:  # it is not NaN
                return total
        elif self._has_scored and self._counts and self.core.tokenizer.plain:
            from nextword.counts.scanning import sentence_scorer  # a lone call skips Numba's start

            words = self._counts.word_table, self.core.vocab
            self._compiled[bos, eos] = sentence_scorer(self._counts.trie, *words, bos, bool(eos))
        self._has_scored = True
        logprobs, _ = self._score(self._begin if bos else self._null, self._ids(sentence, eos))
        return sum(logprobs.tolist()) / LN10

    def score_lines(self, sentences: Iterable[str]) -> np.ndarray:
        """Not in KenLM: the scores of many sentences, faster than one at a time."""
        return line_logprobs(self.core, sentences) / LN10

    def perplexity(self, sentence: str | bytes) -> float:
        return 10 ** (-self.score(sentence) / len(self._ids(sentence, eos=True)))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        """For each token: its log10 probability, its n-gram's length and whether it is unknown."""
        ids = self._ids(sentence, eos)
        logprobs, lengths = self._score(self._begin if bos else self._null, ids)
        for id, logprob, length in zip(ids, logprobs.tolist(), lengths.tolist(), strict=True):
            yield logprob / LN10, length, id == self.core.vocab.unk

    def BeginSentenceWrite(self, state: State) -> None:
        state.key, state.value = self._begin.key, self._begin.value

    def NullContextWrite(self, state: State) -> None:
        """Only count models know of text with no context; to others it is a sentence's start."""
        state.key, state.value = (), None

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        ids = self._word_ids(word)
        logprobs, lengths = self._score(in_state, ids)
        if self._counts:
            after = (*self._value(in_state), *ids)[len(ids) :]
        else:
            [after] = self.core.advance([self._value(in_state)], [ids])
        self._write(out_state, after, (*in_state.key, *ids))
        oov = self.core.vocab.unk in ids
        return FullScoreReturn(sum(logprobs.tolist()) / LN10, int(lengths[-1]), oov)

    def _write(self, state: State, value: Any, history: tuple[int, ...]) -> None:
        state.key = self._counts.needed_context(value) if self._counts else history
        state.value = value

    def _value(self, state: State) -> Any:
        if state.value is not None:
            return state.value
        return self._counts.no_context if self._counts else self.core.start()

    def _word_ids(self, word: str | bytes) -> list[int]:
        """As in KenLM, what is not exactly one word is unknown."""
        ids = [] if ASCII_SPACE.search(_text(word)) else self._ids(word)
        return ids or [self.core.vocab.unk]

    def _ids(self, text: str | bytes, eos: bool = False) -> list[int]:
        pieces = self.core.tokenizer.pieces(_text(text).replace("\n", " "))
        ids = [id for piece in pieces for id in self._known.get(piece) or self._piece_ids(piece)]
        return [*ids, self.core.vocab.eos] if eos else ids

    def _piece_ids(self, piece: str) -> list[int]:
        if piece == BOS:
            return [self._counts.bos] if self._counts else []
        ids = list(map(self.core.vocab.lookup, self.core.tokenizer.piece_tokens(piece)))
        if piece in self.core.vocab.ids:
            self._known[piece] = ids
        return ids

    def _score(self, state: State, ids: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Natural log-probabilities, and the lengths of the n-grams that gave them."""
        sequence = Sequences(np.array(ids, np.int32), np.array([len(ids)], np.int64))
        if self._counts:
            return self._counts.look_up(sequence, [self._value(state)], like_kenlm=True)
        return self.core.logprobs(sequence, [self._value(state)]), np.zeros(len(ids), np.uint8)


def _text(text: str | bytes) -> str:
    return text.decode(errors="surrogateescape") if isinstance(text, bytes) else text


LanguageModel = Model

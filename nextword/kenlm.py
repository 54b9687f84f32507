"""KenLM's Python calls over any of our models: `from nextword import kenlm`. Scores are log10."""

import os
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from nextword.counts import queries
from nextword.counts.scanning import LN10
from nextword.errors import UserError
from nextword.models.base import Sequences
from nextword.models.counts import CountModel
from nextword.store.load import open_model
from nextword.tasks.score import line_logprobs

UNBOUNDED = 64  # the `order` of a model that has none, since callers size histories by it


class State:
    """Filled in by the model. Two states are equal if every continuation scores the same."""

    __slots__ = ("key", "value")

    def __init__(self) -> None:
        self.value: Any = None  # no context
        self.key: Hashable = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class FullScoreReturn(NamedTuple):
    log_prob: float
    ngram_length: int
    oov: bool


class Model:
    def __init__(self, path: str | bytes | os.PathLike, config: object = None) -> None:
        self.path = os.fsencode(os.path.abspath(path))
        try:
            self.core = open_model(os.fsdecode(path))
        except UserError as error:
            raise OSError(str(error)) from None
        self._counts = self.core if isinstance(self.core, CountModel) else None
        self.order = self._counts.order if self._counts else UNBOUNDED
        self._begin, self._null = State(), State()
        self.BeginSentenceWrite(self._begin)
        self._known: dict[str, int] = {}  # pieces already met; only the vocabulary's are kept

    def __contains__(self, word: str | bytes) -> bool:
        ids = self._ids(word)
        return bool(ids) and self.core.vocab.unk not in ids

    def __reduce__(self) -> tuple:
        return Model, (self.path,)

    def score(self, sentence: str | bytes, bos: bool = True, eos: bool = True) -> float:
        logprobs, _ = self._score(self._begin if bos else self._null, self._ids(sentence, eos))
        return sum(logprobs.tolist()) / LN10

    def score_lines(self, sentences: Iterable[str]) -> np.ndarray:
        """Not in KenLM: the scores of many sentences, far sooner than one at a time."""
        return line_logprobs(self.core, sentences) / LN10

    def perplexity(self, sentence: str | bytes) -> float:
        return 10 ** (-self.score(sentence) / len(self._ids(sentence, True)))

    def full_scores(
        self, sentence: str | bytes, bos: bool = True, eos: bool = True
    ) -> Iterator[tuple[float, int, bool]]:
        ids = self._ids(sentence, eos)
        logprobs, lengths = self._score(self._begin if bos else self._null, ids)
        for id, logprob, length in zip(ids, logprobs.tolist(), lengths.tolist(), strict=True):
            yield logprob / LN10, length, id == self.core.vocab.unk

    def BeginSentenceWrite(self, state: State) -> None:
        state.value = self.core.start()
        state.key = state.value if self._counts else ()

    def NullContextWrite(self, state: State) -> None:
        """Only count models know of text with no context; to others it is a sentence's start."""
        state.value, state.key = None, ()

    def BaseScore(self, in_state: State, word: str, out_state: State) -> float:
        return self.BaseFullScore(in_state, word, out_state).log_prob

    def BaseFullScore(self, in_state: State, word: str, out_state: State) -> FullScoreReturn:
        ids = self._ids(word) or [self.core.vocab.unk]
        logprobs, lengths = self._score(in_state, ids)
        if self._counts:
            context = (*(in_state.value or self._counts.nothing), *ids)[len(ids) :]
            out_state.value, out_state.key = context, context[-int(lengths[-1]) :]
        else:
            [out_state.value] = self.core.advance([in_state.value or self.core.start()], [ids])
            out_state.key = (in_state.key, *ids)
        oov = self.core.vocab.unk in ids
        return FullScoreReturn(sum(logprobs.tolist()) / LN10, int(lengths[-1]), oov)

    def _ids(self, text: str | bytes, eos: bool = False) -> list[int]:
        if isinstance(text, bytes):
            text = text.decode(errors="surrogateescape")
        pieces = self.core.tokenizer.pieces(text.replace("\n", " "))
        ids = [self._known.get(piece) or self._id(piece) for piece in pieces]
        if -1 in ids:
            ids = [id for id in ids if id >= 0]
        return [*ids, self.core.vocab.eos] if eos else ids

    def _id(self, piece: str) -> int:
        if piece == "<s>":
            return self._counts.bos if self._counts else -1
        token = self.core.tokenizer.normalise(piece)
        if token == piece and token in self.core.vocab.ids:
            self._known[piece] = self.core.vocab.ids[token]
        return self.core.vocab.lookup(token) if token else -1

    def _score(self, state: State, ids: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Natural log-probabilities, and the lengths of the n-grams that gave them."""
        array, ends = np.array(ids, np.int32), np.array([len(ids)])
        if self._counts:  # here, as in KenLM, </s> does not begin a new sentence
            context = np.array([state.value or self._counts.nothing], np.int32)
            return queries.score(*self._counts.trie[:4], context, array, ends, -1, 0)
        logprobs = self.core.logprobs(Sequences(array, ends), [state.value or self.core.start()])
        return logprobs, np.zeros(len(ids), np.uint8)


LanguageModel = Model

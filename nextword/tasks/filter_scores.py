"""The score that `filter` ranks documents by, as each of its workers computes it."""

import threading
import uuid
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.models.base import Model, Sequences
from nextword.store.load import open_model
from nextword.tasks.score import (
    BITS_PER_BYTE,
    bits_per_character,
    count_characters,
    spelled_bytes,
    token_width,
)
from nextword.text.bulk import BulkEncoder
from nextword.text.documents import Unwrap
from nextword.text.documents.wrapping import Unwrapper
from nextword.text.repetition import repeated_shares
from nextword.text.vocab import Vocab

TOKENS_AT_ONCE = 1 << 15  # so that a count model's working arrays stay in the processor's cache
CHUNKS, MAX_TYPES = 1 << 19, 500_000  # what a worker remembers of the text
GIBBERISH = (4, 5)  # bits a byte: prose has 1 to 3. Between these, --against fades out
REPETITIVE = (0.75, 1)  # shares of repeated text; between these, a penalty fades in


class Job(NamedTuple):
    """All that a worker needs to score texts."""

    models: tuple[Path, ...]  # the model, and then the one to compare it against, if any
    unwrap: Unwrap
    id: uuid.UUID  # so that a worker which outlives a job opens the models again


class TokenTypes(dict[str, int]):
    """Numbers each distinct token, in or out of the vocabulary, and keeps a row about it."""

    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab
        self.rows = array("i")  # its id, the bytes that spell it if unknown, its width

    def __missing__(self, token: str) -> int:
        spelled = 0 if token in self.vocab.ids else spelled_bytes(token)
        self.rows.extend((self.vocab.lookup(token), spelled, token_width(token)))
        self[token] = number = len(self)
        return number


class DocumentScorer:
    """Bits per character under one model, for many texts at once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._reset()

    def _reset(self) -> None:
        self.types = TokenTypes(self.model.vocab)
        self.encoder = BulkEncoder(self.model.tokenizer, self.types.__getitem__, CHUNKS)

    def score(self, texts: list[str], characters: np.ndarray) -> np.ndarray:
        """Each text's bits per character, or infinity if it has no words."""
        if len(self.types) > MAX_TYPES:
            self._reset()
        types, ends = self.encoder.encode([text + "\n" for text in texts])
        rows = np.frombuffer(self.types.rows, np.int32).reshape(-1, 3).take(types, axis=0)
        logprobs = self._logprobs(np.ascontiguousarray(rows[:, 0]))

        sizes = np.diff(ends, prepend=0)
        bits, some = np.full(len(texts), np.inf), sizes > 0
        starts = (ends - sizes)[some]
        logprob = np.add.reduceat(logprobs, starts, dtype=float)
        spelled, width = (np.add.reduceat(rows[:, n], starts, dtype=float) for n in (1, 2))
        read = np.minimum(characters[some], width)
        bits[some] = bits_per_character(logprob, spelled, read)
        return bits

    def _logprobs(self, ids: np.ndarray) -> np.ndarray:
        eos = self.model.vocab.eos
        ends = np.flatnonzero(ids == eos) + 1
        cuts = np.unique(
            ends[ends.searchsorted(np.arange(TOKENS_AT_ONCE, len(ids), TOKENS_AT_ONCE))]
        )
        parts = (Sequences.sentences(part, eos) for part in np.split(ids, cuts) if len(part))
        return np.concatenate([np.empty(0, np.float32), *map(self.model.logprobs, parts)])


_worker = threading.local()


def score_texts(job: Job, texts: list[str]) -> tuple[np.ndarray, int]:
    """A worker's task: the score of each text, and how many wrapped lines were rejoined."""
    if getattr(_worker, "job", None) != job:
        _worker.scorers, _worker.job = (
            [DocumentScorer(open_model(path)) for path in job.models],
            job,
        )
    unwrapper = Unwrapper(job.unwrap)
    texts = unwrapper.unwrap(texts, separately=True)
    characters = np.array([count_characters(text) for text in texts])
    encoded = [text.encode() for text in texts]
    scores = _worker.scorers[0].score(texts, characters)
    # A row of dashes, or one phrase over and over, is cheap under any model that has seen it.
    repetitive = np.interp(repeated_shares(encoded), REPETITIVE, (0, 1))
    for against in _worker.scorers[1:]:
        # Gibberish is costly under both models, and the difference could then rank it first.
        sizes = np.array([(len(b) + 1) / (len(t) + 1) for b, t in zip(encoded, texts, strict=True)])
        credit = np.interp(scores / sizes, GIBBERISH, (1, 0)) * (1 - repetitive)
        with np.errstate(invalid="ignore"):
            scores -= credit * against.score(texts, characters)
    scores += BITS_PER_BYTE * repetitive
    return np.where(np.isfinite(scores), scores, np.inf), unwrapper.joined

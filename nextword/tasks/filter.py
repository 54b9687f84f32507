"""Keep the documents that are most like a model's text. See docs/scoring.md.

The input is read twice: once to score it, in parallel, and once to write what is kept. Between
the two, only the scores are in memory.
"""

import functools
import itertools
import math
import os
import threading
import uuid
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.cluster import Workers
from nextword.models.base import Model, Sequences
from nextword.store.load import open_model
from nextword.tasks.score import (
    BITS_PER_BYTE,
    bits_per_character,
    count_characters,
    spelled_bytes,
    token_width,
)
from nextword.text import reading
from nextword.text.bulk import BulkEncoder
from nextword.text.documents import Document, Reader, Source, Unwrap
from nextword.text.documents.wrapping import Unwrapper
from nextword.text.documents.writing import with_field
from nextword.text.repetition import repeated_shares
from nextword.text.vocab import Vocab

FIELD = "bits_per_character"
EXCERPTS, EXCERPT = 10, 100_000  # a longer document is scored on so many excerpts of this length
MIN_TASK, MAX_TASK, TASKS_PER_SLOT = 1 << 14, 1 << 20, 8  # characters in a task; tasks to aim for
TOKENS_AT_ONCE = 1 << 15  # so that a count model's working arrays stay in the processor's cache
CHUNKS, MAX_TYPES = 1 << 19, 500_000  # what a worker remembers of the text
GIBBERISH = (4, 5)  # bits a byte: prose has 1 to 3. Between these, --against fades out
REPETITIVE = (0.75, 1)  # shares of repeated text; between these, a penalty fades in
HISTOGRAM_BINS, EXAMPLES, EXAMPLE_LENGTH = 12, 3, 100


class Job(NamedTuple):
    """All that a worker needs to score texts."""

    models: tuple[Path, ...]  # the model, and then the one to compare it against, if any
    unwrap: Unwrap
    id: uuid.UUID  # so that a worker which outlives a job opens the models again


class Types(dict[str, int]):
    """Numbers each distinct token, in or out of the vocabulary, and keeps three facts about it."""

    def __init__(self, vocab: Vocab) -> None:
        self.vocab = vocab
        self.facts = array("i")  # rows of: its id, the bytes that spell it if unknown, its width

    def __missing__(self, token: str) -> int:
        spelled = 0 if token in self.vocab.ids else spelled_bytes(token)
        self.facts.extend((self.vocab.lookup(token), spelled, token_width(token)))
        self[token] = number = len(self)
        return number


class Scorer:
    """Bits per character under one model, for many texts at once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._forget()

    def _forget(self) -> None:
        self.types = Types(self.model.vocab)
        self.encoder = BulkEncoder(self.model.tokenizer, self.types.__getitem__, CHUNKS)

    def score(self, texts: list[str], characters: np.ndarray) -> np.ndarray:
        """Each text's bits per character, or infinity if it has no words."""
        if len(self.types) > MAX_TYPES:
            self._forget()
        types, ends = self.encoder.encode([text + "\n" for text in texts])
        facts = np.frombuffer(self.types.facts, np.int32).reshape(-1, 3).take(types, axis=0)
        logprobs = self._logprobs(np.ascontiguousarray(facts[:, 0]))

        sizes = np.diff(ends, prepend=0)
        bits, some = np.full(len(texts), np.inf), sizes > 0
        starts = (ends - sizes)[some]
        logprob = np.add.reduceat(logprobs, starts, dtype=float)
        spelled, width = (np.add.reduceat(facts[:, n], starts, dtype=float) for n in (1, 2))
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
        _worker.scorers, _worker.job = [Scorer(open_model(path)) for path in job.models], job
    unwrapper = Unwrapper(job.unwrap)
    texts = unwrapper.unwrap(texts, separately=True)
    characters = np.array([count_characters(text) for text in texts])
    encoded = [text.encode() for text in texts]
    scores = _worker.scorers[0].score(texts, characters)
    # A row of dashes, or one phrase over and over, is cheap under any model that has seen it.
    repetitive = np.interp(repeated_shares(encoded), REPETITIVE, (0, 1))
    for against in _worker.scorers[1:]:
        # Gibberish is dear under both models, and the difference could then rank it first.
        sizes = np.array([(len(b) + 1) / (len(t) + 1) for b, t in zip(encoded, texts, strict=True)])
        credit = np.interp(scores / sizes, GIBBERISH, (1, 0)) * (1 - repetitive)
        with np.errstate(invalid="ignore"):
            scores -= credit * against.score(texts, characters)
    scores += BITS_PER_BYTE * repetitive
    return np.where(np.isfinite(scores), scores, np.inf), unwrapper.joined


class Pool:
    """The documents of some files, given by name and path, which can be read many times."""

    def __init__(self, paths: dict[str, str], named: Iterable[str], reader: Reader) -> None:
        self.paths, self.named, self.reader = paths, set(named), reader
        self.size = sum(map(os.path.getsize, paths.values()))
        self.formats: dict[str, str] = {}  # of each file that has been read

    def batches(self, reader: Reader | None = None) -> Iterator[list[Document]]:
        """Records; else a file's paragraphs or lines; but a page, or a folder's note, is one."""
        reader = reader or self.reader.without_notes()
        for name, path in self.paths.items():
            source = reader.open(name, path)
            self.formats[name] = source.format
            is_note = name not in self.named and os.path.getsize(path) < reading.BLOCK
            if source.has_records:
                yield from reader.if_prose(source.records(), name, alone=len(self.paths) == 1)
            elif source.format == "text" and not is_note:
                yield from _paragraphs(source)
            else:
                text = "".join(source.prose()).strip()
                yield [Document(text, {"file": name, "text": text})]

    def score(self, models: list[Path], workers: Workers) -> Iterator[np.ndarray]:
        """The score of every document, in order, a batch at a time. Lower is more alike."""
        job = Job(tuple(path.absolute() for path in models), self.reader.unwrap, uuid.uuid4())
        size = min(max(self.size // (TASKS_PER_SLOT * workers.slots), MIN_TASK), MAX_TASK)
        tasks = _tasks(self.batches(self.reader), size)
        for scores, rejoined in workers.map(functools.partial(score_texts, job), tasks):
            if rejoined:
                self.reader.rejoined["the copy that is scored"] += rejoined
            yield scores

    def kept(self, selection: "Selection") -> Iterator[list[Document]]:
        """The documents that `selection` keeps, each with its score. Also collects its examples."""
        start = 0
        for batch in self.batches():
            end = start + len(batch)
            for index in selection.examples:
                if start <= index < end:
                    selection.examples[index] = _opening(batch[index - start].text)
            documents = itertools.compress(batch, selection.keep[start:end].tolist())
            scores = selection.scores[start:end][selection.keep[start:end]].tolist()
            yield [
                with_field(d, FIELD, round(s, 6)) for d, s in zip(documents, scores, strict=True)
            ]
            start = end


def _paragraphs(source: Source) -> Iterator[list[Document]]:
    for lines in reading.split_lines(source.prose(), source.name, limit=math.inf):
        yield [Document(line) for line in lines if line.strip()]


def _tasks(batches: Iterable[list[Document]], size: int) -> Iterator[list[str]]:
    texts, filled = [], 0
    for document in itertools.chain.from_iterable(batches):
        text = document.text
        if len(text) > EXCERPTS * EXCERPT:
            starts = np.linspace(0, len(text) - EXCERPT, EXCERPTS).astype(int)
            text = "\n".join(text[start : start + EXCERPT] for start in starts)
        texts.append(text)
        filled += len(text) + 1
        if filled >= size:
            yield texts
            texts, filled = [], 0
    if texts:
        yield texts


def _opening(text: str) -> str:
    """The start of a text, on one line, and safe to print on a terminal."""
    line = " ".join(text[: 10 * EXAMPLE_LENGTH].split())[:EXAMPLE_LENGTH]
    return "".join(character if character.isprintable() else "\ufffd" for character in line)


class Selection:
    """The best `share` of the documents, or those of at most `max_bits`. Ties go to the earlier."""

    def __init__(self, scores: np.ndarray, share: float | None, max_bits: float | None) -> None:
        self.scores, order = scores, np.argsort(scores, kind="stable")
        self.scored = int(np.isfinite(scores).sum())
        if share is not None:
            self.count = min(round(share * len(scores)), self.scored)
        else:
            self.count = min(int((scores <= max_bits).sum()), self.scored)
        self.keep = np.zeros(len(scores), bool)
        self.keep[order[: self.count]] = True
        near_cut = order[max(self.count - EXAMPLES, 0) : min(self.count + EXAMPLES, self.scored)]
        self.examples = dict.fromkeys(near_cut.tolist(), "")

    def summary(self) -> dict:
        """What `filter --json` prints."""
        return {
            "documents": len(self.scores),
            "kept": self.count,
            "unscored": len(self.scores) - self.scored,
            "cut": float(self.scores[self.keep].max()) if self.count else None,
            "histogram": self._histogram(),
            "examples": [
                {FIELD: float(self.scores[index]), "kept": bool(self.keep[index]), "text": text}
                for index, text in self.examples.items()
            ],
        }

    def _histogram(self) -> list[dict]:
        """Even bins over the middle of the scores. The outer two take in the tails."""
        scores = self.scores[np.isfinite(self.scores)]
        if not len(scores):
            return []
        low, high = np.percentile(scores, [1, 95])
        inner = np.linspace(low, high, HISTOGRAM_BINS - 1)
        edges = np.unique([scores.min(), *inner, np.nextafter(scores.max(), np.inf)])
        everyone, kept = (np.histogram(s, edges)[0] for s in (scores, self.scores[self.keep]))
        bins = zip(
            edges.tolist(), edges[1:].tolist(), everyone.tolist(), kept.tolist(), strict=False
        )
        return [dict(zip(("from", "to", "documents", "kept"), row, strict=True)) for row in bins]

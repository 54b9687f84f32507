"""Keep the documents that are most like a model's text. See docs/scoring.md.

The input is read twice: once to score it, in parallel, and once to write what is kept. Between
the two, only the scores are in memory.
"""

import functools
import itertools
import math
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nextword.cluster import Workers
from nextword.tasks.batching import batched
from nextword.tasks.filter_scores import Job, score_texts
from nextword.text import reading
from nextword.text.documents import Document, Reader, Source
from nextword.text.documents.writing import with_field

FIELD = "bits_per_character"
EXCERPTS, EXCERPT = 10, 100_000  # a longer document is scored on so many excerpts of this length
MIN_TASK, MAX_TASK, TASKS_PER_SLOT = 1 << 14, 1 << 20, 8  # characters in a task; tasks to aim for
HISTOGRAM_BINS, EXAMPLES, EXAMPLE_LENGTH = 12, 3, 100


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
        texts = (_excerpts(own.text) for batch in self.batches(self.reader) for own in batch)
        tasks = batched(texts, size, lambda text: len(text) + 1)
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


def _excerpts(text: str) -> str:
    if len(text) <= EXCERPTS * EXCERPT:
        return text
    starts = np.linspace(0, len(text) - EXCERPT, EXCERPTS).astype(int)
    return "\n".join(text[start : start + EXCERPT] for start in starts)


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

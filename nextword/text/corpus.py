"""The forms in which text reaches a trainer."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nextword.resources import release_pages
from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab

CHUNK = 1 << 21  # tokens handled at once, to bound memory


def chunks(ids: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each offset and the slice there. A memory-mapped array gives its pages back as it goes."""
    for offset in range(0, len(ids), CHUNK):
        yield offset, ids[offset : offset + CHUNK]
        release_pages(ids)


def sentence_ends(ids: np.ndarray, eos: int) -> np.ndarray:
    """The place just after each `<eos>`."""
    return np.concatenate([np.flatnonzero(part == eos) + (at + 1) for at, part in chunks(ids)])


class Corpus(NamedTuple):
    """Each split is its sentences' ids end to end, with `<eos>` after every sentence."""

    vocab: Vocab
    tokenizer: Tokenizer
    train: np.ndarray  # memory-mapped if it is large; read it through `chunks`
    valid: np.ndarray | None
    test: np.ndarray | None
    origin: str  # a fingerprint of the training text, tokeniser, filters and vocabulary limits
    notes: tuple[str, ...] = ()  # what was chosen and what was left out

    def facts(self) -> dict[str, int]:
        """What a saved model says of its training text."""
        return {"tokens": len(self.train), "sentences": int(self.vocab.counts[self.vocab.eos])}

    def describe(self) -> str:
        """The notes, then the size of each split and its out-of-vocabulary rate."""
        vocab, lines = self.vocab, list(self.notes)
        splits = {"Training": self.train, "Validation": self.valid, "Test": self.test}
        for name, ids in splits.items():
            if ids is not None:
                counts = vocab.counts if ids is self.train else np.bincount(ids, None, len(vocab))
                lines.append(
                    f"{name} text: {counts[vocab.eos]:,} sentences, {len(ids):,} tokens, "
                    f"{counts[vocab.unk] / len(ids):.1%} unknown"
                )
        return "\n".join(lines)


class Batch(NamedTuple):
    """What one training step reads."""

    inputs: np.ndarray  # [context words, steps, rows]
    targets: np.ndarray  # [steps, rows]
    mask: np.ndarray  # [steps, rows]: the targets that count
    reset: np.ndarray  # [rows]: those that begin from a fresh state

    def part(self, rows: slice) -> "Batch":
        """One worker's rows."""
        return Batch(*(array[..., rows] for array in self))


def row_shares(rows: int, parts: int) -> list[slice]:
    """A batch's rows, divided as evenly as they can be."""
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]


class Batches(NamedTuple):
    """The batches of every epoch (pass), any of which can be made without those before it."""

    read: Callable[[int, int], Iterator[Batch]]  # pass number, batches to skip → the rest
    per_pass: int
    counts: np.ndarray  # how often each word is a target in one sweep over the text
    carries_state: bool  # from one sentence to the next

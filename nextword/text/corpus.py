"""The forms in which text reaches a trainer."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab


class Corpus(NamedTuple):
    """Each split is its sentences' ids end to end, with `<eos>` after every sentence."""

    vocab: Vocab
    tokenizer: Tokenizer
    train: np.ndarray
    valid: np.ndarray | None
    test: np.ndarray | None
    origin: str  # a fingerprint of the training text, tokeniser, filters and vocabulary limits
    notes: tuple[str, ...] = ()  # what was chosen and what was left out

    def facts(self) -> dict[str, int]:
        """What a saved model says of its training text."""
        return {"tokens": len(self.train), "sentences": int(self.vocab.counts[self.vocab.eos])}

    def describe(self) -> str:
        vocab, lines = self.vocab, list(self.notes)
        splits = {"Training": self.train, "Validation": self.valid, "Test": self.test}
        for name, ids in splits.items():
            if ids is not None:
                sentences, unknown = (np.count_nonzero(ids == id) for id in (vocab.eos, vocab.unk))
                lines.append(
                    f"{name} text: {sentences:,} sentences, {len(ids):,} tokens, "
                    f"{unknown / len(ids):.1%} unknown"
                )
        return "\n".join(lines)


class Batch(NamedTuple):
    inputs: np.ndarray  # [context words, steps, rows]
    targets: np.ndarray  # [steps, rows]
    mask: np.ndarray  # [steps, rows]: the targets that count
    reset: np.ndarray  # [rows]: those that begin from a fresh state

    def part(self, rows: slice) -> "Batch":
        return Batch(*(array[..., rows] for array in self))


class Batches(NamedTuple):
    read: Callable[[int, int], Iterator[Batch]]  # pass number, batches to skip → the rest
    per_pass: int
    counts: np.ndarray  # how often each word is a target in one reading of the text
    carries_state: bool  # from one sentence to the next

    def between(self, first: int, last: int) -> Iterator[tuple[int, Batch]]:
        """The batch for each step in range(first, last), after its pass, counted from 1."""
        for number in range(first // self.per_pass, -(-last // self.per_pass)):
            done = max(first, number * self.per_pass)
            for batch in islice(self.read(number, done % self.per_pass), last - done):
                yield number + 1, batch

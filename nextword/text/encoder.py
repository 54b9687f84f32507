"""The one route from text to ids."""

from array import array
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from nextword.errors import UserError
from nextword.text.tokenizers import EOS, Tokenizer
from nextword.text.vocab import Vocab


class Encoder(dict[str, bytes]):
    """Text to ids, given a `lookup` from token to id.

    It maps each distinct piece of text to its ids, packed as int32. So the work done in Python
    grows with the number of distinct pieces, and the rest is one `join`.
    """

    def __init__(self, tokenizer: Tokenizer, lookup: Callable[[str], int]) -> None:
        self.tokenizer, self.lookup, self.eos = tokenizer, lookup, lookup(EOS)

    def __missing__(self, piece: str) -> bytes:
        tokens = self.tokenizer.piece_tokens(piece)
        self[piece] = packed = array("i", map(self.lookup, tokens)).tobytes()
        return packed

    def _packed(self, text: str) -> bytes:
        return b"".join(map(self.__getitem__, self.tokenizer.pieces(text)))

    def ids(self, text: str) -> np.ndarray:
        """The id of each token of `text`, as a read-only array."""
        return np.frombuffer(self._packed(text), np.int32)

    def lines(self, lines: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The ids of all lines, and where each line ends. Blank or not, it ends in one `<eos>`."""
        packed = [self._packed(line + "\n") for line in lines]
        ids = np.frombuffer(b"".join(packed), np.int32)
        ends = np.cumsum(list(map(len, packed)), dtype=np.int64) // ids.itemsize
        if np.count_nonzero(ids == self.eos) == len(lines):
            return ids.copy(), ends
        is_last = np.zeros(len(ids), bool)
        is_last[ends - 1] = True
        # A typed sentence marker counts only between two sentences.
        for neighbour in (-1, 1):
            is_eos = ids == self.eos
            keep = is_last | ~(is_eos & np.roll(is_eos, neighbour))
            ids, is_last = ids[keep], is_last[keep]
        return ids, np.flatnonzero(is_last) + 1


def empty_sentences(ids: np.ndarray, eos: int, previous: int) -> np.ndarray:
    """The place of each `<eos>` that follows another. The id before `ids` is `previous`."""
    is_eos = np.append(previous == eos, ids == eos)
    return np.flatnonzero(is_eos[1:] & is_eos[:-1])


def encode_text(name: str, blocks: Iterable[str], tokenizer: Tokenizer, vocab: Vocab) -> np.ndarray:
    """A whole held-out text. Every sentence ends in one `<eos>`, and none is empty."""
    ids = np.concatenate(
        [np.empty(0, np.int32), *map(Encoder(tokenizer, vocab.lookup).ids, blocks)]
    )
    ids = np.delete(ids, empty_sentences(ids, vocab.eos, previous=vocab.eos))
    if not len(ids):
        raise UserError(f"{name} has no words to score; give a file with text in it")
    return ids

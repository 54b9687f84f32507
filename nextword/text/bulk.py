"""Batches of documents to ids, for training and filtering."""

from collections.abc import Callable

import numpy as np

from nextword.text.encoder import Encoder, empty_sentences
from nextword.text.tokenizers import EOS, Tokenizer


class BulkEncoder:
    """Gives the ids that `Encoder` gives. With room for `chunks` of text in a cache it does so
    several times faster where the tokeniser allows, but takes half a second to load Numba."""

    def __init__(self, tokenizer: Tokenizer, lookup: Callable[[str], int], chunks: int = 0) -> None:
        self.eos = self.previous = lookup(EOS)
        self.plain, self.compiled = Encoder(tokenizer, lookup), None
        if chunks and tokenizer.splits_at_spaces:
            from nextword.text.chunks import ChunkEncoder

            self.compiled = ChunkEncoder(tokenizer, lookup, chunks)

    def encode(self, texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Sentences' ids end to end, none of them empty, and where each text ends among them.

        Each text ends in a line feed, but a lone text may be a block that the next call continues.
        """
        if self.compiled:
            ids, ends = self.compiled.encode(texts)
        elif len(texts) == 1:
            ids = self.plain.ids(texts[0])
            ends = np.array([len(ids)])
        else:
            ids, ends = self.plain.lines([text[:-1] for text in texts])
        empty = empty_sentences(ids, self.eos, self.previous)
        if len(ids):
            self.previous = ids[-1]
        return np.delete(ids, empty), ends - empty.searchsorted(ends)

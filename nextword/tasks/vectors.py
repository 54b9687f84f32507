"""Word vectors, from a neural model's embedding table."""

import functools
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nextword.console import log
from nextword.decoding.topk import largest
from nextword.errors import UserError
from nextword.store.manifest import WEIGHTS, members, open_folder
from nextword.tasks.words import Lexicon, SpelledLexicon
from nextword.text.tokenizers import Tokenizer
from nextword.text.vocab import Vocab


class Neighbour(NamedTuple):
    """A word, and its cosine similarity to the one asked about."""

    word: str
    cosine: float


class Vectors:
    """The embedding table, centred: all rows share a direction that says little but frequency."""

    def __init__(self, vocab: Vocab, tokenizer: Tokenizer, table: np.ndarray) -> None:
        self.vocab, self.table = vocab, table - table.mean(0, np.float32)
        kind = SpelledLexicon if tokenizer.open_vocabulary else Lexicon
        self.lexicon = kind(vocab, tokenizer)

    @functools.cached_property
    def _unit_vectors(self) -> tuple[list[str], np.ndarray]:
        """The words that have a token of their own, and their vectors at length 1."""
        lexicon, words = self.lexicon, list(self.lexicon.counts)
        if isinstance(lexicon, SpelledLexicon):
            spellings = {word: lexicon.spellings(word, after_word=True) for word in words}
            words = [word for word in words if spellings[word] and len(spellings[word][0]) == 1]
            vectors = self.table[[spellings[word][0][0] for word in words]]
        else:
            vectors = self.table[self.vocab.encode(words)]
        return words, vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)

    def similar(self, word: str, top: int = 10) -> list[Neighbour]:
        """The nearest words. One that is not known as typed stands for its commonest form."""
        word = word.strip()
        forms = self.lexicon.forms(word)
        if not forms:
            raise UserError(f"{word!r} is not in the model's vocabulary; try another word")
        known = word if word in forms else forms[0]
        if known != word:
            log.info("Taking %s for %s", known, word)
        ids = [self.vocab.ids[known]] if self.lexicon.closed else self.lexicon.ids(known)
        query = self.table[ids].sum(0)
        words, vectors = self._unit_vectors
        cosines = vectors @ query / (np.linalg.norm(query) + 1e-12)
        if known in words:
            cosines[words.index(known)] = -np.inf
        return [Neighbour(words[at], float(cosines[at])) for at in largest(cosines, top)]

    def write(self, stream: BinaryIO) -> None:
        """Write every token's vector in word2vec's text format."""
        words, width = self.table.shape
        stream.write(f"{words} {width}\n".encode())
        row_format = "%s" + " %.5f" * width + "\n"
        for word, row in zip(self.vocab.words, self.table, strict=True):
            stream.write((row_format % (word, *row.tolist())).encode())


def open_vectors(path: Path) -> Vectors:
    """The vectors of a neural model, or of a mixture's first neural member."""
    folders = [path] if path.is_dir() else []
    while folders:
        folder, manifest, vocab, tokenizer = open_folder(folders.pop(0))
        if WEIGHTS in manifest["files"]:
            with np.load(folder / WEIGHTS) as weights:
                return Vectors(vocab, tokenizer, weights["embedding"])
        folders[:0] = members(folder, manifest)
    raise UserError("this model has no word vectors; use one from lm_rnn.py or lm_ngram.py")

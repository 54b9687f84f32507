"""Word vectors, from a neural model's embedding table."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.store.manifest import WEIGHTS, find_model, open_folder
from nextword.tasks.predict import largest
from nextword.tasks.prompts import known_case
from nextword.text.tokenizers import make_tokenizer
from nextword.text.vocab import Vocab


class Neighbour(NamedTuple):
    word: str
    cosine: float


class Vectors:
    def __init__(self, vocab: Vocab, table: np.ndarray) -> None:
        # All rows share a direction that says little but how rare a word is.
        self.vocab, self.table = vocab, table - table.mean(0, np.float32)
        self.lengths = np.linalg.norm(self.table, axis=1) + 1e-12

    def similar(self, word: str, top: int = 10) -> list[Neighbour]:
        if not (known := known_case(self.vocab, make_tokenizer().normalise(word.strip()))):
            raise UserError(f"{word!r} is not in the model's vocabulary; try another word")
        id = self.vocab.ids[known]
        cosines = self.table @ self.table[id] / (self.lengths * self.lengths[id])
        cosines[[id, self.vocab.unk, self.vocab.eos]] = -np.inf
        return [Neighbour(self.vocab.words[n], float(cosines[n])) for n in largest(cosines, top)]

    def write(self, stream: BinaryIO) -> None:
        """In word2vec's text format."""
        words, width = self.table.shape
        stream.write(f"{words} {width}\n".encode())
        row_format = "%s" + " %.5f" * width + "\n"
        for word, row in zip(self.vocab.words, self.table, strict=True):
            stream.write((row_format % (word, *row.tolist())).encode())


def open_vectors(path: Path) -> Vectors:
    """The vectors of a neural model, or of a mixture's first neural member."""
    if path.is_dir():
        folder = find_model(path)
        owner = min((file.parent for file in folder.rglob(WEIGHTS)), default=folder)
        vocab = open_folder(owner)[2]  # checks the files, or names the one that is missing
        if (owner / WEIGHTS).exists():
            with np.load(owner / WEIGHTS) as weights:
                return Vectors(vocab, weights["embedding"])
    raise UserError("this model has no word vectors; use one from lm_rnn.py or lm_ngram.py")

"""Tokens and their ids, and the file that holds them."""

import functools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nextword.errors import UserError
from nextword.files import replacing
from nextword.text.reading import read_bytes, read_text
from nextword.text.tokenizers import EOS, UNK, make_tokenizer

HEADER = "# nextword vocabulary "
FORMAT = 1
# SentencePiece's .vocab files have a log-probability or a rank where others have a count.
ROW = re.compile(r"(?P<word>\S*)(?:\s+(?:(?P<count>\d{1,18})|-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?))?")
CSV_ROW = re.compile(r".+[,;]\d+")


class Vocab:
    """Words by id, with their counts in the training text. Always holds `<unk>` and `<eos>`."""

    def __init__(self, words: Sequence[str], counts: Sequence[int] | np.ndarray) -> None:
        self.words = list(words)
        self.counts = np.asarray(counts, np.int64)
        self.unk, self.eos = self.words.index(UNK), self.words.index(EOS)

    def __len__(self) -> int:
        return len(self.words)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def lookup(self, token: str) -> int:
        """The token's id, or that of `<unk>`."""
        return self.ids.get(token, self.unk)

    def encode(self, tokens: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self.lookup, tokens), np.int32)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.words[id] for id in ids]

    def save(self, path: Path, origin: str = "") -> None:
        """Write a header, then `word⇥count` in order of id. `origin` fingerprints the text."""
        header = json.dumps({"format": FORMAT, "words": len(self), "origin": origin})
        rows = map("{}\t{}\n".format, self.words, self.counts.tolist())
        with replacing(path) as draft:
            draft.write_bytes(
                f"{HEADER}{header}\n{''.join(rows)}".encode(errors="backslashreplace")
            )


def read_vocab(path: Path, encoding: str = "utf-8") -> tuple[Vocab, str]:
    """Read what `Vocab.save` wrote, or a list of words in `encoding`. Also returns the origin."""
    ours = next(read_bytes(str(path)), b"").startswith(HEADER.encode())
    text = "".join(read_text([str(path)], "utf-8" if ours else encoding)).strip("\n")
    header: dict[str, Any] = {"words": 1, "origin": ""}
    first, _, rest = text.partition("\n")
    if first.split()[:3] == HEADER.split():
        header, text = _read_header(path, first), "\n" + rest
        fields = rest.replace("\t", "\n").split("\n")
        words, numbers = fields[::2], fields[1::2]
        complete = len(words) == len(numbers) == header["words"] and UNK in words and EOS in words
        if complete and " " not in rest and "".join(numbers).isdecimal():
            counted = np.fromstring(" ".join(numbers), np.int64, sep=" ")
            return Vocab(words, counted), header["origin"]
    counts = dict(_read_rows(path, text))  # a list that someone else wrote or edited
    if len(counts) < header["words"]:
        raise UserError(f"{path} is empty or cut short; restore it, or delete it to build it anew")
    for special in (UNK, EOS):
        counts.setdefault(special, 0)
    return Vocab(list(counts), list(counts.values())), header["origin"]


def _read_rows(path: Path, text: str) -> Iterator[tuple[str, int]]:
    if all(map(CSV_ROW.fullmatch, text.split())) and text.strip():
        raise UserError(
            f"{path} looks like CSV; put a tab or a space between each word and its count"
        )
    normalise = make_tokenizer("space").normalise
    for number, line in enumerate(text.split("\n"), 1):
        row = ROW.fullmatch(line.strip())
        if not row:
            raise UserError(
                f"{path}, line {number}: expected a word and, optionally, its count or its score"
            )
        if word := normalise(row["word"]):
            yield word, int(row["count"] or 0)


def _read_header(path: Path, line: str) -> dict[str, Any]:
    try:
        header = json.loads(line[line.index("{") :])
        newer = header["format"] > FORMAT
        header = {"words": int(header["words"]), "origin": header["origin"]}
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} has a damaged header line; restore or remove that line") from None
    if newer:
        raise UserError(f"{path} was saved by a newer nextword; upgrade to read it")
    return header

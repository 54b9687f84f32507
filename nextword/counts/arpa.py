"""ARPA files, the text form in which back-off models pass between tools."""

import codecs
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nextword.console import log
from nextword.counts.arpa_lines import MAX_BACKOFF, format_ngrams, parse_ngrams
from nextword.counts.entries import Entries, build_trie
from nextword.counts.trie import LN10, MAX_ORDER, Trie
from nextword.errors import UserError
from nextword.files import open_output
from nextword.text.reading import MAX_LINE, read_bytes
from nextword.text.tokenizers import ARPA_NAMES, BOS, EOS, UNK, Tokenizer
from nextword.text.vocab import Vocab
from nextword.text.word_table import NEWLINE, as_bytes, word_table

FIELD = re.compile(rb"[^ \t\r\n]+")  # lmplz lets a word hold other white space
POSITIVE = re.compile(rb"\+?(?=[0.]*[1-9])[\d.]+(e[-+]?\d+)?", re.IGNORECASE)
NO_UNK = -100  # KenLM's log10 probability for unknown words, where a file gives none
MAX_PREAMBLE = 10_000  # lines before \data\
OUTPUT_BLOCK = 1 << 22  # bytes
NUMBERS = 64  # bytes that an entry may have besides its words
# How IRSTLM's own formats begin. Its intermediate ones look like ARPA, but their numbers differ.
IRSTLM = (b"iARPA", b"qARPA", b"blmt", b"Qblmt")


def save_arpa(trie: Trie, vocab: Vocab, path: Path, tokenizer: Tokenizer | None = None) -> None:
    """Compressed, if the name ends in .gz, .bz2, .xz or .zst."""
    if tokenizer and not tokenizer.pretokenized:
        log.warning(
            f"An ARPA file has no tokeniser, so text for {path} must come with spaces between the "
            f"tokens that `{tokenizer}` gives; `nextword score --tokens` on the model shows them"
        )
    with open_output(path) as stream:
        write_arpa(trie, vocab, stream)


def write_arpa(trie: Trie, vocab: Vocab, stream: BinaryIO) -> None:
    """Write the model to an open file."""
    theirs = {ours: name for name, ours in ARPA_NAMES.items() if ours != UNK}
    spellings = as_bytes("".join(theirs.get(word, word) + "\n" for word in [*vocab.words, BOS]))
    starts = np.append(0, np.flatnonzero(spellings == NEWLINE) + 1)
    sizes = list(trie.sizes)
    if len(sizes) == 1:
        sizes.append(0)  # KenLM wants at least two orders
    margin = len(sizes) * int(np.diff(starts).max()) + NUMBERS
    out = np.empty(OUTPUT_BLOCK + margin, np.uint8)

    header = "".join(f"ngram {n}={size}\n" for n, size in enumerate(sizes, 1))
    stream.write(f"\\data\\\n{header}".encode())
    edges = np.cumsum([0, *sizes])
    for n in range(1, len(sizes) + 1):
        stream.write(f"\n\\{n}-grams:\n".encode())
        path, has_backoffs = edges[:n].copy(), n < len(trie.sizes)
        while path[-1] < edges[n]:
            size = format_ngrams(
                *trie.columns, spellings, starts, path, edges[n], has_backoffs, out, margin
            )
            stream.write(out[:size].data)
            trie.release()
    stream.write(b"\n\\end\\\n")


class Reader:
    """An ARPA file's lines: singly in Python, or a section's worth in compiled code."""

    def __init__(self, name: str) -> None:
        self.name, self.blocks = name, read_bytes(name)
        self.data = self.rest = b""
        self.at = self.lines_before = 0
        self.shortfalls: list[str] = []  # as when a recipe has removed the lines with <unk>

    def error(self, cause: str, remedy: str = "get or build the ARPA file again") -> UserError:
        line = self.lines_before + self.data.count(b"\n", 0, self.at)
        return UserError(f"{self.name}, line {line}: {cause}; {remedy}")

    def _refill(self) -> bool:
        while self.at == len(self.data):
            block = next(self.blocks, b"\n" if self.rest else b"")
            if not block:
                return False
            if len(self.rest) > MAX_LINE:
                raise self.error("the next line is far too long for an ARPA file")
            self.lines_before += int(np.count_nonzero(as_bytes(self.data) == NEWLINE))
            block = self.rest + (block if b"\n" in block else block.replace(b"\r", b"\n"))
            cut = block.rfind(b"\n") + 1
            self.data, self.rest, self.at = block[:cut], block[cut:], 0
        return True

    def fields(self) -> list[bytes]:
        """The next line that is not blank, split; nothing at the file's end."""
        while self._refill():
            start, self.at = self.at, self.data.index(b"\n", self.at) + 1
            if fields := FIELD.findall(self.data, start, self.at):
                return fields
        return []

    def entries(self, table: np.ndarray, order: int) -> Entries:
        parts: list[Entries] = []
        while not parts or (self.at == len(self.data) and self._refill()):
            *arrays, self.at = parse_ngrams(table, as_bytes(self.data), self.at, order)
            parts.append(Entries(*arrays))
        return Entries.joined(parts)


def read_arpa(name: str) -> tuple[Trie, Vocab]:
    """The model in a file, which may be compressed."""
    reader = Reader(name)
    sizes = _read_header(reader)
    vocab, unigrams, table = _read_unigrams(reader, sizes)
    orders = [unigrams]
    while (n := len(orders) + 1) <= len(sizes):
        orders.append(reader.entries(table, n))
        _end_section(reader, reader.fields(), n, len(orders[-1].ngrams), sizes)
    if reader.shortfalls:
        log.warning(
            f"{name} is complete, but has fewer n-grams than its header says "
            f"({'; '.join(reader.shortfalls)}); reading those that it has"
        )
    return build_trie(orders), vocab


def _read_header(reader: Reader) -> list[int]:
    fields = first = reader.fields()
    if first[:2] == [b"mmap", b"lm"]:
        raise UserError(f"{reader.name} is a KenLM binary; give the ARPA file it was built from")
    while fields and not (len(fields) == 1 and fields[0].endswith(b"\\data\\")):
        if fields[0].removeprefix(codecs.BOM_UTF8) in IRSTLM:
            raise UserError(
                f"{reader.name} is in a format of IRSTLM's own; convert it to ARPA with "
                "compile-lm --text=yes IN OUT"
            )
        fields = reader.fields() if reader.lines_before < MAX_PREAMBLE else []
    if not fields:
        what = "a web page" if first and first[0].startswith(b"<") else "no \\data\\ line"
        raise UserError(
            f"{reader.name} is not an ARPA file ({what}); give one, or a saved model's folder"
        )
    sizes: list[int] = []
    while match := re.fullmatch(rb"ngram(\d{1,18})=(\d{1,18})", line := b"".join(reader.fields())):
        if int(match[1]) != len(sizes) + 1 or len(sizes) == MAX_ORDER:
            raise reader.error(f"orders must run from 1 up to at most {MAX_ORDER}")
        sizes.append(int(match[2]))
    if not sizes or line != b"\\1-grams:":
        raise reader.error("expected `ngram N=count` lines, then \\1-grams:")
    return sizes


def _read_unigrams(reader: Reader, sizes: list[int]) -> tuple[Vocab, Entries, np.ndarray]:
    weights: dict[str, tuple[float, float]] = {}
    count = 0
    while len(fields := reader.fields()) in (2, 3):
        try:
            logprob, backoff = float(fields[0]), float(b"".join(fields[2:]) or 0)
        except ValueError:
            break
        if not (logprob <= 0 and backoff <= MAX_BACKOFF):
            break
        word = fields[1].decode(errors="surrogateescape")
        weights.setdefault(ARPA_NAMES.get(word, word), (logprob, backoff))
        count += 1
    _end_section(reader, fields, 1, count, sizes)
    if EOS not in weights:
        raise reader.error("the 1-grams have no </s>")
    weights.setdefault(UNK, (NO_UNK, 0))
    weights[BOS] = weights.pop(BOS, (0, 0))  # it goes last

    ids = dict(zip(weights, range(len(weights)), strict=True))
    ids |= {name: ids[ours] for name, ours in ARPA_NAMES.items() if ours in ids}
    if ARPA_NAMES[EOS] not in weights:
        del ids[EOS]  # in the file that is a word, and not our name for </s>
    table = word_table(list(ids), np.array(list(ids.values())))
    with np.errstate(over="ignore"):  # what is too small for float32 is log 0
        logprobs, backoffs = (np.array(list(weights.values())).T * LN10).astype(np.float32)
    unigrams = Entries(np.arange(len(weights), dtype=np.int32)[:, None], logprobs, backoffs)
    return Vocab(list(weights)[:-1], np.zeros(len(weights) - 1)), unigrams, table


def _end_section(reader: Reader, line: list[bytes], n: int, count: int, sizes: list[int]) -> None:
    """Check the line that stopped the reading of order `n`."""
    expected = f"\\{n + 1}-grams:" if n < len(sizes) else "\\end\\"
    if line == [b"\\end\\"] and not any(sizes[n:]):  # empty orders need no heading
        del sizes[n:]
    elif line != [expected.encode()]:
        words = "1 word" if n == 1 else f"{n} words of the 1-grams"
        cause = (
            f"expected {expected}, or a log-probability, {words} and an optional back-off weight"
        )
        error = reader.error(cause)
        if len(line) > n and POSITIVE.fullmatch(line[0]):
            error = reader.error(
                f"the log-probability {line[0][:30].decode()} is positive, which is impossible",
                "if it is a rounding error, as IRSTLM makes, change it to 0",
            )
        raise error if reader.fields() else reader.error(f"the file is cut short in its {n}-grams")
    if count > sizes[n - 1]:
        raise reader.error(f"the header says {sizes[n - 1]:,} {n}-grams, but there are {count:,}")
    if count < sizes[n - 1]:
        reader.shortfalls.append(f"{count:,} of {sizes[n - 1]:,} {n}-grams")

"""A corpus tokenised once, and kept on disk for as long as its text and tokeniser are the same."""

import contextlib
import hashlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.files import DRAFTS, cache_folder, crc32, read_blocks, remove, replacing_folder
from nextword.text.bulk import BulkEncoder
from nextword.text.documents import Passages, Reader
from nextword.text.finding import some
from nextword.text.reading import BLOCK, rereadable
from nextword.text.tokenizers import EOS, UNK, Tokenizer, load_tokenizer, train_tokenizer

REVISION = 4  # raise this when reading changes, to retire what was encoded before
KEPT = 4  # corpora in the cache
DRAFT_SECONDS = 86_400  # after which a draft is taken to be a killed run's
OPENING = 32_000_000  # characters that are read once, for both the tokeniser and the ids
COMPILE_FROM = 8_000_000  # characters, from which loading Numba pays
CHUNKS = 1 << 21  # remembered by the compiled encoder
MAX_TOKEN_LENGTH = 10_000  # characters; a longer token is never a word of the vocabulary
IDS, DOCUMENTS, TYPES, RECORD = "ids.int32", "documents.int64", "types.txt", "corpus.json"
EOS_TYPE, UNK_TYPE = 0, 1


class Encoded(NamedTuple):
    """A text as tokens, before any vocabulary is chosen."""

    ids: np.ndarray  # into `types`; memory-mapped
    types: list[str]  # `<eos>`, `<unk>`, then every token in order of appearance
    documents: np.ndarray  # where each document begins
    tokenizer: Tokenizer
    fingerprint: str  # of the tokens, whatever format they came in
    notes: list[str]


def encode_corpus(
    files: list[str], reader: Reader, tokenizer: Tokenizer, vocab_size: int | None = None
) -> Encoded:
    """Fit the tokeniser to the files and tokenise them, or find the result in the cache.

    `vocab_size` is for a tokeniser that learns its vocabulary.
    """
    size = vocab_size if tokenizer.open_vocabulary else None
    with rereadable(files) as paths, _cache() as cache:
        digests = [(name, _digest(path)) for name, path in paths.items()]
        key = repr((REVISION, reader, tokenizer.fingerprint, size, digests))
        entry = cache / hashlib.sha256(key.encode()).hexdigest()[:24]
        if not _is_whole(entry):
            remove(entry)
            try:
                with replacing_folder(entry) as draft:
                    _write(draft, paths, reader.without_notes(), tokenizer, size)
            except OSError:
                if not _is_whole(entry):  # else another run has just written the same
                    raise
        encoded = _open(entry)
        with contextlib.suppress(OSError):  # other runs may be using or removing these
            os.utime(entry)
            _evict(cache)
        return encoded


def spill(parts: Iterable[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """The parts end to end, mapped from a file that has no name, so that they take no memory."""
    with _cache() as cache, tempfile.TemporaryFile(dir=cache) as file:
        file.writelines(part.data for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r+"))


@contextlib.contextmanager
def _cache() -> Iterator[Path]:
    """The cache's folder or, where that is read-only, a temporary one."""
    folder = None
    with contextlib.suppress(OSError):
        folder = cache_folder("corpora")
    if folder and os.access(folder, os.W_OK):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="nextword-", ignore_cleanup_errors=True) as temporary:
        yield Path(temporary)


def _evict(folder: Path) -> None:
    """Remove all but the latest entries, and drafts that a killed run left."""
    entries = sorted(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
    long_ago = time.time() - DRAFT_SECONDS
    drafts = [path for path in folder.glob(DRAFTS) if path.stat().st_mtime < long_ago]
    for old in entries[:-KEPT] + drafts:
        remove(old)


def _write(
    folder: Path, paths: dict[str, str], reader: Reader, asked: Tokenizer, vocab_size: int | None
) -> None:
    passages, opening, size = reader.passages(paths), [], 0
    while size < OPENING and (batch := next(passages, None)):
        opening.append(batch)
        size += sum(map(len, batch.texts))

    def sample(characters: int) -> str:
        """A large sample is worth a pass of its own over a large text."""
        if size >= OPENING and characters > BLOCK:
            return _sample(reader.without_notes().passages(paths), characters)
        return _sample(opening, characters)

    tokenizer, reason = train_tokenizer(asked, sample, vocab_size=vocab_size)
    types = {EOS: EOS_TYPE, UNK: UNK_TYPE}
    chunks = CHUNKS if size >= COMPILE_FROM else 0

    def type_of(token: str) -> int:
        return types.setdefault(token, len(types)) if len(token) <= MAX_TOKEN_LENGTH else UNK_TYPE

    encoder = BulkEncoder(tokenizer, type_of, chunks)
    with open(folder / IDS, "wb") as id_file, open(folder / DOCUMENTS, "wb") as document_file:
        written = 0
        for texts, continues in itertools.chain(opening, passages):
            ids, ends = encoder.encode(texts)
            id_file.write(ids.data)
            if not continues:
                document_file.write((written + np.append(0, ends[:-1])).astype(np.int64).data)
            written += len(ids)
    if not written:
        causes = "".join(f" ({note})" for note in reader.notes())
        raise UserError(
            f"{some(list(paths))} has no words to train on{causes}; give a file with text in it"
        )
    (folder / TYPES).write_bytes("\n".join(types).encode())
    notes = [*reader.notes(), f"Tokeniser: {tokenizer.kind}"]
    if reason:
        notes[-1] += f", since {reason}"
    record = {"tokenizer": tokenizer.save(folder), "notes": notes, "files": _checksums(folder)}
    (folder / RECORD).write_text(json.dumps(record))


def _sample(passages: Iterable[Passages], characters: int) -> str:
    """Lines spread evenly over the text, up to so many characters. No line is blank."""
    kept: list[str] = []
    stride, seen, size = 1, 0, 0
    for texts, _ in passages:
        lines = list(filter(None, map(str.strip, "".join(texts).split("\n"))))
        chosen = lines[-seen % stride :: stride]
        kept += chosen
        seen, size = seen + len(lines), size + sum(map(len, chosen)) + len(chosen)
        while size > 2 * characters and len(kept) > 1:
            kept, stride = kept[::2], 2 * stride
            size = sum(map(len, kept)) + len(kept)
    if size > characters:
        places = np.linspace(0, len(kept) - 1, len(kept) * characters // size + 1).astype(int)
        kept = [kept[place] for place in places]
    return "".join(line + "\n" for line in kept)[:characters]


def _open(entry: Path) -> Encoded:
    record = json.loads((entry / RECORD).read_text())
    types = (entry / TYPES).read_bytes().decode().split("\n")
    ids = np.asarray(np.memmap(entry / IDS, np.int32, "r"))
    documents = np.asarray(np.memmap(entry / DOCUMENTS, np.int64, "r"))
    tokenizer = load_tokenizer(entry, record["tokenizer"])
    fingerprint = f"{len(ids)}-{record['files'][IDS]}-{record['files'][TYPES]}"
    return Encoded(ids, types, documents, tokenizer, fingerprint, record["notes"])


def _is_whole(entry: Path) -> bool:
    try:
        return json.loads((entry / RECORD).read_text())["files"] == _checksums(entry)
    except (OSError, ValueError, KeyError):
        return False


def _checksums(entry: Path) -> dict[str, int]:
    return {path.name: crc32(path) for path in entry.iterdir() if path.name != RECORD}


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    for block in read_blocks(Path(path)):
        digest.update(block)
    return digest.hexdigest()

"""A corpus tokenised once, and kept on disk for as long as its text and tokeniser are the same."""

import contextlib
import dataclasses
import hashlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.files import DRAFTS, cache_folder, remove, replacing_folder
from nextword.text.documents import Reader
from nextword.text.documents.fields import NoTextField
from nextword.text.finding import suffix
from nextword.text.reading import BLOCK, files_to_read, rereadable
from nextword.text.tokenizers import EOS, UNK, Tokenizer, guess_kind
from nextword.text.vocab import Encoder

RULES = 1  # raise this when a tokeniser changes, to retire what was encoded before
KEPT = 4  # corpora in the cache
SAMPLE = 100_000  # characters that `auto` looks at


class Encoded(NamedTuple):
    ids: np.ndarray  # into `types`
    types: list[str]  # `<eos>`, `<unk>`, then every token in order of appearance
    tokenizer: Tokenizer
    fingerprint: str
    reason: str  # for the tokeniser, if it was chosen


def encode_corpus(names: Sequence[str], reader: Reader, tokenizer: Tokenizer) -> Encoded:
    """Tokenise the files, or find them in the cache. Settles a tokeniser of kind `auto`."""
    with rereadable(files_to_read(names)) as paths:

        def blocks(reader: Reader, paths: dict[str, str]) -> Iterator[str]:
            return ("".join(texts) for texts, _ in reader.passages(paths))

        reason = ""
        if tokenizer.kind == "auto":
            spread = list(paths)[:: -(-len(paths) // 20)]
            openings = []
            for name in spread:
                with contextlib.suppress(NoTextField):
                    opening = next(blocks(reader.afresh(), {name: paths[name]}), "")
                    openings.append(opening[: SAMPLE // len(spread)])
            kind, reason = guess_kind("\n".join(openings))
            tokenizer = dataclasses.replace(tokenizer, kind=kind)
        digests = [(suffix(name), _digest(path)) for name, path in paths.items()]
        key = repr((RULES, reader, tokenizer, digests))
        fingerprint = hashlib.sha256(key.encode()).hexdigest()[:24]
        entry = cache_folder("corpora") / fingerprint
        if not _whole(entry):
            remove(entry)
            try:
                _write(entry, blocks(reader, paths), tokenizer, ", ".join(names))
            except OSError:
                if not _whole(entry):  # else another run has just written the same
                    raise
            reader.log_notes()
    os.utime(entry)
    types = (entry / "types.txt").read_bytes().decode().split("\n")
    ids = np.memmap(entry / "ids.int32", np.int32, "r")
    with contextlib.suppress(OSError):  # other runs may be using or removing these
        _evict(entry.parent)
    return Encoded(np.asarray(ids), types, tokenizer, fingerprint, reason)


def _evict(folder: Path) -> None:
    """Remove all but the latest entries, and drafts that a killed run left a day ago."""
    entries = sorted(folder.glob("[!.]*"), key=lambda path: path.stat().st_mtime)
    drafts = [path for path in folder.glob(DRAFTS) if path.stat().st_mtime < time.time() - 86400]
    for old in entries[:-KEPT] + drafts:
        remove(old)


def _write(entry: Path, blocks: Iterator[str], tokenizer: Tokenizer, name: str) -> None:
    types = {EOS: 0, UNK: 1}
    encoder = Encoder(tokenizer, lambda token: types.setdefault(token, len(types)))
    with replacing_folder(entry) as draft:
        with open(draft / "ids.int32", "wb") as file:
            file.writelines(ids.data for ids in encoder.sentences(blocks))
            if not file.tell():
                raise UserError(f"{name} has no words to train on; give a file with text in it")
        (draft / "types.txt").write_bytes("\n".join(types).encode())
        (draft / _sizes(draft)).touch()


def _sizes(entry: Path) -> str:
    return "-".join(str((entry / name).stat().st_size) for name in ("ids.int32", "types.txt"))


def _whole(entry: Path) -> bool:
    """A finished entry holds an empty file named for the sizes of the other two."""
    try:
        return (entry / _sizes(entry)).exists()
    except OSError:
        return False


def _digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()

"""The text files that names, folders and wildcards stand for."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from xopen import xopen

from nextword.errors import UserError
from nextword.files import COMPRESSIONS

HEAD, LONG_HEAD = 1 << 13, 1 << 20  # bytes that show what a file is; more, if it starts with junk
ARCHIVES = re.compile(rb"%PDF-|PK\x03\x04|\{\\rtf|.{257}ustar(?:\x0000|  \0)", re.DOTALL)
UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
CONTROLS = re.compile(rb"[\x01-\x08\x0e-\x1a]|\0\0\0\0")
MAX_CONTROLS, MAX_CONTROLS_IN_UTF8 = 0.02, 0.2  # shares of the bytes; random data has 0.08
MODEL_FILES = re.compile(
    rb"(?m:^(?:\xef\xbb\xbf)?\\data\\\s+ngram +1 *=)"  # ARPA
    rb"|\A# nextword vocabulary "
    rb"|\A\d+ \d+\n\S+(?: -?\d+\.\d+){2}"  # word vectors
)
MANIFESTS = ("model.json", "run.json")
NOT_TEXT, MODEL, REPEATED = "not text", "a model or part of one", "already read"
NAMES_SHOWN = 5


class Survey(NamedTuple):
    """The files to read, and those passed over, by reason."""

    files: list[str]
    passed_over: dict[str, list[str]]

    def notes(self) -> list[str]:
        return [f"Passed over, as {why}: {some(paths)}" for why, paths in self.passed_over.items()]


def some(names: Sequence[str]) -> str:
    """The first few of `names`, for a message."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def find_files(names: Sequence[str]) -> list[str]:
    """The files of `survey`."""
    return survey(names).files


def survey(names: Sequence[str], reserved: Sequence[str] = ()) -> Survey:
    """Expand folders and wildcards, in an order that never varies. Each file is taken once.

    A file that is named outright is taken whatever it holds. The others must be text, and
    not among the `reserved` files and folders.
    """
    found, seen = Survey([], {}), set()
    taken = set(map(_identity, reserved))

    def visit(path: str, named: bool) -> None:
        identity = _identity(path)
        reason: str | None
        if identity in seen:
            reason = REPEATED
        elif identity in taken and not named:
            reason = "another input of this command"
        elif os.path.isdir(path):
            reason = MODEL if _is_model_folder(Path(path)) else None
        else:
            reason = None if named else why_not_text(path)
        if reason:
            found.passed_over.setdefault(reason, []).append(path)
            return
        seen.add(identity)
        if not os.path.isdir(path):
            found.files.append(path)
            return
        for entry in _entries(path):
            if os.path.exists(entry):
                visit(entry, named=False)
            else:
                found.passed_over.setdefault("a broken link", []).append(entry)

    for name in names:
        if name == "-":
            found.files.append(name)
        elif os.path.exists(name):
            visit(name, named=True)
        elif matches := sorted(filter(os.path.exists, glob.glob(name, recursive=True))):
            for match in matches:
                visit(match, named=False)
        else:
            raise UserError(f"{name or 'an empty name'}: no such file; check the path")
    if not found.files:
        causes = "".join(f" ({note})" for note in found.notes())
        raise UserError(f"{', '.join(names)} holds no text files{causes}; give a text file")
    return found


def _identity(path: str) -> tuple[int, int | str]:
    status = os.stat(path)
    return status.st_dev, status.st_ino or os.path.realpath(path)  # some file systems give no inode


def _entries(folder: str) -> Iterator[str]:
    """All but hidden entries, in the order of their full paths. Links come last, so that a file
    goes by its own name."""
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if not entry.name.startswith(".")]
    entries.sort(key=lambda e: (e.is_symlink(), e.name + ("/" if os.path.isdir(e) else "")))
    return (str(Path(entry.path)) for entry in entries)


def _is_model_folder(folder: Path) -> bool:
    """A saved model, a training run, the logs of its workers, or an entry of the corpus cache."""
    if (folder / "workerlog.0").exists() or (folder / "ids.int32").exists():
        return True
    manifests = (folder / name for name in MANIFESTS)
    return any(path.is_file() and b'"tokenizer":' in path.read_bytes() for path in manifests)


def suffix(path: str) -> str:
    """The suffix that names a file's format, in lower case: `.csv` for `Mail.CSV.gz`."""
    stem, last = os.path.splitext(path.lower())
    return os.path.splitext(stem)[1] if last in COMPRESSIONS else last


def why_not_text(path: str) -> str | None:
    """The reason why this file is no text to learn from, if there is one."""
    if not os.path.isfile(path) or suffix(path) in (".svg", ".eps"):
        return NOT_TEXT
    if suffix(path) == ".parquet":
        return None
    try:
        with xopen(path, "rb", threads=0) as stream:
            head = stream.read(HEAD)
            if is_binary(head):
                head += stream.read(LONG_HEAD - HEAD)
    except Exception:  # unreadable or damaged: reading it will say how
        return None
    if MODEL_FILES.search(head[:HEAD]):
        return MODEL
    return NOT_TEXT if is_binary(head) else None


def is_binary(start: bytes) -> bool:
    """Whether a file that begins so is something other than text, in any encoding."""
    if start.startswith(UTF16_MARKS):
        return False
    return bool(ARCHIVES.match(start)) or (_has_controls(start[:HEAD]) and _has_controls(start))


def _has_controls(data: bytes) -> bool:
    is_utf8 = len(data) - len(data.decode(errors="ignore").encode()) < 4  # the end may be cut
    limit = MAX_CONTROLS_IN_UTF8 if is_utf8 else MAX_CONTROLS
    return len(CONTROLS.findall(data)) > limit * len(data)

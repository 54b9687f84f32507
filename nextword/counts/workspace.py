"""Where estimation keeps its arrays between stages: in memory, in local files or in shared ones.

Local files have no name, so the system removes them however the process ends.
"""

import contextlib
import dataclasses
import errno
import itertools
import math
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from nextword.cluster import Workers
from nextword.counts.trie import read_only
from nextword.errors import UserError

SHARED_PREFIX, LOCK = ".nextword-spill-", "lock"


@dataclasses.dataclass(frozen=True)
class Spilled:
    """An array on disk. Slicing it reads nothing, and `np.asarray` reads it."""

    file: "LocalFile | SharedFile"
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Spilled":
        start, stop, _ = rows.indices(len(self))
        offset = self.offset + start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return Spilled(self.file, offset, self.dtype, (stop - start, *self.shape[1:]))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        if array.size:
            with self.file.at(self.offset) as stream:
                if stream.readinto(array.data) != array.nbytes:  # type: ignore[attr-defined]
                    raise OSError("a temporary file is cut short")
        return array


Stored: TypeAlias = np.ndarray | Spilled


class LocalFile:
    """A temporary file that threads share."""

    def __init__(self, folder: Path | None) -> None:
        self.stream, self.lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115

    @contextlib.contextmanager
    def at(self, offset: int, whence: int = os.SEEK_SET) -> Iterator[BinaryIO]:
        with self.lock:
            self.stream.seek(offset, whence)
            yield self.stream
            self.stream.flush()


@dataclasses.dataclass(frozen=True)
class SharedFile:
    """A file that every machine of a cluster sees at the same path."""

    path: Path

    @contextlib.contextmanager
    def at(self, offset: int, whence: int = os.SEEK_SET) -> Iterator[BinaryIO]:
        with open(self.path, "r+b") as stream:
            stream.seek(offset, whence)
            yield stream


class Workspace:
    """Keeps arrays in named groups, each of which is discarded as a whole.

    They stay in memory until `spilling` is set, and then go to temporary files in `folder`.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.spilling = folder, False
        self._files: dict[str, LocalFile] = {}
        self._lock = threading.Lock()

    def put(self, group: str, array: np.ndarray) -> Stored:
        """Keep `array`, which must not change afterwards."""
        return self.join(group, [array]) if self.spilling else array

    def join(self, group: str, pieces: Iterable[Stored]) -> Stored:
        """Keep the concatenation of one or more pieces, reading only one at a time."""
        if not self.spilling:
            return np.concatenate(list(pieces))
        file, rows = self._file(group), 0
        with file.at(0, os.SEEK_END) as stream:
            offset = stream.tell()
            for piece in pieces:
                stream.write(np.ascontiguousarray(piece).reshape(-1).data)
                rows += len(piece)
        return Spilled(file, offset, piece.dtype, (rows, *piece.shape[1:]))

    def collect(self, group: str, pieces: Iterable[np.ndarray], limit: int) -> Stored:
        """Like `join`, but start to spill if the pieces turn out to have over `limit` rows."""
        rest, held, rows = iter(pieces), [], 0
        while not self.spilling and (piece := next(rest, None)) is not None:
            held.append(piece)
            rows += len(piece)
            self.spilling = rows > limit
        return self.join(group, itertools.chain(held, rest))

    def discard(self, group: str) -> None:
        """Free the disk space of a group that nothing will read again."""
        if file := self._files.pop(group, None):
            with contextlib.suppress(OSError):  # closing flushes, which fails on a full disk
                file.stream.close()

    def disk_use(self) -> int:
        """In bytes."""
        return sum(os.fstat(file.stream.fileno()).st_size for file in self._files.values())

    def close(self) -> None:
        for group in list(self._files):
            self.discard(group)

    def _file(self, group: str) -> LocalFile | SharedFile:
        with self._lock:
            if group not in self._files:
                self._files[group] = LocalFile(self.folder)
            return self._files[group]


class SharedWorkspace(Workspace):
    """For a cluster. Each array has a new file, so a task that runs twice spoils nothing."""

    folder: Path

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.spilling = True

    def __reduce__(self) -> tuple:
        return SharedWorkspace, (self.folder,)

    def discard(self, group: str) -> None:
        shutil.rmtree(self.folder / group, ignore_errors=True)

    def disk_use(self) -> int:
        return sum(file.stat().st_size for file in self.folder.glob("*/*"))

    def _file(self, group: str) -> SharedFile:
        (self.folder / group).mkdir(exist_ok=True)
        path = self.folder / group / os.urandom(8).hex()
        path.touch()
        return SharedFile(path)


@contextlib.contextmanager
def open_workspace(folder: Path, workers: Workers) -> Iterator[Workspace]:
    """A workspace for `workers` that spills into `folder`, and leaves nothing there."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder; give one for temporary files")
    opened = (
        _open_shared(folder, workers)
        if workers.is_remote
        else contextlib.closing(Workspace(folder))
    )
    try:
        with opened as workspace:
            yield workspace
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"the disk is full ({error.strerror}); free some, or put the model or the "
            f"temporary files, which were in {folder}, on another"
        ) from None


@contextlib.contextmanager
def _open_shared(parent: Path, workers: Workers) -> Iterator[Workspace]:
    from filelock import FileLock, Timeout

    parent = parent.resolve()
    for lock in parent.glob(f"{SHARED_PREFIX}*/{LOCK}"):  # held unless its job was killed
        with contextlib.suppress(Timeout, OSError), FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)
    with (
        tempfile.TemporaryDirectory(
            prefix=SHARED_PREFIX, dir=parent, ignore_cleanup_errors=True
        ) as own,
        FileLock(Path(own, LOCK)),
    ):
        if not all(workers.map(os.path.isdir, [own] * workers.slots)):
            raise UserError(
                f"the cluster's workers cannot see {parent}; give --temp-dir a folder that "
                "every machine has at the same path, and run them all as one user"
            )
        yield SharedWorkspace(Path(own))


def memory_map(array: Stored) -> np.ndarray:
    """A stored array of one dimension, read-only, and read from disk only as it is used."""
    if isinstance(array, np.ndarray) or not len(array):
        return read_only(np.asarray(array))
    with array.file.at(0) as stream:
        return np.asarray(np.memmap(stream, array.dtype, "r", array.offset, array.shape))

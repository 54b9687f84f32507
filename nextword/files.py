"""The one way to write a file or folder: as a draft, which is renamed once it is complete.

A failure or an interrupt leaves what was there before, and what is replaced keeps its permissions.
"""

import contextlib
import glob
import json
import os
import platform
import shutil
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from zlib_ng import zlib_ng

from nextword.errors import UserError

DRAFTS = ".*.draft-*"  # a glob for what a killed process may leave behind
BLOCK = 1 << 16  # bytes read at once, which stay in the processor's cache
COMPRESSIONS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def cache_folder(name: str) -> Path:
    """An owner-only folder for data that can be made again. Raises OSError if there is none."""
    import platformdirs

    try:
        root = os.environ.get("NEXTWORD_CACHE") or platformdirs.user_cache_dir("nextword")
    except RuntimeError as error:  # the user has no home, as is common in containers
        raise OSError(str(error)) from None
    folder = Path(root, name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def read_blocks(path: Path) -> Iterator[bytes]:
    """A file's bytes as they are on disk."""
    with open(path, "rb", buffering=0) as file:
        while block := file.read(BLOCK):
            yield block


def crc32(*paths: Path) -> int:
    """The CRC-32 of the files, end to end."""
    crc = 0
    for path in paths:
        for block in read_blocks(path):
            crc = zlib_ng.crc32(block, crc)
    return crc


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which becomes `path` if the block ends without an exception."""
    path = path.resolve()  # write through a link, not over it
    if path.is_dir():
        raise UserError(f"{path} is a folder; name a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _draft_of(path, path.parent)
    try:
        draft.touch(0o600 if path.exists() else 0o666)
        yield draft
        _prepare_to_replace(path, draft)
        if os.path.ismount(path):  # a single file that a container mounts cannot be renamed onto
            shutil.copyfile(draft, path)
        else:
            os.replace(draft, path)
    finally:
        _delete(draft)


@contextlib.contextmanager
def replacing_folder(path: Path, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder to fill, whose entries are in `path` if the block ends well.

    A folder that exists is kept, since it may be a mount point. It loses only the entries that
    are replaced and those named in `stale`.
    """
    path = path.resolve()
    draft = _draft_of(path, path if path.exists() else path.parent)
    try:
        draft.mkdir(parents=True)
        yield draft
        if path.exists():
            _swap_entries(path, draft, stale)
        else:
            os.replace(draft, path)
    finally:
        _delete(draft)


@contextlib.contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A binary stream that replaces `path`, compressed as its suffix says."""
    from xopen import xopen

    is_stream = path.exists() and not (path.is_file() or path.is_dir())  # a pipe or a device
    format = COMPRESSIONS.get(path.suffix.lower())
    with (
        contextlib.nullcontext(path) if is_stream else replacing(path) as draft,
        xopen(draft, "wb", format=format, threads=0) if format else open(draft, "wb") as stream,
    ):
        yield stream


def write_json(path: Path, value: Any) -> None:
    with open_output(path) as stream:
        stream.write(json.dumps(value, indent=1).encode() + b"\n")


def remove(path: Path) -> None:
    """Delete a file or folder. It loses its name first, so it is never seen half gone."""
    if path.exists():
        _delete(path.rename(_draft_of(path, path.parent)))


def _draft_of(path: Path, folder: Path) -> Path:
    """A name in `folder` for this process's draft. Drafts of `path` that killed processes on this
    host left there are deleted."""
    prefix = f".{path.name[:50]}.draft-{zlib_ng.crc32(os.fsencode(platform.node())):08x}-"
    for draft in folder.glob(f"{glob.escape(prefix)}*"):
        import psutil

        process = draft.name.removeprefix(prefix).partition("-")[0]
        if process.isdecimal() and not psutil.pid_exists(int(process)):
            _delete(draft)
    return folder / f"{prefix}{os.getpid()}-{os.urandom(4).hex()}"


def _swap_entries(folder: Path, draft: Path, stale: Iterable[str]) -> None:
    """Move the old entries aside and the draft's in. If any move fails, undo them all."""
    new = sorted(entry.name for entry in draft.iterdir())
    for name in new:
        _prepare_to_replace(folder / name, draft / name)
    aside = folder / f".replaced-{os.urandom(4).hex()}"  # not a draft, so never swept away
    old = [name for name in sorted({*new, *stale}) if os.path.lexists(folder / name)]
    moves = [(folder / name, aside / name) for name in old]
    moves += [(draft / name, folder / name) for name in new]
    aside.mkdir()
    try:
        for source, target in moves:
            os.replace(source, target)
    except BaseException as error:
        for source, target in reversed(moves):
            if not os.path.lexists(source):
                os.replace(target, source)
        aside.rmdir()
        if isinstance(error, PermissionError):  # Windows cannot move a memory-mapped file
            raise UserError(
                f"{error.filename} is in use or protected, so {folder} is as it was; "
                "close any program that has it open, or choose another output"
            ) from None
        raise
    _delete(aside)


def _prepare_to_replace(old: Path, new: Path) -> None:
    """Flush `new` to disk, and give it the owner and permissions of `old`."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    if new.is_dir():
        for entry in new.iterdir():
            _prepare_to_replace(old / entry.name, entry)
    else:
        with open(new, "r+b") as file:
            os.fsync(file.fileno())  # or a power cut could lose both the old and the new
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if hasattr(os, "chown"):
        try:
            os.chown(new, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # the old group's rights are not for another group
    new.chmod(mode)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)

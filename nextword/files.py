"""Writing that a crash cannot leave half done."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from nextword.errors import UserError

DRAFTS = ".*.draft-*"


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise UserError(f"{path} already exists; choose another name or add --overwrite")


def refuse_input(output: str | None, inputs: Iterable[str | None]) -> None:
    """No flag lets a command write over what it reads."""
    if output and Path(output).resolve() in [Path(name).resolve() for name in inputs if name]:
        raise UserError(f"{output} is both an input and the output; choose another output")


@contextlib.contextmanager
def drafting(path: Path, replace_folder: bool = True) -> Iterator[Path]:
    """Yield a temporary name for a file or folder; it becomes `path` if all goes well."""
    path = path.resolve()  # write through a link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft-{os.urandom(4).hex()}")
    try:
        yield draft
        if replace_folder and draft.is_dir() and path.is_dir():
            remove(path)
        os.replace(draft, path)
    finally:
        _delete(draft)


@contextlib.contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A file to write, compressed as its name says."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be renamed onto
        with open(path, "wb") as stream:
            yield stream
        return
    format = {".gz": "gz", ".bz2": "bz2", ".xz": "xz"}.get(path.suffix)
    with drafting(path) as draft, xopen(draft, "wb", format=format, threads=0) as stream:
        yield stream


def remove(path: Path) -> None:
    """Delete a file or folder. It loses its name first, so it is never seen half gone."""
    if path.exists():
        _delete(path.rename(path.with_name(f".{path.name}.draft-old-{os.urandom(4).hex()}")))


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with drafting(path) as draft:
        draft.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")

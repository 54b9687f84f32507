"""What a command may write: never over its own input, nor over a file that is the user's."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

from nextword.errors import UserError
from nextword.files import DRAFTS, replacing_folder
from nextword.store.manifest import own_files
from nextword.text.finding import find_files

Name: TypeAlias = str | Path | None
STDIN, STDOUT = 0, 1


def check_outputs(outputs: Iterable[Name], inputs: Iterable[Name], overwrite: bool = False) -> None:
    """Refuse an output that would replace an input or another output, whatever `overwrite` says.
    Without `overwrite`, also refuse one that exists. Call this before any work.

    An input is a file, folder, wildcard or model, and `-` is the standard stream on either side.
    """
    outputs = list(outputs)
    written = {str(name): _files(str(name), STDOUT) for name in outputs if name}
    if any(written.values()):
        read = {file for name in inputs if name for file in _files(str(name), STDIN)}
        for name, files in written.items():
            if not read.isdisjoint(files):
                raise UserError(
                    f"{'standard output' if name == '-' else name} would replace an input of "
                    "this command; choose another output"
                )
    if any(files & written.get("-", set()) for name, files in written.items() if name != "-"):
        raise UserError("standard output goes to a file that this command replaces; choose another")
    paths = [Path(name) for name in outputs if name and name != "-"]
    for number, path in enumerate(paths):
        for other in paths[:number] + paths[number + 1 :]:
            if path.resolve().is_relative_to(other.resolve()) and not path.is_char_device():
                raise UserError(f"the output {path} lies in the output {other}; move one of them")
        if not overwrite and (path.is_file() or own_files(path)):
            raise UserError(f"{path} already exists; choose another name or add --overwrite")


def _files(name: str, stream: int) -> set[tuple[int, int]]:
    """The device and inode of each regular file that `name` stands for."""
    files: list = [stream] if name == "-" else [name, *own_files(Path(name))]
    if stream == STDIN and len(files) == 1 and name != "-":
        with contextlib.suppress(UserError):  # whoever reads the input will report that
            files += find_files([name])
    statuses = [os.stat(file) for file in files if os.path.exists(file)]
    return {(status.st_dev, status.st_ino) for status in statuses if stat.S_ISREG(status.st_mode)}


def check_model_folder(path: Path, overwrite: bool) -> list[str]:
    """Check that a model may be saved in `path`, and return the entries that it will replace."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} cannot be a model's folder; choose another --out")
    ours = {file.relative_to(path) for file in own_files(path)}
    ours |= {folder for file in ours for folder in file.parents}
    entries = [e for e in path.glob("*") if not e.name.startswith(".") and e.name != "lost+found"]
    for entry in entries:
        for inside in [entry, *entry.glob("**/*")] if Path(entry.name) in ours else [entry]:
            if inside.relative_to(path) not in ours or entry.name.startswith("pass-"):
                raise UserError(
                    f"{path} holds something other than one model ({inside.relative_to(path)}); "
                    "move that, or choose another --out"
                )
    check_outputs([path], [], overwrite)
    nearest = next(folder for folder in (path, *path.resolve().parents) if folder.exists())
    if not os.access(nearest, os.W_OK):
        raise UserError(f"{nearest} is read-only; choose another --out")
    return [entry.name for entry in (*entries, *path.glob(DRAFTS))]


@contextlib.contextmanager
def saving_model(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to save a model in, which then takes the place of the one at `path`."""
    with replacing_folder(path, stale=check_model_folder(path, overwrite)) as draft:
        yield draft

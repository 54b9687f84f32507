"""Files of an acoustic model's output."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from tokenize import TokenError

import numpy as np

from nextword.errors import UserError

# What NumPy and zipfile raise for a file that is damaged, or that holds pickled objects.
UNREADABLE = (ValueError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)


class LogitsFile(Mapping[str, np.ndarray]):
    """The arrays of an .npz file by id, each read when it is needed; or an .npy file's one."""

    def __init__(self, name: str) -> None:
        self.name = name
        with self._reading():
            loaded = np.load(name)
        self.arrays = {Path(name).stem: loaded} if isinstance(loaded, np.ndarray) else loaded
        if not len(self):
            raise UserError(f"{name} holds no utterances; save an array for each")

    def __getitem__(self, id: str) -> np.ndarray:
        with self._reading():
            return self.arrays[id]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except UNREADABLE:
            raise UserError(
                f"{self.name} is not a whole .npz or .npy file of numbers; save each utterance's "
                "logits, as in numpy.savez(file, **{id: logits})"
            ) from None

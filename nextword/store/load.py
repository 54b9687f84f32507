"""Open a model of any kind."""

import functools
from pathlib import Path

from nextword.errors import UserError
from nextword.files import crc32
from nextword.models.base import Model
from nextword.store.counts import open_arpa, open_counts
from nextword.store.manifest import (
    MANIFEST,
    SavedModel,
    find_model,
    members,
    open_folder,
    own_files,
    parsing,
)
from nextword.store.mixtures import open_mixture
from nextword.store.networks import NETWORKS, open_network


def open_model(path: str | Path, device: str = "cpu", use_paddle: bool = False) -> Model:
    """Open a saved model, the best epoch of a training run, or an ARPA file.

    A network runs in Paddle if `use_paddle` is set or the `device` is not the CPU.
    """
    path = Path(path) if Path(path).is_file() else find_model(Path(path))
    version = _version(path)
    if path.is_file():
        model: Model = open_arpa(path)
    else:
        with parsing(path / MANIFEST):
            model = _open_saved(open_folder(path), device, use_paddle)
    model.pickled = _reopen, (path.resolve(), version, device, use_paddle)
    return model


def _open_saved(saved: SavedModel, device: str, use_paddle: bool) -> Model:
    folder, manifest = saved.folder, saved.manifest
    if manifest["kind"] == "counts":
        return open_counts(saved)
    if manifest["kind"] == "mixture":
        parts = [open_model(member, device, use_paddle) for member in members(folder, manifest)]
        return open_mixture(saved, parts)
    if manifest["kind"] in ("onnx", *NETWORKS):
        return open_network(saved, device, use_paddle)
    raise ValueError(f"unknown kind {manifest['kind']!r}")


def _version(path: Path) -> int:
    """Tells the model at `path` from one that replaces it. A manifest has its files' checksums,
    but not those of a mixture's members."""
    files = [path] if path.is_file() else [f for f in own_files(path) if f.name == MANIFEST]
    try:
        return crc32(*files)
    except OSError as error:
        raise UserError(f"cannot read {path} ({error}); check its permissions") from None


@functools.lru_cache(4)  # a pool sends the model again with every task
def _reopen(path: Path, version: int, device: str, use_paddle: bool) -> Model:
    model = open_model(path, device, use_paddle)
    if _version(path) != version:
        raise UserError(f"the model at {path} has changed since it was pickled; load it again")
    return model

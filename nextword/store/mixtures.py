"""Saving and opening mixtures, whose folders hold copies of their members."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from nextword.models.base import Model
from nextword.models.caches import Cache, KeyedCache
from nextword.models.mixture import Mixture
from nextword.store.manifest import SavedModel, find_model, own_files


def copy_model(path: Path, to: Path) -> None:
    """Copy a model's own files, and nothing else that lies in its folder."""
    folder = find_model(path)
    for file in own_files(folder):
        target = to / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def open_mixture(saved: SavedModel, members: Sequence[Model]) -> Mixture:
    cache = KeyedCache if "sharpness" in saved.manifest["cache"] else Cache
    return Mixture(members, saved.manifest["weights"], cache(**saved.manifest["cache"]))

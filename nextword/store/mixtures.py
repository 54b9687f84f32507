"""Saving and opening mixtures, whose folders hold copies of their members."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nextword.models.base import Model
from nextword.models.caches import Cache, NeuralCache
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.store.counts import save_counts
from nextword.store.manifest import SavedModel, find_model, own_files, write_manifest


def copy_model(path: Path, to: Path) -> None:
    """Copy a model's own files, and nothing else that lies in its folder."""
    folder = find_model(path)
    for file in own_files(folder):
        target = to / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def save_mixture(folder: Path, mixture: Mixture, paths: Sequence[Path], **facts: Any) -> None:
    """Fill the empty `folder`. `paths` are where the members were opened from."""
    for number, (path, member) in enumerate(zip(paths, mixture.members, strict=True), 1):
        own = folder / f"member-{number}"
        own.mkdir()
        if isinstance(member, CountModel) and not path.is_dir():  # an ARPA file
            save_counts(own, member.trie, member.vocab, member.tokenizer)
        else:
            copy_model(path, own)
    write_manifest(folder, "mixture", mixture.vocab, mixture.tokenizer, **facts)


def open_mixture(saved: SavedModel, members: Sequence[Model]) -> Mixture:
    """The mixture in a folder, given its opened members."""
    facts = saved.manifest
    cache = NeuralCache if "sharpness" in facts["cache"] else Cache
    return Mixture(members, facts["weights"], cache(**facts["cache"]), facts.get("unknown_shares"))

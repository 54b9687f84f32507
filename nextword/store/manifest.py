"""What every saved model has: model.json, which names its files, a vocabulary and a tokeniser."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nextword.errors import UserError
from nextword.files import write_json
from nextword.options import Options
from nextword.store.checksums import checksum, is_intact
from nextword.text.tokenizers import Tokenizer, load_tokenizer
from nextword.text.vocab import Vocab, read_vocab

FORMAT = 3
MANIFEST, RUN, VOCAB, WEIGHTS = "model.json", "run.json", "vocab.txt", "weights.npz"
PASSES = "pass-[0-9][0-9][0-9]"  # a glob for the folders of a run's epochs
RESTORE = "restore the folder from a copy, or train again"
# Settings that say where things are or how a job is run. They do not change the model.
UNSAVED = (
    "train valid test vocab_file init_from out arpa "
    "overwrite resume device log_every error_rate memory cluster temp_dir"
).split()


class SavedModel(NamedTuple):
    """A model's folder, with its files verified."""

    folder: Path
    manifest: dict[str, Any]
    vocab: Vocab
    tokenizer: Tokenizer


def write_manifest(
    folder: Path, kind: str, vocab: Vocab, tokenizer: Tokenizer, **facts: Any
) -> None:
    """Finish a model's folder, whose own files are already in it."""
    vocab.save(folder / VOCAB)
    manifest = {"format": FORMAT, "kind": kind, "tokenizer": tokenizer.save(folder), **facts}
    files = {path.name: checksum(path) for path in sorted(folder.iterdir()) if path.is_file()}
    write_json(folder / MANIFEST, manifest | {"files": files})


def saved_settings(settings: Options) -> dict[str, Any]:
    """The settings that decide the model."""
    return {k: v for k, v in dataclasses.asdict(settings).items() if k not in UNSAVED}


@contextlib.contextmanager
def parsing(path: Path) -> Iterator[None]:
    """Around code that trusts what `path` holds: report a missing or odd value as damage."""
    try:
        yield
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} is missing; {RESTORE}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged ({error}); {RESTORE}") from None


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """Read one of our JSON files, which must hold `keys`."""
    with parsing(path):
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise UserError(f"{path} was saved by a newer nextword; upgrade to open it")
        return record | {key: record[key] for key in keys}


def find_model(path: Path) -> Path:
    """The folder of one model: `path` itself, or the best epoch of the training run in it."""
    if not path.exists():
        raise UserError(f"there is no model at {path}; check the path, or train one")
    if (path / RUN).exists():
        best = read_record(path / RUN, "best")["best"]
        if best is None:
            raise UserError(f"{path} has no finished pass yet; wait, or go on with --resume")
        return path / str(best)
    if not (path / MANIFEST).exists():
        raise UserError(f"{path} has no {MANIFEST} or {RUN}; give a folder that training saved")
    return path


def open_folder(path: Path) -> SavedModel:
    """Verify a model's files, and read what all kinds have."""
    folder = find_model(path)
    manifest = read_record(folder / MANIFEST, "kind", "tokenizer", "files")
    with parsing(folder / MANIFEST):
        settings = manifest.get("settings", {})
        dense = settings.get("smoothing") == "kneser-ney" and not settings["prune"]
        for name, recorded in manifest["files"].items():
            if not is_intact(folder / name, recorded, may_hold_zeros=not dense):
                raise UserError(f"{folder / name} is damaged or cut short; {RESTORE}")
        tokenizer = load_tokenizer(folder, manifest["tokenizer"])
    return SavedModel(folder, manifest, read_vocab(folder / VOCAB)[0], tokenizer)


def members(folder: Path, manifest: dict[str, Any]) -> list[Path]:
    """The folders of a mixture's members; none for any other model."""
    count = len(manifest["weights"]) if manifest["kind"] == "mixture" else 0
    return [folder / f"member-{number + 1}" for number in range(count)]


def own_files(folder: Path) -> list[Path]:
    """The files that the model or training run in `folder` names. All others are the user's."""
    if (folder / RUN).exists():
        passes = sorted(folder.glob(PASSES))
        return [folder / RUN, *(file for saved in passes for file in own_files(saved))]
    if not (folder / MANIFEST).exists():
        return []
    manifest = read_record(folder / MANIFEST, "kind", "files")
    with parsing(folder / MANIFEST):
        files = [folder / Path(name).name for name in [*manifest["files"], MANIFEST]]
        return files + [file for member in members(folder, manifest) for file in own_files(member)]

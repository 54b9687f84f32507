"""A training run's folder: its record, a saved model for each epoch, and its checkpoint."""

import contextlib
import dataclasses
import json
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from nextword.errors import UserError
from nextword.files import DRAFTS, remove, replacing, replacing_folder, write_json
from nextword.store.manifest import FORMAT, MANIFEST, PASSES, RUN, read_record
from nextword.store.outputs import check_model_folder
from nextword.store.runs import MODELS, new_folder, saved_runs
from nextword.training.settings import TrainSettings

CHECKPOINT, CURVE, LOCK = "checkpoint.npz", "curve.png", ".lock"


@dataclass
class Record:
    """What run.json holds."""

    identity: str  # a fingerprint of the text, and of the settings as they were given
    settings: dict[str, Any]  # with every choice made
    step: int = 0
    losses: list[tuple[int, float]] = field(default_factory=list)  # step, training loss
    passes: list[dict[str, Any]] = field(default_factory=list)  # each saved epoch and its score
    best: str | None = None
    scores: dict[str, Any] = field(default_factory=dict)  # of the best epoch, once finished
    finished: bool = False
    format: int = FORMAT

    def save(self, folder: Path) -> None:
        write_json(folder / RUN, dataclasses.asdict(self))


@contextlib.contextmanager
def claim_folder(settings: TrainSettings, kind: str, identity: str) -> Iterator[Path]:
    """Choose the run's folder, and keep other runs out of it."""
    folder = Path(settings.out) if settings.out else _default_folder(settings, kind, identity)
    taken = any(any(folder.glob(name)) for name in (MANIFEST, CHECKPOINT, CURVE, PASSES))
    if folder.is_file() or (taken and not (folder / RUN).exists()):
        raise UserError(f"{folder} holds something other than a run; choose another --out")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another run is training in {folder}; choose another --out") from None
    with lock:
        if (folder / RUN).exists():
            if not (settings.resume or settings.overwrite):
                raise UserError(
                    f"{folder} holds a run; add --resume or --overwrite, or change --out"
                )
            read_record(folder / RUN, "identity")  # or it is some other program's run.json
        for saved in folder.glob(PASSES) if settings.overwrite else ():
            check_model_folder(saved, overwrite=True)
        for draft in list(folder.glob(DRAFTS)):  # left by a run that was killed
            remove(draft)
        yield folder


def _default_folder(settings: TrainSettings, kind: str, identity: str) -> Path:
    if not settings.resume:
        return new_folder(kind)
    for folder, record in saved_runs():
        if not record["finished"] and record["identity"] == identity:
            return folder
    raise UserError(
        f"no unfinished run under {MODELS}/ has this text and these settings; "
        "give the flags it began with, or leave out --resume"
    )


def record_to_resume(folder: Path, identity: str) -> dict[str, Any] | None:
    """The fields of the Record to resume from, if a run has begun in `folder`."""
    # Until a run under --overwrite has saved a model, only its checkpoint is its own.
    if (folder / CHECKPOINT).exists():
        fields, _ = read_checkpoint(folder)
        if fields["identity"] == identity:
            return fields
    if not (folder / RUN).exists():
        return None
    names = [f.name for f in dataclasses.fields(Record)]
    record = read_record(folder / RUN, *names)
    if record["identity"] != identity:
        raise UserError(
            f"the run in {folder} has other text or other settings; give the flags it began "
            f"with, or build on it with --init-from {folder} and a new --out"
        )
    return {name: record[name] for name in (names if record["finished"] else names[:2])}


@contextlib.contextmanager
def saving_epoch(folder: Path, record: Record, entry: dict[str, Any]) -> Iterator[Path]:
    """Yield a folder for an epoch's model, and enter it in the record.

    A run's first model replaces, in one move, whatever an earlier run left in `folder`. So that
    earlier model stays usable until there is a new one.
    """
    record.passes.append(entry)
    record.best = min(record.passes, key=lambda saved: saved["perplexity"])["name"]
    if len(record.passes) == 1 and any(folder.glob(PASSES)):
        stale = [CHECKPOINT, CURVE, *(saved.name for saved in folder.glob(PASSES))]
        with replacing_folder(folder, stale) as draft:
            (draft / entry["name"]).mkdir()
            yield draft / entry["name"]
            record.save(draft)
    else:
        with replacing_folder(folder / entry["name"]) as draft:
            yield draft
        record.save(folder)


def save_checkpoint(folder: Path, record: Record, arrays: dict[str, Any]) -> None:
    """One file, so that the weights and the step they belong to never part."""
    text = np.frombuffer(json.dumps(dataclasses.asdict(record)).encode(), np.uint8)
    with replacing(folder / CHECKPOINT) as draft, open(draft, "wb") as file:
        np.savez(file, record=text, **arrays)


def read_checkpoint(folder: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The Record's fields, and the arrays."""
    try:
        with np.load(folder / CHECKPOINT) as arrays:
            return json.loads(arrays["record"].tobytes()), dict(arrays)
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        raise UserError(
            f"{folder / CHECKPOINT} is damaged; delete it to resume from the start, "
            f"or build on the last pass with --init-from {folder}"
        ) from None

"""Model folders: what every kind saves, and finding and opening one. See docs/format.md."""

import dataclasses
import json
import zlib
from pathlib import Path
from typing import Any

from nextword.errors import UserError
from nextword.files import write_json
from nextword.models.base import Model
from nextword.models.neural import NeuralModel
from nextword.text.tokenizer import Tokenizer
from nextword.text.vocab import Vocab, read_vocab

FORMAT = 1
MANIFEST, RUN, VOCAB = "model.json", "run.json", "vocab.txt"
MODELS = Path("models")
CHECKSUMMED = 1 << 26  # larger files are checked by size alone, so that they open at once
RESTORE = "restore the folder from a copy, or train again"


def write_manifest(folder: Path, kind: str, model: Model, **facts: Any) -> None:
    """Finish a model folder, whose own files are already in it."""
    model.vocab.save(folder / VOCAB)
    files = {path.name: _stamp(path) for path in sorted(folder.iterdir()) if path.is_file()}
    tokenizer = dataclasses.asdict(model.tokenizer)
    manifest = {"format": FORMAT, "kind": kind, "tokenizer": tokenizer, **facts, "files": files}
    write_json(folder / MANIFEST, manifest)


def _stamp(path: Path) -> dict[str, int]:
    size = path.stat().st_size
    return {"bytes": size} | (
        {"crc32": zlib.crc32(path.read_bytes())} if size < CHECKSUMMED else {}
    )


def read_record(path: Path, *keys: str) -> dict[str, Any]:
    """Read one of our JSON files, which must hold `keys`."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] > FORMAT:
            raise UserError(f"{path} was saved by a newer nextword; upgrade to open it")
        return record | {key: record[key] for key in keys}
    except FileNotFoundError:
        raise UserError(f"{path} is missing; {RESTORE}") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged; {RESTORE}") from None


def find_model(path: Path) -> Path:
    """The folder of one model: `path` itself, or the best pass of the run in it."""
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


def runs() -> list[tuple[Path, dict[str, Any]]]:
    """The readable training runs under models/, newest first."""
    found = []
    for path in sorted(MODELS.glob(f"*/{RUN}"), key=lambda p: -p.stat().st_mtime_ns):
        try:
            found.append((path.parent, read_record(path, "finished", "identity")))
        except UserError:
            continue
    return found


def newest_model() -> Path:
    for folder, record in runs():
        if record["finished"]:
            return find_model(folder)
    raise UserError(f"no finished model under {MODELS}/; run lm_rnn.py first, or give --model")


def open_folder(path: Path) -> tuple[Path, dict[str, Any], Vocab, Tokenizer]:
    """Check a model's files, and read what all kinds have."""
    folder = find_model(path)
    manifest = read_record(folder / MANIFEST, "kind", "tokenizer", "files")
    try:
        for name, stamp in manifest["files"].items():
            if not (folder / name).is_file():
                raise UserError(f"{folder / name} is missing; {RESTORE}")
            if _stamp(folder / name) != stamp:
                raise UserError(f"{folder / name} is damaged or cut short; {RESTORE}")
        rules: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in manifest["tokenizer"].items()
        }
        tokenizer = Tokenizer(**rules)
    except (AttributeError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged; {RESTORE}") from None
    return folder, manifest, read_vocab(folder / VOCAB)[0], tokenizer


def load(path: str | Path, device: str = "cpu") -> Model:
    """Open a saved model: a training run's folder, or one pass of it."""
    folder, manifest, vocab, tokenizer = open_folder(Path(path))
    from nextword.models.programs import load_programs  # imports Paddle

    manifest = read_record(folder / MANIFEST, "context", "memory")
    programs = load_programs(folder, device)
    return NeuralModel(vocab, tokenizer, programs, manifest["context"], manifest["memory"])

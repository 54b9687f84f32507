"""Model folders: what every kind saves, and finding and opening one. See docs/format.md."""

import contextlib
import dataclasses
import itertools
import json
import shutil
import zlib
from pathlib import Path
from typing import Any

from nextword.counts.trie import Trie, open_trie
from nextword.errors import UserError, needs_extra
from nextword.files import refuse_existing, write_json
from nextword.models.base import Model
from nextword.models.caches import Cache, KeyedCache
from nextword.models.counts import CountModel
from nextword.models.mixture import Mixture
from nextword.models.neural import NeuralModel
from nextword.options import Options
from nextword.text.tokenizer import Tokenizer
from nextword.text.vocab import Vocab, read_vocab

FORMAT = 2
MANIFEST, RUN, VOCAB, WEIGHTS = "model.json", "run.json", "vocab.txt", "weights.npz"
MODELS = Path("models")
MAPPED = 1 << 24  # a larger memory-mapped array is checked by size alone, so that it opens at once
# These say where things are and how a run is started. They are no part of what it computes.
UNSAVED = {"train", "valid", "test", "vocab_file", "init_from", "out", "arpa"}
UNSAVED |= {"overwrite", "resume", "device"}
RESTORE = "restore the folder from a copy, or train again"


def write_manifest(
    folder: Path, kind: str, vocab: Vocab, tokenizer: Tokenizer, **facts: Any
) -> None:
    """Finish a model folder, whose own files are already in it."""
    vocab.save(folder / VOCAB)
    files = {path.name: _stamp(path) for path in sorted(folder.iterdir()) if path.is_file()}
    rules = dataclasses.asdict(tokenizer)
    manifest = {"format": FORMAT, "kind": kind, "tokenizer": rules, **facts, "files": files}
    write_json(folder / MANIFEST, manifest)


def save_counts(folder: Path, trie: Trie, vocab: Vocab, tokenizer: Tokenizer, **facts: Any) -> None:
    folder.mkdir()
    trie.save(folder)
    write_manifest(folder, "counts", vocab, tokenizer, sizes=trie.sizes, **facts)


def copy_model(path: Path, to: Path) -> None:
    """Copy a model's own files, and nothing else that lies in its folder."""
    folder = find_model(path)
    to.mkdir()
    for name in [*read_record(folder / MANIFEST, "files")["files"], MANIFEST]:
        shutil.copyfile(folder / name, to / Path(name).name)
    for member in folder.glob("member-*"):
        copy_model(member, to / member.name)


def saved_settings(settings: Options) -> dict[str, Any]:
    return {k: v for k, v in dataclasses.asdict(settings).items() if k not in UNSAVED}


def _stamp(path: Path) -> dict[str, int]:
    size = path.stat().st_size
    if path.suffix == ".npy" and size > MAPPED:
        return {"bytes": size}
    return {"bytes": size, "crc32": zlib.crc32(path.read_bytes())}


def new_folder(kind: str) -> Path:
    MODELS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        with contextlib.suppress(FileExistsError):
            (folder := MODELS / f"{kind}-{number}").mkdir()
            break
    return folder


def refuse_folder(path: Path, overwrite: bool) -> None:
    """Check that a model may be saved as `path`, which then loses all that it holds."""
    if path.is_file() or not path.name.strip("."):
        raise UserError(f"{path} cannot be a model's folder; choose another --out")
    if not (names := {inside.name for inside in path.glob("*")}):
        return
    ours = {MANIFEST, *read_record(path / MANIFEST, "files")["files"]} if MANIFEST in names else ()
    if any(name not in ours and not name.startswith("member-") for name in names) or not ours:
        raise UserError(f"{path} holds something other than one model; choose another --out")
    refuse_existing(path, overwrite)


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
        tokenizer = Tokenizer(**manifest["tokenizer"])
    except (AttributeError, TypeError):
        raise UserError(f"{folder / MANIFEST} is damaged; {RESTORE}") from None
    return folder, manifest, read_vocab(folder / VOCAB)[0], tokenizer


def open_model(path: str | Path, device: str = "cpu") -> Model:
    """Open a model of any kind. Paddle and Numba are imported only for the kinds that use them."""
    if Path(path).is_file():
        from nextword.counts.arpa import read_arpa

        trie, vocab = read_arpa(str(path))
        return CountModel(vocab, Tokenizer("kenlm"), trie)

    folder, manifest, vocab, tokenizer = open_folder(Path(path))
    if manifest["kind"] == "counts":
        sizes = read_record(folder / MANIFEST, "sizes")["sizes"]
        return CountModel(vocab, tokenizer, open_trie(folder, sizes))
    if manifest["kind"] == "mixture":
        weights = read_record(folder / MANIFEST, "weights", "cache")["weights"]
        members = [open_model(folder / f"member-{n + 1}", device) for n in range(len(weights))]
        cache = KeyedCache if "sharpness" in manifest["cache"] else Cache
        return Mixture(members, weights, cache(**manifest["cache"]))

    manifest = read_record(folder / MANIFEST, "context", "memory")
    if manifest["kind"] == "onnx":
        with needs_extra("onnx"):
            from nextword.onnx import runtime
        programs = runtime.load_programs(folder)
    else:
        from nextword.models.programs import load_programs

        programs = load_programs(folder, device)
    return NeuralModel(vocab, tokenizer, programs, manifest["context"], manifest["memory"])

"""The default place for models: numbered folders under models/."""

import contextlib
import itertools
from pathlib import Path
from typing import Any

from nextword.errors import UserError
from nextword.store.manifest import RUN, find_model, read_record

MODELS = Path("models")


def new_folder(kind: str) -> Path:
    """Create models/KIND-N, with the first free N."""
    MODELS.mkdir(exist_ok=True)
    for number in itertools.count(1):
        folder = MODELS / f"{kind}-{number}"
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def saved_runs() -> list[tuple[Path, dict[str, Any]]]:
    """The readable training runs under models/ with their records, newest first."""
    found = []
    for path in sorted(MODELS.glob(f"*/{RUN}"), key=lambda p: -p.stat().st_mtime_ns):
        with contextlib.suppress(UserError):
            found.append((path.parent, read_record(path, "finished", "identity")))
    return found


def newest_model() -> Path:
    """The best epoch of the latest finished run."""
    for folder, record in saved_runs():
        if record["finished"]:
            return find_model(folder)
    raise UserError(f"no finished model under {MODELS}/; run lm_rnn.py first, or give --model")

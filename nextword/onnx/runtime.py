"""An exported model's three programs, run by ONNX Runtime."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

from nextword.models.neural import Programs


def load_programs(folder: Path) -> Programs:
    return Programs(*(_session(folder / f"{name}.onnx") for name in Programs._fields))


def _session(path: Path) -> Callable[..., list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    # Each program has its own threads. Only those of `step`, which is called again and again,
    # may spin while they wait for more.
    if path.stem != "step":
        options.add_session_config_entry("session.force_spinning_stop", "1")
    # Given as bytes, the path need not be in UTF-8.
    weights = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(weights, os.fsencode(path.parent.resolve()))
    session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    names = [feed.name for feed in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))

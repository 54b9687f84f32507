"""An exported model's programs, run by ONNX Runtime."""

import os
from pathlib import Path

import onnxruntime

from nextword.models.neural import Program, Programs
from nextword.resources import cores

MAX_THREADS = 8  # these networks are too small to gain from more


def load_programs(folder: Path) -> Programs:
    step, sequence, output = (_session(folder, name) for name in ("step", "sequence", "output"))
    return Programs(step, sequence, output, chosen=output)


def _session(folder: Path, name: str) -> Program:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(cores(), MAX_THREADS)
    # Each program has its own threads. Only those of `step`, which is called again and again,
    # may spin while they wait for more.
    if name != "step":
        options.add_session_config_entry("session.force_spinning_stop", "1")
    # Given as bytes, the path need not be in UTF-8.
    weights = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(weights, os.fsencode(folder.resolve()))
    model = (folder / f"{name}.onnx").read_bytes()
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feeds = [feed.name for feed in session.get_inputs()]
    results = [result.name for result in session.get_outputs()]
    return lambda *arrays: session.run(results, dict(zip(feeds, arrays, strict=True)))

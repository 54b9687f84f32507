"""Opening saved networks, and exporting them to ONNX."""

from pathlib import Path

import numpy as np

from nextword.errors import UserError, needs_extra
from nextword.files import write_json
from nextword.models.neural import NeuralModel
from nextword.store.manifest import WEIGHTS, SavedModel, open_folder, write_manifest
from nextword.store.outputs import check_outputs, saving_model

NETWORKS = ("rnn", "ngram")  # the kinds that the training scripts save


def open_network(saved: SavedModel, device: str, use_paddle: bool) -> NeuralModel:
    """Each runtime is imported only by the models that use it."""
    folder, manifest, vocab, tokenizer = saved
    if manifest["kind"] == "onnx":
        with needs_extra("onnx"):
            from nextword.runtime import onnx_runtime
        programs = onnx_runtime.load_programs(folder)
    elif use_paddle or device != "cpu":
        from nextword.runtime import paddle_runtime

        programs = paddle_runtime.load_programs(folder, device)
    else:
        from nextword.runtime import numpy_runtime

        programs = numpy_runtime.load_programs(folder, read_weights(folder))
    return NeuralModel(vocab, tokenizer, programs, manifest["context"], manifest["memory"])


def read_weights(folder: Path) -> dict[str, np.ndarray]:
    with np.load(folder / WEIGHTS) as weights:
        return dict(weights)


def export_onnx(path: Path, out: Path, int8: bool = False, overwrite: bool = False) -> None:
    """Save the network at `path` as a model that ONNX Runtime runs."""
    saved = None if path.is_file() else open_folder(path)
    if not saved or saved.manifest["kind"] not in NETWORKS:
        raise UserError(f"{path} is not a model from lm_rnn.py or lm_ngram.py; ONNX takes those")
    with needs_extra("onnx"):
        from nextword.runtime.onnx_export import write_onnx
    check_outputs([out], [path], overwrite)
    folder, manifest, vocab, tokenizer = saved
    weights = read_weights(folder)
    with saving_model(out, overwrite) as draft:
        write_onnx(folder, weights, manifest["memory"], draft, int8)
        np.savez(draft / WEIGHTS, embedding=weights["embedding"].astype("f2"))  # for `similar`
        write_json(draft / "tokenizer.json", tokenizer.rules())
        kept = {key: manifest[key] for key in ("context", "memory", "settings", "text", "scores")}
        write_manifest(draft, "onnx", vocab, tokenizer, int8=int8, **kept)

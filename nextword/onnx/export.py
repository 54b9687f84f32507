"""Write a trained network as ONNX graphs, which share one file of weights.

The graphs are built from the named weights. paddle2onnx would spare that, but it holds onnx to a
release that predates Python 3.13.
"""

import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

from nextword.errors import UserError
from nextword.files import write_json
from nextword.models.neural import INPUT_SCALE, NORM_SCALE, Programs, feed_names
from nextword.store.manifest import WEIGHTS, open_folder, write_manifest
from nextword.store.outputs import saving_model

DATA = "weights.bin"
OPSET, IR_VERSION = 17, 8
GATES = {"gru": [1, 0, 2], "lstm": [0, 3, 1, 2]}  # Paddle's gates, in ONNX's order
FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def export_onnx(path: Path, out: Path, int8: bool = False, overwrite: bool = False) -> None:
    opened = None if path.is_file() else open_folder(path)
    if not opened or opened[1]["kind"] not in ("rnn", "ngram"):
        raise UserError(f"{path} is not a model from lm_rnn.py or lm_ngram.py; ONNX takes those")
    folder, manifest, vocab, tokenizer = opened
    with np.load(folder / WEIGHTS) as arrays, saving_model(out, overwrite) as draft:
        with open(draft / DATA, "wb") as file:
            network = Network(dict(arrays), manifest, int8, file)
            for name in Programs._fields:
                (draft / f"{name}.onnx").write_bytes(network.program(name).SerializeToString())
        np.savez(draft / WEIGHTS, embedding=arrays["embedding"].astype(np.float16))  # for `similar`
        write_json(draft / "tokenizer.json", tokenizer.rules())
        kept = {
            name: manifest[name] for name in ("context", "memory", "settings", "text", "scores")
        }
        write_manifest(draft, "onnx", vocab, tokenizer, int8=int8, **kept)


class Network:
    def __init__(self, weights: dict, manifest: dict[str, Any], int8: bool, file: BinaryIO) -> None:
        self.weights, self.settings, self.int8, self.file = (
            weights,
            manifest["settings"],
            int8,
            file,
        )
        self.context, self.memory = manifest["context"], manifest["memory"]
        self.output = weights.get("output", weights["embedding"])
        self.stored: dict[str, TensorProto] = {}
        self.used: dict[str, TensorProto] = {}
        self.nodes: list[onnx.NodeProto] = []

    def program(self, name: str) -> onnx.ModelProto:
        """One of those that `nextword.models.neural.Programs` describes."""
        self.nodes, self.used = [], {}
        words, width = self.output.shape
        if name == "output":
            inputs = {"hidden": (FLOAT, ["rows", width])}
            inputs |= dict.fromkeys(["rows", "targets"], (INT64, ["targets"]))
            logits, one = self.logits("hidden"), self.const([1])
            pairs = [self.op("Unsqueeze", feed, one) for feed in ("rows", "targets")]
            chosen = self.op("GatherND", logits, self.op("Concat", *pairs, axis=1))
            totals = self.op("ReduceSum", self.op("Exp", logits), one, keepdims=0)
            outputs = {"chosen": (chosen, ["targets"]), "totals": (totals, ["rows"])}
        else:
            feeds = ["words"] if self.memory else feed_names(self.context)
            inputs = dict.fromkeys(feeds, (INT64, ["steps", "rows"]))
            hidden, after = self.recurrent() if self.memory else (self.feed_forward(feeds), "")
            outputs = {"logits": (self.logits(hidden), ["tokens", words])} if name == "step" else {}
            outputs["hidden"] = (hidden, ["tokens", width])
            if self.memory:
                inputs["memory"] = (FLOAT, ["rows", self.memory])
                outputs["next_memory"] = (after, ["rows", self.memory])
        self.nodes += [helper.make_node("Identity", [x], [to]) for to, (x, _) in outputs.items()]
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info(feed, *kind) for feed, kind in inputs.items()],
            [helper.make_tensor_value_info(to, FLOAT, shape) for to, (_, shape) in outputs.items()],
            list(self.used.values()),
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def recurrent(self) -> tuple[str, str]:
        cell, size = self.settings["cell"], self.settings["hidden"]
        memory = self.op("Reshape", "memory", self.const([0, -1, size]))
        memory = self.op("Transpose", memory, perm=[1, 0, 2])  # [layers × parts, rows, size]
        parts = 2 if cell == "lstm" else 1
        x = read = self.embed("words")
        if shortcut := self.settings.get("shortcut"):
            x = read = self.op("Mul", x, self.const(INPUT_SCALE))
        after: list[str] = []
        for layer in range(self.settings["layers"]):
            ih, hh, *biases = (
                np.concatenate([np.split(array, len(GATES[cell]))[n] for n in GATES[cell]])[None]
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
                for array in [self.weights[f"layer{layer}.{name}"]]
            )
            arrays = map(self.const, (ih, hh, np.concatenate(biases, 1)))
            state = [
                self.op("Gather", memory, self.const([layer * parts + n])) for n in range(parts)
            ]
            names = [f"layer{layer}.out{n}" for n in range(1 + parts)]
            how: dict[str, Any] = {"linear_before_reset": 1} if cell == "gru" else {}
            inputs = [x, *arrays, "", *state]
            self.nodes.append(
                helper.make_node(cell.upper(), inputs, names, hidden_size=size, **how)
            )
            x, after = self.op("Squeeze", names[0], self.const([1])), after + names[1:]
        hidden = self.op("Flatten", self.op("Concat", x, read, axis=2) if shortcut else x, axis=2)
        if "projection.weight" in self.weights:
            hidden = self.linear("projection", hidden)
        return hidden, self.op("Squeeze", self.op("Concat", *after, axis=2), self.const([0]))

    def feed_forward(self, feeds: list[str]) -> str:
        x = self.op("Flatten", self.op("Concat", *map(self.embed, feeds), axis=2), axis=2)
        for layer in range(self.settings["layers"]):
            x = self.op(self.settings["activation"].capitalize(), self.linear(f"layer{layer}", x))
        if self.settings["tied"]:
            scale = self.const(np.full(self.output.shape[1], NORM_SCALE, np.float32))
            x = self.op("LayerNormalization", self.linear("projection", x), scale)
        return x

    def linear(self, name: str, x: str) -> str:
        arrays = (self.const(self.weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return self.op("Gemm", x, *arrays)

    def embed(self, ids: str) -> str:
        table = self.weights["embedding"]
        if not self.int8:
            return self.op("Gather", self.const(table), ids)
        whole, scales = _quantised(table)
        rows = self.op("Cast", self.op("Gather", self.const(whole), ids), to=FLOAT)
        return self.op("Mul", rows, self.op("Gather", self.const(scales), ids))

    def logits(self, hidden: str) -> str:
        bias = self.const(self.weights["bias"])
        if not self.int8:
            return self.op("Gemm", hidden, self.const(self.output), bias, transB=1)
        # Seven bits, since with eight the sums saturate on processors that lack VNNI. A recurrent
        # layer's output lies in [-1, 1]. Any other is scaled into that a row at a time, so that a
        # score does not depend on what shares its batch.
        whole, scales = _quantised(self.output)
        peak = None
        if not self.memory or "projection.weight" in self.weights:
            peak = self.op("ReduceMax", self.op("Abs", hidden), axes=[1])
            hidden = self.op("Div", hidden, peak := self.op("Max", peak, self.const(1e-9)))
        zero, step = self.const(np.array(64, np.uint8)), self.const(1 / 63)
        small = self.op("QuantizeLinear", hidden, step, zero)
        sums = self.op("MatMulInteger", small, self.const(whole.T), zero)
        units = self.op("Mul", step, self.const(scales[:, 0]))
        sums = self.op("Mul", self.op("Cast", sums, to=FLOAT), units)
        return self.op("Add", self.op("Mul", sums, peak) if peak else sums, bias)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def const(self, value: Any) -> str:
        """Equal arrays are stored once, whichever graphs use them."""
        array = np.asarray(value, np.float32 if isinstance(value, float) else None, order="C")
        name = f"{array.dtype}{list(array.shape)}-{zlib.crc32(array.tobytes()):08x}"
        if name not in self.stored:
            self.stored[name] = tensor = numpy_helper.from_array(array, name)
            if array.nbytes > 1024:
                self.file.write(bytes(-self.file.tell() % 4096))  # so that it can be mapped
                set_external_data(tensor, DATA, self.file.tell(), self.file.write(tensor.raw_data))
                tensor.ClearField("raw_data")
        self.used[name] = self.stored[name]
        return name


def _quantised(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and the scale of each row."""
    scales = np.maximum(np.abs(table).max(1, keepdims=True), np.float32(1e-9)) / np.float32(127)
    return np.round(table / scales).astype(np.int8), scales

"""Translate a saved Paddle program, which is JSON, into a graph of ONNX operators."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nextword.errors import UserError
from nextword.runtime.graph import ONNX_TYPES, Graph

# Paddle's ops that are one ONNX operator with the same inputs.
SAME = {
    "abs": "Abs",
    "add": "Add",
    "clip": "Clip",
    "divide": "Div",
    "elementwise_pow": "Pow",
    "equal": "Equal",
    "exp": "Exp",
    "log": "Log",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "relu": "Relu",
    "remainder": "Mod",
    "reshape": "Reshape",
    "sigmoid": "Sigmoid",
    "sqrt": "Sqrt",
    "squeeze": "Squeeze",
    "subtract": "Sub",
    "tanh": "Tanh",
    "unsqueeze": "Unsqueeze",
}
GATE_ORDER = {"GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}  # Paddle's gates, in ONNX's order


class Network(NamedTuple):
    """A saved network's graphs. `nextword.models.neural.Programs` gives their feeds and results."""

    sequence: Graph
    head: Graph  # hidden vectors → logits
    output: Graph


def read_network(folder: Path, weights: dict[str, np.ndarray]) -> Network:
    """Translate the programs in a model's folder."""
    step, sequence, output = (
        translate(folder / f"{name}.json", weights) for name in ("step", "sequence", "output")
    )
    logits, hidden = step.outputs[:2]
    return Network(sequence, step.subgraph([hidden], [logits]), output)


def step_graph(sequence: Graph, head: Graph) -> Graph:
    """Words and memory → logits, hidden vectors and memory."""
    graph = sequence.copy()
    graph.outputs = [*graph.apply(head, sequence.outputs[0]), *sequence.outputs]
    return graph


def translate(path: Path, weights: dict[str, np.ndarray]) -> Graph:
    """The program in the file at `path`. An op that has no translation is refused by name."""
    graph = Graph(path.stem)
    translator = Translator(graph)
    values: dict[int, Any] = {0: ""}  # a name or a list of names, by number; 0 is an absent input
    [region] = json.loads(path.read_bytes())["program"]["regions"]
    for op in region["blocks"][0]["ops"]:
        if op["#"] == "p":  # a parameter
            values[op["O"]["%"]] = name = op["A"][-1]
            graph.constants[name] = weights[name]
            continue
        kind = op["#"].partition(".")[2]
        inputs = [values[value["%"]] for value in op.get("I", [])]
        attributes = {entry["N"]: _attribute(entry["AT"]) for entry in op.get("A", [])}
        try:
            if op["#"] == "0.combine":  # these two pack tensors into a list, and unpack them
                results: list = [inputs]
            elif op["#"] == "0.split":
                results = inputs[0]
            elif kind in SAME:
                results = [graph.add(SAME[kind], *inputs)]
            else:
                result = translator.rule(kind)(*inputs, **attributes)
                results = list(result) if isinstance(result, tuple) else [result]
        except NotImplementedError as error:
            raise UserError(
                f"{path} uses Paddle's op `{kind}`{error}, which nextword cannot translate; "
                "add it to nextword/runtime/translate.py, or run the model with infer.py"
            ) from None
        values.update(zip((value["%"] for value in op.get("O", [])), results, strict=False))
    return graph.subgraph(graph.inputs, graph.outputs)


def _attribute(entry: dict[str, Any]) -> Any:
    if entry["#"] == "0.a_array":
        return [_attribute(item) for item in entry["D"]]
    return entry.get("D")


class Translator:
    """A method for each other op. It has the op's name, inputs and attributes, as in Paddle's
    ops.yaml, and returns the name of its result, or a tuple for several."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._add, self._constant = graph, graph.add, graph.constant

    def rule(self, kind: str) -> Callable[..., Any]:
        if not hasattr(self, kind):
            raise NotImplementedError
        return getattr(self, kind)

    def _value(self, name: str) -> np.ndarray:
        if name not in self._graph.constants:
            raise NotImplementedError(" with a computed argument")
        return self._graph.constants[name]

    def data(self, *, name: str, **_: Any) -> str:
        self._graph.inputs.append(name)
        return name

    def fetch(self, x: str, **_: Any) -> str:
        self._graph.outputs.append(x)
        return x

    def full(self, *, shape: list[int], value: float, dtype: str, **_: Any) -> str:
        return self._constant(np.full(shape, value), dtype)

    def full_int_array(self, *, value: list[int], **_: Any) -> str:
        return self._constant(value, np.int64)

    def embedding(self, ids: str, table: str, *, padding_idx: int, **_: Any) -> str:
        if padding_idx != -1:
            raise NotImplementedError(" with padding_idx")
        return self._add("Gather", table, ids)

    def gather(self, x: str, ids: str, axis: str, **_: Any) -> str:
        return self._add("Gather", x, ids, axis=self._value(axis).item())

    def concat(self, parts: list[str], axis: str, **_: Any) -> str:
        if len(parts) == 1:
            return parts[0]
        return self._add("Concat", *parts, axis=self._value(axis).item())

    def stack(self, parts: list[str], *, axis: int, **_: Any) -> str:
        axes = self._constant([axis], np.int64)
        return self._add("Concat", *(self._add("Unsqueeze", x, axes) for x in parts), axis=axis)

    def split_with_num(self, x: str, axis: str, *sizes: str, num: int, **_: Any) -> list[str]:
        if num == 1:
            return [x]
        return self._graph.add_multiple("Split", num, x, *sizes, axis=self._value(axis).item())

    def split(self, x: str, sizes: str, axis: str, **_: Any) -> list[str]:
        return self.split_with_num(x, axis, sizes, num=len(self._value(sizes)))

    def slice(
        self, x: str, starts: str, ends: str, *, axes: list[int], decrease_axis: list[int], **_: Any
    ) -> str:
        x = self._add("Slice", x, starts, ends, self._constant(axes, np.int64))
        return (
            self._add("Squeeze", x, self._constant(decrease_axis, np.int64)) if decrease_axis else x
        )

    def cast(self, x: str, *, dtype: str, **_: Any) -> str:
        if dtype not in ONNX_TYPES:
            raise NotImplementedError(f" to {dtype}")
        return self._add("Cast", x, to=ONNX_TYPES[dtype])

    def transpose(self, x: str, *, perm: list[int], **_: Any) -> str:
        return self._add("Transpose", x, perm=[axis % len(perm) for axis in perm])

    def matmul(self, x: str, y: str, *, transpose_x: bool, transpose_y: bool, **_: Any) -> str:
        if transpose_x or (transpose_y and self._value(y).ndim != 2):
            raise NotImplementedError(" with a transposed activation")
        return self._add("MatMul", x, self._add("Transpose", y) if transpose_y else y)

    def scale(self, x: str, factor: str, *, bias: float, bias_after_scale: bool, **_: Any) -> str:
        scale = self._value(factor).item()
        x = self._add("Mul", x, self._constant(scale))
        shift = bias if bias_after_scale else bias * scale
        return self._add("Add", x, self._constant(shift)) if shift else x

    def sum(self, x: str, axes: str, *, keepdim: bool, **_: Any) -> str:
        return self._add("ReduceSum", x, axes, keepdims=int(keepdim))

    def pow(self, x: str, *, y: float, **_: Any) -> str:
        return self._add("Pow", x, self._constant(y))

    def softmax(self, x: str, *, axis: int, **_: Any) -> str:
        return self._add("Softmax", x, axis=axis)

    def leaky_relu(self, x: str, *, negative_slope: float, **_: Any) -> str:
        return self._add("LeakyRelu", x, alpha=negative_slope)

    def silu(self, x: str, **_: Any) -> str:
        return self._add("Mul", x, self._add("Sigmoid", x))

    def gelu(self, x: str, *, approximate: bool, **_: Any) -> str:
        add, constant = self._add, self._constant
        if approximate:  # Hendrycks and Gimpel's tanh form
            cubic = add("Add", x, add("Mul", self.pow(x, y=3), constant(0.044715)))
            odd = add("Tanh", add("Mul", cubic, constant(math.sqrt(2 / math.pi))))
        else:
            odd = add("Erf", add("Mul", x, constant(math.sqrt(0.5))))
        return add("Mul", add("Mul", x, add("Add", odd, constant(1))), constant(0.5))

    def layer_norm(
        self, x: str, scale: str, bias: str, *, epsilon: float, begin_norm_axis: int, **_: Any
    ) -> str:
        inputs = filter(None, (x, scale or self._constant([1]), bias))
        return self._add("LayerNormalization", *inputs, axis=begin_norm_axis, epsilon=epsilon)

    def rnn(
        self, x: str, state: list[str], weights: list[str], lengths: str, *_: str, **op: Any
    ) -> tuple[str, str, list[str]]:
        mode = op["mode"]
        if mode not in GATE_ORDER or len(weights) != 4 or lengths:
            raise NotImplementedError(" as other than one forward GRU or LSTM layer")

        def reordered(name: str) -> np.ndarray:
            gates = np.split(self._value(name), len(GATE_ORDER[mode]))
            return np.concatenate([gates[gate] for gate in GATE_ORDER[mode]])[None]

        input_weights, state_weights, *biases = map(reordered, weights)
        arrays = map(self._constant, (input_weights, state_weights, np.concatenate(biases, 1)))
        attributes = {"hidden_size": op["hidden_size"]}
        if mode == "GRU":
            attributes["linear_before_reset"] = 1
        y, *new_state = self._graph.add_multiple(
            mode, 1 + len(state), x, *arrays, "", *state, **attributes
        )
        return self._add("Squeeze", y, self._constant([1], np.int64)), "", new_state

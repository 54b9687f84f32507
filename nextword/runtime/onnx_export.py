"""Write a saved network's translated graphs as ONNX files, which share one file of weights."""

import hashlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data

from nextword.runtime.graph import Graph
from nextword.runtime.translate import read_network, step_graph

DATA = "weights.bin"
OPSET, IR_VERSION = 17, 8
PAGE = 4096  # large arrays start at a multiple of this, so that they can be memory-mapped
SMALL = 1024  # bytes of an array that stays inside its graph
WORD_TABLES = ("embedding", "output", "hashed")


def write_onnx(
    source: Path, weights: dict[str, np.ndarray], memory: int, out: Path, int8: bool
) -> None:
    """Write the programs of the model in `source` to the folder `out`."""
    sequence, head, _ = read_network(source, weights)
    if int8:
        sequence, head = _quantised(sequence), _quantised(head)
    words, width = weights.get("output", weights["embedding"]).shape
    shapes: dict[str, list] = {
        "logits": ["tokens", words],
        "hidden": ["tokens", width],
        "memory": ["rows", memory],
        "next_memory": ["rows", memory],
        "rows": ["targets"],
        "targets": ["targets"],
        "chosen": ["targets"],
        "totals": ["tokens"],
    }
    programs = {
        "step": (step_graph(sequence, head), ["logits", "hidden", "next_memory"]),
        "sequence": (sequence, ["hidden", "next_memory"]),
        "output": (_output_graph(head), ["chosen", "totals"]),
    }
    with open(out / DATA, "wb") as file:
        stored: dict[str, TensorProto] = {}
        for name, (graph, results) in programs.items():
            graph = graph.subgraph(graph.inputs, graph.outputs)
            tensors = [_store(*constant, file, stored) for constant in graph.constants.items()]
            model = _model(name, graph, results[: len(graph.outputs)], shapes, tensors)
            (out / f"{name}.onnx").write_bytes(model.SerializeToString())


def _output_graph(head: Graph) -> Graph:
    """The `output` program, made from the same logits as `step`, which int8 would not give."""
    graph = Graph("output", ["hidden", "rows", "targets"])
    [logits], axis = graph.apply(head, "hidden"), graph.constant([1], np.int64)
    pairs = [graph.add("Unsqueeze", feed, axis) for feed in ("rows", "targets")]
    graph.outputs = [
        graph.add("GatherND", logits, graph.add("Concat", *pairs, axis=1)),
        graph.add("ReduceSum", graph.add("Exp", logits), axis, keepdims=0),
    ]
    return graph


def _model(
    name: str, graph: Graph, results: list[str], shapes: dict[str, list], tensors: list[TensorProto]
) -> onnx.ModelProto:
    def declared(value: str) -> onnx.ValueInfoProto:
        is_ids = value in ("rows", "targets") or value not in shapes
        dtype = TensorProto.INT64 if is_ids else TensorProto.FLOAT
        return helper.make_tensor_value_info(value, dtype, shapes.get(value, ["steps", "rows"]))

    nodes = [helper.make_node(n.op, n.inputs, n.outputs, **n.attributes) for n in graph.nodes]
    for value, result in zip(graph.outputs, results, strict=True):
        nodes.append(helper.make_node("Identity", [value], [result]))
    feeds, fetches = list(map(declared, graph.inputs)), list(map(declared, results))
    return helper.make_model(
        helper.make_graph(nodes, name, feeds, fetches, tensors),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )


def _store(name: str, array: np.ndarray, file: BinaryIO, stored: dict) -> TensorProto:
    """A graph's constant. Equal large arrays are written to `file` once, for all graphs."""
    tensor = numpy_helper.from_array(array, name)
    if array.nbytes > SMALL:
        digest = hashlib.sha256(tensor.raw_data).digest()
        if digest not in stored:
            file.write(bytes(-file.tell() % PAGE))
            stored[digest] = file.tell(), file.write(tensor.raw_data)
        set_external_data(tensor, DATA, *stored[digest])
        tensor.ClearField("raw_data")
    return tensor


def _quantised(graph: Graph) -> Graph:
    """`graph` with its look-ups in word tables, and its products with them, in 8 bits."""
    result = Graph(f"{graph.name}-int8", graph.inputs, graph.outputs, [], dict(graph.constants))
    transposed = {n.outputs[0]: n.inputs[0] for n in graph.nodes if n.op == "Transpose"}
    for node in graph.nodes:
        if node.op == "Gather" and node.inputs[0] in WORD_TABLES:
            value = _int8_rows(result, graph.constants[node.inputs[0]], node.inputs[1])
        elif node.op == "MatMul" and transposed.get(node.inputs[1]) in WORD_TABLES:
            table = graph.constants[transposed[node.inputs[1]]]
            value = _int8_product(result, node.inputs[0], table)
        else:
            result.nodes.append(node)
            continue
        result.nodes.append(node._replace(op="Identity", inputs=[value], attributes={}))
    return result


def _quantise(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Symmetric int8 quantisation, with a scale for each row."""
    scales = np.maximum(np.abs(table).max(1, keepdims=True), np.float32(1e-9)) / np.float32(127)
    return np.round(table / scales), scales


def _int8_rows(graph: Graph, table: np.ndarray, ids: str) -> str:
    integers, scales = _quantise(table)
    rows = graph.add("Gather", graph.constant(integers, np.int8), ids)
    rows = graph.add("Cast", rows, to=TensorProto.FLOAT)
    return graph.add("Mul", rows, graph.add("Gather", graph.constant(scales), ids))


def _int8_product(graph: Graph, x: str, table: np.ndarray) -> str:
    """`x` is scaled a row at a time, so that a score does not depend on the rest of its batch. It
    gets seven bits, since with eight the sums saturate on processors that lack VNNI."""
    integers, scales = _quantise(table)
    add, constant = graph.add, graph.constant
    peak = add("Max", add("ReduceMax", add("Abs", x), axes=[1]), constant(1e-9))
    step, zero = constant(1 / 63), constant(64, np.uint8)
    x = add("QuantizeLinear", add("Div", x, peak), step, zero)
    sums = add(
        "Cast", add("MatMulInteger", x, constant(integers.T, np.int8), zero), to=TensorProto.FLOAT
    )
    return add("Mul", add("Mul", sums, add("Mul", step, constant(scales[:, 0]))), peak)

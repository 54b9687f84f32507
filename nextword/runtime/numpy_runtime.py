"""The default runtime: a saved network's translated graphs, run in NumPy."""

import functools
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from nextword.models.neural import Programs
from nextword.resources import limit_blas_threads
from nextword.runtime.graph import Graph
from nextword.runtime.kernels import KERNELS
from nextword.runtime.translate import read_network, step_graph

CACHE_LINE = 64  # bytes


def load_programs(folder: Path, weights: dict[str, np.ndarray]) -> Programs:
    limit_blas_threads()
    sequence, head, output = network = read_network(folder, weights)
    constants = sequence.constants | head.constants | output.constants
    constants = {name: _aligned(array) for name, array in constants.items()}
    for graph in network:
        graph.constants = {name: constants[name] for name in graph.constants}
    chosen = output.subgraph(output.inputs, output.outputs[:1])
    return Programs(*map(Interpreter, (step_graph(sequence, head), sequence, output, chosen)))


def _aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, which makes a step a tenth faster."""
    buffer = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -buffer.ctypes.data % CACHE_LINE
    copy = buffer[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class Interpreter:
    """Runs a graph. It keeps nothing between calls, so threads may share it."""

    def __init__(self, graph: Graph) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.constants: dict[str, Any] = graph.constants | {"": None}
        self.steps = []
        uses = Counter([*graph.outputs, *(name for node in graph.nodes for name in node.inputs)])
        products = {node.outputs[0] for node in graph.nodes if node.op == "MatMul"}
        for op, inputs, outputs, attributes in graph.nodes:
            if op == "Exp" and inputs[0] in products and uses[inputs[0]] == 1:
                inputs = inputs * 2  # as NumPy's `out`: the logits are large, and not needed again
            if op == "Split":
                attributes = attributes | {"num_outputs": len(outputs)}
            kernel = functools.partial(KERNELS[op], **attributes)
            if len(outputs) == 1 and all(name in self.constants for name in inputs):
                self.constants[outputs[0]] = kernel(*map(self.constants.get, inputs))
            else:
                self.steps.append((kernel, inputs, outputs))

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        values = self.constants.copy()
        values.update(zip(self.inputs, arrays, strict=True))
        value = values.__getitem__
        for kernel, inputs, outputs in self.steps:
            if len(outputs) == 1:
                values[outputs[0]] = kernel(*map(value, inputs))
            else:
                values.update(zip(outputs, kernel(*map(value, inputs)), strict=True))
        return list(map(value, self.outputs))

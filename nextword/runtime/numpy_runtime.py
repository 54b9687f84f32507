"""The default runtime: a saved network's translated graphs, run in NumPy."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

from nextword.models.neural import Programs
from nextword.resources import limit_blas_threads
from nextword.runtime.graph import Graph
from nextword.runtime.kernels import KERNELS
from nextword.runtime.translate import read_network, step_graph


def load_programs(folder: Path, weights: dict[str, np.ndarray]) -> Programs:
    limit_blas_threads()
    sequence, head, output = read_network(folder, weights)
    chosen = output.subgraph(output.inputs, output.outputs[:1])
    return Programs(*map(Interpreter, (step_graph(sequence, head), sequence, output, chosen)))


class Interpreter:
    """Runs a graph. It keeps nothing between calls, so threads may share it."""

    def __init__(self, graph: Graph) -> None:
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self.constants: dict[str, Any] = graph.constants | {"": None}
        self.steps = []
        for op, inputs, outputs, attributes in graph.nodes:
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

"""A computation graph of ONNX operators, which needs neither Paddle nor the onnx package."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

ONNX_TYPES = {"float32": 1, "int64": 7}  # their numbers in TensorProto.DataType


class Node(NamedTuple):
    """An operator of ONNX's opset 17. Values are named; an empty name omits an optional input."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    """Nodes in the order of execution. Values that `add` and `constant` name begin with `name`."""

    name: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """Append a node, and return the name of its output."""
        return self.add_multiple(op, 1, *inputs, **attributes)[0]

    def add_multiple(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        """Append a node that has `count` outputs."""
        outputs = [f"{self.name}/{op}{len(self.nodes)}:{number}" for number in range(count)]
        self.nodes.append(Node(op, list(inputs), outputs, attributes))
        return outputs

    def constant(self, value: Any, dtype: Any = np.float32) -> str:
        name = f"{self.name}/constant{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def subgraph(self, inputs: Sequence[str], outputs: Sequence[str]) -> "Graph":
        """The nodes that compute `outputs`, given `inputs`."""
        nodes, needed = [], set(outputs)
        for node in reversed(self.nodes):
            if (needed - set(inputs)).intersection(node.outputs):
                nodes.append(node)
                needed.update(node.inputs)
        constants = {name: array for name, array in self.constants.items() if name in needed}
        return Graph(self.name, list(inputs), list(outputs), nodes[::-1], constants)

    def apply(self, other: "Graph", *inputs: str) -> list[str]:
        """Append the nodes of `other`, fed with `inputs`, and return the names of its outputs."""
        renamed = dict(zip(other.inputs, inputs, strict=True))
        for node in other.nodes:
            self.nodes.append(node._replace(inputs=[renamed.get(x, x) for x in node.inputs]))
        self.constants |= other.constants
        return other.outputs

    def copy(self) -> "Graph":
        return dataclasses.replace(self, nodes=list(self.nodes), constants=dict(self.constants))

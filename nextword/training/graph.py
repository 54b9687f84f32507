"""What a script's `lm()` builds on, and the inference programs made from what it builds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from nextword.engine import Value, Workspace, paddle
from nextword.runtime.paddle_runtime import Inference
from nextword.training.settings import TrainSettings


@dataclass(frozen=True)
class Graph:
    """One of a network's programs, under construction. All use the same parameter names."""

    use: Literal["train", "sequence", "step"]
    table: Value  # [words, embedding]
    masks: list[tuple[Value, float]] = field(default_factory=list)  # dropout's feeds and rates
    offsets: dict[str, np.ndarray] = field(default_factory=dict)  # added to the starting weights

    def embed(self, ids: Value) -> Value:
        return look_up(self.table, ids)

    def dropout(self, x: Value, rate: float) -> Value:
        """The mask is fed: NumPy draws it far sooner than Paddle does, and repeatably."""
        if not rate or self.use != "train":
            return x
        mask = paddle.static.data(f"mask{len(self.masks)}", x.shape, "float32")
        self.masks.append((mask, rate))
        return x * mask

    def draw_masks(self, tokens: tuple[int, ...], rng: np.random.Generator) -> dict[str, Any]:
        """The masks' feeds, for a batch whose `tokens` are [steps, rows]."""
        feed = {}
        for mask, rate in self.masks:
            shape = (*tokens, mask.shape[-1])
            kept = rng.integers(1 << 16, size=shape, dtype=np.uint16) >= round(rate * (1 << 16))
            scaled = kept * np.float32(1 / (1 - rate))
            feed[mask.name] = scaled.reshape(-1, *shape[1 - len(mask.shape) :])
        return feed

    def linear(self, name: str, x: Value, width: int) -> Value:
        bound = x.shape[-1] ** -0.5
        weight = parameter(f"{name}.weight", [x.shape[-1], width], init.Uniform(-bound, bound))
        return paddle.matmul(x, weight) + parameter(f"{name}.bias", [width])


class Network(NamedTuple):
    words: list[Value]  # feeds of [steps, rows], one for each context word, oldest first
    hidden: Value  # [steps × rows, width]: what the output layer sees
    memory: list[Value]  # a feed of [rows, size], if the network is recurrent
    next_memory: list[Value]


Builder = Callable[[Any, Graph], Network]
init = paddle.nn.initializer


def parameter(name: str, shape: list[int], initializer: Any = None) -> Value:
    attr = paddle.ParamAttr(name, initializer or init.Constant(0))
    return paddle.create_parameter(shape, "float32", attr=attr)


def look_up(table: Value, ids: Value) -> Value:
    """Rows of `table`. Sooner than gather, and unlike F.embedding takes tables of any height."""
    return paddle._C_ops.embedding(ids, table, -1, False)


def word_tables(settings: TrainSettings, words: int) -> dict[str, Value]:
    """The parameters with a row for each word."""
    widths = {"embedding": settings.embedding} | (
        {} if settings.tied else {"output": settings.hidden}
    )
    tables = {
        name: parameter(name, [words, width], init.Normal(0, 0.05))
        for name, width in widths.items()
    }
    return tables | {"bias": parameter("bias", [words])}


def output_table(tables: dict[str, Value]) -> Value:
    return tables.get("output", tables["embedding"])


@contextmanager
def new_program() -> Iterator[tuple[Any, Any]]:
    """Build into a new program, and into the start-up program that initialises it."""
    programs = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(*programs), paddle.utils.unique_name.guard():
        yield programs


def inference_programs(
    lm: Builder, settings: TrainSettings, words: int, workspace: Workspace
) -> dict[str, Inference]:
    """The programs that `nextword.models.neural.Programs` describes."""
    programs = {}
    for use in ("step", "sequence"):
        with new_program() as (program, startup):
            tables = word_tables(settings, words)
            net = lm(settings, Graph(use, tables["embedding"]))
            fetches = [net.hidden, *net.next_memory]
            if use == "step":
                logits = paddle.matmul(net.hidden, output_table(tables), transpose_y=True)
                fetches.insert(0, logits + tables["bias"])
        programs[use] = Inference(workspace, program, [*net.words, *net.memory], fetches)
    workspace.run(startup, {}, [])

    with new_program() as (program, _):
        tables = word_tables(settings, words)
        table, bias = output_table(tables), tables["bias"]
        hidden = paddle.static.data("hidden", [-1, table.shape[1]], "float32")
        rows, targets = (paddle.static.data(name, [-1], "int64") for name in ("rows", "targets"))
        chosen = (look_up(hidden, rows) * look_up(table, targets)).sum(1)
        chosen += paddle.gather(bias, targets)
        # sum(exp(logit + bias)) as a product, since Paddle's broadcast add and sum are slow.
        powers = paddle.exp(paddle.matmul(hidden, table, transpose_y=True))
        totals = paddle.matmul(powers, paddle.exp(bias))
    output = Inference(workspace, program, [hidden, rows, targets], [chosen, totals])
    return programs | {"output": output}

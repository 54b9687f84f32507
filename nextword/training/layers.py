"""The layers that a script's `lm()` builds its network from."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nextword.engine import Value, paddle, private
from nextword.training.settings import TrainSettings

EMBEDDING_STD = 0.05


class Network(NamedTuple):
    """What `lm()` returns."""

    words: list[Value]  # feeds of [steps, rows], one for each context word, oldest first
    hidden: Value  # [steps × rows, width]: what the output layer sees
    memory: Value = None  # a recurrent network's feed of its hidden state, [rows, size]
    next_memory: Value = None


class Layers:
    """Builds layers into the current program. Parameters are named, so all programs share them.

    `lm()` is called once for each `mode`: to train, to read a sequence, and to take one step.
    """

    def __init__(
        self, settings: TrainSettings, vocab_size: int, mode: Literal["train", "sequence", "step"]
    ) -> None:
        self.mode = mode
        self.dropout_masks: list[tuple[Value, float]] = []  # feeds, with their rates
        self.offsets: dict[str, np.ndarray] = {}  # to add to the random initial weights
        self.tables = self.rows = word_tables(settings, vocab_size)
        self.row_ids = None
        if mode == "train" and settings.samples:
            # With a sampled softmax, a step sees and updates only the rows of the words in use.
            self.row_ids = paddle.static.data("rows", [-1], "int64")
            self.rows = {name: paddle.gather(t, self.row_ids) for name, t in self.tables.items()}

    @property
    def output_embedding(self) -> Value:
        return self.rows.get("output", self.rows["embedding"])

    def embedding(self, ids: Value) -> Value:
        return private.look_up(self.rows["embedding"], ids)

    def linear(self, name: str, x: Value, width: int) -> Value:
        bound = x.shape[-1] ** -0.5
        uniform = paddle.nn.initializer.Uniform(-bound, bound)
        weight = parameter(f"{name}.weight", [x.shape[-1], width], uniform)
        return paddle.matmul(x, weight) + parameter(f"{name}.bias", [width])

    def recurrent(
        self, name: str, cell: str, x: Value, state: list[Value]
    ) -> tuple[Value, list[Value]]:
        """A GRU or LSTM over [steps, rows, width]. `state` is [h] or [h, c], each [rows, size]."""
        parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        names = {f"{part}_attr": paddle.ParamAttr(f"{name}.{part}") for part in parts}
        lstm = cell == "lstm"
        kind = paddle.nn.LSTM if lstm else paddle.nn.GRU
        rnn = kind(x.shape[-1], state[0].shape[-1], time_major=True, **names)
        if self.mode == "step":  # the layer's own cell: the fused op costs 2 ms however short
            h, new = rnn[0].cell(x.reshape([-1, x.shape[-1]]), state if lstm else state[0])
            return h.unsqueeze(0), list(new) if lstm else [new]
        if self.mode == "sequence":
            private.for_inference(rnn)
        state = [part.unsqueeze(0) for part in state]
        for part in state:
            part.stop_gradient = False  # the op's backward kernel insists on this gradient
        x, new = rnn(x, state if lstm else state[0])
        return x, [part.squeeze(0) for part in (new if lstm else [new])]

    def dropout(self, x: Value, rate: float) -> Value:
        """The mask is fed: NumPy draws it far faster than Paddle does, and repeatably."""
        if not rate or self.mode != "train":
            return x
        mask = paddle.static.data(f"mask{len(self.dropout_masks)}", x.shape, "float32")
        self.dropout_masks.append((mask, rate))
        return x * mask

    def draw_dropout(self, tokens: tuple[int, ...], rng: np.random.Generator) -> dict[str, Any]:
        """The masks' feeds, for a batch whose `tokens` are [steps, rows]."""
        feed = {}
        for mask, rate in self.dropout_masks:
            shape = (*tokens, mask.shape[-1])
            kept = rng.integers(1 << 16, size=shape, dtype=np.uint16) >= round(rate * (1 << 16))
            scaled = kept * np.float32(1 / (1 - rate))
            feed[mask.name] = scaled if len(mask.shape) == 3 else scaled.reshape(-1, shape[-1])
        return feed


NetworkBuilder: TypeAlias = Callable[[Any, Layers], Network]  # a script's `lm`


def parameter(name: str, shape: list[int], initializer: Any = 0.0) -> Value:
    """A named parameter. A number as `initializer` fills it."""
    if isinstance(initializer, float):
        initializer = paddle.nn.initializer.Constant(initializer)
    return paddle.create_parameter(shape, "float32", attr=paddle.ParamAttr(name, initializer))


def parameters(program: Any) -> dict[str, Value]:
    """A program's parameters. Those with a colon in their name are the optimiser's state."""
    everything = program.global_block().all_parameters()
    return {p.name: p for p in everything if not p.name.startswith(private.RNN_SCRATCH)}


def word_tables(settings: TrainSettings, vocab_size: int) -> dict[str, Value]:
    """The parameters that have a row for each word."""
    widths = {"embedding": settings.embedding}
    if not settings.tied:
        widths["output"] = settings.hidden
    normal = paddle.nn.initializer.Normal(0, EMBEDDING_STD)
    tables = {name: parameter(name, [vocab_size, width], normal) for name, width in widths.items()}
    return tables | {"bias": parameter("bias", [vocab_size])}

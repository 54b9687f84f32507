"""The layers that a script's `lm()` builds its network from."""

import copy
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from nextword.engine import Value, paddle, private
from nextword.text.vocab import Vocab
from nextword.training.schedule import Step
from nextword.training.settings import TrainSettings

EMBEDDING_STD = 0.05
MIN_POOL = 1 << 20  # numbers that dropout masks are cut from
HASH_MULTIPLIER = 1_000_003  # a prime above the largest vocabulary


class Network(NamedTuple):
    """What `lm()` returns."""

    words: list[Value]  # feeds of [steps, rows], one for each context word, oldest first
    hidden: Value  # [steps × rows, width]: what the output layer sees
    memory: Value = None  # a recurrent network's feed of its hidden state, [rows, size]
    next_memory: Value = None


class Layers:
    """Builds layers into the current program. Parameters are named, so all programs share them.

    `lm()` is called once for each `mode`: to train, to read a sequence, and to take one step.
    In an ensemble, that is so for each member.
    """

    def __init__(
        self, settings: TrainSettings, vocab: Vocab, mode: Literal["train", "sequence", "step"]
    ) -> None:
        self.settings, self.eos, self.mode = settings, vocab.eos, mode
        self.member, self.prefix = 0, ""  # in an ensemble; the prefix is of its parameters' names
        self.feeds: dict[str, Value] = {}
        self.dropout_masks: list[tuple[Value, float]] = []  # feeds, with their rates
        self.offsets: dict[str, np.ndarray] = {}  # to add to the random initial weights
        self.tables = word_tables(settings, len(vocab))
        # A training step sees and updates only the rows in use: of the hashed n-grams, and with a
        # sampled softmax of the words too. It is fed their ids, and its tokens as places in them.
        self.row_ids: dict[str, Value] = {}
        if mode == "train" and settings.samples:
            self.row_ids = dict.fromkeys(self.tables, self.feed("rows", [-1], "int64"))
        in_use = {name: paddle.gather(self.tables[name], ids) for name, ids in self.row_ids.items()}
        self.rows = self.tables | in_use

    @property
    def output_embedding(self) -> Value:
        return self.rows.get("output", self.rows["embedding"])

    def for_member(self, number: int) -> "Layers":
        """The layers of one member of an ensemble. The members share the feeds and the tables."""
        layers = copy.copy(self)
        layers.member, layers.prefix = number, f"member{number}."
        return layers

    def by_member(self, x: Value) -> list[Value]:
        """Each member's columns of `x`."""
        members = self.settings.ensemble
        return [x] if members == 1 else paddle.split(x, members, axis=x.ndim - 1)

    def _own(self, x: Value) -> Value:
        """This member's columns of `x`."""
        return self.by_member(x)[self.member]

    def feed(self, name: str, shape: list[int], dtype: str = "float32") -> Value:
        """`paddle.static.data`, called once for each name."""
        if name not in self.feeds:
            self.feeds[name] = paddle.static.data(name, shape, dtype)
        return self.feeds[name]

    def memory(self, size: int) -> Value:
        """The feed of a recurrent network's hidden state, [rows, size]."""
        return self._own(self.feed("memory", [-1, size * self.settings.ensemble]))

    def parameter(self, name: str, shape: list[int], initializer: Any = 0.0) -> Value:
        """A parameter that is this member's own."""
        return parameter(self.prefix + name, shape, initializer)

    def add_to_initial(self, offsets: dict[str, np.ndarray]) -> None:
        """Add to the random initial values of parameters, by name."""
        self.offsets.update({self.prefix + name: offset for name, offset in offsets.items()})

    def embedding(self, ids: Value) -> Value:
        return self._own(private.look_up(self.rows["embedding"], ids))

    def hashed_ngrams(self, context: list[Value]) -> Value:
        """The sum of the embeddings of the n-grams that end the `context`, oldest word first."""
        settings = self.settings
        if "hashed" not in self.tables:
            shape = [settings.hashed_buckets, settings.hashed_embedding * settings.ensemble]
            self.rows["hashed"] = self.tables["hashed"] = parameter("hashed", shape)
            if self.mode == "train":
                self.row_ids["hashed"] = self.feed("hashed_rows", [-1], "int64")
                self.rows["hashed"] = paddle.gather(self.tables["hashed"], self.row_ids["hashed"])
        if self.mode == "train":  # `find_hashed_rows` does the hashing
            orders = min(settings.hashed_order, len(context)) - 1
            buckets = paddle.unbind(self.feed("hashed_places", [-1, -1, orders], "int64"), axis=2)
        else:
            constant = functools.partial(paddle.full, [1], dtype="int64")
            buckets = hash_ngrams(context, settings, constant)
        summed = add_up(private.look_up(self.rows["hashed"], ids) for ids in buckets)
        return self.dropout(self._own(summed), settings.hashed_dropout, whole=True)

    def find_hashed_rows(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The buckets that any worker uses in a step, and this one's n-grams as places in them."""
        buckets = np.stack(hash_ngrams(step.global_batch.inputs, self.settings), axis=-1)
        rows, places = np.unique(buckets, return_inverse=True)
        return rows, places.reshape(buckets.shape)[:, step.rows]

    def context(self, words: Value, earlier: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        """Each word with those before it, oldest first, and what to pass as `earlier` next time.

        The `earlier` ids are floats of [rows, 1], so that they can be carried in the hidden state.
        Words before a sentence's start read as `<eos>`.
        """
        context, carried = [words], []
        eos = paddle.full([1], self.eos, "int64")
        starts = paddle.equal(words, eos)
        for last in earlier:
            delayed = paddle.concat([last.reshape([1, -1]).astype("int64"), context[0]])
            carried.append(delayed[-1:].reshape([-1, 1]).astype("float32"))
            before = delayed[:-1]
            context.insert(0, before + starts.astype("int64") * (eos - before))
        return context, carried

    def linear(self, name: str, x: Value, width: int) -> Value:
        bound = x.shape[-1] ** -0.5
        uniform = paddle.nn.initializer.Uniform(-bound, bound)
        weight = self.parameter(f"{name}.weight", [x.shape[-1], width], uniform)
        return paddle.matmul(x, weight) + self.parameter(f"{name}.bias", [width])

    def recurrent(
        self, name: str, cell: str, x: Value, state: list[Value]
    ) -> tuple[Value, list[Value]]:
        """A GRU or LSTM over [steps, rows, width]. `state` is [h] or [h, c], each [rows, size]."""
        parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        names = {f"{p}_attr": paddle.ParamAttr(f"{self.prefix}{name}.{p}") for p in parts}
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

    def dropout(self, x: Value, rate: float, whole: bool = False) -> Value:
        """Drop single numbers, or `whole` vectors. The mask is fed, which is far faster than
        Paddle's own dropout, and repeatable."""
        if not rate or self.mode != "train":
            return x
        shape = [-1, -1, 1 if whole else x.shape[-1]]
        mask = self.feed(f"mask{len(self.dropout_masks)}", shape)
        self.dropout_masks.append((mask, rate))
        return x * (mask if x.ndim == mask.ndim else mask.flatten(0, 1))

    def draw_dropout(self, tokens: tuple[int, ...], rng: np.random.Generator) -> dict[str, Any]:
        """The masks' feeds, for a batch whose `tokens` are [steps, rows]."""
        feed = {}
        for mask, rate in self.dropout_masks:
            shape = (*tokens, mask.shape[-1])
            size = math.prod(shape)
            pool = _dropout_pool(rate, max(MIN_POOL, 2 << size.bit_length()))
            start = rng.integers(len(pool) - size)
            feed[mask.name] = pool[start : start + size].reshape(shape)
        return feed


NetworkBuilder: TypeAlias = Callable[[Any, Layers], Network]  # a script's `lm`


def hash_ngrams(context: Any, settings: TrainSettings, constant: Callable = int) -> list[Any]:
    """The buckets of the bigram, the trigram and so on that end the `context`, which lists NumPy
    arrays or a program's values, oldest word first."""
    multiplier, size = constant(HASH_MULTIPLIER), constant(settings.hashed_buckets)
    bucket, *earlier = list(context)[::-1][: settings.hashed_order]
    return [bucket := (bucket * multiplier + word) % size for word in earlier]


def add_up(values: Iterable[Value]) -> Value:
    """Their sum, which for one value adds no op to the program."""
    return functools.reduce(operator.add, values)


@functools.lru_cache(8)
def _dropout_pool(rate: float, size: int) -> np.ndarray:
    """Each mask is a random stretch of this, which costs nothing to draw."""
    return (np.random.default_rng(0).random(size, np.float32) >= rate) / np.float32(1 - rate)


def parameter(name: str, shape: list[int], initializer: Any = 0.0) -> Value:
    """A named parameter. A number as `initializer` fills it."""
    if isinstance(initializer, float):
        initializer = paddle.nn.initializer.Constant(initializer)
    return paddle.create_parameter(shape, "float32", attr=paddle.ParamAttr(name, initializer))


def parameters(program: Any) -> dict[str, Value]:
    """A program's parameters, by name."""
    everything = program.global_block().all_parameters()
    return {p.name: p for p in everything if not p.name.startswith(private.RNN_SCRATCH)}


def word_tables(settings: TrainSettings, vocab_size: int) -> dict[str, Value]:
    """The parameters that have a row for each word."""
    widths = {"embedding": settings.embedding}
    if not settings.tied:
        widths["output"] = settings.hidden
    normal = paddle.nn.initializer.Normal(0, EMBEDDING_STD)
    tables = {
        name: parameter(name, [vocab_size, width * settings.ensemble], normal)
        for name, width in widths.items()
    }
    return tables | {"bias": parameter("bias", [vocab_size])}

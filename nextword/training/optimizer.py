"""AdamW or Adagrad, with sparse row-wise updates of the embeddings under a sampled softmax.

All of the optimiser's state is in named parameters, so a checkpoint holds it.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from nextword.engine import Value, paddle, private
from nextword.engine.executor import new_program
from nextword.engine.replicas import Replicas
from nextword.training.distributed import all_reduce
from nextword.training.layers import add_up, parameter, parameters
from nextword.training.loss import SoftmaxLoss
from nextword.training.schedule import Step
from nextword.training.settings import TrainSettings

ADAM_BETAS, ADAM_EPSILON, ADAGRAD_EPSILON = (0.9, 0.999), 1e-8, 1e-6
ROW_BETA, ROW_EPSILON = 0.99, 1e-10
ROW_INITIAL_SQUARES = 0.1  # so that the first sighting of a word moves its row only part way
HASHED_RATE_SCALE = 1 / 3  # of the word embeddings' learning rate
TABLE_DECAY_EVERY = 8  # steps; the decay touches every row, so it is saved up


class Optimizer:
    """Each replica computes gradients on its rows. A program of its own then applies their sum."""

    def __init__(self, settings: TrainSettings) -> None:
        self.settings = settings
        self._feeds: list[tuple[str, int]] = []  # what the update takes, and from which replica

    def minimize(self, loss: SoftmaxLoss) -> None:
        """Append the backward pass to the current program, and build the update's programs."""
        settings, layers = self.settings, loss.layers
        model = parameters(paddle.static.default_main_program())
        values = model | layers.rows
        grads = private.gradients(loss.value, list(values.values()))
        self._kept = {f"{name}:gradient": grad for name, grad in zip(values, grads, strict=True)}
        self._kept |= {f"{name}:rows": ids for name, ids in layers.row_ids.items()}
        self._kept["targets:count"] = loss.target_count
        for name, value in self._kept.items():
            private.keep(value, name)

        with _program_over(model) as (self._update, weights):
            self._apply_gradients(weights, sparse=list(layers.row_ids))
        with _program_over(layers.tables) as (self._table_decay, tables):
            epochs = paddle.static.data("epochs", [1], "float32")
            for name, table in tables.items():
                decay = settings.hashed_decay if name == "hashed" else settings.table_decay
                if decay and name != "bias":
                    private.multiply_(table, paddle.exp(-decay * epochs))
        with _program_over(model if settings.average else {}) as (self._average, weights):
            share = paddle.static.data("share", [1], "float32")
            for name, value in weights.items():
                mean = parameter(f"{name}:average", value.shape)
                private.add_scaled_(mean, value - mean, share)

    def update(self, replicas: Replicas, step: Step) -> None:
        """Apply the gradients that the replicas have just computed."""
        executors = replicas.executors
        feed = {f"{name}@{n}": executors[n].tensor(name) for name, n in self._feeds}
        feed["rate_scale"] = np.array([step.rate_scale], np.float32)
        executors[0].run(self._update, feed)
        # Over an epoch at the peak learning rate, every row shrinks by exp(-decay).
        if step.number % TABLE_DECAY_EVERY == 0:
            epochs = min(TABLE_DECAY_EVERY, step.total - step.number) / step.per_epoch
            executors[0].run(self._table_decay, {"epochs": feed["rate_scale"] * epochs})
        if step.average_share:
            executors[0].run(self._average, {"share": np.array([step.average_share], np.float32)})

    def _apply_gradients(self, weights: dict[str, Value], sparse: list[str]) -> None:
        settings = self.settings
        ids = {name: self._take(f"{name}:rows") for name in sparse}
        values = weights | {name: paddle.gather(weights[name], ids[name]) for name in sparse}
        grads = self._regularize({name: self._total_gradient(name) for name in values}, values)
        rate_scale = paddle.static.data("rate_scale", [1], "float32")
        count = self._take("targets:count")
        for name, grad in grads.items():
            if name in sparse:
                rate = settings.table_rate * (HASHED_RATE_SCALE if name == "hashed" else 1)
                shape = weights[name].shape
                change = self._row_step(name, shape, ids[name], grad, count, rate_scale * rate)
                private.set_rows_(weights[name], ids[name], values[name] - change)
            else:
                self._dense_step(name, values[name], grad, rate_scale * settings.learning_rate)

    def _take(self, name: str, replica: int = 0) -> Value:
        """A feed for a value that a replica's backward pass has kept."""
        self._feeds.append((name, replica))
        value = self._kept[name]
        return paddle.static.data(f"{name}@{replica}", value.shape, value.dtype)

    def _total_gradient(self, name: str) -> Value:
        """Summed over this worker's replicas, and then over the workers."""
        replicas = range(self.settings.replicas)
        return all_reduce(add_up(self._take(f"{name}:gradient", n) for n in replicas))

    def _regularize(self, grads: dict[str, Value], values: dict[str, Value]) -> dict[str, Value]:
        """Add the L2 penalty's gradient, and clip the norm. N members have √N times the limit."""
        l2, limit = self.settings.l2, self.settings.clip * self.settings.ensemble**0.5
        if l2:
            grads = {name: grad + l2 * values[name] for name, grad in grads.items()}
        if limit:
            norm = paddle.sqrt(paddle.add_n([(grad * grad).sum() for grad in grads.values()]))
            scale = limit / paddle.clip(norm, min=limit)
            grads = {name: grad * scale for name, grad in grads.items()}
        return grads

    def _dense_step(self, name: str, value: Value, grad: Value, rate: Value) -> None:
        """One dense step on a whole parameter."""
        decay = float(self.settings.weight_decay)
        squares = parameter(f"{name}:squares", value.shape)
        if self.settings.optimizer == "adagrad":
            if decay:
                private.multiply_(value, 1 - rate * decay)
            private.adagrad_(value, grad, rate=rate, squares=squares, epsilon=ADAGRAD_EPSILON)
            return
        private.adamw_(
            value,
            grad,
            rate=rate,
            moments=(parameter(f"{name}:mean", value.shape), squares),
            beta_powers=[parameter(f"{name}:{beta}", [1], beta) for beta in ADAM_BETAS],
            betas=ADAM_BETAS,
            epsilon=ADAM_EPSILON,
            weight_decay=decay,
        )

    def _row_step(
        self, name: str, shape: list[int], ids: Value, grad: Value, count: Value, rate: Value
    ) -> Value:
        """Sparse row-wise RMSProp (or Adagrad), so that a step's cost ignores the table's size.

        Each row keeps one sum of the squared gradients of the loss summed over `count` targets.
        There is no momentum, which would have to move every row.
        """
        square = grad * grad
        if len(shape) == 2:  # each row's mean, as a product, since Paddle's reductions are slow
            square = paddle.matmul(square, paddle.full([shape[1], 1], 1 / shape[1]))
        squares = parameter(f"{name}:squares", [shape[0], *square.shape[1:]], ROW_INITIAL_SQUARES)
        beta = ROW_BETA if self.settings.optimizer == "adam" else 1.0
        total = paddle.gather(squares, ids) * beta + square * (count * count)
        private.set_rows_(squares, ids, total)
        return grad * (paddle.rsqrt(total + ROW_EPSILON) * (rate * count))


@contextlib.contextmanager
def _program_over(model: dict[str, Value]) -> Iterator[tuple[Any, dict[str, Value]]]:
    """Build another program over a model's parameters, which it yields as that program's own.
    Any further parameter is initialised by the current startup program."""
    with new_program() as (program, _):  # its own startup would reset the model, and is dropped
        weights = {name: parameter(name, value.shape) for name, value in model.items()}
    with paddle.static.program_guard(program):
        yield program, weights

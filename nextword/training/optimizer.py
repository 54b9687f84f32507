"""AdamW or Adagrad, with sparse row-wise updates of the embeddings under a sampled softmax.

All of the optimiser's state is in named parameters, so a checkpoint holds it.
"""

import numpy as np

from nextword.engine import Value, paddle, private
from nextword.engine.executor import Executor, new_program
from nextword.training.distributed import all_reduce
from nextword.training.layers import Layers, parameter, parameters
from nextword.training.loss import SoftmaxLoss
from nextword.training.schedule import Step, average_weight, learning_rate_scale
from nextword.training.settings import TrainSettings

ADAM_BETAS, ADAM_EPSILON, ADAGRAD_EPSILON = (0.9, 0.999), 1e-8, 1e-6
ROW_BETA, ROW_EPSILON = 0.99, 1e-10
ROW_INITIAL_SQUARES = 0.1  # so that the first sighting of a word moves its row only part way
TABLE_DECAY_EVERY = 8  # steps; the decay touches every row, so it is saved up


class Optimizer:
    def __init__(self, settings: TrainSettings) -> None:
        self.settings = settings

    def minimize(self, loss: SoftmaxLoss) -> None:
        """Append the backward pass and the updates to the current program."""
        settings, layers = self.settings, loss.layers
        model = parameters(paddle.static.default_main_program())
        values = model | layers.rows
        grads = [all_reduce(grad) for grad in private.gradients(loss.value, list(values.values()))]
        if settings.l2:
            grads = [g + settings.l2 * v for v, g in zip(values.values(), grads, strict=True)]
        if settings.clip:
            norm = paddle.sqrt(paddle.add_n([(g * g).sum() for g in grads]))
            scale = settings.clip / paddle.clip(norm, min=settings.clip)
            grads = [g * scale for g in grads]

        rate_scale = paddle.static.data("rate_scale", [1], "float32")
        for (name, value), grad in zip(values.items(), grads, strict=True):
            if settings.samples and name in layers.tables:
                self._update_rows(name, layers, grad * loss.target_count, rate_scale)
            else:
                self._update(name, value, grad, rate_scale * settings.learning_rate)
        if settings.average:
            weight = paddle.static.data("average_weight", [1], "float32")
            for name, value in model.items():
                mean = parameter(f"{name}:average", value.shape)
                private.add_scaled_(mean, value - mean, weight)

        with new_program() as (self._table_decay, _):
            share = paddle.static.data("share", [1], "float32")
            for name, table in layers.tables.items():
                if name != "bias":
                    private.multiply_(parameter(name, table.shape), 1 - share)

    def feed(self, step: Step) -> dict[str, np.ndarray]:
        """The schedule's values for this step."""
        feed = {"rate_scale": learning_rate_scale(self.settings, step)}
        if self.settings.average:
            feed["average_weight"] = average_weight(self.settings, step)
        return {name: np.array([value], np.float32) for name, value in feed.items()}

    def decay_embeddings(self, executor: Executor, step: Step) -> None:
        """Shrink every row by exp(-table_decay) over an epoch at the peak learning rate."""
        if self.settings.table_decay and step.number % TABLE_DECAY_EVERY == 0:
            epochs = min(TABLE_DECAY_EVERY, step.total - step.number) / step.per_epoch
            decay = self.feed(step)["rate_scale"] * self.settings.table_decay * epochs
            executor.run(self._table_decay, {"share": -np.expm1(-decay)})

    def _update(self, name: str, value: Value, grad: Value, rate: Value) -> None:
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

    def _update_rows(self, name: str, layers: Layers, grad: Value, rate_scale: Value) -> None:
        """Sparse row-wise RMSProp (or Adagrad), so that a step's cost ignores the vocabulary size.

        `grad` is of the batch's summed loss. Each row keeps one sum of squared gradients. There is
        no momentum, which would have to move every row.
        """
        table, ids = layers.tables[name], layers.row_ids
        square = grad * grad
        if len(table.shape) == 2:
            square = square.mean(1, keepdim=True)
        shape = [table.shape[0], *square.shape[1:]]
        squares = parameter(f"{name}:squares", shape, ROW_INITIAL_SQUARES)
        beta = ROW_BETA if self.settings.optimizer == "adam" else 1.0
        total = paddle.gather(squares, ids) * beta + square
        private.set_rows_(squares, ids, total)
        rate = paddle.rsqrt(total + ROW_EPSILON) * (rate_scale * self.settings.table_rate)
        private.set_rows_(table, ids, layers.rows[name] - grad * rate)

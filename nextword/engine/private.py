"""Every use of Paddle's private interfaces. They are why its version is pinned."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nextword.engine import Tensor, Value, paddle

RNN_SCRATCH = ("dropout_state", "gru_", "lstm_")  # names of parameters that hold no weights


def prepare(executor: Any, scope: Any, program: Any, feed: dict, fetch: Sequence[Value]) -> Any:
    """The interpreter behind `executor.run`. That method hashes the whole program on every call
    to find it, which is a quarter of a small step's time."""
    return executor._executor_cache.get_pir_program_and_executor(
        program, feed, list(fetch), "feed", "fetch", executor.place, scope, None
    )[1]


def run_prepared(interpreter: Any, place: Any, scope: Any, feed: dict) -> list[Tensor]:
    """A feed is a NumPy array, which is copied, or a tensor, which is not."""
    for name, given in feed.items():
        tensor = given
        if isinstance(given, np.ndarray):
            tensor = paddle.base.core.DenseTensor()
            tensor.set(given, place)
        paddle.base.core.set_feed_variable(scope, tensor, name, 0)
    return interpreter.run(list(feed), return_numpy=False)


def share(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` a view of the memory of `source`."""
    tensor._share_data_with(source)


def keep(value: Value, name: str) -> None:
    """Leave `value` in the scope under `name` after each run. Unlike a fetch, it stays on
    its device."""
    value = paddle.assign(value)  # a feed, or one of an op's list of results, cannot be renamed
    value.persistable = True
    paddle._pir_ops.set_persistable_value(value, name)


def initialized_names(startup: Any) -> list[str]:
    """The variables that a startup program sets."""
    ops = [op for op in startup.global_block().ops if op.name() == "builtin.set_parameter"]
    return sorted({op.attrs()["parameter_name"] for op in ops})


def set_threads(count: int) -> None:
    """Set the cores that matrix products use when the calling thread runs them."""
    paddle.base.core.set_num_threads(count)


def look_up(table: Value, ids: Value) -> Value:
    """Rows of `table`. Faster than gather, and unlike F.embedding takes tables of any height."""
    return paddle._C_ops.embedding(ids, table, -1, False)


def gradients(loss: Value, values: list[Value]) -> list[Value]:
    return paddle.autograd.ir_backward.grad(loss, values)


def for_inference(rnn: Any) -> None:
    """Put a recurrent layer in evaluation mode. Its dropout state is a parameter that the op
    needs but Paddle would not save, so it becomes a constant."""
    rnn.eval()
    del rnn._dropout_state
    rnn._dropout_state = paddle.zeros([0], "uint8")


def adamw_(
    value: Value,
    grad: Value,
    *,
    rate: Value,
    moments: tuple[Value, Value],
    beta_powers: Sequence[Value],
    betas: tuple[float, float],
    epsilon: float,
    weight_decay: float,
) -> None:
    """One AdamW step, in place."""
    amsgrad_moment = master_weights = skip_update = None
    rate_ratio, with_decay, min_rows_for_threads = 1.0, bool(weight_decay), 1000
    lazy = multi_precision = global_beta_powers = amsgrad = False
    paddle._C_ops.adamw_(
        value, grad, rate, *moments, amsgrad_moment, *beta_powers, master_weights, skip_update,
        *betas, epsilon, rate_ratio, weight_decay, with_decay, lazy, min_rows_for_threads,
        multi_precision, global_beta_powers, amsgrad,
    )  # fmt: skip


def adagrad_(value: Value, grad: Value, *, rate: Value, squares: Value, epsilon: float) -> None:
    """One Adagrad step, in place."""
    master_weights, multi_precision = None, False
    paddle._C_ops.adagrad_(value, grad, squares, rate, master_weights, epsilon, multi_precision)


def set_rows_(table: Value, ids: Value, rows: Value) -> None:
    """table[ids] = rows"""
    paddle._C_ops.scatter_(table, ids, rows, True)


def multiply_(value: Value, factor: Value) -> None:
    """value *= factor, for a `factor` of one number."""
    paddle._C_ops.scale_(value, factor, 0.0, True)


def add_scaled_(value: Value, other: Value, factor: Value) -> None:
    """value += factor * other, for a `factor` of one number."""
    paddle._C_ops.add_(value, paddle._C_ops.scale(other, factor, 0.0, True))

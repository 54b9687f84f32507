"""The optimiser's ops. Everything it remembers is a named parameter, so a checkpoint has it all."""

from nextword.engine import Value, paddle
from nextword.training.graph import init, parameter
from nextword.training.settings import TrainSettings

BETA1, BETA2 = 0.9, 0.999
ROW_BETA = 0.99
ROW_START = 0.1  # of a row's sum, so that the first sighting of a word moves it only part way
ops = paddle._C_ops


def regularised(settings: TrainSettings, values: list[Value], grads: list[Value]) -> list[Value]:
    """Gradients with the L2 penalty added, then clipped."""
    if settings.l2:
        grads = [g + settings.l2 * v for v, g in zip(values, grads, strict=True)]
    if settings.clip:
        norm = paddle.sqrt(paddle.add_n([(g * g).sum() for g in grads]))
        scale = settings.clip / paddle.clip(norm, min=settings.clip)
        grads = [g * scale for g in grads]
    return grads


def update(settings: TrainSettings, name: str, value: Value, grad: Value, pace: Value) -> None:
    """One step of Adam or Adagrad on a whole parameter. `pace` is the schedule's factor."""
    rate, decay = pace * settings.learning_rate, float(settings.weight_decay)
    squares = parameter(f"{name}:squares", value.shape)
    if settings.optimizer == "adagrad":
        if decay:
            shrink(value, rate * decay)
        ops.adagrad_(value, grad, squares, rate, None, 1e-6, False)
        return
    mean = parameter(f"{name}:mean", value.shape)
    powers = [parameter(f"{name}:{beta}", [1], init.Constant(beta)) for beta in (BETA1, BETA2)]
    ops.adamw_(
        value, grad, rate, mean, squares, None, *powers, None, None,
        BETA1, BETA2, 1e-8, 1.0, decay, bool(decay), False, 1000, False, False, False,
    )  # fmt: skip


def update_rows(
    settings: TrainSettings,
    name: str,
    table: Value,
    ids: Value,
    rows: Value,
    grad: Value,
    pace: Value,
) -> None:
    """Update only the `rows` of a word table, so that a step's cost ignores its height.

    `grad` is of the batch's total cost. A row keeps one number, the sum of its mean squared
    gradients: Adagrad by rows. Under Adam that sum fades, as Adam's does. There is no momentum,
    which would have to move every row.
    """
    square = grad * grad
    if len(table.shape) == 2:
        square = square.mean(1, keepdim=True)
    shape = [table.shape[0], *square.shape[1:]]
    squares = parameter(f"{name}:squares", shape, init.Constant(ROW_START))
    total = (
        paddle.gather(squares, ids) * (ROW_BETA if settings.optimizer == "adam" else 1.0) + square
    )
    ops.scatter_(squares, ids, total, True)
    step = paddle.rsqrt(total + 1e-10) * (pace * settings.table_rate)
    ops.scatter_(table, ids, rows - grad * step, True)


def shrink(value: Value, share: Value) -> None:
    ops.scale_(value, 1 - share, 0.0, True)


def update_average(name: str, value: Value, share: Value) -> None:
    """Move the running mean of a parameter towards its new value."""
    mean = parameter(f"{name}:average", value.shape)
    ops.add_(mean, ops.scale(value - mean, share, 0.0, True))

"""The ONNX operators that `translate` emits, in NumPy. Attributes arrive as keywords."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from nextword.runtime.graph import ONNX_TYPES

Array = np.ndarray
DTYPES = {number: np.dtype(name) for name, number in ONNX_TYPES.items()}
FEW_ROWS = 7  # up to this many matrix-vector products are faster than one matrix product
HALF = np.array(0.5, np.float32)  # NumPy would convert a Python number on every call
# Abramowitz and Stegun's formula 7.1.26 for erf, whose error is under 1.5e-7.
ERF_P, ERF_SERIES = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def matmul(x: Array, y: Array) -> Array:
    if x.ndim == y.ndim == 2:
        return (x[:, None] @ y)[:, 0] if 1 < len(x) <= FEW_ROWS else x @ y
    if x.ndim > 2 == y.ndim:  # one product, where NumPy would make one for each leading index
        return (x.reshape(-1, len(y)) @ y).reshape(*x.shape[:-1], -1)
    return x @ y


def sigmoid(x: Array) -> Array:
    """By way of tanh, which cannot overflow."""
    y = np.tanh(x * HALF)
    y *= HALF
    y += HALF
    return y


def erf(x: Array) -> Array:
    t = 1 / (1 + ERF_P * np.abs(x))
    return (np.sign(x) * (1 - t * np.polyval(ERF_SERIES, t) * np.exp(-x * x))).astype(x.dtype)


def softmax(x: Array, *, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def layer_normalization(
    x: Array, scale: Array, bias: Any = 0, *, axis: int, epsilon: float
) -> Array:
    rows = x.reshape(*x.shape[:axis], -1)
    rows = rows - rows.sum(-1, keepdims=True) / rows.shape[-1]
    rows /= np.sqrt((rows * rows).sum(-1, keepdims=True) / rows.shape[-1] + epsilon)
    return (rows * scale + bias).reshape(x.shape)


def reshape(x: Array, shape: Array) -> Array:
    """A size of 0 keeps that axis as it is."""
    return x.reshape([size or x.shape[axis] for axis, size in enumerate(shape.tolist())])


def slice_(x: Array, starts: Array, ends: Array, axes: Array) -> Array:
    index = [slice(None)] * x.ndim
    for axis, start, end in zip(axes.tolist(), starts.tolist(), ends.tolist(), strict=True):
        index[axis] = slice(start, end)
    return x[tuple(index)]


def split(x: Array, sizes: Array | None = None, *, axis: int, num_outputs: int) -> list[Array]:
    """Into equal parts, unless their `sizes` are given. It is several times as fast as np.split."""
    lengths = [x.shape[axis] // num_outputs] * num_outputs if sizes is None else sizes.tolist()
    edges, before = itertools.accumulate(lengths, initial=0), (slice(None),) * (axis % x.ndim)
    return [x[(*before, slice(start, end))] for start, end in itertools.pairwise(edges)]


def unsqueeze(x: Array, axes: Array) -> Array:
    shape, rank = list(x.shape), x.ndim + len(axes)
    for axis in sorted([axis % rank for axis in axes.tolist()]):
        shape.insert(axis, 1)
    return x.reshape(shape)


def gru(
    x: Array, w: Array, r: Array, b: Array, _: None, h: Array, *, hidden_size: int, **__: int
) -> tuple[Array, Array]:
    """One layer, with the gates in the order update, reset, candidate."""
    size, h, r = hidden_size, h[0], r[0].T
    inputs = matmul(x, w[0].T)
    inputs += b[:, : 3 * size]
    outputs = np.empty((len(x), 1, *h.shape), np.float32)
    for step in range(len(x)):
        now, before = inputs[step], h @ r
        before += b[:, 3 * size :]
        gates = sigmoid(now[:, : 2 * size] + before[:, : 2 * size])
        candidate = np.tanh(now[:, 2 * size :] + gates[:, size:] * before[:, 2 * size :])
        outputs[step, 0] = h = candidate + gates[:, :size] * (h - candidate)
    return outputs, h[None]


def lstm(
    x: Array, w: Array, r: Array, b: Array, _: None, h: Array, c: Array, *, hidden_size: int
) -> tuple[Array, Array, Array]:
    """One layer, with the gates in the order input, output, forget, candidate."""
    size, h, c, r = hidden_size, h[0], c[0], r[0].T
    inputs = matmul(x, w[0].T)
    inputs += b[:, : 4 * size] + b[:, 4 * size :]
    outputs = np.empty((len(x), 1, *h.shape), np.float32)
    for step in range(len(x)):
        sums = inputs[step] + h @ r
        gates = sigmoid(sums[:, : 3 * size])
        c = gates[:, 2 * size :] * c + gates[:, :size] * np.tanh(sums[:, 3 * size :])
        outputs[step, 0] = h = gates[:, size : 2 * size] * np.tanh(c)
    return outputs, h[None], c[None]


KERNELS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "Cast": lambda x, to: x.astype(DTYPES[to]),
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": np.divide,
    "Equal": np.equal,
    "Erf": erf,
    "Exp": np.exp,
    "GRU": gru,
    "Gather": lambda x, ids, axis=0: x.take(ids, axis),
    "LSTM": lstm,
    "LayerNormalization": layer_normalization,
    "LeakyRelu": lambda x, alpha: np.where(x < 0, x * alpha, x),
    "Log": np.log,
    "MatMul": matmul,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mod": np.mod,
    "Mul": np.multiply,
    "Pow": np.power,
    "ReduceSum": lambda x, axes, keepdims: x.sum(tuple(axes) or None, keepdims=bool(keepdims)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": reshape,
    "Sigmoid": sigmoid,
    "Slice": slice_,
    "Softmax": softmax,
    "Split": split,
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes.tolist()) or None),
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": unsqueeze,
}

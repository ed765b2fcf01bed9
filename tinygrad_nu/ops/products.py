"""Matrix products."""

from __future__ import annotations

import math
from typing import Any

from ..operation import op
from ..support.dtypes import Array
from ..value import Value, as_value
from .arithmetic import multiply


@op(broadcasts=True)
def matmul(a: Array, b: Array) -> Array:
    """a @ b, as in NumPy: leading axes are batches that broadcast, and an operand may be a vector."""
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one large product is quicker than a batch of small ones
        return (a.reshape(-1, a.shape[-1]) @ b).reshape((*a.shape[:-1], b.shape[1]))
    if b.ndim > 2 and a.ndim > 1 and b.strides[-1] > b.itemsize and b.shape[-1] <= a.shape[-2] <= 64:
        b = b.copy()  # BLAS is slow on a small, transposed right operand
    return a @ b


@matmul.rule("a")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g[..., None] * b
    if a.ndim == 1:
        return (b @ g[..., None])[..., 0]
    return g @ b.mT


@matmul.rule("b")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.ndim == 1:
        return g[..., None] * a
    if a.ndim == 1:
        return a[:, None] * g[..., None, :]
    if b.ndim == 2:  # every row of every batch met the same b
        return _rows(a).T @ _rows(g)
    return a.mT @ g


def _rows(x: Value) -> Value:
    *batch, width = x.shape
    return x if len(batch) == 1 else x.reshape(math.prod(batch), width)


def dot(a: Any, b: Any) -> Value:
    """NumPy's dot: a sum over the last axis of a and the second-to-last of b."""
    left, right = as_value(a), as_value(b)
    if left.ndim == 0 or right.ndim == 0:
        return multiply(a, b)
    if right.ndim <= 2 or left.ndim == 1:
        return left @ right
    return (left.reshape(*left.shape[:-1], *[1] * (right.ndim - 1), left.shape[-1]) @ right)[..., 0, :]


def outer(a: Any, b: Any) -> Value:
    """Every entry of a times every entry of b, as a matrix."""
    return as_value(a).reshape(-1, 1) * as_value(b).reshape(1, -1)

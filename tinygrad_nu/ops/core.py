"""The ops to read first. Backpropagation itself is made of these: it adds, multiplies, sums and broadcasts.

An op is a forward on NumPy arrays, and a rule for each input. A rule is that input's vector-Jacobian product:
from g = dL/d(out) it computes dL/d(input), in `Value` ops. Where an op `broadcasts`, a rule may ignore that,
since backpropagation sums its result back to the input's shape.
"""

import math

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, Shape
from ..value import Value
from .axes import Axes, broadcast_axes, kept_shape


@op(broadcasts=True)
def add(a: Array, b: Array) -> Array:
    """a + b"""
    return a + b


add.rule("a")(lambda g, out, a, b: g)
add.rule("b")(lambda g, out, a, b: g)


@op(broadcasts=True)
def multiply(a: Array, b: Array) -> Array:
    """a * b"""
    return a * b


multiply.rule("a")(lambda g, out, a, b: g * b)
multiply.rule("b")(lambda g, out, a, b: g * a)


@op(broadcasts=True)
def matmul(a: Array, b: Array) -> Array:
    """a @ b, as in NumPy: leading axes are batches that broadcast, and an operand may be a vector."""
    return a @ b


@matmul.rule("a")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1 or b.ndim == 1:  # a vector counts as one row or column
        return g[..., None] * b if b.ndim == 1 else (b @ g[..., None])[..., 0]
    return g @ b.mT


@matmul.rule("b")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    if a.ndim == 1 or b.ndim == 1:
        return g[..., None] * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if a.ndim > b.ndim == 2:  # every matrix of the batch met the same b, so they are one tall matrix
        rows = math.prod(a.shape[:-1])
        a, g = a.reshape(rows, a.shape[-1]), g.reshape(rows, g.shape[-1])
    return a.mT @ g


@op(broadcasts=True)
def broadcast_to(x: Array, *, shape: int | Shape) -> Array:
    """Repeat x along new leading axes and along axes of size 1."""
    return np.broadcast_to(x, shape)


broadcast_to.rule("x")(lambda g, out, x, shape: g)  # backpropagation sums over the copies


@op
def sum(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The sum over some axes; by default, over all."""
    return x.sum(axis, keepdims=keepdims)


# Each entry has a slope of 1, so each gets the gradient of the sum that it went into.
sum.rule("x")(lambda g, out, x, axis, keepdims: broadcast_to(unreduced(g, x, axis), shape=x.shape))


def unreduced(reduced: Value, x: Value, axis: Axes) -> Value:
    """A reduction of x, or its gradient, with the reduced axes put back so that it broadcasts against x."""
    return reduced if reduced.ndim in (0, x.ndim) else reduced.reshape(kept_shape(x.shape, axis))


def sum_to(x: Value, shape: Shape) -> Value:
    """Undo broadcasting: sum x over the axes along which a tensor of `shape` was repeated."""
    if (whole := x.shape) == shape:
        return x
    if (added := len(whole) - len(shape)) < 0:  # `shape` has extra leading 1s, which `.at[...]` allows
        return sum_to(x, shape[-added:]).reshape(shape)
    axes = broadcast_axes(shape, whole)
    total = sum.apply((x,), {"axis": axes, "keepdims": len(axes) > added})
    return total.reshape(shape) if 0 < added < len(axes) else total

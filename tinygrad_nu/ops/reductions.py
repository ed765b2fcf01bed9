"""Ops that combine the entries along some axes. Their rules spread the gradient back over those entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, Shape
from ..value import Value, as_value
from .axes import Axes, add_up, along, axes_of, broadcast_axes, count, kept_shape
from .logic import where
from .shapes import broadcast_to, flip, pad


def aligned(reduced: Value, x: Value, axis: Axes) -> Value:
    """A reduction of x, or its gradient, shaped so that it broadcasts against x."""
    return reduced if reduced.ndim in (0, x.ndim) else reduced.reshape(kept_shape(x.shape, axis))


@op
def sum(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The sum over some axes; by default, over all."""
    return add_up(x, axis, keepdims)


sum.rule("x")(lambda g, out, x, axis, keepdims: broadcast_to(aligned(g, x, axis), shape=x.shape))


def sum_to(x: Value, shape: Shape) -> Value:
    """The adjoint of broadcasting: sum x over the axes along which `shape` was stretched."""
    if (whole := x.shape) == shape:
        return x
    if (extra := len(whole) - len(shape)) < 0:  # an assignment may drop leading axes of size 1
        return sum_to(x, shape[-extra:]).reshape(shape)
    axes = broadcast_axes(shape, whole)
    inner = len(axes) > extra
    total = sum.apply((x,), {"axis": axes, "keepdims": inner})
    return total.reshape(shape) if extra and inner else total


@op
def mean(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The average over some axes; by default, over all."""
    if x.dtype.char not in "fd":
        return np.mean(x, axis, keepdims=keepdims)  # adds up in a wider dtype
    return add_up(x, axis, keepdims) / count(x.shape, axis)


@mean.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    return broadcast_to(aligned(g, x, axis) / count(x.shape, axis), shape=x.shape)


@op
def var(x: Array, *, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Result:
    """The variance: the sum of (x - mean)^2, over n - ddof."""
    centred = x - mean.forward(x, axis=axis, keepdims=True)
    return add_up(centred * centred, axis, keepdims) / degrees_of_freedom(x.shape, axis, ddof)


@var.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, ddof: int, keepdims: bool) -> Value:
    return (
        aligned(g, x, axis)
        * 2
        / degrees_of_freedom(x.shape, axis, ddof)
        * (x - mean(x, axis=axis, keepdims=True))
    )


def degrees_of_freedom(shape: Shape, axis: Axes, ddof: int) -> int:
    n = count(shape, axis)
    return n - ddof if n > ddof else 0


@op
def std(x: Array, *, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Result:
    """The standard deviation. Where it is 0, so is its gradient."""
    return np.sqrt(var.forward(x, axis=axis, ddof=ddof, keepdims=keepdims))


@std.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, ddof: int, keepdims: bool) -> Value:
    slope = g / (where(out == 0, np.inf, out) * degrees_of_freedom(x.shape, axis, ddof))
    return aligned(slope, x, axis) * (x - mean(x, axis=axis, keepdims=True))


@op
def prod(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The product over some axes; by default, over all."""
    return np.prod(x, axis, keepdims=keepdims)


@prod.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    # Each entry's slope is the product of the others. `out / x` would fail at a zero.
    others = None
    for a in axes_of(axis, x.ndim):
        factor = _product_before(x, a) * flip(_product_before(flip(x, axis=a), a), axis=a)
        others = factor if others is None else others * factor
        x = prod(x, axis=a, keepdims=True)
    return g if others is None else g.reshape(x.shape) * others


def _product_before(x: Value, axis: int) -> Value:
    """[1, x0, x0 x1, ...] along an axis, in log2(n) rounds that each double the reach."""

    def shifted(y: Value, by: int) -> Value:
        widths = [(by * (a == axis), 0) for a in range(y.ndim)]
        return pad(y, widths, constant_values=1)[along(axis, slice(y.shape[axis]))]

    product, reach = shifted(x, 1), 1
    while reach < x.shape[axis]:
        product, reach = product * shifted(product, reach), reach * 2
    return product


@op
def max(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The largest entry over some axes. Tied entries share the gradient."""
    return x.max(axis, keepdims=keepdims)


@op
def min(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The smallest entry over some axes. Tied entries share the gradient."""
    return x.min(axis, keepdims=keepdims)


@max.rule("x")
@min.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    winners = (x == aligned(out, x, axis)).astype(x.dtype)
    return aligned(g, x, axis) * winners / sum(winners, axis=axis, keepdims=True)


@op(differentiable=False)
def argmax(x: Array, *, axis: Any = None, keepdims: bool = False) -> Result:
    """The position of the first largest entry."""
    if x.size >= 8192 and type(axis) is int and type(x) is np.ndarray:
        lines = np.moveaxis(x, axis, 0)
        if len(lines) <= 9 and not np.isnan(x.max()):
            found = _first_peak(lines.copy())
            return np.expand_dims(found, axis) if keepdims else found
    return x.argmax(axis=axis, keepdims=keepdims)


def _first_peak(lines: Array) -> Array:
    """`lines.argmax(0)`. NumPy takes short lines, such as pooling windows, one by one; this takes all."""
    peak = lines.max(0)
    searching, passed = np.ones(peak.shape, bool), np.zeros(peak.shape, np.uint8)
    for entries in lines[:-1]:
        searching &= entries != peak
        passed += searching
    return passed.astype(np.intp)


@op(differentiable=False)
def argmin(x: Array, *, axis: Any = None, keepdims: bool = False) -> Result:
    """The position of the first smallest entry."""
    return x.argmin(axis=axis, keepdims=keepdims)


@op
def cumsum(x: Array, *, axis: int | None = None) -> Result:
    """Running totals along an axis; by default, of the flattened tensor."""
    return np.cumsum(x, axis)


@cumsum.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: int | None) -> Value:
    return flip(cumsum(flip(g, axis=axis), axis=axis), axis=axis).reshape(x.shape)


def any(x: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    """Is some entry true?"""
    return sum(as_value(x) != 0, axis=axis, keepdims=keepdims) > 0


def all(x: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    """Is every entry true?"""
    return sum(as_value(x) == 0, axis=axis, keepdims=keepdims) == 0

"""Ops that combine the entries along some axes. Their rules spread the gradient back over those entries."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, Shape
from ..value import Value, as_value
from .axes import Axes, along, axes_of, count
from .composition import composite
from .copies import as_floats
from .core import broadcast_to, sum, unreduced
from .elementary import sqrt
from .logic import where
from .shapes import flip, pad


@composite
def mean(x: Value, *, axis: Axes = None, keepdims: bool = False) -> Value:
    """The average over some axes; by default, over all."""
    return sum(as_floats(x), axis=axis, keepdims=keepdims) / count(x.shape, axis)


@mean.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    return broadcast_to(unreduced(g, x, axis) / count(x.shape, axis), shape=x.shape)


def _centred(x: Value, axis: Axes) -> Value:
    """x - mean. The mean of equal numbers may be rounded, so they are first measured from one of them."""
    axes = axes_of(axis, x.ndim)
    shifted = as_floats(x) - x[tuple(slice(1 if a in axes else None) for a in range(x.ndim))]
    return shifted - mean(shifted, axis=axis, keepdims=True)


@composite
def var(x: Value, *, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Value:
    """The variance: the sum of (x - mean)^2, over n - ddof."""
    centred = _centred(x, axis)
    return sum(centred * centred, axis=axis, keepdims=keepdims) / _degrees_of_freedom(x.shape, axis, ddof)


@var.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, ddof: int, keepdims: bool) -> Value:
    return unreduced(g, x, axis) * 2 / _degrees_of_freedom(x.shape, axis, ddof) * _centred(x, axis)


def _degrees_of_freedom(shape: Shape, axis: Axes, ddof: int) -> int:
    n = count(shape, axis)
    return n - ddof if n > ddof else 0


@composite
def std(x: Value, *, axis: Axes = None, ddof: int = 0, keepdims: bool = False) -> Value:
    """The standard deviation, sqrt(var(x)). Where it is 0, so is its gradient."""
    return sqrt(var(x, axis=axis, ddof=ddof, keepdims=keepdims))


@std.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, ddof: int, keepdims: bool) -> Value:
    slope = where(out == 0, 0, g) / (where(out == 0, 1, out) * _degrees_of_freedom(x.shape, axis, ddof))
    return unreduced(slope, x, axis) * _centred(x, axis)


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


def _shifted(x: Value, by: int, axis: int, fill: int) -> Value:
    widths = [(by * (a == axis), 0) for a in range(x.ndim)]
    return pad(x, widths, constant_values=fill)[along(axis, slice(x.shape[axis]))]


def _product_before(x: Value, axis: int) -> Value:
    """[1, x0, x0 x1, ...] along an axis, in log2(n) rounds that each double the reach."""
    product, reach = _shifted(x, 1, axis, 1), 1
    while reach < x.shape[axis]:
        product, reach = product * _shifted(product, reach, axis, 1), reach * 2
    return product


@op
def max(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The largest entry over some axes. Tied entries split the gradient."""
    return x.max(axis, keepdims=keepdims)


@op
def min(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """The smallest entry over some axes. Tied entries split the gradient."""
    return x.min(axis, keepdims=keepdims)


@max.rule("x")
@min.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    winners = (x == unreduced(out, x, axis)) | (x != x)  # a NaN wins
    ties = sum(winners.astype(x.dtype), axis=axis, keepdims=True)
    return where(winners, unreduced(g, x, axis) / ties, 0)


@op(differentiable=False)
def argmax(x: Array, *, axis: Any = None, keepdims: bool = False) -> Result:
    """The position of the first largest entry."""
    return x.argmax(axis=axis, keepdims=keepdims)


@op(differentiable=False)
def argmin(x: Array, *, axis: Any = None, keepdims: bool = False) -> Result:
    """The position of the first smallest entry."""
    return x.argmin(axis=axis, keepdims=keepdims)


@op
def cumsum(x: Array, *, axis: int | None = None) -> Result:
    """Running totals along an axis; by default, of the flattened tensor."""
    if x.dtype == np.float32:  # each total is added to the last, so rounding errors would pile up
        return np.cumsum(x, axis, np.float64).astype(x.dtype)
    return np.cumsum(x, axis)


@cumsum.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: int | None) -> Value:
    return flip(cumsum(flip(g, axis=axis), axis=axis), axis=axis).reshape(x.shape)


@op
def _cumprod(x: Array, *, axis: int) -> Result:
    return np.cumprod(x, axis)


@_cumprod.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: int) -> Value:
    # Backwards, total_i = g_i + x_(i+1) total_(i+1). Each round doubles the reach, and none divides by x.
    axis, reach = axis % x.ndim, 1
    total, factor = flip(g, axis=axis), _shifted(flip(x, axis=axis), 1, axis, 0)
    while reach < x.shape[axis]:
        total = total + factor * _shifted(total, reach, axis, 0)
        factor, reach = factor * _shifted(factor, reach, axis, 0), reach * 2
    return _shifted(out, 1, axis, 1) * flip(total, axis=axis)


def cumprod(a: Any, axis: int | None = None) -> Value:
    """Running products along an axis; by default, of the flattened tensor."""
    x = as_value(a)
    return _cumprod(x.ravel(), axis=-1) if axis is None or not x.ndim else _cumprod(x, axis=axis)


def any(x: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    """Is some entry true?"""
    return sum(as_value(x) != 0, axis=axis, keepdims=keepdims) > 0


def all(x: Any, axis: Axes = None, keepdims: bool = False) -> Value:
    """Is every entry true?"""
    return sum(as_value(x) == 0, axis=axis, keepdims=keepdims) == 0

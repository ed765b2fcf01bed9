"""Reading entries by index, and the adjoint of each way to read: adding entries by index."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..operation import op
from ..support.dtypes import Array
from ..value import Value, as_value
from .axes import along
from .core import sum_to


def require_integers(index: Array, role: str) -> None:
    if index.dtype.kind not in "iu" and index.size:
        raise TypeError(f"each {role} must be an integer, not {index.dtype}: convert with .astype(int)")


def require_slices(x: Array, index: Array, size: int, axis: int) -> None:
    check_ids.forward(index, size=size)
    axis = normalize_axis_index(axis, x.ndim - index.ndim + 1)
    if x.shape[axis : axis + index.ndim] != index.shape:
        raise ValueError(f"from axis {axis} on, x must have one slice for each index")


def require_lines(x: Array, indices: Array) -> None:
    require_integers(indices, "index")
    if indices.ndim != x.ndim:
        raise ValueError("x and the indices must have the same number of axes")


@op(differentiable=False)
def check_ids(ids: Array, *, size: int, role: str = "index") -> Array:
    """The same ids, once they are known to lie in [0, size)."""
    require_integers(ids, role)
    if ids.size and (ids.min() < 0 or ids.max() >= size):
        raise IndexError(f"{role} {ids[(ids < 0) | (ids >= size)][0]} is outside [0, {size})")
    return ids


@op
def gather(x: Array, index: Array, *, axis: int = 0) -> Array:
    """The slices of x at `index` along an axis, as `np.take` gives them. No index may be negative."""
    check_ids.forward(index, size=x.shape[normalize_axis_index(axis, x.ndim)])
    return np.take(x, index.astype(np.intp, copy=False), axis)


@op
def scatter_add(x: Array, index: Array, *, size: int, axis: int = 0) -> Array:
    """The adjoint of `gather`: sum the slices of x into `size` slices along an axis, as `index` directs."""
    require_slices(x, index, size, axis)
    axis %= x.ndim - index.ndim + 1
    out = np.zeros((*x.shape[:axis], size, *x.shape[axis + index.ndim :]), x.dtype)
    slices = np.moveaxis(x.reshape(*x.shape[:axis], index.size, *out.shape[axis + 1 :]), axis, 0)
    np.add.at(np.moveaxis(out, axis, 0), index.astype(np.intp).ravel(), slices)  # counts every repeat
    return out


gather.rule("x")(lambda g, out, x, index, axis: scatter_add(g, index, size=x.shape[axis], axis=axis % x.ndim))
scatter_add.rule("x")(lambda g, out, x, index, size, axis: gather(g, index, axis=axis))


def take(x: Any, indices: Any, axis: int | None = None) -> Value:
    """x[indices] along an axis, or of the flattened tensor. A negative index counts from the end."""
    return as_value(x).ravel()[indices] if axis is None else as_value(x)[along(axis, indices)]


@op
def take_along_axis(x: Array, indices: Array, *, axis: int = -1) -> Array:
    """From each line of x along an axis, the entries that the same line of `indices` names."""
    require_lines(x, indices)
    return np.take_along_axis(x, indices, axis)


@take_along_axis.rule("x")
def _(g: Value, out: Value, x: Value, indices: Value, *, axis: int) -> Value:
    return sum_to(add_along_axis(g, indices, size=x.shape[axis], axis=axis), x.shape)


@op
def add_along_axis(x: Array, indices: Array, *, size: int, axis: int) -> Array:
    """The adjoint of `take_along_axis`: sum each line of x into a line of `size` zeros."""
    shape = list(x.shape)
    subscript = list(np.ix_(*map(np.arange, x.shape)))
    shape[axis], subscript[axis] = size, indices
    out = np.zeros(shape, x.dtype)
    np.add.at(out, tuple(subscript), x)
    return out


add_along_axis.rule("x")(lambda g, out, x, indices, size, axis: take_along_axis(g, indices, axis=axis))

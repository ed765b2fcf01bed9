"""Reading entries by index, and the adjoint of each way to read: adding entries by index."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..operation import op
from ..support.devices import device_of, to_host
from ..support.dtypes import Array, Result, Shape, beside
from ..value import Value, as_value
from .axes import along
from .reductions import sum_to


def _require_integers(index: Array, role: str) -> None:
    if index.dtype.kind not in "iu" and index.size:
        raise TypeError(f"{role} must be an integer, not {index.dtype}: convert with .astype(int)")


@op(differentiable=False)
def check_ids(ids: Array, *, size: int, role: str = "index") -> Array:
    """The same ids, once they are known to lie in [0, size)."""
    _require_integers(ids, f"each {role}")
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
    """The adjoint of `gather`: sum the slices of x into `size` places along an axis, as `index` directs."""
    check_ids.forward(index, size=size)
    axis = normalize_axis_index(axis, x.ndim - index.ndim + 1)
    before, after = x.shape[:axis], x.shape[axis + index.ndim :]
    if x.shape != before + index.shape + after:
        raise ValueError(f"from axis {axis} on, x must have one slice for each index")
    out = np.zeros((*before, size, *after), x.dtype, like=x)
    outer, inner = np.arange(math.prod(before), like=x), np.arange(math.prod(after), like=x)
    places = (outer[:, None, None] * size + index.astype(np.intp).reshape(-1, 1)) * inner.size + inner
    return add_into(out, places, x)


gather.rule("x")(lambda g, out, x, index, axis: scatter_add(g, index, size=x.shape[axis], axis=axis % x.ndim))
scatter_add.rule("x")(lambda g, out, x, index, size, axis: gather(g, index, axis=axis))


def take(x: Any, indices: Any, axis: int | None = None) -> Value:
    """`np.take`, where a negative index counts from the end."""
    return as_value(x).ravel()[indices] if axis is None else as_value(x)[along(axis, indices)]


def read_at(x: Array, subscript: tuple[Any, ...]) -> Result:
    """x[subscript]. CuPy would wrap an index that is out of range around, so NumPy tries it first."""
    if device_of(x) == "cuda":
        np.broadcast_to(False, x.shape)[tuple(map(to_host, subscript))]
    return x[subscript]


def places_of(x: Array, subscript: tuple[Any, ...]) -> Array:
    """Where each entry of x[subscript] lies in the flattened x."""
    return read_at(np.arange(x.size, like=x).reshape(x.shape), subscript)


def add_into(out: Array, places: Array, update: Array) -> Array:
    """`np.add.at` counts every repeat, as `out[places] += update` would not. It is quick on flat arrays."""
    np.add.at(out.reshape(-1), places.reshape(-1), update.reshape(-1))
    return out


@lru_cache(maxsize=32)
def _grid(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


def _lines(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """The subscript with `indices` on one axis, and each line's own position on the others."""
    _require_integers(indices, "each index")
    if indices.ndim != x.ndim:
        raise ValueError("x and the indices must have the same number of axes")
    places = [beside(positions, x) for positions in _grid(x.shape)]
    places[normalize_axis_index(axis, x.ndim)] = indices
    return tuple(places)


@op
def take_along_axis(x: Array, indices: Array, *, axis: int = -1) -> Array:
    """From each line of x along an axis, the entries that the same line of `indices` names."""
    return read_at(x, _lines(x, indices, axis))


@take_along_axis.rule("x")
def _(g: Value, out: Value, x: Value, indices: Value, *, axis: int) -> Value:
    return sum_to(add_along_axis(g, indices, size=x.shape[axis], axis=axis), x.shape)


@op
def add_along_axis(x: Array, indices: Array, *, size: int, axis: int) -> Array:
    """The adjoint of `take_along_axis`: sum each line of x into a line of `size` zeros."""
    axis %= x.ndim
    out = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype, like=x)
    if x.shape[axis] != 1:
        return add_into(out, places_of(out, _lines(x, indices, axis)), x)
    out[_lines(x, indices, axis)] = x  # no line can have a repeat
    return out


add_along_axis.rule("x")(lambda g, out, x, indices, size, axis: take_along_axis(g, indices, axis=axis))

"""Tuned forwards of indexing. `np.add.at` is quick only on flat arrays, and CuPy's takes no others."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...support.dtypes import Array, Result, Shape
from ..axes import LONG_SUM
from ..indexing import add_along_axis, require_lines, require_slices, scatter_add, take_along_axis
from ..subscripts import Key, add_at, join, read_at, require_update, set_at
from .tuning import tunes


def _flat_positions(x: Array, subscript: tuple[Any, ...]) -> Result:
    return read_at(np.arange(x.size, like=x).reshape(x.shape), subscript)


def _add_flat(out: Array, positions: Array, update: Array, most_repeats: int) -> Array:
    if most_repeats > LONG_SUM and out.dtype == np.float32:
        return _add_flat(out.astype(np.float64), positions, update.astype(np.float64), 0).astype(np.float32)
    if out.itemsize < 4 and type(out) is not np.ndarray:  # a GPU has no atomic sum so narrow
        wide = np.float32 if out.dtype.kind == "f" else np.int32
        return _add_flat(out.astype(wide), positions, update.astype(wide), 0).astype(out.dtype)
    np.add.at(out.reshape(-1), positions.reshape(-1), update.reshape(-1))
    return out


@tunes(scatter_add)
def _(x: Array, index: Array, *, size: int, axis: int) -> Array:
    require_slices(x, index, size, axis)
    axis %= x.ndim - index.ndim + 1
    before, after = x.shape[:axis], x.shape[axis + index.ndim :]
    outer, inner = np.arange(math.prod(before), like=x), np.arange(math.prod(after), like=x)
    positions = (outer[:, None, None] * size + index.astype(np.intp).reshape(-1, 1)) * inner.size + inner
    return _add_flat(np.zeros((*before, size, *after), x.dtype, like=x), positions, x, index.size)


@lru_cache(maxsize=32)
def _grid(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


def _lines(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """The subscript with `indices` on one axis, and each line's own position on the others."""
    subscript = [np.asarray(positions, like=x) for positions in _grid(x.shape)]
    subscript[normalize_axis_index(axis, x.ndim)] = indices
    return tuple(subscript)


@tunes(take_along_axis)
def _(x: Array, indices: Array, *, axis: int) -> Result:
    require_lines(x, indices)
    return read_at(x, _lines(x, indices, axis))


@tunes(add_along_axis)
def _(x: Array, indices: Array, *, size: int, axis: int) -> Array:
    axis %= x.ndim
    out = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype, like=x)
    if x.shape[axis] != 1:
        return _add_flat(out, _flat_positions(out, _lines(x, indices, axis)), x, x.shape[axis])
    out[_lines(x, indices, axis)] = x  # no line can have a repeat
    return out


def _fitted(update: Array, selected: Shape, dtype: np.dtype[Any]) -> Array:
    """The update in the shape of the entries that it is for, and in their dtype."""
    if update.shape == selected and update.dtype == dtype:
        return update
    require_update(update, selected, dtype)
    return np.broadcast_to(update.astype(dtype).reshape(update.shape[::-1][: len(selected)][::-1]), selected)


@tunes(add_at)
def _(x: Array, update: Array, *arrays: Array, key: Key) -> Array:
    out = x.copy()
    if arrays:
        positions = _flat_positions(x, join(key, arrays))
        return _add_flat(
            out, positions, _fitted(update, positions.shape, x.dtype), max(a.size for a in arrays)
        )
    out[key] += _fitted(update, x[key].shape, x.dtype)
    return out


@tunes(set_at)
def _(x: Array, update: Array, *arrays: Array, key: Key) -> Result:
    if not arrays or type(x) is np.ndarray:
        return set_at.plain_forward(x, update, *arrays, key=key)
    out, positions = x.copy(), _flat_positions(x, join(key, arrays))
    update, positions = _fitted(update, positions.shape, x.dtype).reshape(-1), positions.reshape(-1)
    last = np.zeros(x.size, np.uint64, like=x)  # a GPU writes in no fixed order
    np.maximum.at(last, positions, np.arange(positions.size, dtype=np.uint64, like=x))
    out.reshape(-1)[positions] = update[last[positions].astype(np.intp)]
    return out

"""Reading entries by index, and the adjoint of each way to read: adding entries by index."""

from __future__ import annotations

import enum
import math
import operator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..devices import device_of, to_host
from ..dtypes import Array, Result, Shape, beside
from ..errors import mistake
from ..operation import op
from ..value import Value, as_value
from .axes import along, stretches
from .logic import where
from .reductions import sum_to
from .shapes import filled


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
    return _add_into(out, places, x)


gather.rule("x")(lambda g, out, x, index, axis: scatter_add(g, index, size=x.shape[axis], axis=axis % x.ndim))
scatter_add.rule("x")(lambda g, out, x, index, size, axis: gather(g, index, axis=axis))


def take(x: Any, indices: Any, axis: int | None = None) -> Value:
    """`np.take`, where a negative index counts from the end."""
    return as_value(x).ravel()[indices] if axis is None else as_value(x)[along(axis, indices)]


def _read(x: Array, subscript: tuple[Any, ...]) -> Result:
    """x[subscript]. CuPy would wrap an index that is out of range around, so NumPy tries it first."""
    if device_of(x) == "cuda":
        np.broadcast_to(False, x.shape)[tuple(map(to_host, subscript))]
    return x[subscript]


def _places(x: Array, subscript: tuple[Any, ...]) -> Array:
    """Where each entry of x[subscript] lies in the flattened x."""
    return _read(np.arange(x.size, like=x).reshape(x.shape), subscript)


def _add_into(out: Array, places: Array, update: Array) -> Array:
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
    return _read(x, _lines(x, indices, axis))


@take_along_axis.rule("x")
def _(g: Value, out: Value, x: Value, indices: Value, *, axis: int) -> Value:
    return sum_to(add_along_axis(g, indices, size=x.shape[axis], axis=axis), x.shape)


@op
def add_along_axis(x: Array, indices: Array, *, size: int, axis: int) -> Array:
    """The adjoint of `take_along_axis`: sum each line of x into a line of `size` zeros."""
    axis %= x.ndim
    out = np.zeros((*x.shape[:axis], size, *x.shape[axis + 1 :]), x.dtype, like=x)
    if x.shape[axis] != 1:
        return _add_into(out, _places(out, _lines(x, indices, axis)), x)
    out[_lines(x, indices, axis)] = x  # no line can have a repeat
    return out


add_along_axis.rule("x")(lambda g, out, x, indices, size, axis: take_along_axis(g, indices, axis=axis))


# In `x[1:, ids]` the slice is fixed but the ids are data. So a subscript is split: its arrays become the
# op's inputs, and the option `key` holds the rest, with `Slot.ARRAY` wherever an array stood.


class Slot(enum.Enum):
    ARRAY = "array"


Key = tuple[Any, ...]


def _bound(number: Any) -> int | None:
    if number is not None and not hasattr(number, "__index__"):
        raise mistake(f"a slice is made of integers, not {number!r}: divide with // instead of /", TypeError)
    return None if number is None else operator.index(number)


def _split(subscript: Any) -> tuple[Key, list[Value]]:
    key: list[Any] = []
    arrays = []
    for part in subscript if isinstance(subscript, tuple) else (subscript,):
        if isinstance(part, slice):
            key.append(slice(_bound(part.start), _bound(part.stop), _bound(part.step)))
        elif part is None or part is ... or type(part) is int:
            key.append(part)
        elif isinstance(part, np.integer):
            key.append(int(part))
        else:
            key.append(Slot.ARRAY)
            arrays.append(as_value(part if isinstance(part, Value) or np.size(part) else np.array(part, int)))
    return tuple(key), arrays


def join(key: Key, arrays: tuple[Any, ...]) -> Key:
    """The subscript that `key` and `arrays` were split from."""
    remaining = iter(arrays)
    return tuple([next(remaining) if part is Slot.ARRAY else part for part in key])


@op
def _getitem(x: Array, *arrays: Array, key: Key) -> Array:
    return _read(x, join(key, arrays)) if arrays else x[key]


@_getitem.rule("x")
def _(g: Value, out: Value, x: Value, *arrays: Value, key: Key) -> Value:
    return add_at(filled(0, x.shape, like=g), g, *arrays, key=key)


def getitem(x: Value, subscript: Any) -> Value:
    """`x[subscript]`, as in NumPy."""
    key, arrays = _split(subscript)
    return _getitem(x, *arrays, key=key)


def _fitted(update: Array, shape: Shape, dtype: np.dtype[Any]) -> Array:
    """The update in the shape of the entries that it is for, and in their dtype."""
    if update.shape == shape and update.dtype == dtype:
        return update
    if not np.can_cast(update.dtype, dtype, "same_kind") and not {update.dtype.kind, dtype.kind} <= {
        "i",
        "u",
    }:
        raise TypeError(f"an update of {update.dtype} does not fit into {dtype}: convert one with .astype")
    if not stretches(update.shape, (1,) * (update.ndim - len(shape)) + shape):
        raise ValueError(f"the subscript selects shape {shape}, to which the update does not broadcast")
    return np.broadcast_to(update.astype(dtype).reshape(update.shape[::-1][: len(shape)][::-1]), shape)


@op
def add_at(x: Array, update: Array, *arrays: Array, key: Key) -> Array:
    """A copy of x with `update` added at the subscript, once for each time that a place is named."""
    out = x.copy()
    if arrays:
        places = _places(x, join(key, arrays))
        return _add_into(out, places, _fitted(update, places.shape, x.dtype))
    out[key] += _fitted(update, x[key].shape, x.dtype)
    return out


add_at.rule("x")(lambda g, out, x, update, *arrays, key: g)
add_at.rule("update")(lambda g, out, x, update, *arrays, key: sum_to(g[join(key, arrays)], update.shape))


@op
def set_at(x: Array, update: Array, *arrays: Array, key: Key) -> Array:
    """A copy of x with `update` at the subscript. Where a place is named twice, the last write stays."""
    out = x.copy()
    if not arrays:
        out[key] = _fitted(update, x[key].shape, x.dtype)
        return out
    places = _places(x, join(key, arrays))
    update, places = _fitted(update, places.shape, x.dtype).reshape(-1), places.reshape(-1)
    last = np.zeros(x.size, np.uint64, like=x)  # a GPU writes in no fixed order
    np.maximum.at(last, places, np.arange(places.size, dtype=np.uint64, like=x))
    out.reshape(-1)[places] = update[last[places].astype(np.intp)]
    return out


set_at.rule("x")(lambda g, out, x, update, *arrays, key: set_at(g, 0.0, *arrays, key=key))


@set_at.rule("update")
def _(g: Value, out: Value, x: Value, update: Value, *arrays: Value, key: Key) -> Value:
    written = g[join(key, arrays)]
    if arrays:  # number the writes, to see which of them stayed
        writes = as_value(np.arange(written.size).reshape(written.shape)).to(g.device)
        last = set_at(filled(0, x.shape, like=writes), writes, *arrays, key=key)
        written = where(last[join(key, arrays)] == writes, written, 0)
    return sum_to(written, update.shape)


class At:
    """What `x.at` gives: `x.at[subscript].set(update)` and `.add(update)` return a changed copy of x."""

    def __init__(self, x: Value, subscript: Any = ()) -> None:
        self._x = x
        self._key, self._arrays = _split(subscript)

    def __getitem__(self, subscript: Any) -> At:
        return At(self._x, subscript)

    def set(self, update: Any) -> Value:
        return set_at(self._x, update, *self._arrays, key=self._key)

    def add(self, update: Any) -> Value:
        return add_at(self._x, update, *self._arrays, key=self._key)

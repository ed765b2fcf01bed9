"""`x[subscript]`, and its adjoint `x.at[subscript].add(update)`."""

from __future__ import annotations

import enum
import operator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ..operation import op
from ..support.devices import device_of, to_host
from ..support.dtypes import Array, Result, Shape
from ..support.errors import mistake
from ..value import Value, as_value
from .axes import broadcasts_to
from .core import sum_to
from .logic import where
from .shapes import filled

# In `x[1:, ids]` the slice is fixed but the ids are data. So a subscript is split: its arrays become the
# op's inputs, and the option `key` holds the rest, with `Slot.ARRAY` wherever an array stood.


class Slot(enum.Enum):
    ARRAY = "array"


Key = tuple[Any, ...]


def _bound(number: Any) -> int | None:
    if number is not None and not hasattr(number, "__index__"):
        raise mistake(f"a slice is made of integers, not {number!r}: divide with // instead of /", TypeError)
    if isinstance(number, Value):
        number = to_host(number._escape("slice"))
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


def read_at(x: Array, subscript: Key) -> Result:
    """x[subscript]. CuPy would wrap an index that is out of range around, so NumPy tries it first."""
    if device_of(x) == "cuda":
        np.broadcast_to(False, x.shape)[tuple(map(to_host, subscript))]
    return x[subscript]


@op
def _getitem(x: Array, *arrays: Array, key: Key) -> Array:
    return read_at(x, join(key, arrays)) if arrays else x[key]


@_getitem.rule("x")
def _(g: Value, out: Value, x: Value, *arrays: Value, key: Key) -> Value:
    return add_at(filled(0, x.shape, like=g), g, *arrays, key=key)


def getitem(x: Value, subscript: Any) -> Value:
    """`x[subscript]`, as in NumPy."""
    key, arrays = _split(subscript)
    return _getitem(x, *arrays, key=key)


def require_update(update: Array, selected: Shape, dtype: np.dtype[Any]) -> None:
    if not (np.can_cast(update.dtype, dtype, "same_kind") or {update.dtype.kind, dtype.kind} <= set("iu")):
        raise TypeError(f"an update of {update.dtype} does not fit into {dtype}: convert one with .astype")
    if not broadcasts_to(update.shape, (1,) * (update.ndim - len(selected)) + selected):
        raise ValueError(f"the subscript selects shape {selected}, to which the update does not broadcast")


def with_added(x: Array, update: Array, subscript: Key) -> Array:
    """A copy of x with `update` added at the subscript, once for each time that an entry is named."""
    require_update(update, x[subscript].shape, x.dtype)
    out, addends = x.copy(), np.empty(x[subscript].shape, x.dtype)
    addends[...] = update
    np.add.at(out, subscript, addends)
    return out


def with_written(x: Array, update: Array, subscript: Key) -> Array:
    """A copy of x with `update` at the subscript. Where an entry is named twice, the last write stays."""
    require_update(update, x[subscript].shape, x.dtype)
    out = x.copy()
    out[subscript] = update.reshape(update.shape[::-1][: x[subscript].ndim][::-1])  # without leading 1s
    return out


@op
def add_at(x: Array, update: Array, *arrays: Array, key: Key) -> Array:
    return with_added(x, update, join(key, arrays))


add_at.rule("x")(lambda g, out, x, update, *arrays, key: g)
add_at.rule("update")(lambda g, out, x, update, *arrays, key: sum_to(g[join(key, arrays)], update.shape))


@op
def set_at(x: Array, update: Array, *arrays: Array, key: Key) -> Array:
    return with_written(x, update, join(key, arrays))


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

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(
                f"x.at[i] has set and add, but no {name}. If no index repeats, compute the new entries "
                "and set them, as in x.at[i].set(tn.maximum(x[i], update))"
            )

"""How Python and NumPy read a `Value`: as a number, a truth value, an array or text. None of it is an op."""

from __future__ import annotations

import operator
from abc import ABCMeta
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import DTypeLike

from .devices import to_host
from .dtypes import Array, read_only
from .errors import mistake
from .lost_gradients import note_conversion
from .modes import state
from .printing import printable

if TYPE_CHECKING:
    from ..value import Value
    from .provenance import Site


class ValueType(ABCMeta):
    """The metaclass of `Value`. It does nothing, except while `jit` traces: see `stand_ins.py`."""

    __instancecheck__ = type.__instancecheck__


class Conversions(metaclass=ValueType):
    """The base class of `Value`. No gradient flows through what these methods return."""

    _array: Array
    _converted_at: tuple[Site, bool] | None = None  # for these two, see `lost_gradients.py`
    _was_backpropagated = False

    def _escape(self, how: str) -> Array:
        """The numbers, on their way out of the graph."""
        for observer in state.observers:
            observer.on_escape(cast("Value", self), how)
        return self._array

    def _number(self, how: str) -> Any:
        if self._array.size != 1:
            shape = self._array.shape
            raise mistake(f"a Value of shape {shape} is not one number: reduce it, or use .numpy()")
        return self._escape(how).item()

    def numpy(self) -> Array:
        """The numbers, as a read-only NumPy array. No gradient flows through what you compute from it."""
        return read_only(to_host(self._escape("numpy")))

    def item(self) -> Any:
        """The one number in this `Value`, as a Python number."""
        return self._number("item")

    def tolist(self) -> Any:
        """The numbers as Python lists, nested as deep as there are axes."""
        return self._escape("tolist").tolist()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        note_conversion(cast("Value", self))
        return np.array(read_only(to_host(self._escape("array"))), dtype=dtype, copy=copy)

    def __float__(self) -> float:
        note_conversion(cast("Value", self))
        return float(self._number("float"))

    def __bool__(self) -> bool:
        if self._array.size != 1:
            raise mistake(f"a Value of shape {self._array.shape} is not true or false: use .any() or .all()")
        return bool(self._number("bool"))

    def __int__(self) -> int:
        return int(self._number("int"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number("round"), digits)

    def __index__(self) -> int:
        return operator.index(to_host(self._escape("index")))

    def __len__(self) -> int:
        if not self._array.ndim:
            raise mistake("a Value of shape () has no length and no rows: read it with .item()", TypeError)
        return len(self._array)

    def __format__(self, spec: str) -> str:
        return format(self._number("format"), spec) if spec else repr(self)

    @printable
    def __repr__(self) -> str:
        value = cast("Value", self)
        parts = [np.array2string(to_host(self._array), separator=", ", prefix="Value(", precision=4)]
        if value.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={value.dtype}")
        if value.device != "cpu":
            parts.append(f"device={value.device!r}")
        if value.name is not None:
            parts.append(f"name={value.name!r}")
        if value.requires_grad:
            parts.append("requires_grad=True" if value.is_leaf else f"op={value.op.name}")
        return f"Value({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        """A copied or pickled `Value` is a leaf: the graph stays behind."""
        self._escape("copy")
        return {key: getattr(self, key) for key in ("_array", "_grad", "requires_grad", "name")}

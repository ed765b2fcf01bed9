"""The ndarray-like face of `Value`: operators, methods and NumPy's protocols. Each one only calls an op."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, cast

import numpy as np
from numpy.typing import DTypeLike

import tinygrad_nu as tn

from .dtypes import Array
from .errors import mistake

if TYPE_CHECKING:
    from ..ops.subscripts import At
    from ..value import Value

    Method = Callable[..., Value]


def _method(name: str) -> Method:
    """`x.name(...)` is `ops.name(x, ...)`."""
    return lambda *arguments, **options: getattr(tn.ops, name)(*arguments, **options)


def _operator(name: str) -> tuple[Method, Method, Method]:
    """The three spellings of a binary op: `x + y`, `y + x` and `x += y`."""
    return (
        lambda x, y: getattr(tn.ops, name).apply((x, y), {}),
        lambda x, y: getattr(tn.ops, name).apply((y, x), {}),
        lambda x, y: x._update(getattr(tn.ops, name), y),
    )


def _sizes(arguments: tuple[Any, ...]) -> Any:
    """`reshape(2, 3)` and `reshape((2, 3))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments


class ArrayMethods:
    _array: Array

    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("subtract")
    __mul__, __rmul__, __imul__ = _operator("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide")
    __mod__, __rmod__, __imod__ = _operator("remainder")
    __pow__, __rpow__, __ipow__ = _operator("power")
    __matmul__, __rmatmul__, __imatmul__ = _operator("matmul")
    __and__, __rand__, __iand__ = _operator("logical_and")
    __or__, __ror__, __ior__ = _operator("logical_or")
    __neg__ = _method("negative")
    __abs__ = _method("abs")
    __invert__ = _method("logical_not")
    __lt__ = _method("less")
    __le__ = _method("less_equal")
    __gt__ = _method("greater")
    __ge__ = _method("greater_equal")

    sum = _method("sum")
    mean = _method("mean")
    prod = _method("prod")
    var = _method("var")
    std = _method("std")
    max = _method("max")
    min = _method("min")
    argmax = _method("argmax")
    argmin = _method("argmin")
    cumsum = _method("cumsum")
    any = _method("any")
    all = _method("all")
    clip = _method("clip")
    dot = _method("dot")
    squeeze = _method("squeeze")
    exp = _method("exp")
    log = _method("log")
    sqrt = _method("sqrt")
    abs = _method("abs")
    tanh = _method("tanh")
    sigmoid = _method("sigmoid")
    relu = _method("relu")

    def __eq__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else tn.ops.equal(self, other)

    def __ne__(self, other: Any) -> Value:  # type: ignore[override]
        return NotImplemented if other is None or isinstance(other, str) else tn.ops.not_equal(self, other)

    __hash__ = object.__hash__  # nodes are dictionary keys by identity

    def __pos__(self) -> Value:
        return self._value

    def __getitem__(self, subscript: Any) -> Value:
        return tn.ops.getitem(self._value, subscript)

    def astype(self, dtype: DTypeLike) -> Value:
        return self._value if self._array.dtype == dtype else tn.ops.astype(self, dtype=np.dtype(dtype))

    def reshape(self, *shape: Any) -> Value:
        op = tn.ops.reshape
        return op.apply((self,), {"shape": op.signature.frozen("shape", _sizes(shape))})

    def flatten(self) -> Value:
        return tn.ops.reshape(self, shape=(-1,))

    ravel = flatten

    def transpose(self, *axes: Any) -> Value:
        return tn.ops.transpose(self, axes=_sizes(axes) if axes else None)

    def swapaxes(self, axis1: int, axis2: int) -> Value:
        axes = {"axis1": operator.index(axis1), "axis2": operator.index(axis2)}
        return tn.ops.swapaxes.apply((self,), axes)

    @property
    def T(self) -> Value:
        return tn.ops.transpose.apply((self,), {"axes": None})

    @property
    def mT(self) -> Value:
        """Each matrix of a batch, transposed."""
        return tn.ops.swapaxes.apply((self,), {"axis1": -1, "axis2": -2})

    @property
    def at(self) -> At:
        """`x.at[index].set(v)` and `x.at[index].add(v)` give a changed copy of `x`."""
        return tn.ops.subscripts.At(self._value)

    def __setitem__(self, index: Any, new: Any) -> NoReturn:
        raise mistake("a Value cannot be changed in place: write `x = x.at[index].set(new)`", TypeError)

    def __len__(self) -> int:
        if not self._array.ndim:
            raise mistake("a Value of shape () has no length and no rows: read it with .item()", TypeError)
        return len(self._array)

    def __iter__(self) -> Iterator[Value]:
        return (self[row] for row in range(len(self)))

    # These leave the graph: no gradient flows through their results.

    def tolist(self) -> Any:
        return self._value.numpy().tolist()

    def __bool__(self) -> bool:
        if self._array.size != 1:
            raise mistake(f"a Value of shape {self._array.shape} is not true or false: use .any() or .all()")
        return bool(self._value.item())

    def __int__(self) -> int:
        return int(self._value.item())

    def __float__(self) -> float:
        return float(self._value.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._value.item(), digits)

    def __index__(self) -> int:
        return operator.index(self._value.numpy())

    def __format__(self, spec: str) -> str:
        return format(self._value.item(), spec) if spec else repr(self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._value.numpy(), dtype=dtype, copy=copy)

    # `np.tanh(x)` and `np.concatenate([x, y])` record the same nodes as our own functions.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *arguments: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return tn.numpy_dispatch.call_numpy(function, arguments, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return tn.numpy_dispatch.call_numpy(function, arguments, options)

    @property
    def _value(self) -> Value:
        return cast("Value", self)

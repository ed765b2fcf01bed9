"""Ops that keep a tensor's numbers, and change its dtype, its device or its place in the graph."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..operation import constant, op
from ..support import leaves
from ..support.devices import move
from ..support.dtypes import Array, float_dtype
from ..value import Value, as_value
from .core import add, broadcast_to


@op
def identity(x: Array) -> Array:
    """The same numbers in a new node."""
    return x


identity.rule("x")(lambda g, out, x: g)


@op(differentiable=False)
def detach(x: Array) -> Array:
    """The same numbers as a leaf: no gradient flows back through it."""
    return x


@op
def astype(x: Array, *, dtype: DTypeLike) -> Array:
    """x in another dtype."""
    if np.dtype(dtype).kind not in "fiub":
        raise TypeError(f"a Value holds floats, integers or booleans, not {np.dtype(dtype)}")
    return x.astype(dtype)


astype.rule("x")(lambda g, out, x, dtype: g.astype(x.dtype))


@op
def to_device(x: Array, *, device: str) -> Array:
    """x on another device."""
    return move(x, device)


to_device.rule("x")(lambda g, out, x, device: g.to(x.device))


def as_floats(x: Value) -> Value:
    """Integers and booleans as float64, for a formula whose steps would wrap around in them."""
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def alike(*operands: Any) -> list[Value]:
    """Operands as Values of one float dtype, which is chosen as an op that broadcasts would choose it."""
    values = leaves.unpack(add, operands)[0]
    return [x.astype(float_dtype(values) or np.float64) for x in values]


def full_like(x: Any, fill_value: float | Value, dtype: DTypeLike | None = None) -> Value:
    """A constant with the shape and dtype of x, or if `fill_value` is a Value, that repeated."""
    if isinstance(fill_value, Value):
        return broadcast_to(fill_value.astype(dtype or as_value(x).dtype), shape=as_value(x).shape)
    return constant(np.full_like(as_value(x)._array, fill_value, dtype, order="C"))


def zeros_like(x: Any, dtype: DTypeLike | None = None) -> Value:
    """Zeros with the shape and dtype of x."""
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: DTypeLike | None = None) -> Value:
    """Ones with the shape and dtype of x."""
    return full_like(x, 1, dtype)

"""Ops that keep a tensor's numbers, and change its dtype, its device or its place in the graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..operation import constant, op
from ..support.devices import move
from ..support.dtypes import Array
from ..value import Value, as_value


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


def as_it_was(leaf: Value, array: Array) -> Value:
    """Stands for a leaf that was updated after an op read it: the old numbers, and the same gradient."""
    value = Value._wrap(array)
    value.op, value.inputs, value._read = identity, (leaf,), (array,)
    value.name, value.requires_grad = leaf.name, leaf.requires_grad
    return value


def full_like(x: Any, fill_value: float, dtype: DTypeLike | None = None) -> Value:
    """A constant with the shape and dtype of x."""
    return constant(np.full_like(as_value(x)._array, fill_value, dtype, order="C"))


def zeros_like(x: Any, dtype: DTypeLike | None = None) -> Value:
    """Zeros with the shape and dtype of x."""
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: DTypeLike | None = None) -> Value:
    """Ones with the shape and dtype of x."""
    return full_like(x, 1, dtype)

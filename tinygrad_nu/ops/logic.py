"""Comparisons and masks, which have no gradient, and `where`, which lets a mask steer one."""

from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array


def require_boolean(mask: Any, role: str) -> None:
    if mask.dtype.kind != "b":
        raise TypeError(
            f"{role} must be boolean, not {mask.dtype}: make it with a comparison, such as `m != 0`"
        )


@op(broadcasts=True, differentiable=False)
def equal(a: Array, b: Array) -> Array:
    """a == b"""
    return np.equal(a, b)


@op(broadcasts=True, differentiable=False)
def not_equal(a: Array, b: Array) -> Array:
    """a != b"""
    return np.not_equal(a, b)


@op(broadcasts=True, differentiable=False)
def less(a: Array, b: Array) -> Array:
    """a < b"""
    return np.less(a, b)


@op(broadcasts=True, differentiable=False)
def less_equal(a: Array, b: Array) -> Array:
    """a <= b"""
    return np.less_equal(a, b)


@op(broadcasts=True, differentiable=False)
def greater(a: Array, b: Array) -> Array:
    """a > b"""
    return np.greater(a, b)


@op(broadcasts=True, differentiable=False)
def greater_equal(a: Array, b: Array) -> Array:
    """a >= b"""
    return np.greater_equal(a, b)


@op(broadcasts=True, differentiable=False)
def logical_and(a: Array, b: Array) -> Array:
    """a & b, for masks."""
    require_boolean(a, "a")
    require_boolean(b, "b")
    return a & b


@op(broadcasts=True, differentiable=False)
def logical_or(a: Array, b: Array) -> Array:
    """a | b, for masks."""
    require_boolean(a, "a")
    require_boolean(b, "b")
    return a | b


@op(differentiable=False)
def logical_not(x: Array) -> Array:
    """~x, for a mask."""
    require_boolean(x, "x")
    return ~x


@op(broadcasts=True)
def where(condition: Array, a: Array, b: Array) -> Array:
    """a where the condition holds, and b elsewhere. Both are computed, so either can spread a NaN."""
    require_boolean(condition, "the condition")
    return np.where(condition, a, b)


where.rule("a")(lambda g, out, condition, a, b: where(condition, g, 0))
where.rule("b")(lambda g, out, condition, a, b: where(condition, 0, g))

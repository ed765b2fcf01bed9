"""Arithmetic beyond the sums and products of `core.py`."""

from typing import Any

import numpy as np

from ..operation import CONSTANT, op
from ..support.dtypes import Array
from ..value import Value, as_value
from .composition import composite
from .copies import zeros_like
from .core import add as add  # older pickles look for them here
from .core import multiply as multiply
from .logic import where


@op(broadcasts=True)
def subtract(a: Array, b: Array) -> Array:
    """a - b"""
    return a - b


subtract.rule("a")(lambda g, out, a, b: g)
subtract.rule("b")(lambda g, out, a, b: -g)


@op(broadcasts=True)
def divide(a: Array, b: Array) -> Array:
    """a / b"""
    return a / b


divide.rule("a")(lambda g, out, a, b: g / b)
divide.rule("b")(lambda g, out, a, b: -g * out / b)


@op
def negative(x: Array) -> Array:
    """-x"""
    return -x


negative.rule("x")(lambda g, out, x: -g)


@op(broadcasts=True, differentiable=False)
def floor_divide(a: Array, b: Array) -> Array:
    """a // b"""
    return a // b


@op(broadcasts=True)
def remainder(a: Array, b: Array) -> Array:
    """a % b"""
    return a % b


remainder.rule("a")(lambda g, out, a, b: g)
remainder.rule("b")(lambda g, out, a, b: -g * (a // b))


@op(broadcasts=True)
def power(a: Array, b: Array) -> Array:
    """a ** b"""
    return a**b


@power.rule("a")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    if b.op is CONSTANT and b.ndim == 0:  # written as a number, so it is part of the formula and not data
        n: float = b._array.item()
        if n == 0:
            return zeros_like(g)
        if 0 < n < 1:
            with np.errstate(divide="ignore"):  # as for sqrt
                return g * n * a ** (n - 1)
        return g * n if n == 1 else g * n * (a if n == 2 else a ** (n - 1))
    flat = (a == 0) & (b == 0)  # where the formula has 0 * inf
    return g * b * where(flat, 1, a) ** (b - 1)


@power.rule("b")
def _(g: Value, out: Value, a: Value, b: Value) -> Value:
    return g * out * where(a == 0, 1, a.astype(out.dtype)).log()  # 0 ** b is flat too


@op(broadcasts=True)
def maximum(a: Array, b: Array) -> Array:
    """The larger of a and b. At a tie they split the gradient."""
    return np.maximum(a, b)


maximum.rule("a")(lambda g, out, a, b: where(a == b, g / 2, where(a > b, g, 0)))
maximum.rule("b")(lambda g, out, a, b: where(a == b, g / 2, where(b > a, g, 0)))


@op(broadcasts=True)
def minimum(a: Array, b: Array) -> Array:
    """The smaller of a and b. At a tie they split the gradient."""
    return np.minimum(a, b)


minimum.rule("a")(lambda g, out, a, b: where(a == b, g / 2, where(a < b, g, 0)))
minimum.rule("b")(lambda g, out, a, b: where(a == b, g / 2, where(b < a, g, 0)))


@composite(broadcasts=True)
def _clip(x: Value, low: Value, high: Value) -> Value:
    return minimum(maximum(x, low), high)


_clip.rule("x")(lambda g, out, x, low, high: where((low <= x) & (x <= high), g, 0))
_clip.rule("low")(lambda g, out, x, low, high: where((x < low) & (low <= high), g, 0))
_clip.rule("high")(lambda g, out, x, low, high: where((x > high) | (low > high), g, 0))


def clip(x: Any, min: Any = None, max: Any = None) -> Value:
    """x limited to [min, max], where `None` is no limit. On a bound, x keeps the gradient."""
    x = as_value(x)
    lowest, highest = (
        (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if x.dtype.kind in "iu" else (-np.inf, np.inf)
    )
    return _clip(x, lowest if min is None else min, highest if max is None else max)

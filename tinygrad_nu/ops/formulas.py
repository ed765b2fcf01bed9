"""NumPy's other functions that work entry by entry, most of them short formulas in the ops that exist."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array
from ..support.errors import mistake
from ..value import Value, as_value
from .activations import sigmoid
from .arithmetic import maximum, minimum
from .composition import composite
from .copies import alike, as_floats
from .elementary import abs, exp, log1p, sin
from .logic import where
from .trigonometry import arctan2

LOG_2 = math.log(2)


@op
def exp2(x: Array) -> Array:
    """2 ** x"""
    return np.exp2(x)


@op
def log2(x: Array) -> Array:
    """The logarithm to base 2."""
    return np.log2(x)


@op
def log10(x: Array) -> Array:
    """The logarithm to base 10."""
    return np.log10(x)


@op
def cbrt(x: Array) -> Array:
    """The cube root, also of a negative number."""
    return np.cbrt(x)


exp2.rule("x")(lambda g, out, x: g * out * LOG_2)
log2.rule("x")(lambda g, out, x: g / (x * LOG_2))
log10.rule("x")(lambda g, out, x: g / (x * math.log(10)))
cbrt.rule("x")(lambda g, out, x: g / (3 * out**2))


def _difference(a: Value, b: Value) -> Value:
    """a - b, which is also 0 for equal infinities."""
    infinite = (a == b) & (abs(a) == np.inf)
    return where(infinite, 0, a) - where(infinite, 0, b)


@composite(broadcasts=True)
def logaddexp(a: Value, b: Value) -> Value:
    """log(exp(a) + exp(b)), without overflow."""
    a, b = alike(a, b)
    return maximum(a, b) + log1p(exp(-abs(_difference(a, b))))


logaddexp.rule("a")(lambda g, out, a, b: g * sigmoid(_difference(a, b)))
logaddexp.rule("b")(lambda g, out, a, b: g * sigmoid(_difference(b, a)))


def logaddexp2(a: Any, b: Any) -> Value:
    x, y = alike(a, b)
    return logaddexp(x * LOG_2, y * LOG_2) / LOG_2


def fmax(a: Any, b: Any) -> Value:
    """The larger of a and b, where any number beats NaN."""
    return where(as_value(b) != b, a, where(as_value(a) != a, b, maximum(a, b)))


def fmin(a: Any, b: Any) -> Value:
    return where(as_value(b) != b, a, where(as_value(a) != a, b, minimum(a, b)))


def fabs(x: Value) -> Value:
    return abs(as_floats(x))


def reciprocal(x: Value) -> Value:
    return (1 / x).astype(x.dtype)


def deg2rad(x: Value) -> Value:
    return x * (math.pi / 180)


def rad2deg(x: Value) -> Value:
    return x * (180 / math.pi)


def angle(z: Value, deg: bool = False) -> Value:
    """0 for a positive number, and pi for a negative one."""
    radians = arctan2(0, z.detach())
    return rad2deg(radians) if deg else radians


def sinc(x: Value) -> Value:
    """sin(pi x) / (pi x). Near 0, where the derivatives of that would cancel, it is its Taylor series."""
    y = x * math.pi
    near = abs(y) < 0.25
    small, large = where(near, y, 0), where(near, 1, y)
    series: Any = 1
    for n in range(13, 1, -2):
        series = 1 - series * small**2 / (n * (n - 1))
    return where(near, series, sin(large) / large)


def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Value:
    if not copy:
        raise mistake("nan_to_num cannot change a Value in place: leave out copy=False", TypeError)
    if (v := as_value(x)).dtype.kind != "f":
        return v
    largest = float(np.finfo(v.dtype).max)
    finite = where(v == np.inf, largest if posinf is None else posinf, v)
    return where(v != v, nan, where(v == -np.inf, -largest if neginf is None else neginf, finite))


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Value:
    """The choice of the first condition that holds."""
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return as_value(default)

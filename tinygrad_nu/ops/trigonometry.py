"""Trigonometric and hyperbolic functions, and their inverses. `elementary.py` has sin, cos and tanh."""

import numpy as np

from ..operation import op
from ..support.dtypes import Array
from .elementary import sqrt
from .logic import where


@op
def tan(x: Array) -> Array:
    """sin(x) / cos(x)"""
    return np.tan(x)


tan.rule("x")(lambda g, out, x: g * (1 + out**2))


@op
def arcsin(x: Array) -> Array:
    """The inverse of sin."""
    return np.arcsin(x)


@op
def arccos(x: Array) -> Array:
    """The inverse of cos."""
    return np.arccos(x)


@op
def arctan(x: Array) -> Array:
    """The inverse of tan."""
    return np.arctan(x)


arcsin.rule("x")(lambda g, out, x: g / sqrt((1 - x) * (1 + x)))
arccos.rule("x")(lambda g, out, x: -g / sqrt((1 - x) * (1 + x)))
arctan.rule("x")(lambda g, out, x: g / (1 + x**2))


@op(broadcasts=True)
def hypot(a: Array, b: Array) -> Array:
    """sqrt(a^2 + b^2), without overflow. Where it is 0, so is its gradient."""
    return np.hypot(a, b)


hypot.rule("a")(lambda g, out, a, b: g * (a / where(out == 0, 1, out)))
hypot.rule("b")(lambda g, out, a, b: g * (b / where(out == 0, 1, out)))


@op(broadcasts=True)
def arctan2(y: Array, x: Array) -> Array:
    """The angle of the point (x, y), from -pi to pi."""
    return np.arctan2(y, x)


arctan2.rule("y")(lambda g, out, y, x: g * (x / (r := hypot(x, y))) / r)
arctan2.rule("x")(lambda g, out, y, x: -g * (y / (r := hypot(x, y))) / r)


@op
def sinh(x: Array) -> Array:
    """(e ** x - e ** -x) / 2"""
    return np.sinh(x)


@op
def cosh(x: Array) -> Array:
    """(e ** x + e ** -x) / 2"""
    return np.cosh(x)


sinh.rule("x")(lambda g, out, x: g * cosh(x))
cosh.rule("x")(lambda g, out, x: g * sinh(x))


@op
def arcsinh(x: Array) -> Array:
    """The inverse of sinh."""
    return np.arcsinh(x)


@op
def arccosh(x: Array) -> Array:
    """The inverse of cosh."""
    return np.arccosh(x)


@op
def arctanh(x: Array) -> Array:
    """The inverse of tanh."""
    return np.arctanh(x)


arcsinh.rule("x")(lambda g, out, x: g / hypot(x, 1))
arccosh.rule("x")(lambda g, out, x: g / (sqrt(x - 1) * sqrt(x + 1)))
arctanh.rule("x")(lambda g, out, x: g / ((1 - x) * (1 + x)))

"""Elementary functions of one tensor, applied entry by entry."""

import numpy as np

from ..operation import op
from ..support.dtypes import Array
from ..value import Value
from .logic import where


@op
def exp(x: Array) -> Array:
    """e ** x"""
    return np.exp(x)


exp.rule("x")(lambda g, out, x: g * out)


@op
def expm1(x: Array) -> Array:
    """exp(x) - 1, accurate near 0."""
    return np.expm1(x)


expm1.rule("x")(lambda g, out, x: g * exp(x))


@op
def log(x: Array) -> Array:
    """The natural logarithm: exp(log(x)) = x."""
    return np.log(x)


log.rule("x")(lambda g, out, x: g / x)


@op
def log1p(x: Array) -> Array:
    """log(1 + x), accurate near 0."""
    return np.log1p(x)


log1p.rule("x")(lambda g, out, x: g / (1 + x))


@op
def sqrt(x: Array) -> Array:
    """x ** 0.5"""
    return np.sqrt(x)


@sqrt.rule("x")
def _(g: Value, out: Value, x: Value) -> Value:
    with np.errstate(divide="ignore"):  # a closed gate, as in sqrt(relu(x)), makes a right 0 of the infinity
        return g / (2 * out)


@op
def square(x: Array) -> Array:
    """x ** 2"""
    return np.square(x)


square.rule("x")(lambda g, out, x: g * 2 * x)


@op
def sin(x: Array) -> Array:
    """The sine of x, in radians."""
    return np.sin(x)


@op
def cos(x: Array) -> Array:
    """The cosine of x, in radians."""
    return np.cos(x)


sin.rule("x")(lambda g, out, x: g * cos(x))
cos.rule("x")(lambda g, out, x: -g * sin(x))


@op
def tanh(x: Array) -> Array:
    """The hyperbolic tangent, (e ** x - e ** -x) / (e ** x + e ** -x)."""
    return np.tanh(x)


tanh.rule("x")(lambda g, out, x: g * (1 - out**2))


@op(differentiable=False)
def sign(x: Array) -> Array:
    """x / |x|, which is -1 or 1, and 0 at 0."""
    return np.sign(x)


@op
def abs(x: Array) -> Array:
    """The absolute value. Its slope at 0 is 0."""
    return np.abs(x)


abs.rule("x")(lambda g, out, x: where(x == 0, 0, g) * sign(x))


@op(differentiable=False)
def floor(x: Array) -> Array:
    """The nearest whole number at or below x."""
    return np.floor(x)

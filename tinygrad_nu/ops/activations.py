"""Activation functions."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from ..value import Value
from .arithmetic import maximum
from .composition import composite
from .copies import as_floats
from .elementary import abs, exp, log1p, tanh
from .logic import where


@composite
def relu(x: Value) -> Value:
    """max(x, 0). Its slope at 0 is 0."""
    return maximum(x, 0)


relu.rule("x")(lambda g, out, x: where(out > 0, g, 0))


@composite
def leaky_relu(x: Value, *, negative_slope: float = 0.01) -> Value:
    """x where it is positive, and negative_slope * x elsewhere."""
    return where(x > 0, x, x * float(negative_slope))


leaky_relu.rule("x")(
    lambda g, out, x, negative_slope: where(x > 0, g, g * negative_slope if negative_slope else 0)
)


@composite
def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x)), or below 0 the same as exp(x) / (1 + exp(x)), so that nothing overflows."""
    small = exp(-abs(as_floats(x)))
    return where(x < 0, small, 1) / (1 + small)


sigmoid.rule("x")(lambda g, out, x: g * out * (1 - out))


@composite
def softplus(x: Value) -> Value:
    """log(1 + exp(x)), without overflow."""
    x = as_floats(x)
    return maximum(x, 0) + log1p(exp(-abs(x)))


softplus.rule("x")(lambda g, out, x: g * sigmoid(x))


@composite
def normal_cdf(x: Value) -> Value:
    """Phi(x), the probability that a standard normal number is below x."""
    # NumPy has no erf. The tail beyond |x| is exp(-x^2 / 2) times a factor that is nearly a polynomial in u.
    x = as_floats(x)
    u = 8 / (4 + abs(x)) - 1
    factor: float | Value
    factor, *coefficients = tail_polynomial(x.dtype.itemsize)
    for coefficient in coefficients:
        factor = factor * u + coefficient
    tail = exp(x * x * -0.5) * factor
    return where(x < 0, tail, 1 - tail)


normal_cdf.rule("x")(lambda g, out, x: g * _normal_pdf(x))


@cache
def tail_polynomial(itemsize: int) -> list[float]:
    """Fit that factor to `math.erfc`, for |x| up to 12. The coefficients come highest first."""

    def factor(us: Any) -> Any:
        return [math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) for x in 8 / (us + 1) - 4]

    fit = np.polynomial.Chebyshev.interpolate(factor, 8 if itemsize <= 4 else 22, domain=[-0.5, 1])
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def _normal_pdf(x: Value) -> Value:
    return exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))


_SLOPE, _CUBIC = math.sqrt(2 / math.pi), 0.044715  # of GPT-2's approximation to Phi


@composite
def gelu(x: Value, *, approximate: str = "none") -> Value:
    """x Phi(x). With approximate="tanh", Phi(x) is (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""
    x = as_floats(x)
    if approximate == "none":
        return x * normal_cdf(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + tanh(_SLOPE * (x + _CUBIC * x * x * x)))
    raise ValueError(f'approximate is "none" or "tanh", not {approximate!r}')


@gelu.rule("x")
def _(g: Value, out: Value, x: Value, *, approximate: str) -> Value:
    if approximate == "none":
        return g * (normal_cdf(x) + x * _normal_pdf(x))
    t = tanh(_SLOPE * (x + _CUBIC * x * x * x))
    return g * 0.5 * (1 + t + x * (1 - t**2) * _SLOPE * (1 + 3 * _CUBIC * x**2))

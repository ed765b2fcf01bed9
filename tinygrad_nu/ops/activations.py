"""Activation functions."""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, floats
from ..value import Value
from .elementary import exp, tanh
from .logic import where


@op
def relu(x: Array) -> Result:
    """max(x, 0). Its slope at 0 is 0."""
    if x.size < 1024 or x.dtype.kind != "f":
        return np.maximum(x, 0)
    out = np.zeros_like(x)  # NumPy's vectorised loop needs two whole arrays
    return np.maximum(x, out, out=out)


relu.rule("x")(lambda g, out, x: g * (out > 0))


@op
def leaky_relu(x: Array, *, negative_slope: float = 0.01) -> Result:
    """x where it is positive, and negative_slope * x elsewhere."""
    return np.where(x > 0, x, x * float(negative_slope))


leaky_relu.rule("x")(lambda g, out, x, negative_slope: where(x > 0, g, g * negative_slope))


@op
def sigmoid(x: Array) -> Result:
    """1 / (1 + exp(-x))"""
    x = floats(x)
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))  # no exponent is positive, so none overflows


sigmoid.rule("x")(lambda g, out, x: g * out * (1 - out))


@op
def softplus(x: Array) -> Result:
    """log(1 + exp(x))"""
    x = floats(x)
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


softplus.rule("x")(lambda g, out, x: g * sigmoid(x))


@op
def normal_cdf(x: Array) -> Result:
    """Phi(x), the chance that a standard normal number is below x."""
    # NumPy has no erf. The tail beyond |x| is exp(-x^2 / 2) times a factor that is nearly a polynomial in u.
    x = floats(x)
    u = 8 / (4 + np.abs(x)) - 1
    highest, *others = tail_polynomial(u.dtype.itemsize)
    factor = highest
    for coefficient in others:
        factor = factor * u + coefficient
    tail = np.exp(x * x * -0.5) * factor
    return np.where(x < 0, tail, 1 - tail)


normal_cdf.rule("x")(lambda g, out, x: g * normal_pdf(x))


@cache
def tail_polynomial(itemsize: int) -> list[float]:
    """Fit that factor to `math.erfc`, for |x| up to 12. The coefficients come highest first."""

    def factor(us: Any) -> Any:
        return [math.erfc(x / math.sqrt(2)) / 2 * math.exp(x * x / 2) for x in 8 / (us + 1) - 4]

    fit = np.polynomial.Chebyshev.interpolate(factor, 8 if itemsize <= 4 else 22, domain=[-0.5, 1])
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def normal_pdf(x: Value) -> Value:
    return exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))


SLOPE, CUBIC = math.sqrt(2 / math.pi), 0.044715  # of GPT-2's approximation to Phi


@op
def gelu(x: Array, *, approximate: str = "none") -> Result:
    """x Phi(x). With approximate="tanh", Phi(x) is (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2."""
    x = floats(x)
    if approximate == "none":
        return x * normal_cdf.forward(x)
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh(SLOPE * (x + CUBIC * x * x * x)))
    raise ValueError(f'approximate is "none" or "tanh", not {approximate!r}')


@gelu.rule("x")
def _(g: Value, out: Value, x: Value, *, approximate: str) -> Value:
    if approximate == "none":
        return g * (normal_cdf(x) + x * normal_pdf(x))
    t = tanh(SLOPE * (x + CUBIC * x * x * x))
    return g * 0.5 * (1 + t + x * (1 - t**2) * SLOPE * (1 + 3 * CUBIC * x**2))

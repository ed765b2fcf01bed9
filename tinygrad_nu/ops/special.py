"""Special functions, with the names of `scipy.special`. SciPy computes them, and is imported on first use."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..operation import op
from ..support.devices import device_of, move, to_host
from ..support.dtypes import Array
from ..support.errors import mistake
from ..value import Value, as_value
from .activations import sigmoid, softplus
from .copies import alike
from .core import multiply
from .elementary import exp, log, log1p
from .logic import where

_PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0


def _scipy(name: str, x: Array, *parameters: int) -> Array:
    try:
        from scipy import special
    except ImportError:
        raise mistake(f'{name} needs SciPy: pip install "tinygrad_nu[scipy]"', ImportError) from None
    floats = to_host(x if x.dtype.kind == "f" else x.astype(np.float64))
    return move(np.asarray(getattr(special, name)(*parameters, floats), floats.dtype), device_of(x))


@op
def erf(x: Array) -> Array:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    return _scipy("erf", x)


@op
def erfc(x: Array) -> Array:
    """1 - erf(x), accurate for large x."""
    return _scipy("erfc", x)


@op
def erfinv(x: Array) -> Array:
    """The inverse of erf."""
    return _scipy("erfinv", x)


erf.rule("x")(lambda g, out, x: g * _PEAK * exp(-x * x))
erfc.rule("x")(lambda g, out, x: g * -_PEAK * exp(-x * x))
erfinv.rule("x")(lambda g, out, x: g / _PEAK * exp(out * out))


@op
def gamma(x: Array) -> Array:
    """The gamma function, which is (x - 1)! at whole numbers."""
    return _scipy("gamma", x)


@op
def gammaln(x: Array) -> Array:
    """log |gamma(x)|"""
    return _scipy("gammaln", x)


@op
def digamma(x: Array) -> Array:
    """The derivative of gammaln."""
    return _scipy("digamma", x)


@op
def polygamma(x: Array, *, n: int) -> Array:
    """Derivative number n of digamma."""
    return _scipy("polygamma", x, n)


gamma.rule("x")(lambda g, out, x: g * out * digamma(x))
gammaln.rule("x")(lambda g, out, x: g * digamma(x))
digamma.rule("x")(lambda g, out, x: g * polygamma(x, n=1))
polygamma.rule("x")(lambda g, out, x, n: g * polygamma(x, n=n + 1))

PRIMITIVES = (erf, erfc, erfinv, gamma, gammaln, digamma, polygamma)
expit = sigmoid


def logit(p: Any) -> Value:
    return log(p) - log1p(-as_value(p))


def log_expit(x: Any) -> Value:
    return -softplus(-as_value(x))


def ndtr(x: Any) -> Value:
    return erfc(as_value(x) * -math.sqrt(0.5)) / 2


def xlogy(x: Any, y: Any) -> Value:
    """x log(y), where 0 log(0) is 0."""
    x, y = alike(x, y)
    return multiply(x, log(where((x == 0) & (y <= 0), 1, y)))


def xlog1py(x: Any, y: Any) -> Value:
    x, y = alike(x, y)
    return multiply(x, log1p(where((x == 0) & (y <= -1), 0, y)))


def betaln(a: Any, b: Any) -> Value:
    a, b = alike(a, b)
    return gammaln(a) + gammaln(b) - gammaln(a + b)

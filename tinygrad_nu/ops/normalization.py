"""Ops that normalise each row: softmax, its masked and logarithmic forms, and layernorm."""

from typing import Any

import numpy as np

from ..value import Value
from .arithmetic import maximum
from .axes import Axes, broadcasts_to
from .composition import composite
from .copies import as_floats
from .core import add, sum, unreduced
from .elementary import abs, exp, log, sqrt
from .logic import require_boolean, where
from .reductions import max, mean


def _row_max(x: Value, axis: Axes) -> Value:
    """Each row's largest entry, or 0 if that is infinite. Subtracting it keeps `exp` from overflowing."""
    largest = (max if x.size else sum)(as_floats(x), axis=axis, keepdims=True)
    return where(abs(largest) == np.inf, 0, largest)


def _row_sum(weights: Value, axis: Axes) -> Value:
    """Each row's sum of exp(x - max). That is at least 1, except in a row of -inf, where it counts as 1."""
    return maximum(sum(weights, axis=axis, keepdims=True), 1)


@composite
def softmax(x: Value, *, axis: Axes = -1) -> Value:
    """exp(x) / sum(exp(x)). A row of -inf gives zeros."""
    weights = exp(x - _row_max(x, axis))
    return weights * (1 / _row_sum(weights, axis))


softmax.rule("x")(lambda g, out, x, axis: out * (g - sum(g * out, axis=axis, keepdims=True)))


@composite
def masked_softmax(x: Value, mask: Value, *, axis: Axes = -1) -> Value:
    """Softmax over the entries where the mask is True. The others get exactly 0, whatever they hold."""
    require_boolean(mask, "the mask")
    if not broadcasts_to(mask.shape, x.shape):
        raise ValueError("the mask must broadcast to the shape of x")
    return where(mask, softmax(where(mask, x, -np.inf), axis=axis), 0)


@masked_softmax.rule("x")
def _(g: Value, out: Value, x: Value, mask: Value, *, axis: Axes) -> Value:
    g = where(mask, g, 0)  # a masked output is a constant, so even an infinite gradient stops there
    return out * (g - sum(g * out, axis=axis, keepdims=True))


@composite
def log_softmax(x: Value, *, axis: Axes = -1) -> Value:
    """x - logsumexp(x): the logarithm of softmax, without its underflow."""
    shifted = x - _row_max(x, axis)
    return shifted - log(_row_sum(exp(shifted), axis))


log_softmax.rule("x")(lambda g, out, x, axis: g - exp(out) * sum(g, axis=axis, keepdims=True))


@composite
def logsumexp(x: Value, *, axis: Axes = None, keepdims: bool = False) -> Value:
    """log(sum(exp(x))), without overflow. A row of -inf gives -inf, with a gradient of 0."""
    shift = _row_max(x, axis)
    total = sum(exp(x - shift), axis=axis, keepdims=True)
    out = where(total == 0, -np.inf, shift + log(maximum(total, 1)))
    return out if keepdims else out.squeeze(axis)


logsumexp.rule("x")(lambda g, out, x, axis, keepdims: unreduced(g, x, axis) * softmax(x, axis=axis))


def _standardize(x: Value, eps: float) -> tuple[Value, Value]:
    """Each row with mean 0 and variance 1, and the 1 / sigma that it was scaled by."""
    centred = x - mean(x, axis=-1, keepdims=True)
    scale = 1 / sqrt(mean(centred * centred, axis=-1, keepdims=True) + eps)
    return centred * scale, scale


@composite(broadcasts=True)
def layernorm(x: Value, weight: Any = 1.0, bias: Any = 0.0, *, eps: float = 1e-5) -> Value:
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axis. `None` leaves out weight or bias."""
    if not x.ndim:
        raise ValueError("x needs an axis to normalise over")
    if not (broadcasts_to(weight.shape, x.shape) and broadcasts_to(bias.shape, x.shape)):
        raise ValueError("the weight and the bias must broadcast to the shape of x")
    normal, _ = _standardize(x, eps)
    return add(normal * weight, bias)


@composite
def layernorm_backward(g: Value, x: Value, *, eps: float) -> Value:
    """The gradient of `layernorm(x)`: g, less its mean and its part along the normalised row, over sigma."""
    normal, scale = _standardize(x.astype(g.dtype), eps)
    return (g - mean(g, axis=-1, keepdims=True) - normal * mean(g * normal, axis=-1, keepdims=True)) * scale


layernorm.rule("x")(lambda g, out, x, weight, bias, eps: layernorm_backward(g * weight, x, eps=eps))
layernorm.rule("weight")(lambda g, out, x, weight, bias, eps: g * layernorm(x, eps=eps))
layernorm.rule("bias")(lambda g, out, x, weight, bias, eps: g)

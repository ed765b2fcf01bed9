"""Ops that normalise each row: softmax and its kin, and layernorm."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result, floats
from ..value import Value
from .axes import Axes, add_up, axes_of, broadcasts_to, row_dots
from .elementary import exp, sqrt
from .fusing import fused
from .logic import require_boolean, where
from .reductions import aligned, mean, sum


def _peak(x: Array, axis: Axes) -> Result:
    """Each row's largest entry, or 0 if that is infinite. Subtracting it keeps `exp` from overflowing."""
    if axis == -1 and x.size >= 1024 and x.shape[-1] <= 48:  # NumPy is slow on short rows, so turn them
        peak = x.reshape(-1, x.shape[-1]).T.copy().max(0).reshape(*x.shape[:-1], 1)
    else:
        peak = x.max(axis, keepdims=True) if x.size else add_up(x, axis)
    return np.where(np.isinf(peak), 0, peak)


def _total(weights: Array, axis: Axes) -> Result:
    """Each row's sum of exp(x - peak). That is at least 1, except in a row of -inf, where it counts as 1."""
    return np.maximum(add_up(weights, axis), 1)


@op
def logsumexp(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Result:
    """log(sum(exp(x))), without overflow. A row of -inf gives -inf, with a gradient of 0."""
    x = floats(x)
    peak = _peak(x, axis)
    with np.errstate(divide="ignore"):
        out = peak + np.log(add_up(np.exp(x - peak), axis))
    return out if keepdims else out.squeeze(axes_of(axis, x.ndim))


@logsumexp.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    return aligned(g, x, axis) * softmax(x, axis=axis)


@op
def softmax(x: Array, *, axis: Axes = -1) -> Result:
    """exp(x) / sum(exp(x)). A row of -inf gives zeros."""
    return _normalised_exp(floats(x) - _peak(x, axis), axis)


def _normalised_exp(shifted: Result, axis: Axes) -> Result:
    """The rest of a softmax, in the memory of `shifted`."""
    weights = np.exp(shifted, out=shifted if shifted.ndim else None)
    weights /= _total(weights, axis)
    return weights


softmax.rule("x")(lambda g, out, x, axis: out * (g - sum(g * out, axis=axis, keepdims=True)))


@op
def masked_softmax(x: Array, mask: Array, *, axis: Axes = -1) -> Result:
    """Softmax over the entries where the mask is True. The others get exactly 0, whatever they hold."""
    if not broadcasts_to(require_boolean(mask, "the mask").shape, x.shape):
        raise ValueError("the mask must broadcast to the shape of x")
    x = floats(x)
    if not (x.size and x.max() < np.inf):  # a kept NaN spreads over its whole row, and must be masked again
        return np.where(mask, softmax.forward(np.where(mask, x, -np.inf), axis=axis), 0)
    kept = x + np.where(mask, 0, -np.inf).astype(x.dtype)  # adding is quicker than choosing
    kept -= _peak(kept, axis)
    return _normalised_exp(kept, axis)


@masked_softmax.rule("x")
def _(g: Value, out: Value, x: Value, mask: Value, *, axis: Axes) -> Value:
    g = where(mask, g, 0)  # a masked output is a constant, so even an infinite gradient stops there
    return out * (g - sum(g * out, axis=axis, keepdims=True))


@op
def log_softmax(x: Array, *, axis: Axes = -1) -> Result:
    """x - logsumexp(x): the logarithm of softmax, without its underflow."""
    shifted = floats(x) - _peak(x, axis)
    shifted -= np.log(_total(np.exp(shifted), axis))
    return shifted


log_softmax.rule("x")(lambda g, out, x, axis: g - exp(out) * sum(g, axis=axis, keepdims=True))


def _standardize(x: Array, eps: float) -> tuple[Array, Array]:
    """Each row with mean 0 and variance 1, and the 1 / sigma that it was scaled by."""
    if not x.ndim:
        raise ValueError("x needs an axis to normalise over")
    centred = x - add_up(x, -1) / x.shape[-1]
    scale = (row_dots(centred, centred) / x.shape[-1] + float(eps)) ** -0.5
    centred *= scale
    return centred, scale


@op(broadcasts=True)
def layernorm(x: Array, weight: Any = 1.0, bias: Any = 0.0, *, eps: float = 1e-5) -> Array:
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axis. `None` leaves out weight or bias."""
    out, _ = _standardize(x, eps)
    if weight.ndim or float(weight) != 1:
        out *= weight
    if bias.ndim or float(bias) != 0:
        out += bias
    return out


def _layernorm_backward(g: Value, x: Value, *, eps: float) -> Value:
    """The gradient g, less its mean and its part along the normalised row, over sigma."""
    centred = x - mean(x, axis=-1, keepdims=True)
    scale = 1 / sqrt(mean(centred * centred, axis=-1, keepdims=True) + eps)
    normal = centred * scale
    return (g - mean(g, axis=-1, keepdims=True) - normal * mean(g * normal, axis=-1, keepdims=True)) * scale


@fused(_layernorm_backward)
def layernorm_backward(g: Array, x: Array, *, eps: float) -> Array:
    """The gradient of `layernorm(x)` for x, given the upstream gradient g."""
    out, scale = _standardize(x.astype(g.dtype, copy=False), eps)
    out *= row_dots(g, out) / -x.shape[-1]
    out += g
    out -= add_up(g, -1) / x.shape[-1]
    out *= scale
    return out


layernorm.rule("x")(lambda g, out, x, weight, bias, eps: layernorm_backward(g * weight, x, eps=eps))
layernorm.rule("weight")(lambda g, out, x, weight, bias, eps: g * layernorm(x, eps=eps))
layernorm.rule("bias")(lambda g, out, x, weight, bias, eps: g)

"""Tuned forwards of softmax and layernorm: quicker sums and maxima, and fewer temporaries."""

import numpy as np

from ...support.dtypes import Array, Result
from ..axes import Axes, broadcasts_to
from ..normalization import layernorm, layernorm_backward, log_softmax, masked_softmax, softmax
from .reductions import quick_sum
from .tuning import tunes


def _has_float_rows(x: Array) -> bool:
    return x.dtype.kind == "f" and x.ndim > 0 and x.size > 0


def _row_max(x: Array, axis: Axes) -> Result:
    if axis == -1 and x.size >= 1024 and x.shape[-1] <= 48:  # NumPy is slow on short rows, so transpose
        largest = x.reshape(-1, x.shape[-1]).T.copy().max(0).reshape(*x.shape[:-1], 1)
    else:
        largest = x.max(axis, keepdims=True)
    return np.where(np.isinf(largest), 0, largest)


def _softmax_in_place(shifted: Array, axis: Axes) -> Array:
    np.exp(shifted, out=shifted)
    shifted /= np.maximum(quick_sum(shifted, axis=axis, keepdims=True), 1)
    return shifted


@tunes(softmax)
def _(x: Array, *, axis: Axes) -> Result:
    if not _has_float_rows(x):
        return softmax.plain_forward(x, axis=axis)
    return _softmax_in_place(x - _row_max(x, axis), axis)


@tunes(masked_softmax)
def _(x: Array, mask: Array, *, axis: Axes) -> Result:
    if not (
        _has_float_rows(x) and mask.dtype == bool and broadcasts_to(mask.shape, x.shape) and x.max() < np.inf
    ):
        return masked_softmax.plain_forward(x, mask, axis=axis)
    kept = x + np.where(mask, 0, -np.inf).astype(x.dtype)  # adding is quicker than choosing
    kept -= _row_max(kept, axis)
    return _softmax_in_place(kept, axis)


@tunes(log_softmax)
def _(x: Array, *, axis: Axes) -> Result:
    if not _has_float_rows(x):
        return log_softmax.plain_forward(x, axis=axis)
    shifted = x - _row_max(x, axis)
    shifted -= np.log(np.maximum(quick_sum(np.exp(shifted), axis=axis, keepdims=True), 1))
    return shifted


def _row_dots(a: Array, b: Array) -> Result:
    return np.vecdot(a, b)[..., None] if type(a) is np.ndarray else quick_sum(a * b, axis=-1, keepdims=True)


def _standardize(x: Array, eps: float) -> tuple[Array, Array]:
    centred = x - quick_sum(x, axis=-1, keepdims=True) / x.shape[-1]
    scale = (_row_dots(centred, centred) / x.shape[-1] + float(eps)) ** -0.5
    centred *= scale
    return centred, scale


@tunes(layernorm)
def _(x: Array, weight: Array, bias: Array, *, eps: float) -> Result:
    if not (_has_float_rows(x) and {weight.shape, bias.shape} <= {(), x.shape[-1:]}):
        return layernorm.plain_forward(x, weight, bias, eps=eps)
    out, _ = _standardize(x, eps)
    if weight.ndim or float(weight) != 1:
        out *= weight
    if bias.ndim or float(bias) != 0:
        out += bias
    return out


@tunes(layernorm_backward)
def _(g: Array, x: Array, *, eps: float) -> Array:
    out, scale = _standardize(x.astype(g.dtype, copy=False), eps)
    out *= _row_dots(g, out) / -x.shape[-1]
    out += g
    out -= quick_sum(g, axis=-1, keepdims=True) / x.shape[-1]
    out *= scale
    return out

"""Tuned forwards of products, powers, broadcasting and activations."""

from typing import Any

import numpy as np

from ...support.devices import device_of, move, to_host
from ...support.dtypes import Array, Result, Shape, promote
from ..activations import normal_cdf, relu, sigmoid, tail_polynomial
from ..arithmetic import power
from ..axes import LONG_SUM
from ..contraction import _einsum
from ..core import broadcast_to, matmul
from ..logic import where
from .tuning import tunes


@tunes(matmul)
def _(a: Array, b: Array) -> Array:
    if a.ndim > 2 and b.ndim == 2 and a.size:  # one large product is quicker than a batch of small ones
        return (a.reshape(-1, a.shape[-1]) @ b).reshape((*a.shape[:-1], b.shape[1]))
    if b.ndim > 2 and a.ndim > 1 and b.strides[-1] > b.itemsize and b.shape[-1] <= a.shape[-2] <= 64:
        b = b.copy()  # BLAS is slow on a small, transposed right operand
    return a @ b


@tunes(_einsum)
def _(*operands: Array, subscripts: str) -> Result:
    if (
        sum(x.size for x in operands) > LONG_SUM
    ):  # where NumPy's own loops are slow, and pile up rounding errors
        return _einsum.plain_forward(*operands, subscripts=subscripts)
    return np.einsum(subscripts, *promote(operands))


@tunes(power)
def _(a: Array, b: Array) -> Array:
    if (
        type(b) is not np.ndarray and device_of(b) == "cuda"
    ):  # where CuPy would give 0, and `float` would wait
        if a.dtype.kind != "f" and b.dtype.kind == "i" and a.size and (b < 0).any():
            return move(to_host(a) ** to_host(b), "cuda")  # NumPy's error
        return a**b
    return a ** float(b) if b.ndim == 0 and a.dtype.kind == "f" else a**b  # a Python 2, 0.5 or -1 is quick


@tunes(broadcast_to)
def _(x: Array, *, shape: int | Shape) -> Array:
    if type(x) is np.ndarray and not x.ndim and type(shape) is tuple and -1 not in shape:
        return np.ndarray(shape, x.dtype, x, strides=(0,) * len(shape))  # the same view, sooner
    if type(x) is not np.ndarray:
        shape = np.broadcast_to(False, shape).shape  # CuPy would take a negative size
    return np.broadcast_to(x, shape)


@tunes(where)
def _(condition: Array, a: Array, b: Array) -> Result:
    """`np.where` branches on each entry. `where(mask, g, 0)` can multiply the floats' bits instead."""
    is_gate = a.size >= 512 and type(a) is np.ndarray and not b.ndim and condition.dtype == bool
    if is_gate and a.dtype is b.dtype and a.dtype.char in "fd" and not any(b.tobytes()):
        return (a.view(f"i{a.itemsize}") * condition).view(a.dtype)
    return where.plain_forward(condition, a, b)


@tunes(relu)
def _(x: Array) -> Result:
    if x.size < 1024 or x.dtype.kind != "f":
        return np.maximum(x, 0)
    out = np.zeros_like(x)  # NumPy's vectorised loop needs two whole arrays
    return np.maximum(x, out, out=out)


@tunes(sigmoid)
def _(x: Array) -> Result:
    if x.dtype.kind != "f":
        return sigmoid.plain_forward(x)
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))  # a second exp is quicker than `where`


@tunes(normal_cdf)
def _(x: Array) -> Any:
    """The polynomial is some thirty ops, whose bookkeeping outweighs a small tensor's arithmetic."""
    if x.dtype.kind != "f":
        return normal_cdf.plain_forward(x)
    u = 8 / (4 + np.abs(x)) - 1
    factor: Any
    factor, *coefficients = tail_polynomial(x.dtype.itemsize)
    for coefficient in coefficients:
        factor = factor * u + coefficient
    tail = np.exp(x * x * -0.5) * factor
    return np.where(x < 0, tail, 1 - tail)

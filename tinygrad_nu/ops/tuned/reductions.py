"""Tuned forwards of reductions. NumPy is slow on short rows, which it takes one by one."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...support.dtypes import Array, Result, Shape
from ..axes import LONG_SUM, Axes, axes_of, count, kept_shape
from ..core import sum
from ..reductions import argmax, mean
from .tuning import tunes


@tunes(sum)
def quick_sum(x: Array, *, axis: Axes, keepdims: bool) -> Result:
    """Where it can, this multiplies by ones, with BLAS."""
    suited = x.size >= 256 and type(x) is np.ndarray and x.flags.c_contiguous
    plan = suited and _sum_as_product(x.shape, x.dtype, axis, keepdims)
    if not plan:
        is_pairwise = x.flags.c_contiguous and axis in (None, -1, x.ndim - 1)  # as NumPy adds up a row
        if (
            x.size > LONG_SUM
            and x.dtype == np.float32
            and not is_pairwise
            and count(x.shape, axis) > LONG_SUM
        ):
            return x.sum(axis, np.float64, keepdims=keepdims).astype(x.dtype)
        return x.sum(axis, keepdims=keepdims)
    left, right, shape = plan
    if left.size > 1:
        x = left.dot(x.reshape(left.size, -1))
    if right.size > 1:
        x = x.reshape(-1, right.size).dot(right)
    return x.reshape(shape)


@lru_cache(maxsize=256)
def _sum_as_product(
    shape: Shape, dtype: np.dtype[Any], axis: Axes, keepdims: bool
) -> tuple[Array, Array, Shape] | None:
    """The ones that sum the leading axes, those that sum the trailing axes, and the shape of the result."""
    axes = axes_of(axis, len(shape))
    kept = [a for a in range(len(shape)) if a not in axes]
    if dtype.char not in "fd" or not kept or kept[-1] - kept[0] >= len(kept):
        return None
    lengths = math.prod(shape[: kept[0]]), math.prod(shape[kept[-1] + 1 :])
    if max(lengths) > LONG_SUM:
        return None
    result = kept_shape(shape, axes) if keepdims else tuple(shape[a] for a in kept)
    return np.ones(lengths[0], dtype), np.ones(lengths[1], dtype), result


@tunes(mean)
def _(x: Array, *, axis: Axes, keepdims: bool) -> Result:
    if x.dtype.char not in "fd":
        return mean.plain_forward(x, axis=axis, keepdims=keepdims)
    return quick_sum(x, axis=axis, keepdims=keepdims) / count(x.shape, axis)


@tunes(argmax)
def _(x: Array, *, axis: Any, keepdims: bool) -> Result:
    large = x.size >= 8192 and type(axis) is int and type(x) is np.ndarray
    if not (large and len(lines := np.moveaxis(x, axis, 0)) <= 9 and not np.isnan(x.max())):
        return x.argmax(axis=axis, keepdims=keepdims)
    lines = lines.copy()  # such as pooling windows: search them all at once
    largest = lines.max(0)
    searching, passed = np.ones(largest.shape, bool), np.zeros(largest.shape, np.uint8)
    for entries in lines[:-1]:
        searching &= entries != largest
        passed += searching
    return (np.expand_dims(passed, axis) if keepdims else passed).astype(np.intp)

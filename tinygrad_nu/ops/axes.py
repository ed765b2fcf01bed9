"""Bookkeeping for axes, and the quick way to add along them, which the forwards of several families share."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..support.dtypes import Array, Result, Shape

Axes = int | tuple[int, ...] | None


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index) if axis >= 0 else (..., index, *[slice(None)] * (-axis - 1))


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, counted from 0, in order."""
    return tuple(range(ndim) if axis is None else sorted(normalize_axis_tuple(axis, ndim)))


@lru_cache(maxsize=1024)
def count(shape: Shape, axis: Axes) -> int:
    """How many entries go into each result of a reduction."""
    return math.prod(shape[a] for a in axes_of(axis, len(shape)))


@lru_cache(maxsize=1024)
def kept_shape(shape: Shape, axis: Axes) -> Shape:
    """The shape of a reduction with `keepdims=True`."""
    axes = axes_of(axis, len(shape))
    return tuple(1 if a in axes else size for a, size in enumerate(shape))


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """Can broadcasting turn `shape` into `target`?"""
    tail = target[len(target) - len(shape) :]
    return shape == tail or (len(shape) <= len(target) and all(n in (1, m) for n, m in zip(shape, tail)))


@lru_cache(maxsize=1024)
def broadcast_axes(shape: Shape, target: Shape) -> tuple[int, ...]:
    """The axes of `target` that broadcasting `shape` to it adds or stretches."""
    extra = len(target) - len(shape)
    return tuple(a for a, size in enumerate(target) if a < extra or shape[a - extra] != size)


def add_up(x: Array, axis: Axes, keepdims: bool = True) -> Result:
    """`np.sum`. NumPy adds up short rows slowly, so where it can this multiplies by ones, with BLAS."""
    suited = x.size >= 256 and type(x) is np.ndarray and x.flags.c_contiguous
    plan = suited and _sum_as_product(x.shape, x.dtype, axis, keepdims)
    if not plan:
        return x.sum(axis, keepdims=keepdims)
    left, right, shape = plan
    if left.size > 1:
        x = left.dot(x.reshape(left.size, -1))
    if right.size > 1:
        x = x.reshape(-1, right.size).dot(right)
    return x.reshape(shape)


def row_dots(a: Array, b: Array) -> Result:
    """`add_up(a * b, -1)`, where possible without the array of products."""
    return np.vecdot(a, b)[..., None] if type(a) is np.ndarray else add_up(a * b, -1)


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
    if max(lengths) > 4096:  # on a long row, NumPy's pairwise sum is more accurate
        return None
    result = kept_shape(shape, axes) if keepdims else tuple(shape[a] for a in kept)
    return np.ones(lengths[0], dtype), np.ones(lengths[1], dtype), result

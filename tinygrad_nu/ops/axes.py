"""Bookkeeping for axes and shapes."""

import math
from functools import lru_cache
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from ..support.dtypes import Shape

Axes = int | tuple[int, ...] | None
LONG_SUM = 4096  # more float32 numbers than this are not added one after another, but in float64 or pairwise


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis."""
    return (*[slice(None)] * axis, index) if axis >= 0 else (..., index, *[slice(None)] * (-axis - 1))


def axes_of(axis: Axes, ndim: int) -> tuple[int, ...]:
    """The axes that `axis` names, counted from 0, in order."""
    return tuple(range(ndim) if axis is None or not ndim else sorted(normalize_axis_tuple(axis, ndim)))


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
    """The axes of `target` that broadcasting `shape` to it adds or repeats."""
    extra = len(target) - len(shape)
    return tuple(a for a, size in enumerate(target) if a < extra or shape[a - extra] != size)

"""Evenly spaced numbers, and the differences between neighbours."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..support.errors import mistake
from ..value import Value, as_value
from .axes import Axes, along, kept_shape
from .copies import alike, as_floats
from .core import add, broadcast_to
from .rearranging import moveaxis
from .shapes import concatenate, filled


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    first, last = alike(start, stop)
    fractions, step = np.linspace(0, 1, operator.index(num), endpoint, retstep=True, dtype=first.dtype)
    t = fractions.reshape(len(fractions), *[1] * max(first.ndim, last.ndim))
    points = moveaxis(first * (1 - t) + last * t, 0, axis)
    if dtype is not None:
        points = (points if np.dtype(dtype).kind == "f" else points // 1).astype(dtype)
    return (points, (last - first) * float(step)) if retstep else points


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Value:
    """Each entry minus the one before it, n times over."""
    x = as_value(a)
    axis = normalize_axis_index(axis, x.ndim)
    if n < 0:
        raise mistake(f"the order n of a difference cannot be negative, but is {n}")
    if n and (prepend is not None or append is not None):
        edge = filled(0, kept_shape(x.shape, axis), like=x)  # to which one number is broadcast
        parts = [part for part in (prepend, x, append) if part is not None]
        x = concatenate([part if np.ndim(part) else add(edge, part) for part in parts], axis)
    for _ in range(n):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if x.dtype == bool else later - earlier
    return x


def gradient(f: Any, *varargs: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slopes of sampled values, by central differences. `varargs` are the spacings or the coordinates."""
    y = as_floats(as_value(f))
    axes = range(y.ndim) if axis is None else normalize_axis_tuple(axis, y.ndim)
    spacings = (varargs or (1,)) * len(axes) if len(varargs) < 2 else varargs
    if len(spacings) != len(axes):
        raise mistake(f"gradient takes one spacing, or one for each of its {len(axes)} axes", TypeError)
    if edge_order not in (1, 2) or any(y.shape[a] <= edge_order for a in axes):
        raise mistake(f"gradient(f {y.shape}): edge_order is 1 or 2, and less than the size of each axis")
    slopes = [moveaxis(_slopes(moveaxis(y, a, -1), x, edge_order), -1, a) for a, x in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(y: Value, spacing: Any, edge_order: int) -> Value:
    """Along the last axis: the slope of the parabola through each entry and its two neighbours."""
    x = as_value(spacing).astype(y.dtype).to(y.device)
    if x.shape not in ((), y.shape[-1:]):
        raise mistake(f"gradient needs a spacing or {y.shape[-1]} coordinates, not shape {x.shape}")
    h = diff(x) if x.ndim else broadcast_to(x, shape=y.shape[-1] - 1)
    chords = diff(y) / h
    bends = diff(chords) / (h[1:] + h[:-1])
    first, last = chords[..., :1], chords[..., -1:]
    if edge_order == 2:
        first, last = first - bends[..., :1] * h[:1], last + bends[..., -1:] * h[-1:]
    return concatenate([first, chords[..., :-1] + bends * h[:-1], last], -1)

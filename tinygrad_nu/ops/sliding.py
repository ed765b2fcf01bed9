"""Sliding windows: `im2col` copies each into a column, and its adjoint `col2im` sums the columns back."""

from __future__ import annotations

import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Shape
from .shapes import _pad, interior

Sizes = int | tuple[int, ...]  # one for each spatial axis, or one for all


class Windows(NamedTuple):
    """Where the windows lie on a tensor of shape (N, C, *space)."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    widths: tuple[tuple[int, int], ...]  # the padding of every axis, N and C too
    padded: Shape  # the whole tensor's shape with that padding
    positions: Shape  # how many windows fit along each spatial axis
    taps: list[tuple[Any, ...]]  # for each entry of the kernel, the subscript of what it meets in all windows
    places: Array | None  # where those are short or strided, the same as positions in a flattened channel
    overlapping: bool
    columns: Shape  # the shape that `im2col` gives


def per_axis(name: str, sizes: Sizes, axes: int, least: int) -> Shape:
    each = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes,) * axes
    if len(each) != axes or not all(isinstance(n, int | np.integer) and n >= least for n in each):
        raise ValueError(f"{name} must be a whole number from {least} up, or {axes} of them, not {sizes!r}")
    return tuple(map(int, each))


@lru_cache(maxsize=256)
def windows(shape: Shape, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Windows:
    if len(shape) < 3:
        raise ValueError(f"the input must be (batch, channels, *space), not {shape}")
    axes = len(shape) - 2
    kernel, stride = per_axis("kernel", kernel, axes, 1), per_axis("stride", stride, axes, 1)
    padding, dilation = per_axis("padding", padding, axes, 0), per_axis("dilation", dilation, axes, 1)
    space = tuple(size + 2 * pad for size, pad in zip(shape[2:], padding))
    spans = tuple(d * (k - 1) + 1 for k, d in zip(kernel, dilation))
    if any(span > size for span, size in zip(spans, space)):
        raise ValueError(
            f"the kernel spans {spans}, which is longer than its input {space}, padding included"
        )
    positions = tuple((size - span) // step + 1 for size, span, step in zip(space, spans, stride))
    taps: list[tuple[Any, ...]] = [
        (..., *map(_tap, offsets, dilation, positions, stride))
        for offsets in itertools.product(*map(range, kernel))
    ]
    places = None
    if (positions[-1] < 16 or stride[-1] > 1) and len(taps) * math.prod(space) <= 8192:
        numbered = np.arange(math.prod(space)).reshape(space)
        places = np.stack([numbered[tap] for tap in taps]).ravel()
    widths = ((0, 0), (0, 0), *((pad, pad) for pad in padding))
    overlapping = any(span > step for span, step in zip(spans, stride))
    columns = shape[0], shape[1] * len(taps), math.prod(positions)
    padded = (*shape[:2], *space)
    return Windows(kernel, stride, dilation, widths, padded, positions, taps, places, overlapping, columns)


def _tap(offset: int, dilation: int, count: int, stride: int) -> slice:
    """What one entry of the kernel meets along one axis, in each of `count` windows."""
    return slice(offset * dilation, offset * dilation + (count - 1) * stride + 1, stride)


@op
def im2col(x: Array, *, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1) -> Array:
    """(N, C, *space) to (N, C * prod(kernel), positions): one column for each window, padded with zeros."""
    layout = windows(x.shape, kernel, stride, padding, dilation)
    if layout.padded != x.shape:
        x = _pad.forward(x, widths=layout.widths, fill=0)
    if layout.places is not None and x.size and type(x) is np.ndarray:  # "wrap" is the quickest mode
        return x.reshape(*x.shape[:2], -1).take(layout.places, 2, mode="wrap").reshape(layout.columns)
    out = np.empty((*x.shape[:2], len(layout.taps), *layout.positions), x.dtype, like=x)
    for k, tap in enumerate(layout.taps):
        out[:, :, k] = x[tap]
    return out.reshape(layout.columns)


@op
def col2im(
    columns: Array, *, shape: Shape, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1
) -> Array:
    """The adjoint of `im2col`: sum each column into its window of a tensor of `shape` (N, C, *space)."""
    layout = windows(shape, kernel, stride, padding, dilation)
    if columns.shape != layout.columns:
        raise ValueError(f"these windows on shape {shape} make columns of shape {layout.columns}")
    out = np.zeros(layout.padded, columns.dtype, like=columns)
    columns = columns.reshape(*shape[:2], len(layout.taps), *layout.positions)
    turned = layout.overlapping and len(shape) > 3 and layout.positions[-1] < 16 < shape[0] * shape[1]
    if turned:
        out, columns = _batch_innermost(out), _batch_innermost(columns)
    for k, tap in enumerate(layout.taps):
        if layout.overlapping:
            out[tap] += columns[:, :, k]
        else:
            out[tap] = columns[:, :, k]
    if layout.padded != shape:
        out = out[interior(shape, layout.widths)]
    return out.copy() if turned else out


def _batch_innermost(x: Array) -> Array:
    """The same tensor, laid out so that NumPy's inner loop runs over N and C, and not along a short row."""
    return np.moveaxis(np.moveaxis(x, (0, 1), (-2, -1)).copy(), (-2, -1), (0, 1))


im2col.rule("x")(lambda g, out, x, **window: col2im(g, shape=x.shape, **window))
col2im.rule("columns")(lambda g, out, columns, shape, **window: im2col(g, **window))

"""Sliding windows: `im2col` copies each into a column, and its adjoint `col2im` sums the columns back."""

from __future__ import annotations

import itertools
import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import Array, Shape
from ..operation import op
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

    @property
    def columns(self) -> Shape:
        return self.padded[0], self.padded[1] * math.prod(self.kernel), math.prod(self.positions)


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
    taps = [
        (
            ...,
            *(
                slice(k * d, k * d + (n - 1) * s + 1, s)
                for k, d, n, s in zip(tap, dilation, positions, stride)
            ),
        )
        for tap in itertools.product(*map(range, kernel))
    ]
    widths = ((0, 0), (0, 0), *((pad, pad) for pad in padding))
    return Windows(kernel, stride, dilation, widths, (*shape[:2], *space), positions, taps)


@op
def im2col(x: Array, *, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1) -> Array:
    """(N, C, *space) to (N, C * prod(kernel), positions): one column for each window, padded with zeros."""
    layout = windows(x.shape, kernel, stride, padding, dilation)
    if layout.padded != x.shape:
        x = _pad.forward(x, widths=layout.widths, fill=0)
    out = np.empty_like(x, shape=(*x.shape[:2], len(layout.taps), *layout.positions), order="C")
    for k, tap in enumerate(layout.taps):
        out[:, :, k] = x[tap]
    return out.reshape(layout.columns)


im2col.rule("x")(lambda g, out, x, **window: col2im(g, shape=x.shape, **window))


@op
def col2im(
    columns: Array, *, shape: Shape, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1
) -> Array:
    """The adjoint of `im2col`: sum each column into its window of a tensor of `shape` (N, C, *space)."""
    layout = windows(shape, kernel, stride, padding, dilation)
    if columns.shape != layout.columns:
        raise ValueError(f"these windows on shape {shape} make columns of shape {layout.columns}")
    columns = columns.reshape(*shape[:2], len(layout.taps), *layout.positions)
    out = np.zeros_like(columns, shape=layout.padded, order="C")
    for k, tap in enumerate(layout.taps):
        out[tap] += columns[:, :, k]
    return out if layout.padded == shape else out[interior(shape, layout.widths)]


col2im.rule("columns")(lambda g, out, columns, shape, **window: im2col(g, **window))

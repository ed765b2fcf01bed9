"""Sliding windows: `im2col` copies each into a column, and its adjoint `col2im` sums the columns back."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Shape

Sizes = int | tuple[int, ...]  # one for each spatial axis, or one for all


class Windows(NamedTuple):
    """Where the windows lie on a tensor of shape (N, C, *space)."""

    kernel: Shape
    stride: Shape
    dilation: Shape
    widths: tuple[tuple[int, int], ...]  # the padding of every axis, N and C too
    padded: Shape  # the whole tensor's shape with that padding
    positions: Shape  # how many windows fit along each spatial axis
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
    widths = ((0, 0), (0, 0), *((pad, pad) for pad in padding))
    overlapping = any(span > step for span, step in zip(spans, stride))
    columns = shape[0], shape[1] * math.prod(kernel), math.prod(positions)
    padded = (*shape[:2], *space)
    return Windows(kernel, stride, dilation, widths, padded, positions, overlapping, columns)


def require_windows(x: Array, *window: Sizes) -> None:
    windows(x.shape, *window)


def require_columns(columns: Array, shape: Shape, *window: Sizes) -> Windows:
    layout = windows(shape, *window)
    if columns.shape != layout.columns:
        raise ValueError(f"these windows on shape {shape} make columns of shape {layout.columns}")
    return layout


def window_positions(space: Shape, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Array:
    """(kernel entries, windows): the flat position that each reads. Padding is one position past the end."""
    kernel, stride, padding, dilation = (
        np.broadcast_to(sizes, len(space)) for sizes in (kernel, stride, padding, dilation)
    )
    size = int(np.prod(space))
    positions = np.pad(np.arange(size).reshape(space), padding[:, None], constant_values=size)
    seen = np.lib.stride_tricks.sliding_window_view(positions, dilation * (kernel - 1) + 1)
    seen = seen[tuple(slice(None, None, step) for step in (*stride, *dilation))]
    return seen.reshape(-1, np.prod(kernel)).T


@op
def im2col(x: Array, *, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1) -> Array:
    """(N, C, *space) to (N, C * prod(kernel), windows): one column for each window, padded with zeros."""
    require_windows(x, kernel, stride, padding, dilation)
    batch, channels, *space = x.shape
    positions = window_positions(tuple(space), kernel, stride, padding, dilation)
    flat = np.pad(x.reshape(batch, channels, np.prod(space)), [(0, 0), (0, 0), (0, 1)])
    return flat[:, :, positions].reshape(batch, channels * len(positions), positions.shape[1])


@op
def col2im(
    columns: Array, *, shape: Shape, kernel: Sizes, stride: Sizes = 1, padding: Sizes = 0, dilation: Sizes = 1
) -> Array:
    """The adjoint of `im2col`: sum each column into its window of a tensor of `shape` (N, C, *space)."""
    require_columns(columns, shape, kernel, stride, padding, dilation)
    positions = window_positions(shape[2:], kernel, stride, padding, dilation)
    flat = np.zeros((*shape[:2], int(np.prod(shape[2:])) + 1), columns.dtype)
    np.add.at(flat.T, positions.T, columns.reshape(*shape[:2], *positions.shape).T)
    return flat[:, :, :-1].reshape(shape)


im2col.rule("x")(lambda g, out, x, **window: col2im(g, shape=x.shape, **window))
col2im.rule("columns")(lambda g, out, columns, shape, **window: im2col(g, **window))

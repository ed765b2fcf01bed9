"""Tuned forwards of `im2col` and `col2im`: one strided copy for each entry of the kernel."""

import itertools
import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...support.dtypes import Array, Shape
from ..shapes import _pad, interior
from ..sliding import Sizes, Windows, col2im, im2col, require_columns, window_positions, windows
from .tuning import tunes


@lru_cache(maxsize=256)
def _taps(layout: Windows) -> tuple[list[tuple[Any, ...]], Array | None]:
    """For each entry of the kernel, the subscript of what it meets in all windows.

    Where those slices are short or strided, flat positions are quicker, and they are given too.
    """
    along_axes = [
        [slice(k * dilation, k * dilation + (count - 1) * stride + 1, stride) for k in range(size)]
        for size, dilation, count, stride in zip(
            layout.kernel, layout.dilation, layout.positions, layout.stride
        )
    ]
    taps, space = [(..., *slices) for slices in itertools.product(*along_axes)], layout.padded[2:]
    if (layout.positions[-1] < 16 or layout.stride[-1] > 1) and len(taps) * math.prod(space) <= 8192:
        return taps, window_positions(space, layout.kernel, layout.stride, 0, layout.dilation).ravel()
    return taps, None


@tunes(im2col)
def _(x: Array, *, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes) -> Array:
    layout = windows(x.shape, kernel, stride, padding, dilation)
    taps, positions = _taps(layout)
    if layout.padded != x.shape:
        x = _pad.forward(x, widths=layout.widths, fill=0)
    if positions is not None and x.size and type(x) is np.ndarray:  # "wrap" is the quickest mode
        return x.reshape(*x.shape[:2], -1).take(positions, 2, mode="wrap").reshape(layout.columns)
    out = np.empty((*x.shape[:2], len(taps), *layout.positions), x.dtype, like=x)
    for k, tap in enumerate(taps):
        out[:, :, k] = x[tap]
    return out.reshape(layout.columns)


@tunes(col2im)
def _(
    columns: Array, *, shape: Shape, kernel: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes
) -> Array:
    layout = require_columns(columns, shape, kernel, stride, padding, dilation)
    taps, _ = _taps(layout)
    out = np.zeros(layout.padded, columns.dtype, like=columns)
    columns = columns.reshape(*shape[:2], len(taps), *layout.positions)
    transposed = layout.overlapping and len(shape) > 3 and layout.positions[-1] < 16 < shape[0] * shape[1]
    if transposed:
        out, columns = _batch_innermost(out), _batch_innermost(columns)
    for k, tap in enumerate(taps):
        if layout.overlapping:
            out[tap] += columns[:, :, k]
        else:
            out[tap] = columns[:, :, k]
    if layout.padded != shape:
        out = out[interior(shape, layout.widths)]
    return out.copy() if transposed else out


def _batch_innermost(x: Array) -> Array:
    """The same tensor, laid out so that NumPy's inner loop runs over N and C, and not along a short row."""
    return np.moveaxis(np.moveaxis(x, (0, 1), (-2, -1)).copy(), (-2, -1), (0, 1))

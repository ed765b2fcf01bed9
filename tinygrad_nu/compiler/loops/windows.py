"""Sliding windows as views. The windows overlap in memory, and nothing is copied."""

from typing import Any

import numpy as np

from ...ops.sliding import Windows, windows
from ...support.dtypes import Shape
from .expressions import Entry
from .views import View


def layout_of(shape: Shape, options: dict[str, Any]) -> Windows:
    """Where the windows of an `im2col` or `col2im` with these options lie."""
    return windows(tuple(shape), *(options[name] for name in ("kernel", "stride", "padding", "dilation")))


def windows_on(padded: Entry, layout: Windows) -> Entry:
    """(N, C, *kernel, *positions)"""
    buffer, shape, strides, offset = padded.view
    shape, space = (*shape[:2], *layout.kernel, *layout.positions), strides[2:]
    strides = (*strides[:2], *np.multiply(space, layout.dilation), *np.multiply(space, layout.stride))
    strides = tuple(int(stride) * (size > 1) for size, stride in zip(shape, strides))
    return Entry(View(buffer, shape, strides, offset), padded.dtype)


def cropped(padded: Entry, layout: Windows) -> Entry:
    """What is inside the padding."""
    view = padded.view
    for axis, (before, after) in enumerate(layout.widths):
        view = view.cut(axis, before, view.shape[axis] - after)
    return Entry(view, padded.dtype)

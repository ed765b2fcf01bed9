"""Pooling: the windows are laid out along one axis, and each is reduced to its largest entry or its mean."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..ops.sliding import Sizes
from ..value import Value, as_value
from .checks import floats, require
from .convolution import as_batch, window_layout
from .module import Module


def _pool(
    axes: int,
    reduce: Callable[[Value, int], Value],
    fill: float,
    x: Any,
    kernel: Sizes,
    stride: Sizes | None,
    padding: Sizes,
) -> Value:
    x = as_value(x)
    batch = as_batch(floats(x), axes)
    layout = window_layout(batch.shape, kernel, kernel if stride is None else stride, padding, 1)
    if layout.padded != batch.shape:
        fits = all(2 * pad <= size for (pad, _), size in zip(layout.widths[2:], layout.kernel))
        require(fits, f"padding {padding} is more than half of the window {kernel}")
        batch = ops.pad(batch, layout.widths, constant_values=fill)
    samples, channels, *space = layout.padded
    size, count = math.prod(layout.kernel), layout.columns[2]  # K entries in each of P windows
    if layout.stride == layout.kernel and space == [count * size]:  # 1-D and end to end, so no copy is needed
        pooled = reduce(batch.reshape(samples, channels, count, size), 3)  # (N, C, P, K), over K
    else:
        columns = ops.im2col(batch, kernel=layout.kernel, stride=layout.stride)  # (N, C * K, P)
        pooled = reduce(columns.reshape(samples, channels, size, count), 2)  # (N, C, K, P), over K
    return pooled.reshape(*x.shape[:-axes], *layout.positions)


def _first_max(windows: Value, axis: int) -> Value:
    """Unlike `max`, this sends the whole gradient to the first of tied entries."""
    return ops.take_along_axis(windows, ops.argmax(windows, axis=axis, keepdims=True), axis=axis)


def max_pool1d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Value:
    """Each window's largest entry. By default windows do not overlap; a remainder is dropped."""
    return _pool(1, _first_max, -np.inf, x, kernel_size, stride, padding)


def max_pool2d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Value:
    """Each window's maximum over the last two axes of (N, C, H, W)."""
    return _pool(2, _first_max, -np.inf, x, kernel_size, stride, padding)


def avg_pool1d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Value:
    """Each window's mean, where padding counts as zeros."""
    return _pool(1, Value.mean, 0, x, kernel_size, stride, padding)


def avg_pool2d(x: Any, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> Value:
    """Each window's mean over the last two axes of (N, C, H, W), where padding counts as zeros."""
    return _pool(2, Value.mean, 0, x, kernel_size, stride, padding)


class _Pool(Module):
    _function: Callable[..., Value]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        self.kernel_size, self.stride, self.padding = kernel_size, stride, padding

    def forward(self, x: Any) -> Value:
        return self._function(x, self.kernel_size, self.stride, self.padding)


class MaxPool1d(_Pool):
    """Each window's maximum: (N, C, L) to (N, C, (L + 2 padding - kernel_size) // stride + 1)."""

    _function = staticmethod(max_pool1d)


class MaxPool2d(_Pool):
    """Each window's maximum, on (N, C, H, W). Each side shrinks as in `MaxPool1d`."""

    _function = staticmethod(max_pool2d)


class AvgPool1d(_Pool):
    """Each window's mean: (N, C, L) to (N, C, (L + 2 padding - kernel_size) // stride + 1)."""

    _function = staticmethod(avg_pool1d)


class AvgPool2d(_Pool):
    """Each window's mean, on (N, C, H, W). Each side shrinks as in `AvgPool1d`."""

    _function = staticmethod(avg_pool2d)

"""Resizing to a given size, one axis at a time: by interpolation, or by averaging windows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ops
from ..ops.sliding import Sizes
from ..value import Value, as_value
from .checks import as_input, floats, mistake, sizes_per_axis
from .convolution import as_batch
from .module import Module

_LINEAR_MODES = {"linear": "(N, C, L)", "bilinear": "(N, C, H, W)"}
OutputSize = int | Sequence[int | None]


def _along(axis: int, x: Value, numbers: Any) -> Any:
    """`numbers`, shaped so that their axes meet those of x from `axis` on."""
    return numbers.reshape(*numbers.shape, *[1] * (x.ndim - axis - 1))


def _nearest(x: Value, axis: int, size: int, step: float) -> Value:
    """y[i] = x[floor(i step)]"""
    sources = (np.arange(size, dtype=np.float32) * np.float32(step)).astype(int)  # rounds as PyTorch does
    return ops.gather(x, np.minimum(sources, x.shape[axis] - 1), axis=axis)


def _linear(x: Value, axis: int, size: int, step: float, align_corners: bool) -> Value:
    """The two grids share the centres of their first and last entries, or else their outer edges."""
    last = x.shape[axis] - 1
    places = np.linspace(0, last, size) if align_corners else (np.arange(size) + 0.5) * step - 0.5
    below, fraction = np.divmod(places.clip(0, last), 1)
    left, right = (ops.gather(x, np.minimum(below + k, last).astype(int), axis=axis) for k in (0, 1))
    fraction = _along(axis, x, fraction.astype(x.dtype))
    y: Value = left * (1 - fraction) + right * fraction
    return y


def _window_means(x: Value, axis: int, size: int) -> Value:
    """y[i] is the mean of x from floor(i n / size) up to ceil((i + 1) n / size)."""
    n = x.shape[axis]
    if n % size == 0:
        return x.reshape(*x.shape[:axis], size, n // size, *x.shape[axis + 1 :]).mean(axis + 1)
    i = np.arange(size)[:, None]
    starts, ends = i * n // size, -(-(i + 1) * n // size)
    sources = starts + np.arange((ends - starts).max())  # (size, the longest window)
    windows = ops.gather(x, np.minimum(sources, n - 1), axis=axis)
    counts = _along(axis, x, (ends - starts)[:, 0].astype(x.dtype))
    y: Value = ops.where(_along(axis, x, sources < ends), windows, 0).sum(axis + 1) / counts
    return y


def _require_mode(mode: str, align_corners: bool | None) -> None:
    if mode != "nearest" and mode not in _LINEAR_MODES:
        raise mistake(f'mode {mode!r} is not supported: use "nearest", "linear" or "bilinear"')
    if mode == "nearest" and align_corners is not None:
        raise mistake('align_corners is for the modes "linear" and "bilinear", not "nearest"')


def interpolate(
    x: Any,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Value:
    """x (N, C, *space) with its space resized to `size`, or to floor(space * scale_factor).

    >>> interpolate([[[0.0, 4.0]]], scale_factor=2, mode="linear")
    Value([[[0., 1., 3., 4.]]])
    """
    y = as_input(x)
    _require_mode(mode, align_corners)
    space = y.shape[2:]
    if not (space and all(space)) or (mode != "nearest" and len(space) != (1 if mode == "linear" else 2)):
        layout = _LINEAR_MODES.get(mode, "(N, C, *space)")
        raise mistake(f"x {y.shape} must be {layout} for mode {mode!r}, with no empty axis of space")
    if size is not None and scale_factor is None:
        (sizes,) = sizes_per_axis(len(space), 1, size=size)
        steps = [n / new for n, new in zip(space, sizes)]
    elif scale_factor is not None and size is None:
        factors = np.ravel(scale_factor).tolist() * (1 if np.ndim(scale_factor) else len(space))
        sizes = tuple(math.floor(n * factor) for n, factor in zip(space, factors))
        if len(factors) != len(space) or min(sizes) < 1:
            raise mistake(f"scale_factor {scale_factor} must leave a size above 0 for each axis of {space}")
        steps = [1 / factor for factor in factors]
    else:
        raise mistake("give either size or scale_factor, and not both")
    for axis, new, step in reversed(list(zip(range(2, y.ndim), sizes, steps))):
        if mode == "nearest":
            y = _nearest(y, axis, new, step)
        elif new != y.shape[axis]:
            y = _linear(floats(y), axis, new, step, bool(align_corners))
    return y


def _adaptive_avg_pool(axes: int, x: Any, output_size: OutputSize) -> Value:
    y = floats(as_value(x))
    space = as_batch(y, axes).shape[2:]
    if not all(space):
        raise mistake(f"x {y.shape} has no entries to average")
    wanted: Any = output_size
    if isinstance(wanted, Sequence) and len(wanted) == axes:
        wanted = tuple(n if size is None else size for n, size in zip(space, wanted))
    (sizes,) = sizes_per_axis(axes, 1, output_size=wanted)
    if max(sizes) == 1:
        return y.mean(tuple(range(-axes, 0)), keepdims=True)
    for axis, size in enumerate(sizes, start=y.ndim - axes):
        y = _window_means(y, axis, size)
    return y


def adaptive_avg_pool1d(x: Any, output_size: OutputSize) -> Value:
    """The means of `output_size` windows that cover (N, C, L). They overlap if that does not divide L."""
    return _adaptive_avg_pool(1, x, output_size)


def adaptive_avg_pool2d(x: Any, output_size: OutputSize) -> Value:
    """`adaptive_avg_pool1d` over two axes. A size of `None` keeps that of its axis."""
    return _adaptive_avg_pool(2, x, output_size)


class Upsample(Module):
    """(N, C, *space) to another size, "nearest", "linear" or "bilinear", as `interpolate` does."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        _require_mode(mode, align_corners)
        self.size, self.scale_factor, self.mode, self.align_corners = size, scale_factor, mode, align_corners

    def forward(self, x: Any) -> Value:
        return interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners)


class _AdaptivePool(Module):
    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size


class AdaptiveAvgPool1d(_AdaptivePool):
    """The means of windows that cover the signal: (N, C, L) to (N, C, output_size)."""

    def forward(self, x: Any) -> Value:
        return adaptive_avg_pool1d(x, self.output_size)


class AdaptiveAvgPool2d(_AdaptivePool):
    """The means of windows that cover the image: (N, C, H, W) to (N, C, *output_size)."""

    def forward(self, x: Any) -> Value:
        return adaptive_avg_pool2d(x, self.output_size)

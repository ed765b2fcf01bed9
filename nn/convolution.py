"""Convolution is a matrix product: `im2col` lays the windows out as columns, and the filters are the rows."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..ops.sliding import Sizes, Windows, windows
from ..support.dtypes import Shape
from ..value import Value, as_value
from .checks import cast_like, for_product, mistake, require, require_sizes, sizes_per_axis
from .init import fan_in_parameter
from .module import Module

_PAD_MODES = {
    "zeros": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}  # to NumPy's


def as_batch(x: Value, axes: int) -> Value:
    """x as (N, C, *space), where a single sample becomes a batch of one."""
    if x.ndim not in (axes + 1, axes + 2):
        space = "length" if axes == 1 else "height, width"
        raise mistake(f"the input must be (batch, channels, {space}) or (channels, {space}), not {x.shape}")
    return x if x.ndim == axes + 2 else x.reshape(1, *x.shape)


def require_channels(x: Value, weight: Value, axes: int, groups: int, layout: tuple[str, str]) -> None:
    """`layout` names the first two axes of the weight. The second has only one group's channels."""
    channels = x.shape[-axes - 1]
    if weight.ndim != axes + 2:
        cause = f"it needs {axes + 2} axes"
    elif not isinstance(groups, int | np.integer) or groups < 1 or weight.shape[0] % groups:
        cause = f"groups={groups!r} does not divide {weight.shape[0]}"
    elif channels != (taken := weight.shape[0] if layout[0] == "in" else weight.shape[1] * groups):
        cause = f"{channels} != {taken}"
    else:
        return
    raise mistake(
        f"x {x.shape} has {channels} channels, and weight {weight.shape} is "
        f"({', '.join(layout)}{' / groups' * (groups != 1)}, *kernel): {cause}"
    )


def add_bias(y: Value, bias: Any, axis: int) -> Value:
    """y plus a bias for each channel, where `axis` (negative) holds the channels. `None` adds nothing."""
    if bias is None:
        return y
    numbers, size = as_value(bias), y.shape[axis]
    if numbers.shape != (size,):
        raise mistake(f"bias {numbers.shape} must be ({size},): one number for each filter")
    return y + numbers.reshape(size, *[1] * (-axis - 1))


def window_layout(shape: Shape, *window: Sizes) -> Windows:
    """Where the windows lie, or an error that says where in the user's model they do not fit."""
    try:
        return windows(shape, *[tuple(sizes) if isinstance(sizes, list) else sizes for sizes in window])
    except ValueError as error:
        raise mistake(f"x {shape}: {error}") from None


def shaped(x: Value, shape: Shape) -> Value:
    """x in this shape, with no new node if it has it already."""
    return x if x.shape == shape else x.reshape(shape)


def grouped_product(matrices: Value, columns: Value) -> Value:
    """(G, A, B) @ (N, G * B, P) = (N, G * A, P): each of the G matrices meets its own group of rows."""
    (groups, rows, inner), (samples, _, count) = matrices.shape, columns.shape
    return (matrices @ columns.reshape(samples, groups, inner, count)).reshape(samples, groups * rows, count)


def _convolve(
    axes: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Value:
    x, weight = as_value(x), as_value(weight)
    batch = as_batch(for_product(x, weight), axes)
    require_channels(x, weight, axes, groups, ("out", "in"))
    filters, kernel = weight.shape[0], weight.shape[2:]
    if isinstance(padding, str):
        batch, padding = _pad(batch, padding, kernel, stride, dilation), 0
    positions = window_layout(batch.shape, kernel, stride, padding, dilation).positions

    columns = ops.im2col(batch, kernel=kernel, stride=stride, padding=padding, dilation=dilation)
    columns = columns.named("columns")
    if groups == 1:
        y = weight.reshape(filters, -1) @ columns  # (out, in * K) @ (N, in * K, P) = (N, out, P)
    else:
        y = grouped_product(weight.reshape(groups, filters // groups, -1), columns)
    return shaped(add_bias(y, bias, -2), (*x.shape[: -axes - 1], filters, *positions))


def _pad(
    x: Value, padding: Sizes | str, kernel: Shape, stride: Sizes, dilation: Sizes, mode: str = "zeros"
) -> Value:
    """The padding that `im2col` cannot do: by name, or with other entries than zeros."""
    if not isinstance(padding, str):
        widths = [2 * width for width in sizes_per_axis(len(kernel), 0, padding=padding)[0]]
    elif padding == "same":
        stride, dilation = sizes_per_axis(len(kernel), 1, stride=stride, dilation=dilation)
        if max(stride) > 1:
            raise mistake(f'padding="same" needs a stride of 1, not {stride}')
        widths = [d * (k - 1) for k, d in zip(kernel, dilation)]
    elif padding == "valid":
        return x
    else:
        raise mistake(f'padding is a size, "valid" or "same", not {padding!r}')
    sides = [(width // 2, width - width // 2) for width in widths]
    return ops.pad(x, [(0, 0)] * (x.ndim - len(kernel)) + sides, _PAD_MODES[mode])


def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Value:
    """y[n, o, t] = bias[o] + sum over c, k of weight[o, c, k] x[n, c, t stride + k dilation - padding]

    With `groups`, the channels and the filters are split into that many parts, and each part meets its own.
    """
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Value:
    """`conv1d` over two axes: x is (N, in, H, W) and weight is (out, in / groups, kH, kW)."""
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups)


class _Conv(Module):
    _axes: ClassVar[int]
    _transposed: ClassVar[bool] = False
    groups, padding_mode = 1, "zeros"

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(in_channels=in_channels, out_channels=out_channels, groups=groups)
        require(
            in_channels % groups == out_channels % groups == 0,
            f"groups={groups} must divide both in_channels={in_channels} and out_channels={out_channels}",
        )
        require(
            padding_mode in _PAD_MODES,
            f"padding_mode is one of {', '.join(_PAD_MODES)}, not {padding_mode!r}",
        )
        if groups > 1:  # the defaults stay out of `repr`
            self.groups = groups
        if padding_mode != "zeros":
            self.padding_mode = padding_mode
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, _, _ = sizes_per_axis(
            self._axes, 1, kernel_size=kernel_size, stride=stride, dilation=dilation
        )
        self.stride, self.padding, self.dilation = stride, padding, dilation
        whole, split = (in_channels, out_channels) if self._transposed else (out_channels, in_channels)
        fan_in = split // groups * math.prod(self.kernel_size)
        self.weight = fan_in_parameter((whole, split // groups, *self.kernel_size), fan_in, dtype)
        self.bias = fan_in_parameter((out_channels,), fan_in, dtype) if bias else None

    def forward(self, x: Any) -> Value:
        x, padding = cast_like(x, self.weight), self.padding
        if self.padding_mode != "zeros":
            as_batch(x, self._axes)  # checks the number of axes
            x, padding = _pad(x, padding, self.kernel_size, self.stride, self.dilation, self.padding_mode), 0
        return _convolve(
            self._axes, x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class Conv1d(_Conv):
    """`conv1d` from (N, in, L) to (N, out, L'). Weight and bias start uniform in +-1 / sqrt(in * kernel)."""

    _axes = 1


class Conv2d(_Conv):
    """`conv2d` from (N, in, H, W) to (N, out, H', W'), initialised like `Conv1d`."""

    _axes = 2

"""Transposed convolution runs a convolution's two steps backwards: a matrix product, then `col2im`."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..ops.sliding import Sizes
from ..value import Value, as_value
from .checks import cast_like, for_product, mistake, sizes_per_axis
from .convolution import _Conv, add_bias, as_batch, grouped_product, require_channels, shaped


def _conv_transpose(
    axes: int,
    x: Any,
    weight: Any,
    bias: Any,
    stride: Sizes,
    padding: Sizes,
    extra: Sizes,
    dilation: Sizes,
    groups: int,
) -> Value:
    x, weight = as_value(x), as_value(weight)
    batch = as_batch(for_product(x, weight), axes)
    samples, channels = batch.shape[:2]
    require_channels(x, weight, axes, groups, ("in", "out"))
    filters, kernel = weight.shape[1] * groups, weight.shape[2:]
    stride, dilation = sizes_per_axis(axes, 1, stride=stride, dilation=dilation)
    padding, extra = sizes_per_axis(axes, 0, padding=padding, output_padding=extra)
    if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation)):
        raise mistake(f"output_padding {extra} must be less than the stride {stride} or dilation {dilation}")
    space = tuple(
        (n - 1) * s + d * (k - 1) + 1 - 2 * p + e
        for n, k, s, p, e, d in zip(batch.shape[2:], kernel, stride, padding, extra, dilation)
    )
    if min(*space, *batch.shape[2:]) < 1:
        raise mistake(f"x {x.shape} is too short: with padding {padding} the output would have size {space}")
    if any(e >= s for e, s in zip(extra, stride)):  # the output has room for more windows than x has entries
        batch = ops.pad(batch, [(0, 0), (0, 0), *((0, e // s) for e, s in zip(extra, stride))])

    rows = shaped(batch, (samples, channels, math.prod(batch.shape[2:])))
    if groups == 1:
        columns = weight.reshape(channels, -1).T @ rows  # (out * K, in) @ (N, in, P) = (N, out * K, P)
    else:
        columns = grouped_product(weight.reshape(groups, channels // groups, -1).mT, rows)
    y = ops.col2im(columns, (samples, filters, *space), kernel, stride, padding, dilation)
    return shaped(add_bias(y, bias, -axes - 1), (*x.shape[: -axes - 1], filters, *space))


def conv_transpose1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Value:
    """The adjoint of `conv1d`: x[n, c, t] weight[c, o, k] adds to y[n, o, t stride + k dilation - padding].

    `output_padding` lengthens y at its end, to choose among the lengths that a stride maps to that of x.
    """
    return _conv_transpose(1, x, weight, bias, stride, padding, output_padding, dilation, groups)


def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Value:
    """`conv_transpose1d` over two axes: x is (N, in, H, W) and weight is (in, out / groups, kH, kW)."""
    return _conv_transpose(2, x, weight, bias, stride, padding, output_padding, dilation, groups)


class _ConvTranspose(_Conv):
    _transposed = True
    padding: Sizes

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype
        )
        self.output_padding = output_padding

    def forward(self, x: Any) -> Value:
        settings = self.stride, self.padding, self.output_padding, self.dilation, self.groups
        return _conv_transpose(self._axes, cast_like(x, self.weight), self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose):
    """`conv_transpose1d` from (N, in, L) to (N, out, L'). Weights start uniform in +-1 / sqrt(out kernel)."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """`conv_transpose2d` from (N, in, H, W) to (N, out, H', W'), initialised like `ConvTranspose1d`."""

    _axes = 2

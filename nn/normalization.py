"""Normalisation: of each sample by itself (layer, RMS, group), or of each channel over the batch."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..ops.sliding import Sizes
from ..support.devices import to_host
from ..support.dtypes import Shape
from ..value import Value, as_value
from .checks import cast_like, mistake, require, require_sizes, warn, widened
from .init import blank, ones_, zeros_
from .module import Buffer, Module


def _as_shape(normalized_shape: Sizes) -> Shape:
    shape = tuple(np.ravel(normalized_shape).tolist())
    require_sizes(normalized_shape=min(shape, default=0))
    return shape


def _require_shapes(shape: Shape, **parameters: Any) -> None:
    for name, parameter in parameters.items():
        if parameter is not None and (given := as_value(parameter).shape) != shape:
            raise mistake(f"{name} {given} must have the shape {shape}")


def _last_axes(x: Value, normalized_shape: Sizes, **parameters: Any) -> Shape:
    shape = normalized_shape if type(normalized_shape) is tuple else _as_shape(normalized_shape)
    if x.shape[-len(shape) :] != shape:
        raise mistake(f"x {x.shape} must end in the normalised shape {shape}")
    _require_shapes(shape, **parameters)
    return shape


def _narrowed(y: Value, x: Value) -> Value:
    """Undoes the widening of float16."""
    return y.astype(x.dtype) if x.dtype == np.float16 else y


def _input_for(weight: Value | None, x: Any) -> Value:
    return as_value(x) if weight is None else cast_like(x, weight)


def layer_norm(
    x: Any, normalized_shape: Sizes, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Value:
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axes."""
    x = as_value(x)
    shape, rows = _last_axes(x, normalized_shape, weight=weight, bias=bias), widened(x)
    if len(shape) > 1:
        weight, bias = (p if p is None else as_value(p).ravel() for p in (weight, bias))
        rows = rows.reshape(*x.shape[: -len(shape)], math.prod(shape))
    y = ops.layernorm(rows, weight, bias, eps=eps)
    return _narrowed(y.reshape(x.shape) if len(shape) > 1 else y, x)


def rms_norm(x: Any, normalized_shape: Sizes, weight: Any = None, eps: float | None = None) -> Value:
    """x / sqrt(mean(x^2) + eps) * weight, over the last axes. By default eps is the machine epsilon."""
    x = as_value(x)
    axes, rows = tuple(range(-len(_last_axes(x, normalized_shape, weight=weight)), 0)), widened(x)
    eps = float(np.finfo(rows.dtype).eps) if eps is None else eps
    y = rows / ops.sqrt(ops.square(rows).mean(axes, keepdims=True) + eps)
    return _narrowed(y if weight is None else y * weight, x)


def group_norm(x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Value:
    """Standardises each group of channels of each sample of (N, C, ...). Weight and bias are (C,)."""
    x = as_value(x)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise mistake(f"x {x.shape} must be (N, C, ...), with C a multiple of num_groups={num_groups}")
    _require_shapes(x.shape[1:2], weight=weight, bias=bias)
    groups = widened(x).reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    y, per_channel = ops.layernorm(groups, eps=eps).reshape(x.shape), (-1, *[1] * (x.ndim - 2))
    y = y if weight is None else y * as_value(weight).reshape(per_channel)
    return _narrowed(y if bias is None else y + as_value(bias).reshape(per_channel), x)


class LayerNorm(Module):
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axes of (..., *normalized_shape).

    Weight starts at 1 and bias at 0.
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = _as_shape(normalized_shape)
        self.normalized_shape, self.eps = shape, eps
        self.weight = ones_(blank(shape, dtype)) if elementwise_affine else None
        self.bias = zeros_(blank(shape, dtype)) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Value:
        return layer_norm(_input_for(self.weight, x), self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / sqrt(mean(x^2) + eps) * weight, over the last axes of (..., *normalized_shape).

    Weight starts at 1.
    """

    def __init__(
        self,
        normalized_shape: Sizes,
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), eps
        self.weight = ones_(blank(self.normalized_shape, dtype)) if elementwise_affine else None

    def forward(self, x: Any) -> Value:
        return rms_norm(_input_for(self.weight, x), self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """(x - mean) / sqrt(var + eps) * weight + bias, within each sample's groups of channels of (N, C, ...).

    Weight starts at 1 and bias at 0.
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(num_groups=num_groups, num_channels=num_channels)
        require(num_channels % num_groups == 0, f"{num_groups} groups do not divide {num_channels} channels")
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps
        self.weight = ones_(blank((num_channels,), dtype)) if affine else None
        self.bias = zeros_(blank((num_channels,), dtype)) if affine else None

    def forward(self, x: Any) -> Value:
        x = _input_for(self.weight, x)
        if x.shape[1:2] != (self.num_channels,):
            raise mistake(f"x {x.shape} must be (N, C, ...), with C = {self.num_channels}")
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(Module):
    _layouts: ClassVar[dict[int, str]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(num_features=num_features)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = ones_(blank((num_features,), dtype)) if affine else None
        self.bias = zeros_(blank((num_features,), dtype)) if affine else None
        self.running_mean = zeros_(blank((num_features,), dtype, Buffer))
        self.running_var = ones_(blank((num_features,), dtype, Buffer))
        self.num_batches_tracked = Buffer(0)

    def forward(self, x: Any) -> Value:
        x = widened(cast_like(x, self.running_mean))
        if x.ndim not in self._layouts or x.shape[1] != self.num_features:
            raise mistake(
                f"x {x.shape} must be {' or '.join(self._layouts.values())}, with C = {self.num_features}"
            )
        per_channel = (self.num_features, *[1] * (x.ndim - 2))
        if self.training:
            others, count = (0, *range(2, x.ndim)), x.size // self.num_features
            if count < 2:
                raise mistake(
                    f"x {x.shape} has under two numbers per channel: use a larger batch, or .eval()"
                )
            mean = x.mean(others)
            centred = x - mean.reshape(per_channel)
            var = (centred * centred).mean(others)
            self._track(mean.detach(), var.detach(), count)
        else:
            centred, var = x - self.running_mean.reshape(per_channel), widened(self.running_var)
        scale = (1 if self.weight is None else self.weight) / ops.sqrt(var + self.eps)
        y: Value = centred * scale.reshape(per_channel)
        y = y if self.bias is None else y + self.bias.reshape(per_channel)
        return y.astype(np.float16) if self.running_mean.dtype == np.float16 else y

    def _track(self, mean: Value, var: Value, n: int) -> None:
        self.num_batches_tracked.data += 1
        rate = 1 / self.num_batches_tracked if self.momentum is None else self.momentum  # None: a plain mean
        if self.running_var.dtype == np.float16 and to_host(var._array).max() > np.finfo(np.float16).max:
            warn("the running variance overflows float16. Scale the input, or keep this layer in float32")
        self.running_mean.data += rate * (mean - self.running_mean)
        self.running_var.data += rate * (var * (n / (n - 1)) - self.running_var)


class BatchNorm1d(_BatchNorm):
    """Standardises each channel of (N, C) or (N, C, L) by the batch, or in eval by running averages."""

    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """(x - mean) / sqrt(var + eps) * weight + bias for each channel of (N, C, H, W), as in `BatchNorm1d`."""

    _layouts: ClassVar = {4: "(N, C, H, W)"}

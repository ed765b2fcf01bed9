"""Layer normalisation, of each sample by itself, and batch normalisation, of each channel over the batch."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..support.devices import to_host
from ..value import Value, as_value
from .checks import cast_like, mistake, require_sizes, warn, widened
from .init import blank, ones_, zeros_
from .module import Buffer, Module


class LayerNorm(Module):
    """(x - mean) / sqrt(var + eps) * weight + bias, over the last axes. Weight starts at 1 and bias at 0."""

    def __init__(
        self,
        normalized_shape: int | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shape = tuple(np.ravel(normalized_shape).tolist())
        require_sizes(normalized_shape=min(shape, default=0))
        self.normalized_shape, self.eps = shape, eps
        self.weight = ones_(blank(shape, dtype)) if elementwise_affine else None
        self.bias = zeros_(blank(shape, dtype)) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Value:
        x = as_value(x) if self.weight is None else cast_like(x, self.weight)
        axes = len(self.normalized_shape)
        if x.shape[-axes:] != self.normalized_shape:
            raise mistake(f"x {x.shape} must end in the normalised shape {self.normalized_shape}")
        rows, weight, bias = widened(x), self.weight, self.bias
        if axes > 1:
            weight, bias = (p if p is None else p.ravel() for p in (weight, bias))
            rows = rows.reshape(*x.shape[:-axes], math.prod(self.normalized_shape))
        y = ops.layernorm(rows, weight, bias, eps=self.eps)
        y = y.reshape(x.shape) if axes > 1 else y
        return y.astype(x.dtype) if x.dtype == np.float16 else y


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
    """`BatchNorm1d` for (N, C, H, W)."""

    _layouts: ClassVar = {4: "(N, C, H, W)"}

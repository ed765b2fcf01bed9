"""Initial weights. Each function refills a leaf, follows `tn.seed`, and returns the leaf."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..support.dtypes import Array, Shape
from ..support.randomness import generator
from ..value import Value
from .checks import require
from .module import Buffer, Parameter

__all__ = [
    "calculate_gain", "constant_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_", "skipped",
    "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_skipping = ContextVar("skipping", default=False)


@contextmanager
def skipped() -> Iterator[None]:
    """Layers made in this block get weights of zero that take no time or memory, for a load to replace."""
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


def _fill(tensor: Value, numbers: Callable[[Shape], Array]) -> Value:
    if not _skipping.get():
        tensor.data = numbers(tensor.shape)
    return tensor


def constant_(tensor: Value, val: float) -> Value:
    return _fill(tensor, lambda shape: np.full(shape, val, tensor.dtype))


def zeros_(tensor: Value) -> Value:
    return constant_(tensor, 0)


def ones_(tensor: Value) -> Value:
    return constant_(tensor, 1)


def uniform_(tensor: Value, a: float = 0.0, b: float = 1.0) -> Value:
    return _fill(tensor, lambda shape: generator().random(shape, np.float32) * float(b - a) + float(a))


def normal_(tensor: Value, mean: float = 0.0, std: float = 1.0) -> Value:
    return _fill(
        tensor, lambda shape: generator().standard_normal(shape, np.float32) * float(std) + float(mean)
    )


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' standard deviation with which this activation preserves variance."""
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(["linear", "conv1d", "conv2d", "sigmoid"], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    require(nonlinearity in gains, f"nonlinearity is one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(tensor: Value) -> dict[str, int]:
    require(tensor.ndim >= 2, f"fan-in and fan-out need a weight (out, in, ...), not shape {tensor.shape}")
    window = math.prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * window, "fan_out": tensor.shape[0] * window}


def _xavier_std(tensor: Value, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Value, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    require(mode in fans, f'mode is "fan_in" or "fan_out", not {mode!r}')
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def xavier_uniform_(tensor: Value, gain: float = 1.0) -> Value:
    """Uniform, with variance gain^2 * 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Value, gain: float = 1.0) -> Value:
    """Normal, with variance gain^2 * 2 / (fan_in + fan_out)."""
    return normal_(tensor, std=_xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    """Uniform, with variance gain^2 / fan. `a` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    """Normal, with variance gain^2 / fan. `a` is the leaky ReLU's slope."""
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def blank(shape: Shape, dtype: DTypeLike, kind: type[Parameter | Buffer] = Parameter) -> Value:
    """A leaf for one of the functions above to fill. Until then it is a single zero, repeated."""
    require(np.dtype(dtype).kind == "f", f"a layer's dtype must be a float, not {np.dtype(dtype)}")
    leaf = kind(0, dtype=dtype)
    leaf._assign(ops.broadcast_to(leaf.detach(), shape=shape))
    return leaf


def fan_in_parameter(shape: Shape, fan_in: int, dtype: DTypeLike) -> Value:
    """The layers' default: uniform in +-1 / sqrt(fan_in)."""
    return uniform_(blank(shape, dtype), -(fan_in**-0.5), fan_in**-0.5)

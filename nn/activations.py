"""Activation functions and dropout, as layers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import ops
from ..support.randomness import rand
from ..value import Value, as_value
from .checks import mistake, require_probability
from .module import Module

_BY_NAME: dict[str, Callable[[Value], Value]] = {
    "linear": as_value,
    "sigmoid": ops.sigmoid,
    "tanh": ops.tanh,
    "relu": ops.relu,
    "leaky_relu": ops.leaky_relu,
    "gelu": ops.gelu,
    "gelu_tanh": partial(ops.gelu, approximate="tanh"),
}


def activation_named(name: str) -> Callable[[Value], Value]:
    if name not in _BY_NAME:
        raise mistake(f"an activation is one of {', '.join(_BY_NAME)}, not {name!r}")
    return _BY_NAME[name]


def dropout(x: Any, p: float = 0.5, training: bool = True) -> Value:
    """In training, zero each entry with probability p and scale the rest by 1 / (1 - p)."""
    value = as_value(x)
    require_probability(p)
    if not training or p == 0:
        return value
    kept = rand(*value.shape, device=value.device) >= p
    return ops.where(kept, value * (1 / (1 - p) if p < 1 else 0.0), 0)


class Dropout(Module):
    """`dropout` while the module is in training mode."""

    def __init__(self, p: float = 0.5) -> None:
        require_probability(p)
        self.p = p

    def forward(self, x: Any) -> Value:
        return dropout(x, self.p, self.training)


class Identity(Module):
    """Passes its input on."""

    def forward(self, x: Any) -> Value:
        return as_value(x)


class ReLU(Module):
    """max(x, 0)"""

    def forward(self, x: Any) -> Value:
        return ops.relu(x)


class Tanh(Module):
    """tanh(x)"""

    def forward(self, x: Any) -> Value:
        return ops.tanh(x)


class Sigmoid(Module):
    """1 / (1 + exp(-x))"""

    def forward(self, x: Any) -> Value:
        return ops.sigmoid(x)


class Softplus(Module):
    """log(1 + exp(x))"""

    def forward(self, x: Any) -> Value:
        return ops.softplus(x)


class LeakyReLU(Module):
    """x where it is positive, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Value:
        return ops.leaky_relu(x, negative_slope=self.negative_slope)


class GELU(Module):
    """x Phi(x), exactly or with approximate="tanh"."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Value:
        return ops.gelu(x, approximate=self.approximate)


class Softmax(Module):
    """exp(x) / sum(exp(x)) along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Value:
        return ops.softmax(x, axis=self.dim)


class LogSoftmax(Module):
    """The logarithm of `Softmax`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Value:
        return ops.log_softmax(x, axis=self.dim)

"""Activation functions and dropout, with PyTorch's arguments. `inplace=True` gives a new tensor too."""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import ops
from ..support.randomness import rand
from ..value import Value, as_value
from .checks import floats, mistake, require_probability, require_result_is_used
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


def _operand(x: Any, inplace: bool, calls_up: int = 1) -> Any:
    if inplace:
        require_result_is_used(calls_up + 1)
    return x


def relu(x: Any, inplace: bool = False) -> Value:
    """max(x, 0)"""
    return ops.relu(_operand(x, inplace))


def leaky_relu(x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Value:
    """x where it is positive, and negative_slope * x elsewhere."""
    return ops.leaky_relu(_operand(x, inplace), negative_slope=negative_slope)


def silu(x: Any, inplace: bool = False) -> Value:
    """x sigmoid(x), also called swish."""
    value = as_value(_operand(x, inplace))
    return value * ops.sigmoid(value)


def elu(x: Any, alpha: float = 1.0, inplace: bool = False) -> Value:
    """x where it is positive, and alpha (exp(x) - 1) elsewhere."""
    value = floats(as_value(_operand(x, inplace)))
    positive = value > 0
    return ops.where(positive, value, alpha * ops.expm1(ops.where(positive, 0, value)))  # no overflow


def _axis(axis: Any, dim: int | None) -> Any:
    if dim is not None and axis != -1:
        raise mistake("axis and dim mean the same: give one of them", TypeError)
    return axis if dim is None else dim


def softmax(x: Any, axis: Any = -1, *, dim: int | None = None) -> Value:
    """exp(x) / sum(exp(x)). `dim` is PyTorch's name for the axis."""
    return ops.softmax(x, axis=_axis(axis, dim))


def log_softmax(x: Any, axis: Any = -1, *, dim: int | None = None) -> Value:
    """x - log(sum(exp(x))). `dim` is PyTorch's name for the axis."""
    return ops.log_softmax(x, axis=_axis(axis, dim))


def dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Value:
    """In training, zero each entry with probability p and scale the rest by 1 / (1 - p)."""
    value = as_value(_operand(x, inplace))
    require_probability(p)
    if not training or p == 0:
        return value
    kept = rand(*value.shape, device=value.device) >= p
    return ops.where(kept, value * (1 / (1 - p) if p < 1 else 0.0), 0)


class _TakesInplace(Module):
    inplace = False

    def __init__(self, inplace: bool = False) -> None:
        if inplace:
            self.inplace = inplace

    def _operand(self, x: Any) -> Any:
        return _operand(x, self.inplace, calls_up=3)  # this method, `forward` and `__call__`


class Dropout(_TakesInplace):
    """In training mode, sets each entry to 0 with probability p, and divides the others by 1 - p."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__(inplace)
        require_probability(p)
        self.p = p

    def forward(self, x: Any) -> Value:
        return dropout(self._operand(x), self.p, self.training)


class Identity(Module):
    """Passes its input on. It ignores its arguments, so that it can stand in for any layer."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    def forward(self, x: Any) -> Value:
        return as_value(x)


class ReLU(_TakesInplace):
    """max(x, 0)"""

    def forward(self, x: Any) -> Value:
        return ops.relu(self._operand(x))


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


class LeakyReLU(_TakesInplace):
    """x where it is positive, and negative_slope * x elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Value:
        return ops.leaky_relu(self._operand(x), negative_slope=self.negative_slope)


class SiLU(_TakesInplace):
    """x sigmoid(x)"""

    def forward(self, x: Any) -> Value:
        return silu(self._operand(x))


class ELU(_TakesInplace):
    """x where it is positive, and alpha (exp(x) - 1) elsewhere."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__(inplace)
        self.alpha = alpha

    def forward(self, x: Any) -> Value:
        return elu(self._operand(x), self.alpha)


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
    """x - log(sum(exp(x))) along the axis `dim`."""

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, x: Any) -> Value:
        return ops.log_softmax(x, axis=self.dim)

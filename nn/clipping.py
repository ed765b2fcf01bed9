"""Limiting the size of gradients, between `backward()` and the optimizer's step."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from .. import ops
from ..value import Value
from .checks import require


def _gradients(params: Value | Iterable[Value]) -> dict[Value, Value]:
    return {p: g for p in ([params] if isinstance(params, Value) else params) if (g := p.grad) is not None}


def clip_grad_norm(params: Value | Iterable[Value], max_norm: float | Value) -> Value:
    """Scale all gradients by one factor so that their joint length is at most `max_norm`. Returns the old length."""
    require(isinstance(max_norm, Value) or max_norm > 0, f"max_norm must be above 0, not {max_norm}")
    gradients = _gradients(params)
    if not gradients:
        return Value(0.0)
    norm = ops.sqrt(reduce(ops.add, [(g * g).sum() for g in gradients.values()]))
    factor = ops.minimum(max_norm / (norm + 1e-6), 1)
    for parameter, g in gradients.items():
        parameter.grad = g * factor
    return norm


def clip_grad_value(params: Value | Iterable[Value], clip_value: float) -> None:
    """Limit every entry of every gradient to +-clip_value."""
    require(clip_value > 0, f"clip_value must be above 0, not {clip_value}")
    for parameter, g in _gradients(params).items():
        parameter.grad = ops.clip(g, -clip_value, clip_value)

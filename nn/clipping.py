"""Gradient clipping, between `backward()` and the optimizer's step."""

from collections.abc import Iterable
from functools import reduce

from .. import ops
from ..value import Value
from .checks import mistake, require_parameters


def _gradients(params: Value | Iterable[Value]) -> dict[Value, Value]:
    require_parameters(params, "clipping")
    return {p: g for p in ([params] if isinstance(params, Value) else params) if (g := p.grad) is not None}


def _require_limit(name: str, limit: float | Value) -> None:
    if not (isinstance(limit, Value) or limit > 0):
        raise mistake(f"{name} must be above 0, not {limit}")


def clip_grad_norm(params: Value | Iterable[Value], max_norm: float | Value) -> Value:
    """Scale all gradients alike, to a total L2 norm of at most `max_norm`. Returns the norm before."""
    _require_limit("max_norm", max_norm)
    gradients = _gradients(params)
    if not gradients:
        return Value(0.0)
    norm = ops.sqrt(reduce(ops.add, [(g * g).sum() for g in gradients.values()]))
    factor = ops.minimum(max_norm / (norm + 1e-6), 1)
    for parameter, g in gradients.items():
        parameter.grad = g * factor
    return norm


def clip_grad_value(params: Value | Iterable[Value], clip_value: float | Value) -> None:
    """Limit every entry of every gradient to +-clip_value."""
    _require_limit("clip_value", clip_value)
    for parameter, g in _gradients(params).items():
        parameter.grad = ops.clip(g, -clip_value, clip_value)

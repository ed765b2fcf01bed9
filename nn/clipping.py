"""Gradient clipping, between `backward()` and the optimizer's step."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from .. import ops
from ..value import Value
from .checks import is_unclaimed, mistake, require_parameters, warn, widened


def _gradients(params: Value | Iterable[Value]) -> dict[Value, Value]:
    require_parameters(params, "clipping")
    params = [params] if isinstance(params, Value) else list(params)
    gradients = {p: g for p in params if (g := p.grad) is not None}
    if not gradients and any(map(is_unclaimed, params)):
        warn("nothing is clipped: these tensors have no .grad. Give the parameters, not their .data or .grad")
    return gradients


def _require_limit(name: str, limit: float | Value) -> None:
    if not (isinstance(limit, Value) or limit > 0):
        raise mistake(f"{name} must be above 0, not {limit}")


def _norm(gradients: list[Value]) -> Value:
    """In float64, which holds the square of any float32. Numbers in float64 are first scaled to at most 1."""
    scale: Value | float = 1.0
    if any(g.dtype == np.float64 for g in gradients):
        maxima = [abs(g).max().astype(np.float64) for g in gradients if g.size]
        scale = ops.clip(reduce(ops.maximum, maxima, Value(0.0)), 1e-300, 1e300)
        gradients = [g.astype(np.float64) / scale for g in gradients]
    return scale * ops.sqrt(reduce(ops.add, [ops.square(g.astype(np.float64)).sum() for g in gradients]))


def clip_grad_norm(params: Value | Iterable[Value], max_norm: float | Value) -> Value:
    """Scale all gradients alike, to a total L2 norm of at most `max_norm`. Returns the norm before."""
    _require_limit("max_norm", max_norm)
    gradients = _gradients(params)
    if not gradients:
        return Value(0.0)
    norm = _norm(list(gradients.values()))
    eps = ops.minimum(1e-6, 1e-4 * max_norm)  # PyTorch's 1e-6, unless that would swamp the limit
    factor = ops.minimum(max_norm / (norm + eps), 1)
    for parameter, g in gradients.items():
        parameter.grad = widened(g) * factor
    return norm


def clip_grad_value(params: Value | Iterable[Value], clip_value: float | Value) -> None:
    """Limit every entry of every gradient to +-clip_value."""
    _require_limit("clip_value", clip_value)
    for parameter, g in _gradients(params).items():
        parameter.grad = ops.clip(g, -clip_value, clip_value)

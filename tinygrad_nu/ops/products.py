"""Products that are compositions of `matmul` and `multiply`."""

from __future__ import annotations

from typing import Any

from ..value import Value, as_value
from .core import matmul, multiply


def dot(a: Any, b: Any) -> Value:
    """NumPy's dot: a sum over the last axis of a and the second-to-last of b."""
    left, right = as_value(a), as_value(b)
    if left.ndim == 0 or right.ndim == 0:
        return multiply(a, b)
    if right.ndim <= 2 or left.ndim == 1:
        return matmul(left, right)
    return (left.reshape(*left.shape[:-1], *[1] * (right.ndim - 1), left.shape[-1]) @ right)[..., 0, :]


def outer(a: Any, b: Any) -> Value:
    """Every entry of a times every entry of b, as a matrix."""
    return as_value(a).reshape(-1, 1) * as_value(b).reshape(1, -1)

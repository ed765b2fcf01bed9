"""The primitives for which ONNX has no operator, written with those for which it has one."""

import math
from collections.abc import Callable

import numpy as np

from .. import ops
from ..ops.activations import normal_cdf
from ..ops.axes import along
from ..value import Value


def _log1p(x: Value) -> Value:
    """Kahan's form: the rounding of u cancels in log(u) / (u - 1)."""
    u = 1 + x
    return ops.where(u == 1, x, ops.log(u) * ops.where(u == np.inf, 1, x / (u - 1)))


def _expm1(x: Value) -> Value:
    u = ops.exp(x)
    return ops.where(u == 1, x, (u - 1) * ops.where(abs(x) < 1, x / ops.log(u), 1))


def _hypot(a: Value, b: Value) -> Value:
    large, small = ops.maximum(abs(a), abs(b)), ops.minimum(abs(a), abs(b))
    return large * ops.sqrt(1 + ops.square(ops.where(small == large, 1, small / large)))


def _arctan2(y: Value, x: Value) -> Value:
    """1 / x tells -0.0 from 0.0."""
    slope = ops.where(y == 0, 0, ops.where(abs(y) == abs(x), 1, abs(y / x)))
    angle = ops.arctan(slope)
    angle = ops.where((x < 0) | (1 / x < 0), math.pi - angle, angle)
    return angle * ops.where((y < 0) | (1 / y < 0), -1, ops.ones_like(angle))


def _cumprod(x: Value, *, axis: int) -> Value:
    """Each round doubles the number of factors in every entry."""
    for done in (2**n for n in range((x.shape[axis] - 1).bit_length())):
        later = x[along(axis, slice(done, None))] * x[along(axis, slice(-done))]
        x = ops.concatenate([x[along(axis, slice(done))], later], axis)
    return x


_FORMULAS: dict[str, Callable[..., Value]] = {
    "square": lambda x: x * x,
    "trunc": lambda x: ops.sign(x) * ops.floor(abs(x)),
    "cbrt": lambda x: ops.sign(x) * abs(x) ** (1 / 3),
    "exp2": lambda x: 2**x,
    "log2": lambda x: ops.log(x) / math.log(2),
    "log10": lambda x: ops.log(x) / math.log(10),
    "log1p": _log1p,
    "expm1": _expm1,
    "erfc": lambda x: 2 * normal_cdf(x * -math.sqrt(2)),
    "hypot": _hypot,
    "arctan2": _arctan2,
    "cumprod": _cumprod,
}


def formula(kind: str | None, dtype: np.dtype[np.generic]) -> Callable[..., Value] | None:
    """The definition of an op whose result has this dtype. Like the op, it computes float16 in float32."""
    if kind not in _FORMULAS:
        return None
    wide = np.float32 if dtype == np.float16 else dtype
    return lambda *xs, **options: _FORMULAS[kind](*(x.astype(wide) for x in xs), **options).astype(dtype)

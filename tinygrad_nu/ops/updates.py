"""The arithmetic of the optimizers' updates."""

from __future__ import annotations

import math

import numpy as np

from ..support.dtypes import Array
from ..value import Value
from .elementary import sqrt
from .fusing import fused

# The formulas, each above the same arithmetic with fewer calls and temporaries. They run for every parameter
# on every step, so they are called as `op.apply(inputs, options)`, which skips matching arguments to names.
# A dense layer's gradient is laid out as the transpose of w, and arithmetic across two layouts is slow. So
# each average starts from g, and only the final subtraction mixes the layouts.


@fused(lambda w, g, lr: w - lr.astype(w.dtype) * g)
def descend(w: Array, g: Array, lr: Array) -> Array:
    return w - float(lr) * g


@fused(lambda t: t + 1)
def count(t: Array) -> Array:
    return t + 1


@fused(lambda m, g, beta: beta * m + (1 - beta) * g)
def average(m: Array, g: Array, *, beta: float) -> Array:
    out = float(1 - beta) * g
    out += float(beta) * m
    return out


@fused(lambda v, g, beta: beta * v + (1 - beta) * (g * g))
def average_square(v: Array, g: Array, *, beta: float) -> Array:
    out = g * g
    out *= float(1 - beta)
    out += float(beta) * v
    return out


def _adam_formula(
    w: Value, m: Value, v: Value, t: Value, lr: Value, *, betas: tuple[float, float], eps: float
) -> Value:
    # lr * (m / c1) / (sqrt(v / c2) + eps), with the corrections c = 1 - beta^t gathered into two scalars
    root = sqrt(1 - betas[1] ** t)
    rate, floor = lr * root / (1 - betas[0] ** t), eps * root
    return w - m / (sqrt(v) + floor.astype(w.dtype)) * rate.astype(w.dtype)


@fused(_adam_formula)
def adam_step(
    w: Array, m: Array, v: Array, t: Array, lr: Array, *, betas: tuple[float, float], eps: float
) -> Array:
    root = math.sqrt(1 - betas[1] ** float(t))
    step = np.sqrt(v)
    step += float(eps * root)
    step = m / step
    step *= float(float(lr) * root / (1 - betas[0] ** float(t)))
    return w - step

"""Tuned forwards of the optimizers' updates, with fewer calls and temporaries.

A dense layer's gradient is laid out as the transpose of w, and arithmetic across two layouts is slow. So each
average starts from g, and only the final subtraction mixes the layouts. On a GPU the scalars stay there,
since `float` would wait for all that has been launched.
"""

import math

import numpy as np

from ...support.devices import device_of
from ...support.dtypes import Array, Result
from ..updates import adam_step, average, average_square, count, descend
from .tuning import tunes


@tunes(descend)
def _(w: Array, g: Array, lr: Array) -> Array:
    return w - (lr.astype(w.dtype) if device_of(lr) == "cuda" else float(lr)) * g


@tunes(count)
def _(t: Array) -> Array:
    return t + 1


@tunes(average)
def _(m: Array, g: Array, *, beta: float) -> Array:
    out = float(1 - beta) * g
    out += float(beta) * m
    return out


@tunes(average_square)
def _(v: Array, g: Array, *, beta: float) -> Array:
    out = g * g
    out *= float(1 - beta)
    out += float(beta) * v
    return out


@tunes(adam_step)
def _(w: Array, m: Array, v: Array, t: Array, lr: Array, *, betas: tuple[float, float], eps: float) -> Array:
    root: Result
    floor: Result
    rate: Result
    if device_of(t) == "cuda":
        root = np.sqrt(1 - betas[1] ** t)
        floor, rate = (eps * root).astype(w.dtype), (lr * root / (1 - betas[0] ** t)).astype(w.dtype)
    else:
        root = math.sqrt(1 - betas[1] ** float(t))
        floor, rate = float(eps * root), float(float(lr) * root / (1 - betas[0] ** float(t)))
    step = np.sqrt(v)
    step += floor
    step = m / step
    step *= rate
    return w - step

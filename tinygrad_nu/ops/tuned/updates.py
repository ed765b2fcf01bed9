"""Tuned forwards of the optimizers' updates, with fewer calls and temporaries.

A dense layer's gradient is laid out as the transpose of w, and arithmetic across two layouts is slow. So each
average starts from g, and only the final subtraction mixes the layouts.
"""

import math

import numpy as np

from ...support.dtypes import Array
from ..updates import adam_step, average, average_square, count, descend
from .tuning import tunes


@tunes(descend)
def _(w: Array, g: Array, lr: Array) -> Array:
    return w - float(lr) * g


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
    root = math.sqrt(1 - betas[1] ** float(t))
    step = np.sqrt(v)
    step += float(eps * root)
    step = m / step
    step *= float(float(lr) * root / (1 - betas[0] ** float(t)))
    return w - step

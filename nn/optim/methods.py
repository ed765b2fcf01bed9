"""SGD, RMSprop, Adam and AdamW, with PyTorch's formulas and defaults."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ... import ops
from ...dtypes import Array
from ...ops.fusing import fused
from ...value import Value
from ..checks import require
from .optimizer import Optimizer, Params


def _with_decay(g: Value, w: Value, settings: dict[str, Any]) -> Value:
    """The gradient with that of an L2 penalty added."""
    return g + settings["weight_decay"] * w if settings["weight_decay"] else g


class SGD(Optimizer):
    """w -= lr * b, where b = momentum * b + g."""

    memory = ("momentum_buffer",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        require(momentum > 0 or not nesterov, "nesterov=True needs a momentum above 0")
        super().__init__(params, lr=lr, momentum=momentum, weight_decay=weight_decay, nesterov=nesterov)

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        g = _with_decay(g, w, settings)
        if momentum := settings["momentum"]:
            b = state["momentum_buffer"]
            b.data = momentum * b + g
            g = g + momentum * b if settings["nesterov"] else b
        w.data = _descend.apply((w, g, settings["lr"]), {})


class RMSprop(Optimizer):
    """w -= lr * g / (sqrt(v) + eps), where v is a moving average of g^2."""

    memory = ("square_avg", "momentum_buffer")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        g, v, b = _with_decay(g, w, settings), state["square_avg"], state["momentum_buffer"]
        v.data = _average_square.apply((v, g), {"beta": settings["alpha"]})
        g = g / (ops.sqrt(v) + settings["eps"])
        if settings["momentum"]:
            b.data = g = settings["momentum"] * b + g
        w.data = _descend.apply((w, g, settings["lr"]), {})


class Adam(Optimizer):
    """w -= lr * m / (sqrt(v) + eps), where m and v are unbiased moving averages of g and g^2."""

    memory = ("step", "exp_avg", "exp_avg_sq")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        self._adapt(w, _with_decay(g, w, settings), state, settings)

    def _adapt(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        t, m, v, betas = state["step"], state["exp_avg"], state["exp_avg_sq"], settings["betas"]
        t.data = _count.apply((t,), {})
        m.data = _average.apply((m, g), {"beta": betas[0]})
        v.data = _average_square.apply((v, g), {"beta": betas[1]})
        w.data = _adam_step.apply((w, m, v, t, settings["lr"]), {"betas": betas, "eps": settings["eps"]})


class AdamW(Adam):
    """Adam whose decay shrinks the weights directly, w *= 1 - lr * weight_decay, and stays out of m and v."""

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)

    def update(self, w: Value, g: Value, state: dict[str, Value], settings: dict[str, Any]) -> None:
        if settings["weight_decay"]:
            w.data = w * (1 - settings["lr"] * settings["weight_decay"])
        self._adapt(w, g, state, settings)


# The formulas, each above the same arithmetic with fewer calls and temporaries. They run for every parameter
# on every step, so they are called as `op.apply(inputs, options)`, which skips matching arguments to names.
# A dense layer's gradient is laid out as the transpose of w, and arithmetic across two layouts is slow. So
# each average starts from g, and only the final subtraction mixes the layouts.


@fused(lambda w, g, lr: w - lr.astype(w.dtype) * g)
def _descend(w: Array, g: Array, lr: Array) -> Array:
    return w - float(lr) * g


@fused(lambda t: t + 1)
def _count(t: Array) -> Array:
    return t + 1


@fused(lambda m, g, beta: beta * m + (1 - beta) * g)
def _average(m: Array, g: Array, *, beta: float) -> Array:
    out = float(1 - beta) * g
    out += float(beta) * m
    return out


@fused(lambda v, g, beta: beta * v + (1 - beta) * (g * g))
def _average_square(v: Array, g: Array, *, beta: float) -> Array:
    out = g * g
    out *= float(1 - beta)
    out += float(beta) * v
    return out


def _adam_formula(
    w: Value, m: Value, v: Value, t: Value, lr: Value, *, betas: tuple[float, float], eps: float
) -> Value:
    # lr * (m / c1) / (sqrt(v / c2) + eps), with the corrections c = 1 - beta^t gathered into two scalars
    root = ops.sqrt(1 - betas[1] ** t)
    rate, floor = lr * root / (1 - betas[0] ** t), eps * root
    return w - m / (ops.sqrt(v) + floor.astype(w.dtype)) * rate.astype(w.dtype)


@fused(_adam_formula)
def _adam_step(
    w: Array, m: Array, v: Array, t: Array, lr: Array, *, betas: tuple[float, float], eps: float
) -> Array:
    root = math.sqrt(1 - betas[1] ** int(t))
    step = np.sqrt(v)
    step += float(eps * root)
    step = m / step
    step *= float(float(lr) * root / (1 - betas[0] ** int(t)))
    return w - step

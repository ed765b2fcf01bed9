"""SGD, RMSprop, Adam and AdamW, with PyTorch's formulas and defaults."""

from typing import Any

from ... import ops
from ...ops import updates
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
        w.data = updates.descend.apply((w, g, settings["lr"]), {})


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
        v.data = updates.average_square.apply((v, g), {"beta": settings["alpha"]})
        g = g / (ops.sqrt(v) + settings["eps"])
        if settings["momentum"]:
            b.data = g = settings["momentum"] * b + g
        w.data = updates.descend.apply((w, g, settings["lr"]), {})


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
        t.data = updates.count.apply((t,), {})
        m.data = updates.average.apply((m, g), {"beta": betas[0]})
        v.data = updates.average_square.apply((v, g), {"beta": betas[1]})
        options = {"betas": betas, "eps": settings["eps"]}
        w.data = updates.adam_step.apply((w, m, v, t, settings["lr"]), options)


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

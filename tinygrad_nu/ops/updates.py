"""The arithmetic of the optimizers. Each is one op, since it runs for every parameter on every step."""

from ..value import Value
from .composition import composite
from .elementary import sqrt


@composite
def descend(w: Value, g: Value, lr: Value) -> Value:
    """A step of gradient descent."""
    return w - lr.astype(w.dtype) * g


@composite
def count(t: Value) -> Value:
    """The next step's number."""
    return t + 1


@composite
def average(m: Value, g: Value, *, beta: float) -> Value:
    """The next exponential moving average of g."""
    return beta * m + (1 - beta) * g


@composite
def average_square(v: Value, g: Value, *, beta: float) -> Value:
    """The next exponential moving average of g^2."""
    return beta * v + (1 - beta) * (g * g)


@composite
def adam_step(
    w: Value, m: Value, v: Value, t: Value, lr: Value, *, betas: tuple[float, float], eps: float
) -> Value:
    """w - lr (m / c1) / (sqrt(v / c2) + eps), with the corrections c = 1 - beta^t in two scalars."""
    root = sqrt(1 - betas[1] ** t)
    rate, floor = lr * root / (1 - betas[0] ** t), eps * root
    return w - m / (sqrt(v) + floor.astype(w.dtype)) * rate.astype(w.dtype)

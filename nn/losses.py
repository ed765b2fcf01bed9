"""Loss functions. `reduction` is "mean", "sum" or "none". Integers and float16 are widened first."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..support.devices import to_host
from ..support.dtypes import Array
from ..value import Value, as_value
from .checks import as_input, cast_like, mistake, require_probability, warn, widened
from .module import Module, as_module


def _reduce(losses: Value, reduction: str, count: Value | None = None) -> Value:
    """`count` is how many of the losses a mean is over, where that is not all."""
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / ops.maximum(count, 1)
    if reduction not in ("sum", "none"):
        raise mistake(f'reduction is "mean", "sum" or "none", not {reduction!r}')
    return losses.sum() if reduction == "sum" else losses


def _pair(prediction: Any, target: Any) -> tuple[Value, Value]:
    """Both in the prediction's dtype. Broadcasting would compare every prediction with every target."""
    prediction, target = as_value(prediction), as_input(target)
    if prediction.dtype.kind != "f" and target.dtype.kind == "f":
        prediction = prediction.astype(target.dtype)
    prediction = widened(prediction)
    target = cast_like(target, prediction)
    if prediction.shape != target.shape:
        raise mistake(f"the prediction {prediction.shape} and the target {target.shape} must have one shape")
    return prediction, target


def _times(weight: Value, x: Value) -> Value:
    """weight * x, where 0 * inf is 0: an outcome that never happens adds nothing to a cross-entropy."""
    return weight * ops.where((weight == 0) & (abs(x) == np.inf), 0, x)


def _warn_of(x: Value, is_wrong: Callable[[Array], Array], reduction: str, message: str) -> None:
    """Under `jit` this sees the traced batch. Unreduced losses are left alone: the caller may mask them."""
    numbers = to_host(x._array)
    if reduction != "none" and (wrong := is_wrong(numbers)).any():
        warn(message.format(f"{numbers[wrong][0]:g}") + '. To mask such entries, pass reduction="none"')


def _check_binary_targets(target: Value, reduction: str) -> None:
    message = "a target of {} is outside [0, 1]. Scale the targets; for labels of -1 and +1, pass (y + 1) / 2"
    _warn_of(target, lambda y: abs(y - 0.5) > 0.501, reduction, message)  # with room for rounding


@as_module
def mse_loss(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """(prediction - target)^2"""
    prediction, target = _pair(prediction, target)
    return _reduce(ops.square(prediction - target), reduction)


@as_module
def cross_entropy(
    logits: Any,
    target: Any,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    """-log softmax(logits)[target], with the classes on the LAST axis of the logits.

    `target` holds class ids (...), or probabilities (..., classes). The mean is over the targets that are
    not `ignore_index`, and is 0 if there are none.
    """
    logits, target = as_value(logits), as_value(target)
    soft = target.dtype.kind == "f" and target.shape == logits.shape
    if not logits.ndim or not (soft or target.shape == logits.shape[:-1]):
        raise mistake(
            f"logits {logits.shape} have their classes last, so the target must be ids {logits.shape[:-1]} "
            f"or float probabilities {logits.shape}, not {target.dtype} {target.shape}"
        )
    require_probability(label_smoothing, "label_smoothing")
    log_p = ops.log_softmax(widened(logits))
    if soft:
        log_likelihood = _times(cast_like(target, log_p), log_p).sum(-1)
    else:
        if target.dtype.kind == "u":  # `ignore_index` may be negative
            target = target.astype(np.int64)
        counted = target != ignore_index
        ids = ops.check_ids(ops.where(counted, target, 0), size=logits.shape[-1], role="class id")
        log_likelihood = ops.take_along_axis(log_p, ids[..., None], axis=-1).squeeze(-1)
    if label_smoothing == 1:
        log_likelihood = log_p.mean(-1)
    elif label_smoothing:
        log_likelihood = (1 - label_smoothing) * log_likelihood + label_smoothing * log_p.mean(-1)
    if soft:
        return _reduce(-log_likelihood, reduction)
    return _reduce(ops.where(counted, -log_likelihood, 0), reduction, counted.sum())


@as_module
def binary_cross_entropy(probability: Any, target: Any, reduction: str = "mean") -> Value:
    """-(y log p + (1 - y) log(1 - p)), with each logarithm at least -100. Prefer the version with logits."""
    probability = as_value(probability)
    p, y = _pair(probability, target)
    message = "a probability of {} is outside [0, 1]. For logits, use binary_cross_entropy_with_logits"
    _warn_of(p, lambda p: (p < 0) | (p > 1), reduction, message)
    _check_binary_targets(y, reduction)
    limits = _LOG_LIMITS.get(probability.dtype.name, (math.exp(-100), 1e12))
    return _reduce(-(y * _bounded_log(p, *limits) + (1 - y) * _bounded_log(1 - p, *limits)), reduction)


_LOG_LIMITS = {"float16": (1e-4, 1e4), "float32": (1e-30, 1e12)}  # `tiny` and `slope`, by dtype


def _bounded_log(p: Value, tiny: float, slope: float) -> Value:
    """max(log p, -100). Below `tiny` its derivative is `slope`, which is finite and has the right sign."""
    fixed, small = p.detach(), p < tiny
    bounded = ops.where(fixed == 0, -100, ops.maximum(ops.log(ops.where(fixed == 0, 1, fixed)), -100))
    return ops.where(small, bounded + slope * (p - fixed), ops.log(ops.where(small, 1, p)))


@as_module
def binary_cross_entropy_with_logits(logits: Any, target: Any, reduction: str = "mean") -> Value:
    """`binary_cross_entropy` of sigmoid(logits), computed without overflow."""
    z, y = _pair(logits, target)
    _check_binary_targets(y, reduction)
    return _reduce(_times(y, ops.softplus(-z)) + _times(1 - y, ops.softplus(z)), reduction)


@as_module
def hinge_loss(score: Any, target: Any, reduction: str = "mean") -> Value:
    """max(0, 1 - target * score), for targets of -1 and +1."""
    score, target = _pair(score, target)
    message = "a target of {} is neither -1 nor +1. For labels of 0 and 1, pass 2 * y - 1"
    _warn_of(target, lambda y: (y == 0) | (abs(y) > 1.001), reduction, message)
    return _reduce(ops.relu(1 - target * score), reduction)


class _Loss(Module):
    _function: Callable[..., Value]

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction

    def forward(self, prediction: Any, target: Any) -> Value:
        return self._function(prediction, target, self.reduction)


class MSELoss(_Loss):
    """`mse_loss` as a module."""

    _function = staticmethod(mse_loss)


class CrossEntropyLoss(Module):
    """`cross_entropy` as a module."""

    def __init__(
        self, *, ignore_index: int = -100, reduction: str = "mean", label_smoothing: float = 0.0
    ) -> None:
        self.ignore_index, self.reduction, self.label_smoothing = ignore_index, reduction, label_smoothing

    def forward(self, logits: Any, target: Any) -> Value:
        return cross_entropy(
            logits,
            target,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCELoss(_Loss):
    """`binary_cross_entropy` as a module."""

    _function = staticmethod(binary_cross_entropy)


class BCEWithLogitsLoss(_Loss):
    """`binary_cross_entropy_with_logits` as a module."""

    _function = staticmethod(binary_cross_entropy_with_logits)


class HingeLoss(_Loss):
    """`hinge_loss` as a module."""

    _function = staticmethod(hinge_loss)

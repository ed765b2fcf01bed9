"""Loss functions. `reduction` is "mean", "sum" or "none". Integers and float16 are widened first."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from .. import ops
from ..ops.axes import broadcasts_to
from ..support.devices import to_host
from ..support.dtypes import Array
from ..transforms.batching import all_examples
from ..value import Value, as_value
from .checks import as_input, cast_like, mistake, require_probability, warn, widened
from .module import Buffer, Module, as_module


def _reduce(losses: Value, reduction: str, count: Value | None = None) -> Value:
    """`count` is what a mean divides by, where that is not the number of losses."""
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / ops.where(count == 0, 1, count)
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
    if not isinstance(reduction, str):
        raise mistake("the third argument is the reduction: pass weights as weight=", TypeError)
    numbers = to_host(all_examples(x)._array)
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
def l1_loss(prediction: Any, target: Any, reduction: str = "mean") -> Value:
    """|prediction - target|"""
    prediction, target = _pair(prediction, target)
    return _reduce(abs(prediction - target), reduction)


def _huber(error: Value, delta: float) -> Value:
    small = abs(error) < delta
    return ops.where(small, ops.square(ops.where(small, error, 0)) / 2, delta * (abs(error) - delta / 2))


@as_module
def huber_loss(prediction: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Value:
    """e^2 / 2 for an error |e| below delta, and delta (|e| - delta / 2) beyond."""
    if not delta > 0:
        raise mistake(f"delta must be above 0, not {delta}")
    prediction, target = _pair(prediction, target)
    return _reduce(_huber(prediction - target, delta), reduction)


@as_module
def smooth_l1_loss(prediction: Any, target: Any, reduction: str = "mean", beta: float = 1.0) -> Value:
    """`huber_loss` with delta = beta, divided by beta. With beta = 0 it is `l1_loss`."""
    if not beta >= 0:
        raise mistake(f"beta must be 0 or more, not {beta}")
    prediction, target = _pair(prediction, target)
    return _reduce(_huber(prediction - target, beta) / beta if beta else abs(prediction - target), reduction)


@as_module
def kl_div(log_probability: Any, target: Any, reduction: str = "mean", log_target: bool = False) -> Value:
    """target (log target - log_probability). The mean divergence of a batch is reduction="batchmean"."""
    log_q, target = _pair(log_probability, target)
    if log_target:
        p, log_p = ops.exp(target), ops.where(target == -np.inf, 0, target)
    else:
        p, log_p = target, ops.log(ops.where(target == 0, 1, target))
    terms = _times(p, log_p - log_q)
    if reduction == "batchmean":
        return terms.sum() / (len(terms) if terms.ndim else 1)
    return _reduce(terms, reduction)


def _class_weights(weight: Any, log_p: Value) -> Value | None:
    if weight is None:
        return None
    weights = cast_like(weight, log_p)
    if weights.shape != log_p.shape[-1:]:
        raise mistake(f"weight {weights.shape} must be {log_p.shape[-1:]}: one number for each class")
    return weights


def _require_classes_last(role: str, scores: Value, target: Value, alternative: str = "") -> None:
    if not scores.ndim or target.shape != scores.shape[:-1]:
        second = scores.ndim > 2 and target.shape == (len(scores), *scores.shape[2:])
        order = (0, *range(2, scores.ndim), 1)
        raise mistake(
            f"{role} {scores.shape} have their classes last, so the target must be ids {scores.shape[:-1]}"
            f"{alternative}, not {target.dtype} {target.shape}"
            + f". If the classes are on axis 1, pass x.transpose{order}"
            * second
        )


def _smoothed(log_likelihood: Value, log_p: Value, smoothing: float) -> Value:
    if smoothing == 1:
        return log_p.mean(-1)
    return (1 - smoothing) * log_likelihood + smoothing * log_p.mean(-1) if smoothing else log_likelihood


def _loss_of_ids(
    log_p: Value, target: Value, weight: Any, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Value:
    if target.dtype.kind == "u":  # `ignore_index` may be negative
        target = target.astype(np.int64)
    counts = counted = target != ignore_index
    ids = ops.check_ids(ops.where(counted, target, 0), size=log_p.shape[-1], role="class id")
    if (weights := _class_weights(weight, log_p)) is not None:
        log_p, counts = _times(weights, log_p), ops.where(counted, ops.gather(weights, ids), 0)
    log_likelihood = ops.take_along_axis(log_p, ids[..., None], axis=-1).squeeze(-1)
    losses = ops.where(counted, -_smoothed(log_likelihood, log_p, smoothing), 0)
    return _reduce(losses, reduction, counts.sum())


@as_module
def nll_loss(
    log_probability: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Value:
    """-log_probability[target]: `cross_entropy` after its log_softmax. The classes are on the LAST axis."""
    log_p, target = widened(as_value(log_probability)), as_value(target)
    _require_classes_last("log-probabilities", log_p, target)
    return _loss_of_ids(log_p, target, weight, ignore_index, reduction)


@as_module
def cross_entropy(
    logits: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Value:
    """-weight[target] log softmax(logits)[target], with the classes on the LAST axis of the logits.

    `target` holds class ids (...), or probabilities (..., classes). With ids, the mean is over the weights of
    the targets that are not `ignore_index`, and is 0 if there are none.
    """
    logits, target = as_value(logits), as_value(target)
    soft = logits.ndim and target.dtype.kind == "f" and target.shape == logits.shape
    if not soft:
        _require_classes_last("logits", logits, target, f" or float probabilities {logits.shape}")
    require_probability(label_smoothing, "label_smoothing")
    log_p = ops.log_softmax(widened(logits))
    if not soft:
        return _loss_of_ids(log_p, target, weight, ignore_index, reduction, label_smoothing)
    if (weights := _class_weights(weight, log_p)) is not None:
        log_p = _times(weights, log_p)
    log_likelihood = _times(cast_like(target, log_p), log_p).sum(-1)
    return _reduce(-_smoothed(log_likelihood, log_p, label_smoothing), reduction)


def _weighted(losses: Value, weight: Any, name: str = "weight") -> Value:
    if weight is None:
        return losses
    weights = cast_like(weight, losses)
    if not broadcasts_to(weights.shape, losses.shape):
        raise mistake(f"{name} {weights.shape} must broadcast to the target's shape {losses.shape}")
    return _times(weights, losses)


@as_module
def binary_cross_entropy(
    probability: Any, target: Any, reduction: str = "mean", *, weight: Any = None
) -> Value:
    """-(y log p + (1 - y) log(1 - p)), with each logarithm at least -100. Prefer the version with logits."""
    probability = as_value(probability)
    p, y = _pair(probability, target)
    message = "a probability of {} is outside [0, 1]. For logits, use binary_cross_entropy_with_logits"
    _warn_of(p, lambda p: (p < 0) | (p > 1), reduction, message)
    _check_binary_targets(y, reduction)
    limits = _LOG_LIMITS.get(probability.dtype.name, (math.exp(-100), 1e12))
    losses = -(y * _bounded_log(p, *limits) + (1 - y) * _bounded_log(1 - p, *limits))
    return _reduce(_weighted(losses, weight), reduction)


_LOG_LIMITS = {"float16": (1e-4, 1e4), "float32": (1e-30, 1e12)}  # `tiny` and `slope`, by dtype


def _bounded_log(p: Value, tiny: float, slope: float) -> Value:
    """max(log p, -100). Below `tiny` its derivative is `slope`, which is finite and has the right sign."""
    fixed, small = p.detach(), p < tiny
    bounded = ops.where(fixed == 0, -100, ops.maximum(ops.log(ops.where(fixed == 0, 1, fixed)), -100))
    return ops.where(small, bounded + slope * (p - fixed), ops.log(ops.where(small, 1, p)))


@as_module
def binary_cross_entropy_with_logits(
    logits: Any, target: Any, reduction: str = "mean", *, weight: Any = None, pos_weight: Any = None
) -> Value:
    """`binary_cross_entropy` of sigmoid(logits), without overflow. `pos_weight` scales the term y log p."""
    z, y = _pair(logits, target)
    _check_binary_targets(y, reduction)
    positive = _weighted(_times(y, ops.softplus(-z)), pos_weight, "pos_weight")
    return _reduce(_weighted(positive + _times(1 - y, ops.softplus(z)), weight), reduction)


@as_module
def hinge_loss(score: Any, target: Any, reduction: str = "mean") -> Value:
    """max(0, 1 - target * score), for targets of -1 and +1."""
    score, target = _pair(score, target)
    message = "a target of {} is neither -1 nor +1. For labels of 0 and 1, pass 2 * y - 1"
    _warn_of(target, lambda y: (y == 0) | (abs(y) > 1.001), reduction, message)
    return _reduce(ops.relu(1 - target * score), reduction)


class _Loss(Module):
    """Calls `_function` with its `reduction`, and with the attributes that `_options` names."""

    _function: Callable[..., Value]
    _options: ClassVar[tuple[str, ...]] = ()

    def __init__(self, *, reduction: str = "mean") -> None:
        self.reduction = reduction

    def forward(self, prediction: Any, target: Any) -> Value:
        options = {name: getattr(self, name) for name in self._options}
        return self._function(prediction, target, reduction=self.reduction, **options)


def _buffer(weight: Any) -> Buffer | None:
    return None if weight is None else Buffer(weight)


class MSELoss(_Loss):
    """(prediction - target)^2: `mse_loss` as a module."""

    _function = staticmethod(mse_loss)


class L1Loss(_Loss):
    """|prediction - target|: `l1_loss` as a module."""

    _function = staticmethod(l1_loss)


class HuberLoss(_Loss):
    """d^2 / 2 for an error |d| <= delta, and delta (|d| - delta / 2) beyond: `huber_loss` as a module."""

    _function, _options = staticmethod(huber_loss), ("delta",)

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self.reduction, self.delta = reduction, delta


class SmoothL1Loss(_Loss):
    """d^2 / (2 beta) for an error |d| < beta, and |d| - beta / 2 beyond: `smooth_l1_loss` as a module."""

    _function, _options = staticmethod(smooth_l1_loss), ("beta",)

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self.reduction, self.beta = reduction, beta


class KLDivLoss(_Loss):
    """target (log target - log_probability): `kl_div` as a module."""

    _function, _options = staticmethod(kl_div), ("log_target",)

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self.reduction, self.log_target = reduction, log_target


class NLLLoss(_Loss):
    """-log_probability[target], for log-probabilities (..., classes): `nll_loss` as a module."""

    _function, _options = staticmethod(nll_loss), ("weight", "ignore_index")

    def __init__(self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean") -> None:
        self.weight, self.ignore_index, self.reduction = _buffer(weight), ignore_index, reduction


class CrossEntropyLoss(Module):
    """-log softmax(logits)[target], for logits (..., classes): `cross_entropy` as a module."""

    weight: Buffer | None = None

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self.weight = _buffer(weight)
        self.ignore_index, self.reduction, self.label_smoothing = ignore_index, reduction, label_smoothing

    def forward(self, logits: Any, target: Any) -> Value:
        return cross_entropy(
            logits,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class BCELoss(_Loss):
    """-target log p - (1 - target) log(1 - p): `binary_cross_entropy` as a module."""

    _function, _options = staticmethod(binary_cross_entropy), ("weight",)
    weight: Buffer | None = None

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        self.weight, self.reduction = _buffer(weight), reduction


class BCEWithLogitsLoss(_Loss):
    """`BCELoss` of p = sigmoid(logit): `binary_cross_entropy_with_logits` as a module."""

    _function, _options = staticmethod(binary_cross_entropy_with_logits), ("weight", "pos_weight")
    weight: Buffer | None = None
    pos_weight: Buffer | None = None

    def __init__(self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None) -> None:
        self.weight, self.pos_weight, self.reduction = _buffer(weight), _buffer(pos_weight), reduction


class HingeLoss(_Loss):
    """max(0, 1 - target * score): `hinge_loss` as a module."""

    _function = staticmethod(hinge_loss)

"""A pass that writes the larger ops in terms of a few small ones, so that a back end need know only those."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable

import numpy as np

from .. import ops
from ..ops.activations import CUBIC, SLOPE, normal_cdf, tail_polynomial
from ..ops.axes import Axes, count
from ..ops.reductions import degrees_of_freedom
from ..support.modes import setting
from ..value import Value
from .program import Program, Step, Tensor
from .tracer import Recorder


def _peak(x: Value, axis: Axes) -> Value:
    peak = ops.max(x, axis=axis, keepdims=True)
    return ops.where(ops.abs(peak) == np.inf, 0, peak)


def _total(weights: Value, axis: Axes) -> Value:
    return ops.maximum(ops.sum(weights, axis=axis, keepdims=True), 1)


def _logsumexp(x: Value, axis: Axes, keepdims: bool) -> Value:
    peak = _peak(x, axis)
    out = peak + ops.log(ops.sum(ops.exp(x - peak), axis=axis, keepdims=True))
    return out if keepdims else out.squeeze(axis)


def _softmax(x: Value, axis: Axes) -> Value:
    weights = ops.exp(x - _peak(x, axis))
    return weights * (1 / _total(weights, axis))


def _log_softmax(x: Value, axis: Axes) -> Value:
    shifted = x - _peak(x, axis)
    return shifted - ops.log(_total(ops.exp(shifted), axis))


def _layernorm(x: Value, weight: Value, bias: Value, eps: float) -> Value:
    # These are also the first steps of the backward formula, which can therefore share them.
    centred = x - ops.mean(x, axis=-1, keepdims=True)
    scale = 1 / ops.sqrt(ops.mean(centred * centred, axis=-1, keepdims=True) + eps)
    return centred * scale * weight + bias


def _var(x: Value, axis: Axes, ddof: int, keepdims: bool) -> Value:
    centred = x - ops.mean(x, axis=axis, keepdims=True)
    return ops.sum(centred * centred, axis=axis, keepdims=keepdims) / degrees_of_freedom(x.shape, axis, ddof)


def _normal_cdf(x: Value) -> Value:
    u = 8 / (4 + ops.abs(x)) - 1
    factor: float | Value
    factor, *others = tail_polynomial(x.dtype.itemsize)
    for coefficient in others:
        factor = factor * u + coefficient
    tail = ops.exp(x * x * -0.5) * factor
    return ops.where(x < 0, tail, 1 - tail)


def _gelu(x: Value, approximate: str) -> Value:
    if approximate == "none":
        return x * normal_cdf(x)
    return 0.5 * x * (1 + ops.tanh(SLOPE * (x + CUBIC * x * x * x)))


def _sigmoid(x: Value) -> Value:
    small = ops.exp(-ops.abs(x))
    return ops.where(x < 0, small, 1) / (1 + small)


def _first(x: Value, best: Value, axis: int | None, keepdims: bool) -> Value:
    """The position of the first entry that equals `best`, or of the first NaN."""
    line = x.shape if axis is None else (x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim))
    size = math.prod(line)
    positions = np.arange(size, dtype=np.int32).reshape(line)
    found = ops.where((x == best) | (x != x), positions, size - 1)
    return ops.min(found, axis=axis, keepdims=keepdims).astype(np.int64)


_FORMULAS: dict[str | None, Callable[..., Value]] = {
    "relu": lambda x: ops.maximum(x, 0),
    "leaky_relu": lambda x, negative_slope: ops.where(x > 0, x, x * float(negative_slope)),
    "sigmoid": _sigmoid,
    "softplus": lambda x: ops.maximum(x, 0) + ops.log1p(ops.exp(-ops.abs(x))),
    "normal_cdf": _normal_cdf,
    "gelu": _gelu,
    "square": lambda x: x * x,
    "clip": lambda x, low, high: ops.minimum(ops.maximum(x, low), high),
    "mean": lambda x, axis, keepdims: ops.sum(x, axis=axis, keepdims=keepdims) / count(x.shape, axis),
    "var": _var,
    "std": lambda x, **options: ops.sqrt(_var(x, **options)),
    "argmax": lambda x, axis, keepdims: _first(x, ops.max(x, axis=axis, keepdims=True), axis, keepdims),
    "argmin": lambda x, axis, keepdims: _first(x, ops.min(x, axis=axis, keepdims=True), axis, keepdims),
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "masked_softmax": lambda x, mask, axis: ops.where(mask, _softmax(ops.where(mask, x, -np.inf), axis), 0),
    "log_softmax": _log_softmax,
    "layernorm": _layernorm,
}


def decompose(program: Program) -> Program:
    """Replace each step that has a formula, here or as a fused op's composition, by that formula's steps."""
    known: dict[Hashable, Program] = {}
    replacements: dict[Tensor, Tensor] = {}
    steps: list[Step] = []

    def expand(step: Step) -> Tensor:
        formula = _formula_of(step)
        if formula is None:
            steps.append(step)
            return step.output
        key = step.op, tuple(x.type for x in step.inputs), repr(step.options)
        body = known[key] = known.get(key) or _trace(formula, step)
        if body.outputs[0].type != step.output.type:  # an odd mixture of dtypes, which NumPy can keep
            steps.append(step)
            return step.output
        local = dict(zip(body.inputs, step.inputs))
        for part in body.steps:
            output = Tensor(part.output.shape, part.output.dtype)
            local[part.output] = expand(part.reading(local)._replace(output=output, place=step.place))
        return local.get(body.outputs[0], body.outputs[0])

    for step in program.steps:
        replacements[step.output] = expand(step.reading(replacements))
    return program.rewritten(steps, replacements)


def _formula_of(step: Step) -> Callable[..., Value] | None:
    if step.kind is None or not step.inputs or any(0 in x.shape for x in step.inputs):
        return None
    x = step.inputs[0]
    suited = x.dtype.kind == "f" and (x.shape or "axis" not in step.options)  # a 0-d tensor has no axis
    return step.op.composition or (_FORMULAS.get(step.kind) if suited else None)


def _trace(formula: Callable[..., Value], step: Step) -> Program:
    recorder = Recorder()
    operands = [Value._wrap(np.zeros(x.shape, x.dtype)) for x in step.inputs]
    inputs = [recorder.tensor(x) for x in operands]
    with setting(observers=(recorder,), origin=None), np.errstate(all="ignore"):
        output = recorder.tensor(formula(*operands, **step.options))
    for leaf in recorder.leaves[len(inputs) :]:
        leaf.tensor.constant = leaf.array
    return Program(inputs, recorder.steps, [output])

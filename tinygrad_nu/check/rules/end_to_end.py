"""Gradients that go wrong between the rules: lost where the graph was cut, or NaN behind a `where`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backward import gradients
from ...support.dtypes import Array
from ...value import Value
from ..edges import widened
from ..finite_differences import measure, nearby, random_nonzero
from .float64_trace import Cut, Run, holding

_STEPS = (1e-5, 1e-7)  # the second passes between the kinks of a large model


def harmful_cuts(f: Callable[[], Any], leaves: Sequence[Value], rng: np.random.Generator) -> list[Cut]:
    """The cuts of the last value through which a gradient is lost. Detaching a maximum may lose none."""
    with holding({leaf: nearby(widened(leaf._array), rng, 1e-3) for leaf in leaves}):  # away from any kink
        run = Run(f)
        if _is_right(f, run, leaves, rng):
            return []
        numbers = {value: number for number, value in enumerate(run.made)}
        movable = {*numbers, *leaves}
        cut = dict.fromkeys(cut.value for cut in run.cuts if cut.value in movable)
        for value in sorted(cut, key=lambda value: numbers.get(value, -1), reverse=True):
            if not _is_right(f, run, [value], rng, numbers.get(value)):
                return [cut for cut in run.cuts if cut.value is value]
    return []


def has_needless_nan(
    f: Callable[[], Any], run: Run, leaves: Sequence[Value], rng: np.random.Generator
) -> bool:
    """Is the gradient NaN, although the function is smooth?"""
    upstream = random_nonzero(rng, (sum(out.size for out in run.outputs),))
    if not np.isnan(_vjp(run.outputs, leaves, upstream)).any():
        return False
    with holding({leaf: widened(leaf._array) for leaf in leaves}):
        return not _is_right(f, Run(f), leaves, rng)


def _is_right(
    f: Callable[[], Any],
    run: Run,
    values: Sequence[Value],
    rng: np.random.Generator,
    number: int | None = None,
) -> bool:
    """Does the gradient fit f's own finite differences? `values` are leaves, or the result of op `number`."""
    x, size = _flatten(values), sum(out.size for out in run.outputs)

    def outputs(x: Array) -> Array:
        arrays = _split(x, values)
        try:
            with holding(dict(zip(values, arrays)) if number is None else {}):
                again = Run(f, None if number is None else (number, arrays[0]))
                return _flatten(again.outputs).reshape(size)
        except Exception:  # the step left the function's domain
            return np.full(size, np.nan)

    measured = measure(outputs, x, random_nonzero(rng, (2, x.size)) * np.isfinite(x), _STEPS)
    upstream = measured.random_upstream(rng)
    gradient = _vjp(run.outputs, values, upstream)
    return measured.fits(gradient, upstream) if np.isfinite(gradient).all() else not measured.smooth.all()


def _vjp(outputs: Sequence[Value], values: Sequence[Value], upstream: Array) -> Array:
    """The gradients of all the values, in one vector."""
    parts = zip(outputs, _split(upstream, outputs))
    return np.asarray(sum(_flatten(gradients(out, values, part)) for out, part in parts))


def _flatten(values: Sequence[Value]) -> Array:
    return np.concatenate([np.zeros(0), *(widened(value._array).ravel() for value in values)])


def _split(vector: Array, values: Sequence[Value]) -> list[Array]:
    ends = np.cumsum([value.size for value in values])
    return [vector[end - value.size : end].reshape(value.shape) for value, end in zip(values, ends)]

"""Gradients that go wrong between the rules: lost where the graph was cut, or NaN behind a `where`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...backward import gradients
from ...support.dtypes import Array
from ...value import Value
from ..edges import widened
from .finite_differences import Function, measure, nearby, scattered
from .float64_trace import Cut, Run, holding

_STEPS = (1e-5, 1e-7)  # the second passes between the kinks of a large model


class Whole:
    """A function of some leaves, compared from end to end with its own finite differences."""

    def __init__(self, f: Callable[[], Any], leaves: Sequence[Value], rng: np.random.Generator) -> None:
        self.f, self.leaves, self.rng = f, leaves, rng
        self.given = _joined(leaves)

    def harmful_cuts(self) -> list[Cut]:
        """The cuts of the last value through which a gradient is lost. Detaching a maximum may lose none."""
        point = nearby(self.given, self.rng, 1e-3)  # away from any kink
        if self.is_right(point):
            return []
        with holding(self._parts(point)):
            run = Run(self.f)
            numbers = {value: number for number, value in enumerate(run.made)}
            movable = {*numbers, *self.leaves}
            cut = dict.fromkeys(cut.value for cut in run.cuts if cut.value in movable)
            for value in sorted(cut, key=lambda value: numbers.get(value, -1), reverse=True):
                if not self._agrees(run, [value], self._moving(value, numbers.get(value))):
                    return [cut for cut in run.cuts if cut.value is value]
        return []

    def is_right(self, point: Array) -> bool:
        """Is the gradient right when the leaves, end to end, hold `point`?"""

        def outputs(x: Array) -> Array:
            with holding(self._parts(x)):
                return _joined(Run(self.f).outputs)

        with holding(self._parts(point)):
            return self._agrees(Run(self.f), self.leaves, outputs)

    def _moving(self, value: Value, number: int | None) -> Function:
        """The outputs as a function of one leaf, or of the result of one op."""

        def outputs(x: Array) -> Array:
            array = x.reshape(value.shape)
            with holding({value: array} if number is None else {}):
                return _joined(Run(self.f, None if number is None else (number, array)).outputs)

        return outputs

    def _agrees(self, run: Run, values: Sequence[Value], outputs: Function) -> bool:
        x, size = _joined(values), sum(out.size for out in run.outputs)

        def guarded(x: Array) -> Array:
            try:
                return outputs(x).reshape(size)
            except Exception:  # the step left the function's domain
                return np.full(size, np.nan)

        slopes = measure(guarded, x, scattered(self.rng, (2, x.size)) * np.isfinite(x), _STEPS)
        upstream = slopes.random_upstream(self.rng)
        gradient = pull_back(run.outputs, values, upstream)
        return slopes.fits(gradient, upstream) if np.isfinite(gradient).all() else not slopes.smooth.all()

    def _parts(self, point: Array) -> dict[Value, Array]:
        return dict(zip(self.leaves, _split(point, self.leaves)))


def pull_back(outputs: Sequence[Value], values: Sequence[Value], upstream: Array) -> Array:
    """The gradients of all the values, end to end in one vector."""
    total = np.zeros(sum(value.size for value in values))
    for out, part in zip(outputs, _split(upstream, outputs)):
        total += _joined(gradients(out, values, part))
    return total


def _joined(values: Sequence[Value]) -> Array:
    return np.concatenate([np.zeros(0), *(widened(value._array).ravel() for value in values)])


def _split(vector: Array, values: Sequence[Value]) -> list[Array]:
    ends = np.cumsum([value.size for value in values])
    return [vector[end - value.size : end].reshape(value.shape) for value, end in zip(values, ends)]

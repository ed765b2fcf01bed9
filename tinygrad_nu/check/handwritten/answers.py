"""A hand-written gradient and the contributions to it, as evidence for the catalogue of mistakes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...support.dtypes import Array
from ...value import Value
from ..edges import Edge


@dataclass(eq=False)
class Answer:
    """A hand-written gradient for `value`, the right one, and how far apart rounding can put them."""

    value: Value
    given: Array
    expected: Array
    rtol: float
    atol: float
    names: Mapping[Value, str]  # of the graph's tensors

    def __post_init__(self) -> None:
        self.shape, self.is_finite = self.expected.shape, bool(np.isfinite(self.given).all())
        self.is_zero = self.given.shape == self.shape and not self.given.any()
        self.upstreams: list[Array] = []  # those on the way to it, the nearest first

    def is_given(self, gradient: Array) -> bool:
        return self._close(self.given, gradient)

    def is_right(self, gradient: Array) -> bool:
        return self._close(gradient, self.expected)

    def _close(self, a: Array, b: Array) -> bool:
        if a.shape != b.shape or (
            a.size and abs(a.flat[0] - b.flat[0]) > self.atol + self.rtol * abs(b.flat[0])
        ):
            return False  # as most tries are, so it pays to look at one entry first
        return np.allclose(a, b, self.rtol, self.atol, equal_nan=True)

    @cached_property
    def _slack(self) -> float:
        """A thousandth of the error, since whoever makes a large mistake may also leave out an eps."""
        sizes = [self.given, self.expected]
        if self.given.shape == self.shape:
            sizes.append(self.given - self.expected)
        return (
            1e-3 * min(float(np.linalg.norm(x.ravel())) for x in sizes) * (np.count_nonzero(self.given) > 2)
        )

    def is_explained_by(self, gradient: Array) -> bool:
        if gradient.shape != self.given.shape:
            return False
        return bool(np.linalg.norm((gradient - self.given).ravel()) <= self._slack) or self.is_given(gradient)

    def multiple_of(self, gradient: Array) -> float | None:
        """The given gradient over this one, if it is a multiple of it, with too many entries for chance."""
        if gradient.shape != self.given.shape or np.count_nonzero(self.given) < 3:
            return None
        factor = float(np.vdot(self.given, gradient) / np.vdot(gradient * 1.0, gradient))
        return factor if 1e-6 < abs(factor) < 1e6 and self.is_explained_by(factor * gradient) else None

    def suspect(self, parts: list[Array]) -> int | None:
        """Which part of the right gradient does the error clearly vary with? It does with no intact one."""
        terms, spare = np.reshape(parts, (len(parts), self.expected.size)).T, self.expected.size - len(parts)
        if self.given.shape != self.shape or spare < 4 or not (self.is_finite and np.isfinite(terms).all()):
            return None
        error, inverse = (self.given - self.expected).ravel(), np.linalg.pinv(terms)
        noise = np.linalg.norm(error - terms @ (inverse @ error)) / math.sqrt(spare)
        scores = np.nan_to_num(np.abs(inverse @ error) / (noise * np.linalg.norm(inverse, axis=1)))  # t-tests
        return int(scores.argmax()) if np.count_nonzero(scores > 2) == 1 and scores.max() > 3 else None

    @property
    def close(self) -> Array:
        """Which entries are right."""
        return np.asarray(np.isclose(self.given, self.expected, self.rtol, self.atol, equal_nan=True))

    def factor(self) -> float | None:
        """The given gradient over the right one, if it is a multiple of it."""
        factor = self.given.shape == self.shape and self.ratio(self.given, self.expected)
        return factor if factor and self.is_right(self.given / factor) else None

    def ratio(self, part: Array, unit: Array) -> float | None:
        """The multiple of `unit` nearest to `part`. Between single numbers, only a round one counts."""
        significant = np.count_nonzero(np.abs(unit) > 10 * self.atol)
        if not significant or not math.isfinite(ratio := float(np.vdot(part, unit) / np.vdot(unit, unit))):
            return None
        return ratio if significant > 1 or is_round(ratio) else None


@dataclass(eq=False)
class Contribution:
    """What one edge adds to the gradient of the answer's tensor, or of a tensor on the way to that one."""

    answer: Answer
    edge: Edge
    upstream: Array
    siblings: list[Contribution]  # all those to the same gradient, with this one
    effect: Callable[[Array], Array]  # what a change in it does to the answer
    is_direct: bool  # is it to the answer's own tensor?

    def __post_init__(self) -> None:
        self.shape, self.upstreams = self.edge.x.shape, [self.upstream]

    @cached_property
    def gradient(self) -> Array:
        return self.edge.gradient(self.upstream)

    def is_right(self, gradient: Array) -> bool:
        return np.allclose(gradient, self.gradient, 1e-6, 1e-7 * np.abs(self.gradient).max(initial=0))

    def is_given(self, gradient: Array) -> bool:
        """Would the answer follow, were this the contribution? Only its entries count, and not its shape."""
        answer, given = self.answer, self.answer.given
        if given.shape != answer.shape:
            return gradient.size == given.size and answer.is_given(gradient.reshape(given.shape))
        if gradient.size != self.gradient.size or self.is_right(gradient := gradient.reshape(self.shape)):
            return False
        return answer.is_given(answer.expected + self.effect(gradient - self.gradient))

    def is_right_for(self, upstream: Array) -> bool:
        return self.is_given(self.edge.gradient(upstream))

    @property
    def ignores_upstream(self) -> bool:
        return self.is_right_for(np.ones(self.upstream.shape))

    def factor(self) -> float | None:
        if len(self.siblings) == 1:  # it is a whole gradient, and the sum of the contributions before it
            return None
        part = self.effect(self.gradient)
        rest = self.answer.expected - part
        factor = self.answer.ratio(self.answer.given - rest, part)
        return factor if factor and self.answer.is_given(rest + factor * part) else None


def is_round(ratio: float) -> bool:
    """Is it a whole number, or the inverse of one?"""
    size = max(abs(ratio), 1 / abs(ratio)) if ratio else 1
    return size < 1e3 and abs(size - round(size)) < 1e-3

"""One rule of one node, checked against finite differences of the op's own forward."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ...support.dtypes import Array
from ..edges import Edge
from ..finite_differences import RTOL, measure, random_nonzero, steps_for
from ..report import Entry

QUICK_STEP = 1e-5


class RuleCheck:
    """The gradient that a rule gives for a random upstream gradient, and the derivatives to test it by."""

    def __init__(self, edge: Edge, rng: np.random.Generator, careful: bool = True) -> None:
        self.edge, self.rng, self.shape = edge, rng, edge.x.shape
        self._run(np.isfinite(edge.x), careful)
        if self.has_shape and not self.measured.smooth.all() and not self.is_finite:
            self._run(self.checked & np.isfinite(self.given), careful)  # 0 * inf at a singularity is no fault

    def _run(self, checked: Array, careful: bool) -> None:
        edge, self.checked = self.edge, checked  # True at the entries whose gradients are checked
        count, steps = (12, steps_for(edge.x)) if careful else (2, [QUICK_STEP])
        directions = random_nonzero(self.rng, (count, checked.size)) * checked.ravel()
        self.measured = measure(self._unique_outputs, edge.x, directions, steps)
        self.upstream = self.measured.random_upstream(self.rng).reshape(edge.out.shape)
        self.upstreams = [self.upstream]
        self.error: Exception | None = None
        try:
            self.raw = edge.rule(self.upstream, edge.out, *edge.arrays)
        except Exception as error:
            self.error, self.raw = error, np.full(self.shape, np.nan)
        self.given = edge.summed(self.raw)
        self.has_shape = self.error is None and self.given.shape == self.shape
        self.is_finite = self.has_shape and bool(np.isfinite(self.given[checked]).all())

    def _unique_outputs(self, x: Array) -> Array:
        out = self.edge.forward(x)
        return np.where(self.edge.is_unique, out, np.nan) if self.edge.is_unique.ndim else out

    def is_right(self, gradient: Array, upstream: Array | None = None) -> bool:
        """Is this the right gradient, for the check's upstream gradient or for another?"""
        if gradient.shape != self.shape:
            return False
        gradient = np.where(self.checked, gradient, 0)
        upstream = self.upstream if upstream is None else upstream
        return bool(np.isfinite(gradient).all()) and self.measured.fits(gradient, upstream)

    @property
    def passed(self) -> bool:
        return self.is_right(self.given) and self.has_shape

    @property
    def is_precise(self) -> bool:
        """Is the measurement's error small beside the gradient?"""
        return bool(self.measured.noise(self.upstream) <= 1e-4 * np.linalg.norm(self.given.ravel()))

    @property
    def coverage(self) -> float:
        """The fraction of the finite outputs that were smooth, and so were checked."""
        return int(self.measured.smooth.sum()) / max(1, int(np.isfinite(self.edge.out).sum()))

    # The questions that the catalogue of mistakes asks about a rule that failed

    def is_right_for(self, upstream: Array) -> bool:
        return self.is_right(self.given, upstream)

    def is_given(self, gradient: Array) -> bool:
        given, atol = self.given.ravel(), 1e-7 * np.abs(gradient).max(initial=0)
        return gradient.size == given.size and np.allclose(given, gradient.ravel(), atol=atol)

    def factor(self) -> float | None:
        """The given gradient over the right one, if it is a multiple of it."""
        if not self.has_shape or self.ignores_upstream:
            return None
        given = self.measured.directions @ np.where(self.checked, self.given, 0).ravel()
        right = self.measured.jvps @ self.upstream.ravel()
        # A fitted factor needs a more precise measurement than a sign does.
        for factor, margin in [(-1.0, 10), (float(given @ right / (right @ right)), 100)]:
            is_clear = np.abs(right).max() > margin * self.measured.noise(self.upstream)
            if factor and is_clear and self.is_right(self.given / factor):
                return factor
        return None

    @property
    def ignores_upstream(self) -> bool:
        """Does the rule give the same whatever the upstream gradient?"""
        return any(np.nan_to_num(result).any() for result in self._constant_results)

    @property
    def is_zero(self) -> bool:
        return bool(self._constant_results) and not self.ignores_upstream

    @cached_property
    def _constant_results(self) -> list[Array]:
        """The rule's results at several inputs, as a mask may be 0 by chance. Empty if they vary with g."""
        if np.isnan(self.given).all():
            return []
        results = []
        for edge in [self.edge, *(self.edge.redrawn(self.rng) for _ in range(6))]:
            upstreams = random_nonzero(self.rng, (2, *self.upstream.shape)) * edge.is_unique
            with suppress(Exception):
                one, other = map(edge.gradient, upstreams)
                if not np.array_equal(one, other, equal_nan=True):
                    return []
                results.append(one)
                # Softmax's rule comes to 0 for an upstream gradient of ones, but only if its rows sum to 1.
                one, other = (edge.rule(g, edge.out * 2, *edge.arrays) for g in upstreams)
                if np.array_equal(one, other, equal_nan=True):
                    results.append(one)
        return results

    @cached_property
    def columns(self) -> dict[int, Array]:
        """Columns of the Jacobian: all of a small one, and of a large one a sample with the wrong ones."""
        entries = np.flatnonzero(self.checked & self.has_shape)
        most = int(np.clip(1_000_000 // max(1, self.edge.out.size), 8, 512))
        if entries.size > most:
            largest = entries[np.argsort(np.abs(self.given.ravel()[entries]))[-2:]]
            suspects = [self._bisect(self.rng.permutation(entries)) for _ in range(3)]
            entries = np.unique([*self.rng.choice(entries, most), *largest, *suspects])
        return {i: self._jvp(np.eye(1, self.checked.size, i)[0]) for i in entries.tolist()}

    def _jvp(self, direction: Array) -> Array:
        x, step = self.edge.x, QUICK_STEP
        right, left = (self.edge.forward(x + sign * step * direction.reshape(x.shape)) for sign in (1, -1))
        jvp = ((right - left) / (2 * step)).ravel()
        return np.where(self.measured.smooth & np.isfinite(jvp), jvp, 0)

    def _bisect(self, entries: Array) -> int:
        """An entry that is wrong, found by following the half that disagrees more."""

        def gap(part: Array) -> float:
            direction = np.zeros(self.checked.size)
            direction[part] = self.measured.directions[0, part]
            given = self.given.ravel()[part] @ direction[part]
            return float(np.nan_to_num(abs(given - self._jvp(direction) @ self.upstream.ravel()), nan=np.inf))

        while entries.size > 1:
            entries = max(np.array_split(entries, 2), key=gap)
        return int(entries[0])

    @cached_property
    def _sampled(self) -> tuple[Array, Array]:
        """The given gradient and the right one, at the entries whose columns are known. The others are 0."""
        given, expected = np.zeros((2, self.checked.size))
        for i, column in self.columns.items():
            given[i], expected[i] = self.given.flat[i], column @ self.upstream.ravel()
        return given.reshape(self.shape), expected.reshape(self.shape)

    @property
    def expected(self) -> Array | None:
        """The right gradient, unless it is too large to measure entry by entry."""
        return self._sampled[1] if len(self.columns) == self.checked.size else None

    @property
    def close(self) -> Array:
        """Which entries are right, as far as they were measured."""
        given, expected = self._sampled
        return np.asarray(np.isclose(given, expected, RTOL, 1e-7 * np.abs(expected).max(initial=0)))

    def worst(self) -> Entry | None:
        return Entry.worst(*self._sampled) if self.columns else None


def check_rule(edge: Edge, rng: np.random.Generator) -> RuleCheck:
    """The check that decides about a rule. Most pass a quick one. At a kink, a nearby point is tried too."""
    check = RuleCheck(edge, rng, careful=False)
    if not (check.passed and check.coverage > 0.99 and check.is_precise):
        check = RuleCheck(edge, rng)
    if check.passed and check.coverage <= 0.99:
        beside = RuleCheck(edge.moved(rng, 0.1), rng)
        return beside if not beside.passed or beside.coverage > check.coverage else check
    return check

"""One rule of one node, tried against the finite differences of the op's own forward."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ...support.dtypes import Array
from ..edges import Use
from ..report import Entry
from .finite_differences import Slopes, measure, scattered, steps_for

QUICK_STEP = 1e-5


class Trial:
    """A rule's answer for one random upstream gradient, and the slopes that it should agree with."""

    def __init__(self, use: Use, rng: np.random.Generator, careful: bool = True) -> None:
        self.use, self.rng = use, rng
        self.steps = steps_for(use.x) if careful else [QUICK_STEP]
        self.direction_count = 12 if careful else 2
        self._run(np.isfinite(use.x))
        if self.has_shape and not self.slopes.smooth.all() and not np.isfinite(self.claimed).all():
            self._run(self.judged & np.isfinite(self.claimed))  # at a singularity, 0 * inf is nobody's fault

    def _run(self, judged: Array) -> None:
        self.judged = judged  # True at the entries of the input whose gradients are checked
        self.slopes = self.along(scattered(self.rng, (self.direction_count, judged.size)) * judged.ravel())
        self.upstream = self.slopes.random_upstream(self.rng).reshape(self.use.out.shape)
        self.error: Exception | None = None
        try:
            self.result = self.use.rule(self.upstream, self.use.out, *self.use.arrays)
        except Exception as error:
            self.error, self.result = error, np.full(self.use.x.shape, np.nan)
        self.claimed = self.use.summed(self.result)

    def along(self, directions: Array) -> Slopes:
        return measure(self.use.forward, self.use.x, directions, self.steps)

    @property
    def has_shape(self) -> bool:
        return self.error is None and self.claimed.shape == self.use.x.shape

    def fits(self, gradient: Array, upstream: Array | None = None) -> bool:
        """Is this the right gradient, for the trial's upstream gradient or for another?"""
        if gradient.shape != self.use.x.shape:
            return False
        gradient = np.where(self.judged, gradient, 0)
        upstream = self.upstream if upstream is None else upstream
        return bool(np.isfinite(gradient).all()) and self.slopes.fits(gradient, upstream)

    @property
    def passed(self) -> bool:
        return self.has_shape and self.fits(self.claimed)

    @property
    def is_sharp(self) -> bool:
        """Is the measurement's error small beside the gradient?"""
        return bool(self.slopes.noise(self.upstream) <= 1e-4 * np.linalg.norm(self.claimed.ravel()))

    @property
    def coverage(self) -> float:
        """The share of the finite outputs that were smooth, and so were checked."""
        return int(self.slopes.smooth.sum()) / max(1, int(np.isfinite(self.use.out).sum()))

    @cached_property
    def columns(self) -> dict[int, Array]:
        """Columns of the Jacobian: all of a small one, and of a large one a sample with the wrong ones."""
        entries = np.flatnonzero(self.judged)
        most = int(np.clip(1_000_000 // max(1, self.use.out.size), 8, 512))
        if entries.size > most:
            largest = entries[np.argsort(np.abs(self.claimed.ravel()[entries]))[-2:]]
            suspects = [self._bisect(self.rng.permutation(entries)) for _ in range(3)]
            entries = np.unique([*self.rng.choice(entries, most), *largest, *suspects])
        return {i: self._response(np.eye(1, self.judged.size, i)[0]) for i in entries.tolist()}

    def _response(self, direction: Array) -> Array:
        x, step = self.use.x, QUICK_STEP
        right, left = (self.use.forward(x + sign * step * direction.reshape(x.shape)) for sign in (1, -1))
        response = ((right - left) / (2 * step)).ravel()
        return np.where(self.slopes.smooth & np.isfinite(response), response, 0)

    def _bisect(self, entries: Array) -> int:
        """An entry that is wrong, found by following the half that disagrees more."""

        def gap(part: Array) -> float:
            direction = np.zeros(self.judged.size)
            direction[part] = self.slopes.directions[0, part]
            claimed = self.claimed.ravel()[part] @ direction[part]
            return float(
                np.nan_to_num(abs(claimed - self._response(direction) @ self.upstream.ravel()), nan=np.inf)
            )

        while entries.size > 1:
            entries = max(np.array_split(entries, 2), key=gap)
        return int(entries[0])

    def worst(self) -> Entry | None:
        if not self.has_shape or not self.columns:
            return None
        claimed = self.claimed.ravel()
        expected = {i: float(column @ self.upstream.ravel()) for i, column in self.columns.items()}
        i = max(expected, key=lambda i: np.nan_to_num(abs(claimed[i] - expected[i]), nan=np.inf))
        at = tuple(map(int, np.unravel_index(i, self.claimed.shape)))
        return Entry(at, float(claimed[i]), expected[i])


def examine(use: Use, rng: np.random.Generator) -> Trial:
    """The trial that decides about a rule. Most pass a quick one; a kink is looked at from beside it too."""
    trial = Trial(use, rng, careful=False)
    if not (trial.passed and trial.coverage > 0.99 and trial.is_sharp):
        trial = Trial(use, rng)
    if trial.passed and trial.coverage <= 0.99:
        beside = Trial(use.moved(rng, 0.1), rng)
        return beside if not beside.passed or beside.coverage > trial.coverage else trial
    return trial

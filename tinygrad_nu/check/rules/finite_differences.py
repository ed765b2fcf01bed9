"""Finite differences that know their own error, so that neither a kink nor rounding looks like a fault."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...support.dtypes import Array, Shape

Function = Callable[[Array], Array]

ROUNDING = 8 * np.finfo(np.float64).eps
ROUGH = 1e-2  # an output whose slope is less certain than this, relatively, is on a kink
RTOL = 1e-5  # how far a right gradient may be from the measured one, beyond the measurement's own error


class Slopes(NamedTuple):
    """How each of a function's m outputs moves as its n inputs move along k directions."""

    directions: Array  # (k, n)
    responses: Array  # (k, m): the Jacobian times each direction, and 0 for an output that is not smooth
    errors: Array  # (m,): a bound on the error of each output's responses
    smooth: Array  # (m,): False on a kink, a jump, an infinity or a NaN

    def fits(self, gradient: Array, upstream: Array) -> bool:
        """Is `gradient` the product of `upstream` and the Jacobian? Then gradient . d = upstream . Jd."""
        gradient, upstream = gradient.ravel(), upstream.ravel()
        gaps = np.abs(self.directions @ gradient - self.responses @ upstream)
        return bool(np.all(gaps <= self.noise(upstream) + RTOL * np.linalg.norm(gradient)))

    def noise(self, upstream: Array) -> float:
        return float(np.abs(upstream.ravel()) @ np.where(self.smooth, self.errors, 0))

    def random_upstream(self, rng: np.random.Generator) -> Array:
        """0 where an output is not smooth, and small where it is so steep or noisy as to drown the rest."""
        loudness = np.maximum(np.abs(self.responses).max(0) / 100, self.errors / 1e-7).clip(min=1)
        if self.smooth.any():
            loudness /= loudness[self.smooth].min()
        return np.where(self.smooth, scattered(rng, self.smooth.shape) / loudness, 0)


def scattered(rng: np.random.Generator, shape: Shape) -> Array:
    """Random numbers of either sign, none of them near 0."""
    numbers = rng.uniform(-1, 1, shape)
    return np.asarray(numbers + np.copysign(0.5, numbers))


def nearby(x: Array, rng: np.random.Generator, distance: float) -> Array:
    """A point close to x, with the same signs, and no zeros or ties."""
    size = np.maximum(np.abs(x), 0.01) * rng.uniform(0.1, 1, x.shape)
    return np.asarray(x + distance * np.where(x < 0, -size, size))


def steps_for(x: Array) -> list[float]:
    """Step sizes, largest first, among which one should suit any function of x."""
    sizes = np.abs(x[np.isfinite(x) & (x != 0)])
    large, small = sizes.max(initial=1.0), sizes.min(initial=1.0)
    return sorted({1e-2, 1e-4, 1e-6, 1e-8, max(1e-2, 1e-4 * large), min(1e-8, 1e-4 * small)}, reverse=True)


def measure(f: Function, x: Array, directions: Array, steps: Sequence[float]) -> Slopes:
    """The slopes of f at x. Each output takes them from the first step that is accurate enough for it."""
    centre = f(x).ravel()
    best = _measure_once(f, x, centre, directions, steps[0])
    settled = ~np.isfinite(centre)
    for step in steps[1:]:
        settled |= best.smooth & (best.errors <= 1e-7 * np.abs(best.responses).max(0))
        if settled.all():
            break
        new = _measure_once(f, x, centre, directions, step)
        # A tiny step can fall between two floats of the forward's own arithmetic, and see no slope at all.
        better = ~settled & new.smooth & new.responses.any(0) & (~best.smooth | (new.errors < best.errors))
        better &= ~best.smooth | (np.abs(new.responses - best.responses).max(0) <= best.errors + new.errors)
        settled |= best.smooth & ~better
        best = Slopes(directions, *(np.where(better, a, b) for a, b in zip(new[1:], best[1:])))
    return best


def _measure_once(f: Function, x: Array, centre: Array, directions: Array, step: float) -> Slopes:
    responses, wobble = [], np.zeros(centre.size)
    for direction in [*directions, directions.sum(0)]:
        move = step * direction.reshape(x.shape)
        left2, left, right, right2 = (f(x + n * move).ravel() - centre for n in (-2, -1, 1, 2))
        responses.append((8 * (right - left) - (right2 - left2)) / (12 * step))
        # The third and fourth differences all but vanish where f is smooth.
        third, fourth = right2 - left2 - 2 * (right - left), right2 + left2 - 4 * (right + left)
        wobble = np.maximum(wobble, (np.abs(third) + np.abs(fourth)) / step)
    together, apart = responses[-1], np.array(responses[:-1])
    wobble += np.abs(together - apart.sum(0))  # a median of ties is straight along each line, but not linear
    rounding = ROUNDING * np.maximum(np.abs(centre), min(1, np.abs(x[np.isfinite(x)]).max(initial=0))) / step
    smooth = np.isfinite(wobble) & (wobble <= ROUGH * np.abs(apart).max(0) + 4 * rounding)
    return Slopes(directions, np.where(smooth, apart, 0), 2 * wobble + rounding, smooth)

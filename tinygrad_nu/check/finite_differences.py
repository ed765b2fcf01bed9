"""Finite differences that know their own error, so that neither a kink nor rounding looks like a fault."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..support.dtypes import Array, Shape

Function = Callable[[Array], Array]

ROUNDING = 8 * np.finfo(np.float64).eps
ROUGH = 1e-2  # an output whose slope is less certain than this, relatively, is on a kink
RTOL = 1e-5  # how far a right gradient may be from the measured one, beyond the measurement's own error


class Derivatives(NamedTuple):
    """How each of a function's m outputs moves as its n inputs move along k directions."""

    directions: Array  # (k, n)
    jvps: Array  # (k, m): the Jacobian times each direction, and 0 for an output that is not smooth
    errors: Array  # (m,): a bound on the error of each output's derivatives
    smooth: Array  # (m,): False on a kink, a jump, an infinity or a NaN

    def fits(self, gradient: Array, upstream: Array) -> bool:
        """Is `gradient` the product of `upstream` and the Jacobian? Then gradient . d = upstream . Jd."""
        gradient, upstream = gradient.ravel(), upstream.ravel()
        gaps = np.abs(self.directions @ gradient - self.jvps @ upstream)
        return bool(np.all(gaps <= self.noise(upstream) + RTOL * np.linalg.norm(gradient)))

    def noise(self, upstream: Array) -> float:
        return float(np.abs(upstream.ravel()) @ np.where(self.smooth, self.errors, 0))

    def random_upstream(self, rng: np.random.Generator) -> Array:
        """0 where an output is not smooth, and small where it is so steep or noisy as to drown the rest."""
        scale = np.maximum(np.abs(self.jvps).max(0) / 100, self.errors / 1e-7).clip(min=1)
        if self.smooth.any():
            scale /= scale[self.smooth].min()
        return np.where(self.smooth, random_nonzero(rng, self.smooth.shape) / scale, 0)


def random_nonzero(rng: np.random.Generator, shape: Shape) -> Array:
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


def measure(f: Function, x: Array, directions: Array, steps: Sequence[float]) -> Derivatives:
    """The directional derivatives of f at x. Each output uses the first step that is accurate enough."""
    centre = f(x).ravel()
    best = _measure_once(f, x, centre, directions, steps[0])
    settled = ~np.isfinite(centre)
    for step in steps[1:]:
        settled |= best.smooth & (best.errors <= 1e-7 * np.abs(best.jvps).max(0))
        if settled.all():
            break
        new = _measure_once(f, x, centre, directions, step)
        # A tiny step can fall between two floats of the forward's own arithmetic, and see no slope at all.
        better = ~settled & new.smooth & new.jvps.any(0) & (~best.smooth | (new.errors < best.errors))
        better &= ~best.smooth | (np.abs(new.jvps - best.jvps).max(0) <= best.errors + new.errors)
        settled |= best.smooth & ~better
        best = Derivatives(directions, *(np.where(better, a, b) for a, b in zip(new[1:], best[1:])))
    return best


def _measure_once(f: Function, x: Array, centre: Array, directions: Array, step: float) -> Derivatives:
    jvps, roughness = [], np.zeros(centre.size)
    for direction in [*directions, directions.sum(0)]:
        move = step * direction.reshape(x.shape)
        left2, left, right, right2 = (f(x + n * move).ravel() - centre for n in (-2, -1, 1, 2))
        jvps.append((8 * (right - left) - (right2 - left2)) / (12 * step))
        # The third and fourth differences all but vanish where f is smooth.
        third, fourth = right2 - left2 - 2 * (right - left), right2 + left2 - 4 * (right + left)
        roughness = np.maximum(roughness, (np.abs(third) + np.abs(fourth)) / step)
    together, apart = jvps[-1], np.array(jvps[:-1])
    roughness += np.abs(together - apart.sum(0))  # a median of ties is linear along each line, not overall
    rounding = ROUNDING * np.maximum(np.abs(centre), min(1, np.abs(x[np.isfinite(x)]).max(initial=0))) / step
    smooth = np.isfinite(roughness) & (roughness <= ROUGH * np.abs(apart).max(0) + 4 * rounding)
    return Derivatives(directions, np.where(smooth, apart, 0), 2 * roughness + rounding, smooth)

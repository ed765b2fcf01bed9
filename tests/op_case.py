"""A row of the op table: a function, its reference in NumPy, and how to draw its arguments.

A row's arguments are described by a pattern such as "ab b:positive 3:id<a". Each word is one array: a letter
is an axis whose size is drawn anew each time, a digit is a fixed size, "-" is no axes, and after the colon
comes the kind of its entries.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu.value import as_value


@dataclass(frozen=True)
class Case:
    name: str
    function: Callable  # Values in, one Value out
    formula: Callable  # the same in NumPy alone; its first argument is the NumPy module
    pattern: str
    spelled_as_in_numpy: bool = False

    def reference(self, *arrays):
        return np.asarray(self.formula(np, *arrays))

    def arguments(self, rng, dtype=np.float64, sizes=(2, 3, 4)):
        """Arrays in the op's domain. No two floats are close, and none is near the kinks at 0 and 1."""
        words = [word.partition(":") for word in self.pattern.split()]
        drawn = {c: int(c) if c.isdigit() else int(rng.choice(sizes)) for c in sorted(self.pattern)}
        shapes = [tuple(drawn[c] for c in axes.strip("-")) for axes, _, _ in words]
        ends = np.cumsum([math.prod(shape) for shape in shapes])
        spread = (rng.permutation(ends[-1]) + rng.uniform(0.3, 0.7, ends[-1])) / max(ends[-1], 1)
        return [
            _entries(kind, fractions.reshape(shape), drawn, rng, dtype)
            for (_, _, kind), shape, fractions in zip(words, shapes, np.split(spread, ends[:-1]))
        ]

    def __repr__(self):
        return self.name


def _entries(kind, fractions, drawn, rng, dtype):
    shape = fractions.shape
    if kind == "mask":
        return np.asarray(rng.random(shape) < 0.6)
    if kind.startswith(("id<", "index<")):  # an index may count from the end, and an id may not
        size = max(drawn[kind[-1]], 1)
        return np.asarray(rng.integers(0 if kind.startswith("id") else -size, size, shape))
    if kind == "key":
        return np.asarray(rng.integers(2**62, size=shape))
    magnitudes = 0.3 + 1.2 * fractions + 0.2 * (fractions > 0.5)  # in (0.3, 0.9) or (1.1, 1.7)
    signs = rng.choice([-1, 1], shape)
    if kind == "matrix":  # well conditioned, positive definite, and with well separated eigenvalues
        rows, columns = shape[-2:]
        spectrum = np.eye(rows, columns) * np.linspace(0.5, 2, columns)
        return np.asarray(spectrum + signs * magnitudes / (6 * max(rows, columns, 1)), dtype)
    floats = {
        "unit": signs * magnitudes / 2,
        "large": 1 + magnitudes,
        "": signs * magnitudes,
        "positive": magnitudes,
        "divisor": signs * (1 + fractions / 50),  # no quotient by one of these is near a whole number
    }
    return np.asarray(floats[kind], dtype)


def like_numpy(name, pattern, formula):
    """A case that is spelled the same with `tn` as with `np`."""
    return Case(name, lambda *values: formula(tn, *values), formula, pattern, True)


def called(name, pattern, suffix="", **options):
    """A case that calls the function of this name."""
    return like_numpy(name + suffix, pattern, lambda xp, *xs: getattr(xp, name)(*xs, **options))


def through_numpy(name, pattern, formula):
    """A case that calls NumPy or SciPy itself on the Values."""
    return Case(name, lambda *values: as_value(formula(*values)), lambda xp, *xs: formula(*xs), pattern)

"""A float64 backward pass, one node at a time, that knows how much rounding each gradient may hold."""

from collections.abc import Mapping
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ...backward import apply_rule, unbroadcast
from ...support.devices import move
from ...support.dtypes import Array
from ...value import Value
from ..edges import Edge, widened
from ..finite_differences import random_nonzero

_NUDGE = 1e-6


class Gradient(NamedTuple):
    """One node's gradient, computed in three ways."""

    exact: Array  # in float64
    nudged: Array  # with every gradient on the way perturbed, which shows how large the terms are that cancel
    rounded: Value  # in the graph's own dtype

    @classmethod
    def of(cls, node: Value, array: Array, rng: np.random.Generator) -> "Gradient":
        """Numbers that are taken as they are."""
        rounded = Value._wrap(move(array.astype(node.dtype), node.device))
        return cls(array, _nudged(array, rng), rounded)

    @classmethod
    def arriving(
        cls, uses: list[Edge], known: Mapping[Value, "Gradient"], rng: np.random.Generator
    ) -> "Gradient":
        """The sum of what comes back through a node's uses, given the gradients of their results."""
        exact, nudged, rounded = [], [], []
        for edge in uses:
            node, upstream = edge.node, known[edge.node]
            exact.append(edge.gradient(upstream.exact))
            nudged.append(_nudged(edge.gradient(upstream.nudged), rng))
            rounded.append(
                unbroadcast(apply_rule(node, edge.position, upstream.rounded), node, edge.position)
            )
        return cls(np.asarray(sum(exact)), np.asarray(sum(nudged)), reduce(add, rounded))

    def noise(self, epsilon: float) -> float:
        """How far from `exact` a right gradient may be, if it was computed with this machine epsilon."""
        terms = largest(self.nudged - self.exact) / _NUDGE
        # The floor admits finite differences, and float32 arithmetic that is handed in as float64.
        return max(16 * epsilon, 2e-7) * terms + 8 * largest(widened(self.rounded._array) - self.exact)


def _nudged(array: Array, rng: np.random.Generator) -> Array:
    return np.asarray(array * (1 + _NUDGE * random_nonzero(rng, array.shape)))


def largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))

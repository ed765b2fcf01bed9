"""Three ways to the same gradient: autodiff, the derivation by hand, and finite differences."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...backward import gradients
from .cases import Case, all_cases
from .ops import Array

HAND_TOLERANCE = 1e-10  # both are exact, so only rounding separates them
DIFFERENCE_TOLERANCE = 1e-6  # dividing by STEP magnifies the rounding
STEP = 1e-6
PROBES = 12  # entries of each tensor that get a finite difference, as each costs two forward passes


class Row(NamedTuple):
    """One tensor's gradient: its largest entry found each way, and the worst gaps from autodiff."""

    name: str
    autodiff: float
    hand: float
    difference: float
    hand_gap: float  # over every entry
    difference_gap: float  # over the probed entries

    @property
    def agrees(self) -> bool:
        return self.hand_gap <= HAND_TOLERANCE and self.difference_gap <= DIFFERENCE_TOLERANCE


class Comparison(NamedTuple):
    title: str
    forward_gap: float
    rows: list[Row]

    @property
    def agrees(self) -> bool:
        return self.forward_gap <= HAND_TOLERANCE and all(row.agrees for row in self.rows)


def compare_all(seed: int = 0) -> Iterator[Comparison]:
    rng = np.random.default_rng(seed)
    return (compare(case, rng) for case in all_cases(rng))


def compare(case: Case, rng: np.random.Generator) -> Comparison:
    """Differentiate sum(upstream * output). With an upstream of ones, softmax's gradient would be all 0."""
    upstream = rng.standard_normal(case.output.shape) if case.output.ndim else np.ones(())
    arrays = {name: np.array(leaf) for name, leaf in case.leaves.items()}
    by_autodiff = gradients(case.output, list(case.leaves.values()), upstream)
    by_hand = case.backward(upstream, arrays)

    def loss() -> float:
        return float(np.sum(upstream * case.forward(arrays)))

    rows = []
    for name, gradient in zip(arrays, map(np.asarray, by_autodiff)):
        largest = int(np.abs(by_hand[name]).argmax())
        entries = [largest, *rng.permutation(gradient.size)[: PROBES - 1]]
        differences = np.array([_central_difference(loss, arrays[name], entry) for entry in entries])
        shown = gradient.flat[largest], by_hand[name].flat[largest], differences[0]
        gaps = _gap(gradient, by_hand[name]), _gap(gradient.ravel()[entries], differences)
        rows.append(Row(f"{name} {gradient.shape}", *shown, *gaps))
    return Comparison(case.title, _gap(case.output.numpy(), case.forward(arrays)), rows)


def _central_difference(loss: Callable[[], float], array: Array, entry: int) -> float:
    """(loss(x + h) - loss(x - h)) / 2h, for one entry x of an array that `loss` reads."""
    original = array.flat[entry]
    array.flat[entry] = original + STEP
    above = loss()
    array.flat[entry] = original - STEP
    below = loss()
    array.flat[entry] = original
    return (above - below) / (2 * STEP)


def _gap(a: Array, b: Array) -> float:
    return float(np.abs(a - b).max()) if a.shape == b.shape else np.inf

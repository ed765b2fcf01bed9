"""Proves, by interval arithmetic, that some tiles of attention's scores add nothing to any result.

A constant mask is known for each tile. Of the other operands nothing is known, and 0 * NaN is not 0. So the
proof assumes that they are of moderate size, and names those that the compiled code must therefore check.
"""

from __future__ import annotations

import itertools
from collections.abc import Container
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...support.dtypes import Array
from .expressions import Apply, Entry, Expression, Number, entries, parts
from .regions import KEY, ROW, Member
from .views import BOOL, View

# What "moderate" may mean. A mask that adds -inf hides anything finite, but one that adds -1e9 does not.
_LIMITS = (2.0**30, 2.0**20, 2.0**10)

# Each takes its least and greatest values at the ends of its operands' ranges, or at 0.
_EXTREME_AT_THE_ENDS = {
    "add", "subtract", "multiply", "divide", "negative", "square", "abs", "exp", "tanh", "maximum", "minimum",
    "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or", "logical_not",
}  # fmt: skip


class Range(NamedTuple):
    """The least and the greatest value in each tile. NaN stands for any value at all, NaN included."""

    low: Any
    high: Any


_ANY = Range(np.nan, np.nan)
Assumptions = dict[Entry, Range]


def numbers(view: View) -> Array:
    """A constant's entries, without the repeats of its broadcast axes."""
    contents = view.buffer.contents
    assert contents is not None
    shape = [size if stride else 1 for size, stride in zip(view.shape, view.strides)]
    return as_strided(contents.ravel()[view.offset :], shape, [s * contents.itemsize for s in view.strides])


class Tiles(NamedTuple):
    hidden: Array  # (blocks, tiles)
    assumed: Assumptions  # or else none is hidden
    unmasked: Array  # where all of
    masks: list[Entry]  # these constants are True


def survey(
    members: list[Member], scores: Container[object], early: Container[Member], tile: tuple[int, int]
) -> Tiles:
    """Sort the tiles of a group of loops. The results of its `early` members can be checked in time."""
    tiled = [member for member in members if member.loop.shape[KEY] > 1]
    stores = [member.loop.stores[0] for member in tiled]
    operands = dict.fromkeys(
        x for store in stores for x in entries(store.value) if x.view.buffer not in scores
    )
    known = {x: _by_tile(x.view, tile) for x in operands if x.view.buffer.contents is not None}
    operands |= {s.target: None for m, s in zip(tiled, stores) if s.combine == "maximum" and m in early}
    small = [x for x in operands if x not in known and not (x.view.strides[ROW] and x.view.strides[KEY])]
    nested = [part for store in stores for part in parts(store.value)]
    divisors = {x.operands[1] for x in nested if isinstance(x, Apply) and x.function == "divide"}

    def hidden(assumed: Assumptions) -> Array:
        ranges = _Ranges({**known, **assumed})
        result = np.ones([-(-size // step) for size, step in zip(tiled[0].loop.shape[ROW:], tile)], bool)
        for member, (target, value, combine, *_) in zip(tiled, stores):
            low, high = ranges.of(value)
            if target.view.buffer in scores:  # a product sums its terms
                terms = member.loop.shape[-1]
                ranges.scores[target.view.buffer] = _rounded(Range(low * terms, high * terms), target)
            elif combine == "maximum":
                result &= high <= assumed.get(target, Range(-np.inf, np.inf)).low
            else:
                result &= (combine == "add") & (low == 0) & (high == 0)
        return result

    with np.errstate(all="ignore"):
        choices = [
            {x: Range(1 / limit if x in divisors else -limit, limit) for x in small if x.dtype.kind == "f"}
            for limit in _LIMITS
        ]
        found, assumed = max(((hidden(choice), choice) for choice in choices), key=lambda pair: pair[0].sum())
        for x in list(assumed):  # what the proof does not need, nobody has to check
            fewer = {other: limits for other, limits in assumed.items() if other != x}
            if not found.any() or np.array_equal(hidden(fewer), found):
                assumed = fewer
    masks = [x for x in known if x.dtype == BOOL]
    unmasked = reduce(np.logical_and, [known[x].low == 1 for x in masks], ~found)
    return Tiles(found, assumed, unmasked, masks)


def _by_tile(view: View, tile: tuple[int, int]) -> Range:
    def extreme(best: np.ufunc) -> Array:
        array = np.moveaxis(numbers(view), (ROW, KEY), (0, 1))
        array = np.stack([best.reduce(array[top : top + tile[0]]) for top in range(0, len(array), tile[0])])
        array = best.reduce(array.reshape(*array.shape[:2], -1), axis=2)
        return best.reduceat(array, range(0, array.shape[1], tile[1]), axis=1).astype(np.float64)

    return Range(extreme(np.minimum), extreme(np.maximum))


def _rounded(exact: Range, like: Expression) -> Range:
    """With the overflow and underflow of the expression's dtype."""
    if like.dtype == BOOL:
        return Range(np.nan_to_num(exact.low, nan=0.0), np.nan_to_num(exact.high, nan=1.0))
    if like.dtype.kind != "f":
        return _ANY
    return Range(*(np.asarray(end, np.float64).astype(like.dtype).astype(np.float64) for end in exact))


class _Ranges:
    def __init__(self, known: dict[Entry, Range]) -> None:
        self.found: dict[Expression, Range] = {x: _rounded(limits, x) for x, limits in known.items()}
        self.scores: dict[object, Range] = {}

    def of(self, expression: Expression) -> Range:
        if expression not in self.found:
            if isinstance(expression, Number):
                value = float({"True": "1", "False": "0"}.get(expression.text, expression.text))
                exact = Range(value, value)
            elif isinstance(expression, Entry):
                exact = self.scores.get(expression.view.buffer, _ANY)
            else:
                exact = self._applied(expression)
            self.found[expression] = _rounded(exact, expression)
        return self.found[expression]

    def _applied(self, expression: Apply) -> Range:
        function, operands = expression.function, list(map(self.of, expression.operands))
        if function == "where":
            condition, a, b = operands
            either = Range(np.minimum(a.low, b.low), np.maximum(a.high, b.high))
            cases = [condition.low == 1, condition.high == 0]
            return Range(*(np.select(cases, ends[:2], ends[2]) for ends in zip(a, b, either)))
        if function == "cast" and expression.dtype != BOOL:
            return operands[0]
        unknown = reduce(np.logical_or, [np.isnan(end) for operand in operands for end in operand])
        if function == "equal":
            a, b = operands
            return Range(0.0, 1.0 - ((a.high < b.low) | (b.high < a.low)))
        if function == "not_equal" and len(set(expression.operands)) == 1:  # the test for NaN
            return Range(0.0, 1.0 * unknown)
        if function not in _EXTREME_AT_THE_ENDS or (expression.dtype == BOOL and function == "add"):
            return _ANY
        if function == "divide":
            unknown = unknown | ((operands[1].low <= 0) & (operands[1].high >= 0))
        points = [(low, np.minimum(np.maximum(0.0, low), high), high) for low, high in operands]
        values = [getattr(np, function)(*point) for point in itertools.product(*points)]
        return Range(*(np.where(unknown, np.nan, reduce(best, values)) for best in (np.minimum, np.maximum)))

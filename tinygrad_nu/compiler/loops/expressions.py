"""Formulas for one entry of a tensor. Fusing elementwise ops is nothing more than nesting their formulas."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .views import DType, View

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)

# Rough processor cycles for a vector of entries, where that is not about one.
_COSTS = {
    "divide": 10, "sqrt": 15, "exp": 15, "log": 25, "tanh": 35, "uniform": 20,
    "sin": 400, "cos": 400, "power": 400, "expm1": 400, "log1p": 40,
}  # fmt: skip


class Number(NamedTuple):
    text: str  # as Python writes it, which tells 0.0 from -0.0 and makes NaN equal to itself
    dtype: DType


class Entry(NamedTuple):
    """An entry in memory. With an `index`, it lies `index * step` further on, for an index in [0, limit)."""

    view: View
    dtype: DType
    index: Formula | None = None  # type: ignore[assignment]
    step: int = 0
    limit: int = 1

    def span(self) -> tuple[int, int]:
        low, high = self.view.span()
        reach = self.step * (self.limit - 1)
        return low + min(reach, 0), high + max(reach, 0)


class Apply(NamedTuple):
    function: str
    operands: tuple[Formula, ...]
    dtype: DType


Formula = Number | Entry | Apply


def number(value: Any, dtype: DType) -> Number:
    return Number(repr(np.array(value).astype(dtype).item()), dtype)


def cast(formula: Formula, dtype: DType) -> Formula:
    return formula if formula.dtype == dtype else Apply("cast", (formula,), dtype)


def parts(formula: Formula) -> list[Formula]:
    """The formula and all that are nested in it."""
    found = [formula]
    for part in found:  # which grows on the way
        if type(part) is Apply:
            found += part.operands
        elif type(part) is Entry and part.index is not None:
            found.append(part.index)
    return found


def entries(formula: Formula) -> list[Entry]:
    return [part for part in parts(formula) if type(part) is Entry]


def cost(formula: Formula) -> int:
    return sum(_COSTS.get(part.function, 1) for part in parts(formula) if isinstance(part, Apply))


def viewed(formula: Formula, change: Callable[[View], View]) -> Formula:
    """The same formula with each of its views changed."""
    if isinstance(formula, Apply):
        return Apply(formula.function, tuple([viewed(x, change) for x in formula.operands]), formula.dtype)
    return formula if isinstance(formula, Number) else viewed_entry(formula, change)


def viewed_entry(entry: Entry, change: Callable[[View], View]) -> Entry:
    index = None if entry.index is None else viewed(entry.index, change)
    return Entry(change(entry.view), entry.dtype, index, entry.step, entry.limit)

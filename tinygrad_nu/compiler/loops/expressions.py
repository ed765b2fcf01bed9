"""Expressions for one entry of a tensor. To fuse elementwise ops is to nest their expressions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .views import DType, View


class Function(NamedTuple):
    """An elementwise function that the target can compute. The target gives lowering these, by op name."""

    cycles: int  # roughly, for a vector of entries
    floats_only: bool
    polynomial: bool  # it vectorises, so it is quick only on rows that fill a vector


class Number(NamedTuple):
    text: str  # as Python writes it, which tells 0.0 from -0.0 and makes NaN equal to itself
    dtype: DType


class Entry(NamedTuple):
    """An entry in memory. With an `index`, it lies `index * step` further on, for an index in [0, limit)."""

    view: View
    dtype: DType
    index: Expression | None = None  # type: ignore[assignment]
    step: int = 0
    limit: int = 1

    def span(self) -> tuple[int, int]:
        low, high = self.view.span()
        reach = self.step * (self.limit - 1)
        return low + min(reach, 0), high + max(reach, 0)


class Apply(NamedTuple):
    function: str
    operands: tuple[Expression, ...]
    dtype: DType
    cycles: int = 1


Expression = Number | Entry | Apply


def number(value: Any, dtype: DType) -> Number:
    return Number(repr(np.array(value).astype(dtype).item()), dtype)


def identity(combine: str, dtype: DType) -> Number:
    """What a reduction starts from."""
    if combine in ("add", "multiply"):
        return number(combine == "multiply", dtype)
    ends = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return number(((False, True) if dtype.kind == "b" else ends)[combine == "minimum"], dtype)


def cast(expression: Expression, dtype: DType) -> Expression:
    return expression if expression.dtype == dtype else Apply("cast", (expression,), dtype)


def parts(expression: Expression) -> list[Expression]:
    """The expression and all that are nested in it."""
    found = [expression]
    for part in found:  # which grows on the way
        if type(part) is Apply:
            found += part.operands
        elif type(part) is Entry and part.index is not None:
            found.append(part.index)
    return found


def entries(expression: Expression) -> list[Entry]:
    return [part for part in parts(expression) if type(part) is Entry]


def cost(expression: Expression) -> int:
    return sum(part.cycles for part in parts(expression) if isinstance(part, Apply))


def viewed(expression: Expression, change: Callable[[View], View]) -> Expression:
    """The same expression with each of its views changed."""
    if isinstance(expression, Apply):
        operands = tuple([viewed(x, change) for x in expression.operands])
        return Apply(expression.function, operands, expression.dtype, expression.cycles)
    return expression if isinstance(expression, Number) else viewed_entry(expression, change)


def viewed_entry(entry: Entry, change: Callable[[View], View]) -> Entry:
    index = None if entry.index is None else viewed(entry.index, change)
    return Entry(change(entry.view), entry.dtype, index, entry.step, entry.limit)

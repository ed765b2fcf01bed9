"""Noticing that plain Python state has changed since a trace, so that the function must be traced again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Sized
from typing import Any, NamedTuple

import numpy as np

from ...value import Value
from .conditions import Conditions

Container = dict[Any, Any] | list[Any]
Guard = Callable[[], bool | None]  # true for as long as all that a trace took for granted is still so
_PLAIN = (int, float, str, bytes, np.generic, frozenset)


def contents(container: Container) -> Collection[Any]:
    """A live view of what a dict or list holds."""
    return container.values() if isinstance(container, dict) else container


def same(a: Any, b: Any) -> bool:
    """The same object, or equal plain data."""
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and (all(map(operator.is_, a, b)) or all(map(same, a, b)))
    return a is b or (type(a) is type(b) and isinstance(a, _PLAIN) and bool(a == b))


class Variable(NamedTuple):
    """A piece of Python state that a function's code mentions, such as a global or an array's numbers."""

    key: Hashable
    name: str
    read: Callable[[], Any]
    seen: Any
    is_stream: bool = False  # a random generator or iterator: what counts is whether the function advances it
    is_doubtful: bool = False  # the function may well not depend on it
    table: Sized | None = None  # the dict whose keys or contents these are,
    size: int = 0  # and its length

    @property
    def was_filled(self) -> bool:
        """Has it changed as a cache does on first use?"""
        return self.seen is None or (self.table is not None and len(self.table) > self.size)

    @property
    def changed(self) -> bool:
        return not same(self.read(), self.seen)


def guard(
    settings: list[Container], variables: list[Variable], leaves: list[Value], bare: list[Value]
) -> Guard:
    """`bare` are the leaves whose gradient was read, and was `None`."""
    conditions = Conditions()

    def unchanged(expression: str, seen: Any) -> None:
        if not isinstance(seen, (tuple, *_PLAIN)) or isinstance(seen, bool):
            conditions.require(f"{expression} is {{}}", seen)
        elif expression.isidentifier():  # an equal one will do
            conditions.require(f"({expression} is {{0}} or {{1}}({expression}, {{0}}))", seen, same)
        else:
            conditions.require(f"((now := {expression}) is {{0}} or {{1}}(now, {{0}}))", seen, same)

    for container in settings:
        has_odd_keys = isinstance(container, dict) and not all(isinstance(key, str) for key in container)
        for items in (contents(container), container)[: 1 + has_odd_keys]:
            for name, seen in zip(conditions.unpack(items), items):
                unchanged(name, seen)
    for variable in variables:
        if variable.table is not None and isinstance(variable.seen, frozenset):  # keys are slow to list
            is_same = f"(len({{}}) == {variable.size} or not {{}}.changed)"
            conditions.require(is_same, variable.table, variable)
        else:
            unchanged(conditions.expression("{}()", variable.read), variable.seen)
    for leaf in leaves:
        conditions.require("{}.requires_grad is {}", leaf, leaf.requires_grad)
    for leaf in bare:
        conditions.require("{}._grad is None", leaf)
    return conditions.function()

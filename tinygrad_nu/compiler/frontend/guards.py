"""Noticing that plain Python state has changed since a trace, so that the function must be traced again."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from ...value import Value
from .conditions import Conditions

Container = dict[Any, Any] | list[Any]
Guard = Callable[[], bool | None]  # true for as long as all that a trace took for granted is still so


def contents(container: Container) -> Collection[Any]:
    """A live view of what a dict or list holds."""
    return container.values() if isinstance(container, dict) else container


def same(a: Any, b: Any) -> bool:
    """The same object, or equal plain data."""
    if type(a) is tuple and type(b) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str) and a == b)


class Variable(NamedTuple):
    """A global, a closure's variable or an attribute that a function's code mentions."""

    name: str
    read: Callable[[], Any]
    seen: Any

    @property
    def changed(self) -> bool:
        return not same(self.read(), self.seen)


def guard(
    settings: list[Container], variables: list[Variable], leaves: list[Value], bare: list[Value]
) -> Guard:
    """`bare` are the leaves whose gradient was read, and was `None`."""
    conditions = Conditions()

    def unchanged(expression: str, seen: Any) -> None:
        if isinstance(seen, int | float | str | tuple):  # an equal one will do
            conditions.require(f"((now := {expression}) is {{0}} or {{1}}(now, {{0}}))", seen, same)
        else:
            conditions.require(f"{expression} is {{}}", seen)

    for container in settings:
        conditions.require(f"len({{}}) == {len(container)}", container)
        for key, seen in container.items() if isinstance(container, dict) else enumerate(container):
            unchanged(conditions.expression("{}[{}]", container, key), seen)
    for variable in variables:
        unchanged(conditions.expression("{}()", variable.read), variable.seen)
    for leaf in leaves:
        conditions.require("{}.requires_grad is {}", leaf, leaf.requires_grad)
    for leaf in bare:
        conditions.require("{}._grad is None", leaf)
    return conditions.function()

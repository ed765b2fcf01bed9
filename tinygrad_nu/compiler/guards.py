"""Noticing that plain Python state has changed since a trace, so that the function must be traced again."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from itertools import chain
from operator import attrgetter, call, is_
from typing import Any, NamedTuple

from ..value import Value

Container = dict[Any, Any] | list[Any]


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


class Guard:
    """Holds for as long as all that a trace took for granted is still so."""

    def __init__(
        self, settings: list[Container], variables: list[Variable], leaves: list[Value], bare: list[Value]
    ) -> None:
        """`bare` are the leaves whose gradient was read, and was `None`."""
        self._views = [contents(container) for container in settings]
        self._readers = [variable.read for variable in variables]
        self._readers += [partial(getattr, leaf, "_grad") for leaf in bare]
        self._leaves = leaves
        self._seen = self._look()

    def _look(self) -> list[Any]:
        return [*chain(*self._views), *map(call, self._readers), *map(_requires_grad, self._leaves)]

    def holds(self) -> bool:
        now, seen = self._look(), self._seen
        return len(now) == len(seen) and (all(map(is_, now, seen)) or all(map(same, now, seen)))


_requires_grad = attrgetter("requires_grad")

"""Noticing that plain Python state has changed since a trace, so that the function must be traced again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import attrgetter, call, is_
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from ..places import is_library
from ..value import Value

Container = dict[Any, Any] | list[Any]
_SHORT = 256  # the longest list whose items are watched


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


def variables(function: Any, arguments: Iterable[Any]) -> list[Variable]:
    """Follow the names in a function's code: to globals, closures, their attributes and other functions."""
    found: dict[tuple[int, Any], Variable] = {}
    visited: set[tuple[int, frozenset[str]]] = set()

    def note(holder: Any, name: str, read: Callable[[], Any], names: frozenset[str]) -> None:
        visit(found.setdefault((id(holder), name), Variable(name, read, read())).seen, names)

    def visit_entries(space: dict[Any, Any], names: frozenset[str]) -> None:
        for name in sorted(names & space.keys()):
            note(space, name, partial(space.get, name), names)

    def visit(item: Any, names: frozenset[str]) -> None:
        if isinstance(item, FunctionType):
            names = frozenset(_names(item.__code__))
        if (id(item), names) in visited or isinstance(item, Value | ModuleType):
            return
        visited.add((id(item), names))
        if isinstance(item, partial):
            visit(item.func, names)
        elif isinstance(item, MethodType):
            visit(item.__func__, names)
            visit(item.__self__, frozenset(_names(getattr(item.__func__, "__code__", None))))
        elif isinstance(item, FunctionType):
            if item is function or not is_library(item.__globals__.get("__name__", "")):
                if item.__globals__ is home:
                    visit_entries(item.__globals__, names)
                for name, cell in zip(item.__code__.co_freevars, item.__closure__ or ()):
                    with suppress(ValueError):  # the variable has no value yet
                        note(cell, name, partial(getattr, cell, "cell_contents"), names)
        elif isinstance(item, dict):
            visit_entries(item, names)
        elif isinstance(item, list) and len(item) <= _SHORT:
            for index in range(len(item)):
                note(item, f"[{index}]", partial(_item, item, index), names)
        elif isinstance(getattr(item, "__dict__", None), dict):
            visit_entries(vars(item), names)

    home = getattr(getattr(function, "func", function), "__globals__", None)
    visit(function, frozenset())
    for argument in arguments:
        visit(argument, frozenset(_names(getattr(function, "__code__", None))))
    return list(found.values())


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else None


def _names(code: CodeType | None) -> Iterator[str]:
    """The globals, attributes and string keys that some code mentions."""
    for item in (*code.co_names, *code.co_consts) if code else ():
        if isinstance(item, CodeType):
            yield from _names(item)
        elif isinstance(item, str):
            yield item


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

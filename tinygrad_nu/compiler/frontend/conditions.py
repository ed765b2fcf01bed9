"""Checks that run before every compiled call. They are much quicker when written out as one expression."""

from collections.abc import Callable
from typing import Any


class Conditions:
    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._tests: list[str] = []

    def expression(self, template: str, *things: Any) -> str:
        """The template with a name for each thing, so that none of their text becomes code."""
        names = [self._names.setdefault(id(thing), f"c{len(self._names)}") for thing in things]
        self._namespace.update(zip(names, things))
        return template.format(*names)

    def require(self, template: str, *things: Any) -> None:
        self._tests.append(self.expression(template, *things))

    def function(self, parameters: str = "", result: str = "True") -> Callable[..., Any]:
        """It returns `result` if all the conditions hold, and otherwise `None`."""
        code = f"lambda {parameters}: {result} if {' and '.join(self._tests) or True} else None"
        check: Callable[..., Any] = eval(code, self._namespace)
        return check

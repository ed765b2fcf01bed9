"""Checks that run before every compiled call. They are much quicker when written out as one expression."""

from collections.abc import Callable, Collection
from typing import Any


class Conditions:
    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}
        self._tests: list[str] = []
        self._unpacking: list[str] = []

    def expression(self, template: str, *things: Any) -> str:
        """The template with a name for each thing, so that none of their text becomes code."""
        names = [self._names.setdefault(id(thing), f"c{len(self._names)}") for thing in things]
        self._namespace.update(zip(names, things))
        return template.format(*names)

    def unpack(self, items: Collection[Any]) -> list[str]:
        """A name for each of the items, as they are when checked. Their number must not change."""
        names = [f"v{len(self._unpacking)}_{n}" for n in range(len(items))]
        self._unpacking.append(self.expression(f"[{', '.join(names)}] = {{}}", items))
        return names

    def require(self, template: str, *things: Any) -> None:
        self._tests.append(self.expression(template, *things))

    def function(self, parameters: str = "", result: str = "True") -> Callable[..., Any]:
        """It returns `result` if all the conditions hold, and otherwise `None`."""
        verdict = f"return {result} if {' and '.join(self._tests) or True} else None"
        lines = [f"def check({parameters}):", f"try: {'; '.join(self._unpacking) or 'pass'}"]
        exec("\n    ".join([*lines, "except ValueError: return None", verdict]), self._namespace)
        check: Callable[..., Any] = self._namespace.pop("check")
        return check

"""Attribute paths, such as `blocks.1.attention`, for every module call and parameter of a graph."""

from __future__ import annotations

from ..support.provenance import ModuleLike, Scope


class Paths:
    """Gives what `Scope.path` does, from one table per module, so that a deep model costs linear time."""

    def __init__(self) -> None:
        self._tables: dict[int, dict[int, str]] = {}

    def of(self, scope: Scope) -> str:
        """The path from the outermost module, which itself has none."""
        if scope.parent is None:
            return ""
        name = self.name_in(scope.parent.module, scope.module) or type(scope.module).__name__
        return f"{self.of(scope.parent)}.{name}".lstrip(".")

    def name_in(self, module: ModuleLike, part: object) -> str | None:
        """What `module` calls a module or parameter inside it."""
        if id(module) not in self._tables:
            parts = [*module.named_modules(), *module.named_parameters()]
            self._tables[id(module)] = {id(item): name for name, item in parts}
        return self._tables[id(module)].get(id(part))


def is_function(scope: Scope) -> bool:
    """Is this the call of a library function that has a box of its own, such as a loss?"""
    return hasattr(scope.module, "__name__")


def as_name(path: str) -> str:
    """A `Sequential` calls its layers 0, 1 and so on, which would read as numbers in a formula."""
    return f"layer{path}" if path[:1].isdigit() else path

"""Where a node came from: the user's source line, and the module that was being called."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Iterator
from functools import cached_property
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from ..value import Value

# A code object and an instruction in it. That is cheap to note on every op; `Source` does the rest on demand.
Site = tuple[CodeType, int]


def is_library(module: str) -> bool:
    """Is this module ours? The command line's trainers count as users of the library."""
    return module.partition(".")[0] == "tinygrad_nu" and not module.startswith("tinygrad_nu.tools")


class _Verdicts(dict[str, bool]):
    """Remembers `is_library` of each module, since it is asked of a dozen frames for every recorded op."""

    def __missing__(self, module: str) -> bool:
        return self.setdefault(module, is_library(module))


_IS_LIBRARY = _Verdicts({"collections.abc": True})  # its mixin methods only pass our own calls on


def user_site() -> Site:
    """The innermost call that was made from outside the library."""
    frame = sys._getframe(2)
    while _IS_LIBRARY[frame.f_globals.get("__name__", "")] and (caller := frame.f_back):
        frame = caller
    return frame.f_code, frame.f_lasti


class Source(NamedTuple):
    """A line of the user's program. Prints as `model.py:17`."""

    file: str
    line: int

    @classmethod
    def at(cls, site: Site) -> Source:
        code, instruction = site
        lines = (line for start, end, line in code.co_lines() if start <= instruction < end)
        return cls(code.co_filename, next(lines, None) or code.co_firstlineno)

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


class ModuleLike(Protocol):
    """All that the engine knows of `nn.Module`."""

    def named_modules(self) -> Iterator[tuple[str, ModuleLike]]: ...

    def named_parameters(self) -> Iterator[tuple[str, Value]]: ...


class Scope:
    """One call of one module, inside the call `parent`. Names are looked up only when someone asks."""

    def __init__(self, module: ModuleLike, parent: Scope | None) -> None:
        self.module = module
        self.parent = parent

    def chain(self) -> list[Scope]:
        """The calls from the outermost down to this one."""
        return [*self.parent.chain(), self] if self.parent else [self]

    @cached_property
    def path(self) -> str:
        """The attribute path from the outermost module, as in `blocks.1.attention`; empty for that module."""
        if self.parent is None:
            return ""
        names = (name for name, module in self.parent.module.named_modules() if module is self.module)
        return f"{self.parent.path}.{next(names, '') or type(self.module).__name__}".lstrip(".")

    def name_of(self, value: Value) -> str | None:
        """What the nearest enclosing module that owns this parameter calls it."""
        for scope in reversed(self.chain()):
            for name, parameter in scope.module.named_parameters():
                if parameter is value:
                    return name
        return None

    def __str__(self) -> str:
        return self.path or type(self.module).__name__

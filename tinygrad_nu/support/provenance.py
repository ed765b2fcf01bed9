"""Where a node came from: the user's source line, and the module that was being called."""

from __future__ import annotations

import dis
import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from functools import cached_property, lru_cache
from types import CodeType, FrameType
from typing import TYPE_CHECKING, NamedTuple, Protocol

from .modes import state
from .printing import printable

if TYPE_CHECKING:
    from ..value import Value

# A code object and an instruction in it. That is cheap to note on every op; `Source` does the rest on demand.
Site = tuple[CodeType, int]
Origin = tuple["Value", int]  # of a node made by a rule: the forward node, and which input the rule is for


_PACKAGES = re.compile(r"[\\/](site|dist)-packages[\\/]")


def is_library(module: str) -> bool:
    """Is this module ours? The command line's trainers count as users of the library."""
    return module.partition(".")[0] == "tinygrad_nu" and not module.startswith("tinygrad_nu.tools")


@lru_cache(maxsize=1024)
def is_users(module: str, package: str = "") -> bool:
    """Is this module neither ours, Python's nor installed? The `package` is the user's even if installed."""
    if is_library(module) or module in sys.builtin_module_names:
        return False
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = file.startswith(sysconfig.get_path("stdlib")) or _PACKAGES.search(file)
    return module.partition(".")[0] == package or not is_installed


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def callers(skipped: int = 0) -> list[FrameType]:
    """The calls under way, from the one that asks outwards."""
    frames = [sys._getframe(skipped + 1)]
    while frame := frames[-1].f_back:
        frames.append(frame)
    return frames


USER, LIBRARY, LAYER = range(3)  # whose code a frame runs


class _Owners(dict[str, int]):
    """Remembers whose each module is, since that is asked of a dozen frames for every recorded op."""

    def __missing__(self, module: str) -> int:
        is_layer = module.startswith(("tinygrad_nu.nn.", "tinygrad_nu.models."))
        return self.setdefault(module, LAYER if is_layer else LIBRARY if is_library(module) else USER)


_OWNERS = _Owners({"collections.abc": LIBRARY})  # its mixin methods only pass our own calls on


def sites(ours: int = 1) -> tuple[Site, Site | None]:
    """The innermost call that was made from outside the library, and the innermost from one of our layers.

    The last `ours` calls are known to be neither.
    """
    frame, in_layer = sys._getframe(ours + 1), None
    try:
        while (owner := _OWNERS[frame.f_globals["__name__"]]) and (caller := frame.f_back):
            if in_layer is None and owner == LAYER:
                in_layer = frame.f_code, frame.f_lasti
            frame = caller
    except KeyError:  # code that `exec` runs may belong to no module
        pass
    return (frame.f_code, frame.f_lasti), in_layer


def user_site(ours: int = 1) -> Site:
    return sites(ours + 1)[0]


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of some code, and of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from instructions(inner)


class Source(NamedTuple):
    """A line of the user's program. Prints as `model.py:17`, or in a notebook as `cell [3], line 2`."""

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

    @printable
    def __str__(self) -> str:
        cell = _cell_number(self.file)
        return f"cell [{cell}], line {self.line}" if cell else f"{os.path.basename(self.file)}:{self.line}"


def _cell_number(file: str) -> int | None:
    """A notebook gives each cell's code a made-up file name. The user knows the number in `In [3]`."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return getattr(shell.compile, "_filename_map", {}).get(file) if shell else None


class Place(NamedTuple):
    """Prints as `blocks.1.attention (model.py:17)`, or as just the line. It keeps no `Value` alive."""

    module: str
    site: Site
    rule: str  # inside a backward pass, as in "matmul's rule for a"

    @classmethod
    def of(cls, scope: Scope | None, site: Site | None, origin: Origin | None = None) -> Place:
        rule = ""
        if origin and site:
            node, position = origin
            rule = f"{node.op.name}'s rule for {node.op.signature.input_name(position)}"
        return cls(scope.title if scope else "", site or user_site(), rule)

    @classmethod
    def now(cls) -> Place:
        """That of the code that is running; inside a rule, that of its forward op."""
        origin = state.origin
        return cls.of(origin[0].scope, origin[0]._site, origin) if origin else cls.of(state.scope, None)

    def __str__(self) -> str:
        source = Source.at(self.site)
        return (f"{self.module} ({source})" if self.module else str(source)) + (
            self.rule and f", in {self.rule}"
        )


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
        name = self.parent.own_name(self.module) or type(self.module).__name__
        return f"{self.parent.path}.{name}".lstrip(".")

    @property
    def is_function(self) -> bool:
        """Is this the call of a library function that counts as a module, such as a loss?"""
        return hasattr(self.module, "__name__")

    @property
    def title(self) -> str:
        """The path as messages give it. A bare 0 would not read as the name of a layer."""
        return f"{self.chain()[0]}.{self}" if self.path[:1].isdigit() else str(self)

    @cached_property
    def _parts(self) -> dict[int, tuple[str, object]]:
        """One table serves all questions, so that naming a deep model takes linear time."""
        parts = [*self.module.named_modules(), *self.module.named_parameters()]
        return {id(part): (name, part) for name, part in parts}

    def own_name(self, part: object) -> str | None:
        """What this module calls a module or parameter inside it."""
        return self._parts[id(part)][0] if id(part) in self._parts else None

    def name_of(self, value: Value) -> str | None:
        """What the nearest enclosing module that owns this parameter calls it."""
        return self.own_name(value) or (self.parent.name_of(value) if self.parent else None)

    def __str__(self) -> str:
        return self.path or type(self.module).__name__

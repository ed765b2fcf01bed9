"""Finding the Python variables that a function may read, by following the names in the user's code."""

import sys
import sysconfig
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from ...support.provenance import instructions, is_library
from ...value import Value
from .guards import Variable

_SHORT = 256  # the longest list or dict whose items are watched
_LOADS = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "LOAD_CONST")
_INSTALLED = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


def variables(function: Any, arguments: Iterable[Any]) -> list[Variable]:
    """Globals and closures, what they hold, and so on through the user's other functions and classes."""
    search = _Search(str(getattr(function, "__module__", "")).partition(".")[0])
    known = -1
    while known < len(search.names):  # a name found late may be an attribute of an object found early
        known = len(search.names)
        search.visited.clear()
        for root in (function, *arguments):
            search.visit(root)
    return list(search.found.values())


class _Search:
    def __init__(self, package: str) -> None:
        self.package = package
        self.names = {"forward", "__call__", "__wrapped__"}  # the attributes and keys that the code mentions
        self.found: dict[tuple[int, Any], Variable] = {}
        self.visited: dict[int, Any] = {}

    def is_users(self, module: str) -> bool:
        """Not ours, and not another installed package's."""
        if is_library(module) or module in sys.builtin_module_names:
            return False
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return module.partition(".")[0] == self.package or not file.startswith(_INSTALLED)

    def watch(self, holder: Any, key: Any, read: Callable[[], Any]) -> None:
        self.visit(self.found.setdefault((id(holder), key), Variable(str(key), read, read())).seen)

    def visit(self, item: Any) -> None:
        if id(item) in self.visited or isinstance(item, Value | str | int | float):
            return
        self.visited[id(item)] = item
        if isinstance(item, FunctionType):
            self.visit_function(item)
        elif isinstance(item, MethodType):
            self.visit((item.__func__, item.__self__))
        elif isinstance(item, partial):
            self.visit((item.func, item.args, item.keywords))
        elif isinstance(item, property):
            self.visit(item.fget)
        elif isinstance(item, dict | list | tuple):
            self.visit_container(item)
        elif not isinstance(item, ModuleType) or self.is_users(item.__name__):
            self.visit_object(item)

    def visit_function(self, function: FunctionType) -> None:
        """Of someone else's function only the closure counts, since a decorator keeps the user's there."""
        users = self.is_users(function.__globals__.get("__name__", ""))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # the variable has no value yet
                if users:
                    self.watch(cell, name, partial(getattr, cell, "cell_contents"))
                elif callable(cell.cell_contents):
                    self.visit(cell.cell_contents)
        if users:
            self.visit((function.__defaults__, function.__kwdefaults__))
            for load in instructions(function.__code__):
                if load.opname not in _LOADS or not isinstance(name := load.argval, str):
                    continue
                if load.opname != "LOAD_GLOBAL":
                    self.names.add(name)
                elif name in function.__globals__:
                    self.watch(function.__globals__, name, partial(function.__globals__.get, name))

    def visit_container(self, items: Any) -> None:
        if isinstance(items, dict) and (named := [key for key in sorted(self.names) if key in items]):
            for key in named:  # its other entries may change freely
                self.watch(items, key, partial(items.get, key))
        elif len(items) <= _SHORT and isinstance(items, tuple):
            for item in items:
                self.visit(item)
        elif len(items) <= _SHORT:
            view = items.values() if isinstance(items, dict) else items
            self.watch(items, f"a {type(items).__name__}'s contents", partial(tuple, view))

    def visit_object(self, item: Any) -> None:
        own = getattr(item, "__dict__", {})
        for name in sorted(self.names & own.keys()):
            self.watch(item, name, partial(own.get, name))
        for kind in item.__mro__ if isinstance(item, type) else type(item).__mro__:
            for name in sorted(self.names & vars(kind).keys()) if self.is_users(kind.__module__) else ():
                member = vars(kind)[name]
                if isinstance(member, MemberDescriptorType) or not hasattr(member, "__get__"):
                    self.watch(item, name, partial(getattr, item, name, None))  # a slot, or a class's data
                else:
                    self.visit(getattr(member, "__func__", member))
        if not isinstance(item, type) and hasattr(type(item), "named_modules"):
            self.visit_modules(item)

    def visit_modules(self, model: Any) -> None:
        """A layer of the user's may sit inside ours, where no name in their code leads."""
        for _, module in model.named_modules():
            if self.is_users(type(module).__module__):
                self.visit(module)

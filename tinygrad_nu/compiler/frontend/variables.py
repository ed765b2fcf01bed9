"""Finding the Python state that a function may read, by following the names in the user's code."""

from __future__ import annotations

import array
import io
import itertools
import os
import pickle
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from ...support.provenance import instructions, is_library, is_users
from ...value import Value
from .guards import Variable

_SHORT = 256  # the longest list, set or dict whose items are all watched
_SMALL = 1 << 20  # bytes in the largest array whose entries are all watched
_LOADS = ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "LOAD_CONST")
_IMPLIED = {  # what runs without being named
    "forward", "__wrapped__", "__call__", "__getitem__", "__getattr__", "__iter__", "__next__", "__len__",
    "__contains__", "__bool__", "__enter__", "__exit__",
}  # fmt: skip
_COMPUTED_NAMES = {"getattr", "vars", "asdict", "__dict__"}
_RECEIVERS = {
    "get_nowait": {"get", "get_nowait"},
    "recv": {"recv"},
}  # how to know a queue or pipe, and a read
_GENERATORS: dict[type, Callable[[Any], Any]] = {
    np.random.Generator: lambda generator: pickle.dumps(generator.bit_generator.state),
    np.random.RandomState: lambda generator: pickle.dumps(generator.get_state(legacy=False)),
    random.SystemRandom: lambda generator: None,
    random.Random: random.Random.getstate,
}


class Search:
    """Globals and closures, what they hold, and so on through the user's other functions and classes."""

    def __init__(self, function: Any, arguments: Iterable[Any]) -> None:
        self.is_users = partial(is_users, package=str(getattr(function, "__module__", "")).partition(".")[0])
        self.names = set(_IMPLIED)  # the attributes, keys and built-in functions that the code mentions
        self.found: dict[tuple[int, Any], Variable] = {}
        self.asks_types = False  # it calls `type`, which no stand-in can satisfy
        self._visited: dict[int, Any] = {}
        known = -1
        while known < len(self.names):  # a name found late may be an attribute of an object found early
            known = len(self.names)
            self._visited.clear()
            self.found.clear()
            self.visit(
                (function, *arguments, np.random.rand, random.random)
            )  # any package may draw from these

    def watch(self, holder: Any, name: str, read: Callable[[], Any], **how: Any) -> Any:
        key = id(holder), name
        variable = Variable(key, name, read, read(), size=len(how.get("table") or ()), **how)
        return self.found.setdefault(key, variable).seen

    def follow(self, holder: Any, name: str, read: Callable[[], Any]) -> None:
        self.visit(self.watch(holder, name, read), name)

    def visit(self, item: Any, name: str = "an argument") -> None:
        if id(item) in self._visited or item is None or isinstance(item, Value | str | int | float):
            return
        self._visited[id(item)] = item
        if isinstance(item, FunctionType) and item is not os.getenv:
            self.visit_function(item)
        elif item is next:  # which the code need not name, as in `partial(next, iterator)`
            self.names.add("next")
        elif isinstance(item, MethodWrapperType) and item.__name__ == "__next__":
            self.visit((next, item.__self__), name)
        elif isinstance(item, MethodType | BuiltinMethodType):
            self.visit((getattr(item, "__func__", None), item.__self__), name)
        elif isinstance(item, partial):
            self.visit((item.func, item.args, item.keywords), name)
        elif isinstance(item, property):
            self.visit(item.fget)
        elif isinstance(item, np.ndarray | array.array | bytearray):
            self.watch(item, f"the numbers in {name}", partial(_numbers_in, item))
        elif isinstance(item, tuple(_GENERATORS)):
            read = next(read for kind, read in _GENERATORS.items() if isinstance(item, kind))
            self.watch(item, "draws NumPy's or Python's random numbers", partial(read, item), is_stream=True)
        elif item is os.environ or item is os.getenv:
            self.visit_entries(os.environ, os.environ, "the environment")
        elif isinstance(item, dict | list | tuple | set | deque):
            self.visit_container(item, name)
        elif isinstance(item, ModuleType) and not self.is_users(item.__name__):
            self.visit_foreign(item)
        else:
            self.visit_object(item, name)

    def visit_function(self, function: FunctionType) -> None:
        """Of someone else's function only the closure counts, since a decorator keeps the user's there."""
        users = self.is_users(function.__globals__.get("__name__", ""))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            with suppress(ValueError):  # the variable has no value yet
                if users:
                    self.follow(cell, name, partial(getattr, cell, "cell_contents"))
                elif callable(cell.cell_contents):
                    self.visit(cell.cell_contents)
        if not users:
            return
        self.watch(function, f"the code of {function.__name__}", partial(getattr, function, "__code__"))
        if vars(function):
            self.visit_entries(function, vars(function), function.__name__)
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self.follow(function, defaults, partial(getattr, function, defaults))
        for load, following in itertools.pairwise(instructions(function.__code__)):
            if load.opname in _LOADS and isinstance(name := load.argval, str):
                if load.opname == "LOAD_GLOBAL" and name in function.__globals__:
                    self.follow(function.__globals__, name, partial(function.__globals__.get, name))
                else:
                    self.names.add(name)
                    self.asks_types |= (
                        name == "type" and "GLOBAL" in load.opname and following.argval != "self"
                    )

    def visit_foreign(self, module: ModuleType) -> None:
        """Another package's variables are its own affair, but a method there may lead to a generator."""
        for name in sorted(self.names & vars(module).keys()) if not is_library(module.__name__) else ():
            member = vars(module)[name]
            if module is os or isinstance(member, ModuleType | MethodType | BuiltinMethodType):
                self.visit(member, name)

    def visit_container(self, items: Any, name: str) -> None:
        named = self.visit_entries(items, items, name) if isinstance(items, Mapping) else []
        if isinstance(items, tuple):
            contents = _sample(items)
        else:  # beside entries that the code names, the others may be none of its business
            table = items if isinstance(items, Mapping) else None
            contents = self.watch(
                items,
                f"the contents of {name}",
                partial(_sample, items),
                is_doubtful=bool(named),
                table=table,
            )
        for item in () if named else contents:
            self.visit(item, name)

    def visit_entries(self, holder: Any, entries: Mapping[Any, Any], name: str) -> list[str]:
        """Watch the entries of a dict or namespace that the code names, also those that are not there yet."""
        named = sorted(self.names & entries.keys())
        for key in named:
            self.follow(holder, key, partial(entries.get, key))
        if not is_library(str(type(holder).__module__)):
            self.watch(
                holder,
                f"the keys of {name}",
                partial(frozenset(self.names).intersection, entries),
                table=entries,
            )
        return named

    def visit_object(self, item: Any, name: str) -> None:
        if isinstance(item, Iterator) and not isinstance(item, io.IOBase) and self.names & {"next", "send"}:
            self.watch(item, f"takes the next item of the iterator `{name}`", object, is_stream=True)
        if any(hasattr(type(item), method) and self.names & names for method, names in _RECEIVERS.items()):
            self.watch(item, f"takes the next item of the queue `{name}`", object, is_stream=True)
        if isinstance(item, Mapping):  # such as a ChainMap, which keeps its entries under names of its own
            self.visit(getattr(item, "__dict__", None), name)
        if not isinstance(item, type) and (own := getattr(item, "__dict__", None)) is not None:
            self.visit_entries(item, own, name)
            if self.names & _COMPUTED_NAMES and not is_library(str(type(item).__module__)):
                self.watch(item, f"the attributes of {name}", partial(_sample, own), is_doubtful=True)
        kinds = item.__mro__ if isinstance(item, type) else type(item).__mro__
        for kind in (kind for kind in kinds if self.is_users(str(kind.__module__))):
            self.watch(item, f"the class of {name}", partial(type, item))
            for key in self.visit_entries(kind, vars(kind), kind.__name__):
                if isinstance(member := vars(kind)[key], MemberDescriptorType):  # a slot
                    self.follow(item, key, partial(getattr, item, key, None))
                self.visit(getattr(member, "__func__", None))
        if not isinstance(item, type) and hasattr(type(item), "named_modules"):
            for _, module in item.named_modules():  # a layer of the user's may sit inside ours
                self.visit(getattr(module, "_hook_chain", ()), name)
                if self.is_users(type(module).__module__):
                    self.visit(module, name)


def _sample(items: Any) -> tuple[Any, ...]:
    """A container's length, keys and items. Of a long one, only some: checks by tracing cover the rest."""
    step = len(items) // _SHORT + 1
    if isinstance(items, list | tuple):
        return len(items), *items[::step], *items[-1:]
    parts = itertools.chain(items, items.values()) if isinstance(items, Mapping) else items
    return len(items), *itertools.islice(parts, 2 * _SHORT if step == 1 else 0)


def _numbers_in(data: Any) -> tuple[Any, ...]:
    numbers = np.asarray(data)
    if numbers.nbytes > _SMALL:
        return numbers.shape, numbers.flat[:: numbers.size // _SHORT | 1].tobytes()
    return numbers.shape, numbers.tobytes()

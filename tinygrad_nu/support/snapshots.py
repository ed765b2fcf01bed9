"""Which floats a program holds, so that those it has computed or overwritten since can be told apart."""

from __future__ import annotations

import gc
from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .dataflow import Path
from .provenance import is_library, is_users

Variables = Mapping[str, Any]
_DEPTH, _WIDTH, _ENTRIES = 4, 32, 1024  # how much of the objects, and of an array, a snapshot takes in
_UNKNOWN = object()


class Snapshot:
    """The objects that existed at some time. It keeps them alive, so that no later object can take an id."""

    def __init__(self, things: Iterable[Any], targets: list[Any]) -> None:
        """Of the `targets` it also takes in what they hold."""
        self.targets = targets
        self._seen = {id(x): (x, b"") for x in things} | {id(x): (x, _sample(x)) for x in reachable(targets)}

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._seen and thing is not _UNKNOWN

    def new_floats_in(self, things: Iterable[Any]) -> list[Any]:
        floats = filter(is_floats, reachable(things))
        return [x for x in floats if x not in self or self._seen[id(x)][1] != _sample(x)]


def may_hide_a_write(thing: Any) -> bool:
    """An entry of a large array is easily missed, and an item of a list may have been taken out again."""
    return isinstance(thing, list | deque) or (isinstance(thing, np.ndarray) and thing.size > _ENTRIES)


def look_up(path: Path, variables: Variables) -> tuple[Any, Path]:
    """The last object on a path that can be had without running any code, and the rest of the path."""
    thing = variables.get(path[0], _UNKNOWN)
    for n, key in enumerate(path[1:], 1):
        if isinstance(thing, list | tuple) and type(key) is int and -len(thing) <= key < len(thing):
            thing = thing[key]
        elif key in (entries := thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})):
            thing = entries[key]
        else:
            return (None, ()) if key in ("shape", "size", "ndim", "dtype") else (thing, path[n:])
    return thing, ()


def used_by(path: Path, variables: Variables) -> list[Any]:
    """The object at a path. For a method or a property, it is the attributes that its code names."""
    thing, rest = look_up(path, variables)
    if not (rest and _is_open(thing)):
        return [thing]
    names = [rest[0]]
    for name in names:
        member = getattr(type(thing), str(name), None)
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, FunctionType) and is_users(str(function.__module__)):
            names += [name for name in function.__code__.co_names if name not in names]
    return [vars(thing)[name] for name in names if name in vars(thing)]


def is_floats(thing: Any) -> bool:
    """A float, an array of them, or a `Value` of them that has no graph."""
    if hasattr(type(thing), "_converted_at"):
        return not thing.requires_grad and thing.dtype.kind == "f"
    return isinstance(thing, float) or (
        isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind in "fcO"
    )


def may_hold_floats(thing: Any) -> bool:
    if type(thing) is float:
        return True
    is_tensor = hasattr(type(thing), "_converted_at") or isinstance(thing, np.ndarray | np.generic)
    return is_floats(thing) if is_tensor else not isinstance(thing, int | str | ModuleType | type | None)


def owner_of(thing: Any) -> Any:
    """The array that a view writes into, and anything else itself."""
    return thing.base if isinstance(thing, np.ndarray) and isinstance(thing.base, np.ndarray) else thing


def _sample(thing: Any) -> bytes:
    return thing.flat[:: thing.size // _ENTRIES | 1].tobytes() if type(thing) is np.ndarray else b""


def reachable(things: Iterable[Any]) -> list[Any]:
    """These, and what they hold, as far as floats may be in it."""
    found: dict[int, Any] = {}
    for _ in range(_DEPTH + 1):
        level = {id(x): x for x in things if id(x) not in found and may_hold_floats(x)}
        found |= level
        things = (part for x in level.values() if type(x) is not float for part in islice(_parts(x), _WIDTH))
    return list(found.values())


def _parts(thing: Any) -> Iterable[Any]:
    """The latest come first."""
    if isinstance(thing, dict | list | tuple | deque):
        return reversed(thing.values() if isinstance(thing, dict) else thing)
    if is_floats(thing):
        return [owner_of(thing)]
    if isinstance(thing, MethodType):
        return thing.__self__, thing.__func__
    if isinstance(thing, FunctionType):
        cells = gc.get_referents(*thing.__closure__ or ())
        names = thing.__code__.co_names if is_users(str(thing.__module__)) else ()
        return [*cells, *map(thing.__globals__.get, names)]
    return vars(thing).values() if _is_open(thing) else ()


def _is_open(thing: Any) -> bool:
    """Other packages' objects are left closed."""
    module = str(type(thing).__module__)
    is_ours = type(thing) is SimpleNamespace or is_library(module) or is_users(module)
    is_more = isinstance(thing, dict | list | tuple) or hasattr(type(thing), "_converted_at")
    return is_ours and hasattr(thing, "__dict__") and not is_more

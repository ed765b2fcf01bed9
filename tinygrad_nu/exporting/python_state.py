"""The Python state that a function can reach: what a call changes is named, and put back."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ..compiler.frontend.guards import same
from ..compiler.frontend.variables import Search
from ..nn import Module
from ..support.provenance import instructions
from ..support.pytrees import tree_leaves

_LARGEST_COPY = 1 << 24  # bytes: a larger array is likely to be a data set


class Reachable(Search):
    """The jit's search, which here also keeps what holds each variable."""

    def __init__(self, function: Any) -> None:
        self.holders: dict[int, Any] = {}
        super().__init__(function, ())

    def watch(self, holder: Any, name: str, read: Callable[[], Any], **how: Any) -> Any:
        self.holders[id(holder)] = holder
        return super().watch(holder, name, read, **how)

    def integers(self) -> set[int]:
        """Those in the user's code, and in the variables that it names."""
        functions = [x for x in self.holders.values() if isinstance(x, FunctionType)]
        found = [i.argval for f in functions for i in instructions(f.__code__) if "LOAD" in i.opname]
        found += [variable.seen for variable in self.found.values()]
        found += [x for x in self._visited.values() if isinstance(x, tuple)]
        found += [tuple(x) for x in found if isinstance(x, frozenset)]
        return {abs(int(x)) for x in tree_leaves(found) if isinstance(x, int | np.integer)}

    @contextmanager
    def restoring(self) -> Iterator[list[str]]:
        """Afterwards, the list names what the block changed."""
        parts = [part for x in self._visited.values() if isinstance(x, Module) for part in x.modules()]
        objects = [x for x in self.holders.values() if not isinstance(x, type | ModuleType)] + parts
        attributes = [(vars(x), dict(vars(x))) for x in objects if hasattr(x, "__dict__")]
        copies = {key: x.copy() for key, x in self.holders.items() if _is_copied(x)}
        names: list[str] = []
        try:
            yield names
        finally:
            changed = [(key, v) for (key, _), v in self.found.items() if v.changed and not v.is_stream]
            for now, then in attributes:
                if differing := [k for k in now | then if not same(now.get(k, ...), then.get(k, ...))]:
                    names += differing
                    _refill(now, then)
            for key, variable in changed:
                names.append(variable.name)
                if key in copies:
                    _refill(self.holders[key], copies[key])
                elif isinstance(holder := self.holders[key], CellType):
                    holder.cell_contents = variable.seen
                elif variable.changed and hasattr(holder, variable.name):  # of a class, or a slot
                    setattr(holder, variable.name, variable.seen)


def _is_copied(x: Any) -> bool:
    if isinstance(x, np.ndarray):
        return x.flags.writeable and x.nbytes <= _LARGEST_COPY
    return isinstance(x, dict | list | set | deque)


def _refill(now: Any, then: Any) -> None:
    if isinstance(now, np.ndarray):
        now[...] = then
    elif isinstance(now, dict):  # which may be a module's globals, so it is never empty in between
        for key in now.keys() - then.keys():
            del now[key]
        for key, item in then.items():
            now[key] = item
    else:
        now.clear()
        (now.update if isinstance(now, set) else now.extend)(then)

"""Calling the user's function in float64, any number of times, and leaving no trace of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...operation import Op
from ...support.devices import move
from ...support.dtypes import Array
from ...support.modes import Observer, setting, state
from ...support.provenance import Scope, Source, user_site
from ...support.pytrees import tree_leaves
from ...value import Value, as_value
from ..edges import run_forward, wide_options, widened

_STAIRS = (ops.floor, ops.floor_divide, ops.sign)  # flat between their jumps, so no gradient is lost


class Cut(NamedTuple):
    """A place where the numbers of `value` went on without its graph."""

    value: Value
    how: str
    scope: Scope | None
    source: Source


class Run(Observer):
    """One call of a function. It notes the leaves that the call used, and where it cut the graph."""

    def __init__(self, f: Callable[[], Any], nudge: tuple[int, Array] | None = None) -> None:
        self.nudge = nudge  # the number of an op in the call, and the array to put in place of its result
        self.made: list[Value] = []
        self.cuts: list[Cut] = []
        self._used: dict[Value, Scope | None] = {}
        self._own: set[Value] = set()
        self._before: dict[tuple[Value, str], Any] = {}
        try:
            with setting(observers=(self,), recording=True):
                result = f()
            parts = [as_value(part) for part in tree_leaves(result) if is_tensor(part)]
            self.outputs = [part for part in parts if part.dtype.kind == "f"]
        finally:  # running statistics, the random key and `.grad` go back to what they were
            for (value, attribute), old in self._before.items():
                if value not in self._own:
                    setattr(value, attribute, old)

    @property
    def leaves(self) -> dict[Value, Scope | None]:
        """The leaves from outside the call that require a gradient, and the module that first used each."""
        return {leaf: scope for leaf, scope in self._used.items() if leaf not in self._own}

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        is_float = out.dtype.kind == "f"
        tracked = [value for value in inputs if value.requires_grad]
        if is_float and tracked and out.dtype != np.float64:
            arrays = [widened(value._array) for value in inputs]
            out._array = move(widened(run_forward(op, arrays, wide_options(op, options))), out.device)
        if self.nudge and self.nudge[0] == len(self.made):
            out._array = move(self.nudge[1], out.device)
        self.made.append(out)
        self._own.add(out)
        for value in tracked:
            self._use(value)
            if is_float and not out.requires_grad and op not in _STAIRS:
                self._cut(value, "no_grad" if op.differentiable else op.name)

    def on_leaf(self, leaf: Value) -> None:
        self._own.add(leaf)

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._before.setdefault((leaf, "_array"), leaf._array)
        self._cut(new, "Value" if leaf in self._own else "data")

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        self._before.setdefault((value, "_grad"), value._grad)

    def on_escape(self, value: Value) -> None:
        self._cut(value, "numpy")

    def _use(self, value: Value) -> None:
        if value.is_leaf:
            self._used.setdefault(value, state.scope)

    def _cut(self, value: Value, how: str) -> None:
        if value.requires_grad:
            self._use(value)
            self.cuts.append(Cut(value, how, state.scope, Source.at(user_site())))


def is_tensor(part: Any) -> bool:
    """Is this leaf of a tree numbers that may have a gradient? A Python int is a setting, such as an axis."""
    return isinstance(part, Value | np.ndarray | np.floating | float | list)


@contextmanager
def holding(arrays: Mapping[Value, Array]) -> Iterator[None]:
    """Give some leaves other arrays for the length of a `with` block."""
    before = {leaf: leaf._array for leaf in arrays}
    try:
        for leaf, array in arrays.items():
            leaf._array = move(array, leaf.device)
        yield
    finally:
        for leaf, array in before.items():
            leaf._array = array

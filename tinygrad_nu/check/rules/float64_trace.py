"""Calling the user's function in float64, any number of times, and leaving no trace of it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.tracer import Tracer
from ...operation import Op
from ...support.devices import move
from ...support.dtypes import Array
from ...support.modes import setting, state
from ...support.provenance import Scope, Source, user_site
from ...support.pytrees import tree_leaves
from ...value import Value, as_value
from ..edges import wide_options, widened

# Flat between their jumps, so no gradient is lost.
_STAIRS = (ops.floor, ops.floor_divide, ops.sign, ops.ceil, ops.discrete.rint, ops.discrete.trunc)


class Cut(NamedTuple):
    """A place where the numbers of `value` went on without its graph."""

    value: Value
    how: str
    scope: Scope | None
    source: Source


class Run(Tracer):
    """One call of a function, traced in float64, with its parameters and where it cut the graph."""

    def __init__(self, f: Callable[[], Any], nudge: tuple[int, Array] | None = None) -> None:
        super().__init__(keeps_values=True)
        self.nudge = nudge  # the number of an op in the call, and the array to put in place of its result
        self.cuts: list[Cut] = []
        self.parameters: dict[
            Value, Scope | None
        ] = {}  # outside leaves with gradients, and who first used each
        with setting(observers=(), recording=True), self:
            parts = [as_value(part) for part in tree_leaves(f()) if is_tensor(part)]
            floats = [part for part in parts if part.dtype.kind == "f"]
            self.outputs = [
                x if x.requires_grad else Value._wrap(x._array) for x in floats
            ]  # safe from the undo

    @property
    def made(self) -> list[Value]:
        return [step.output.value for step in self.steps]

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        is_float = out.dtype.kind == "f"
        tracked = [value for value in inputs if value.requires_grad]
        if is_float and tracked and out.dtype != np.float64:
            arrays = [widened(value._array) for value in inputs]
            out._array = move(widened(op.compute(arrays, wide_options(op, options))), out.device)
        if self.nudge and self.nudge[0] == len(self.steps):
            out._array = move(self.nudge[1], out.device)
        super().on_op(op, inputs, options, out)
        for value in tracked:
            self._use(value)
            if is_float and not out.requires_grad and op not in _STAIRS:
                self._cut(value, "no_grad" if op.differentiable else op.name)

    def on_assign(self, leaf: Value, new: Value) -> None:
        super().on_assign(leaf, new)
        self._cut(new, "data" if self._is_outside(leaf) else "Value")

    def on_escape(self, value: Value, how: str) -> None:
        self._cut(value, "numpy")

    def _is_outside(self, value: Value) -> bool:
        self.tensor(value)
        return id(value) in self._leaf_of and not self._leaf_of[id(value)].is_local

    def _use(self, value: Value) -> None:
        if value.is_leaf and self._is_outside(value):
            self.parameters.setdefault(value, state.scope)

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

"""Tracing: run a function once, undo what it did to tensors, and keep that as a program and its state."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...ir.program import Program, Tensor
from ...ir.tracer import Recorder, TraceError, contents
from ...support.dtypes import Array
from ...support.modes import observing
from ...support.pytrees import tree_map
from ...value import Value
from .guards import Guard, Variable, guard, same


class Slot(NamedTuple):
    """Where state lives between calls: in a leaf, or in its `.grad`."""

    leaf: Value
    is_grad: bool

    @property
    def key(self) -> tuple[int, bool]:
        return id(self.leaf), self.is_grad

    def get(self) -> Array | None:
        holder = self.leaf._grad if self.is_grad else self.leaf
        return None if holder is None else holder._array

    def set(self, array: Array) -> None:
        if self.is_grad:
            self.leaf._grad = Value._wrap(array)
        else:
            self.leaf._array = array


@dataclass
class Result:
    """Stands in the function's return value for one of the program's outputs."""

    position: int
    requires_grad: bool


@dataclass
class Trace:
    """The program takes the arguments and then `reads`. It returns the results and then `writes`."""

    program: Program
    returned: Any = None  # what the function returned, with a `Result` for each Value
    reads: list[Slot] = field(default_factory=list)
    writes: list[Slot] = field(default_factory=list)
    cleared: list[Value] = field(default_factory=list)  # leaves whose gradient ends as `None`
    leaves: list[Value] = field(default_factory=list)  # all that were touched and outlive the call
    guard: Guard | None = None  # `None` if the trace is good for this call only

    @property
    def arguments(self) -> list[Tensor]:
        return self.program.inputs[: len(self.program.inputs) - len(self.reads)]

    @property
    def results(self) -> list[Tensor]:
        return self.program.outputs[: len(self.program.outputs) - len(self.writes)]


def trace(run: Callable[[], Any], arguments: list[Value], variables: list[Variable]) -> Trace:
    """Record `run()`, which computes from `arguments`. Every Value is left as it was found."""
    recorder = Recorder()
    traced = Trace(Program([recorder.tensor(argument) for argument in arguments], recorder.steps, []))

    def result(item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        traced.program.outputs.append(recorder.tensor(item))
        return Result(len(traced.program.outputs) - 1, item.requires_grad)

    try:
        with observing(recorder):
            traced.returned = tree_map(result, run())
        endings = _endings(recorder)
    finally:
        _undo(recorder)
    if recorder.survivors():
        gc.collect()  # they may only be caught in a cycle
    bare = _find_state(traced, recorder, endings)
    _refuse_masks(traced.program)

    settled = all(
        len(before) == len(contents(container)) and all(map(same, before, contents(container)))
        for container, before in recorder.settings.values()
    )
    if settled and not recorder.survivors():
        settings = [container for container, _ in recorder.settings.values()]
        traced.guard = guard(settings, _unchanged(variables), traced.leaves, bare)
    return traced


Endings = dict[Tensor, tuple[Tensor, Tensor | None]]  # a leaf's first tensor, to its last and its gradient


def _endings(recorder: Recorder) -> Endings:
    endings: Endings = {}
    for leaf in recorder.leaves:
        if (value := leaf.reference()) is not None:
            grad = value._grad if leaf.reads_grad or leaf.sets_grad else None
            endings[leaf.tensor] = recorder.tensor(value), None if grad is None else recorder.tensor(grad)
    return endings


def _undo(recorder: Recorder) -> None:
    for leaf in recorder.leaves:
        if (value := leaf.reference()) is not None:
            value._array, value._grad = leaf.array, leaf.grad


def _find_state(traced: Trace, recorder: Recorder, endings: Endings) -> list[Value]:
    """A leaf that outlives the call is state. One that nobody holds can never change: it is a constant.

    Returns the leaves whose gradient was found to be `None`.
    """
    inputs, outputs, bare = traced.program.inputs, traced.program.outputs, []
    arguments = set(inputs)
    gradients = {leaf.grad_tensor for leaf in recorder.leaves if leaf.reference() is not None}
    for leaf in recorder.leaves:
        value = leaf.reference()
        if value is None:
            leaf.tensor.constant = leaf.array
        if value is None or leaf.tensor in gradients:  # a gradient is found through its owner
            continue
        traced.leaves.append(value)
        last, last_grad = endings[leaf.tensor]
        if last.dtype != leaf.tensor.dtype:
            raise TraceError("a compiled function cannot change the dtype of a parameter: convert it outside")
        for is_grad, first, final in ((False, leaf.tensor, last), (True, leaf.grad_tensor, last_grad)):
            if first is not None and first not in arguments:
                traced.reads.append(Slot(value, is_grad))
                inputs.append(first)
            if final is not None and final is not first:
                traced.writes.append(Slot(value, is_grad))
                outputs.append(final)
        if leaf.reads_grad and leaf.grad is None:
            bare.append(value)
        if leaf.sets_grad and last_grad is None:
            traced.cleared.append(value)
    return bare


def _refuse_masks(program: Program) -> None:
    """The shape of `x[mask]` depends on the numbers in the mask."""
    varying = set(program.inputs)
    for step in program.steps:
        if step.kind is None or not varying.isdisjoint(step.inputs):
            varying.add(step.output)
        if step.kind == "getitem" and any(x.dtype == bool and x in varying for x in step.inputs[1:]):
            raise TraceError(
                f"{step.place}: the shape of x[mask] depends on the mask's values, but a compiled function "
                "has fixed shapes. Write tn.where(mask, x, 0) instead"
            )


def _unchanged(variables: list[Variable]) -> list[Variable]:
    """A variable that the function itself changes cannot be watched: it would never be the same again."""
    if changed := [variable.name for variable in variables if variable.changed]:
        warnings.warn(
            f"this compiled function changes Python state ({', '.join(changed)}), which happens only "
            "when it is traced. Keep state that must change on every call in a Value, and assign to .data",
            RuntimeWarning,
            stacklevel=6,
        )
    return [variable for variable in variables if not variable.changed]

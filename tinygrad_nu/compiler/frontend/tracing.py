"""Tracing: run a function once, undo what it did to tensors, and keep that as a program and its state."""

from __future__ import annotations

import gc
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...ir.expansion import expand
from ...ir.program import Program, Tensor
from ...ir.tracer import Leaf, Tracer
from ...operation import Op
from ...support import errors
from ...support.dtypes import Array
from ...support.modes import state
from ...support.pytrees import tree_map
from ...value import Value
from .guards import Container, Guard, Variable, contents, guard, same


class TraceError(RuntimeError):
    """The function did something that a fixed sequence of ops cannot repeat."""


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


class _StateTracer(Tracer):
    """Also notes the gradients and settings that a function uses, and refuses what cannot be repeated."""

    def __init__(self) -> None:
        super().__init__()
        self.settings: dict[int, tuple[Container, list[Any]]] = {}  # with their contents when first consulted
        self.grads_read: dict[Leaf, Tensor | None] = {}  # from before the call
        self.grads_set: set[Leaf] = set()

    def has_survivors(self) -> bool:
        """Is the result of some traced op still alive?"""
        return len(self._tensors) > len(self._leaf_of)

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        node = state.origin[0] if state.origin else None
        if node is not None and (id(node) in self._leaf_of or id(node) not in self._tensors):
            raise TraceError(
                f"{errors.here()}: the backward pass has reached a graph that was built outside the compiled "
                "function. Compute that Value inside it, or detach it"
            )
        super().on_op(op, inputs, options, out)

    def on_get_grad(self, value: Value) -> None:
        self.tensor(value)
        leaf = self._leaf_of.get(id(value))
        if leaf and leaf not in self.grads_set and leaf not in self.grads_read:
            self.grads_read[leaf] = None if leaf.grad is None else self.tensor(leaf.grad)

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        super().on_set_grad(value, grad)
        if leaf := self._leaf_of.get(id(value)):
            self.grads_set.add(leaf)

    def on_escape(self, value: Value) -> None:
        raise TraceError(
            f"{errors.here()}: Python is reading the numbers of a Value (by .item(), .numpy(), float, if, "
            "copy, or a NumPy function with no op behind it), but a compiled function does not run its "
            "Python again. Return the Value and read it outside, or choose with tn.where"
        )

    def on_settings(self, settings: Container) -> None:
        if id(settings) not in self.settings:
            self.settings[id(settings)] = settings, list(contents(settings))


def trace(run: Callable[[], Any], arguments: list[Value], variables: list[Variable]) -> Trace:
    """Trace `run()`, which computes from `arguments`. Every Value is left as it was found."""
    tracer = _StateTracer()
    traced = Trace(Program([tracer.tensor(argument) for argument in arguments], tracer.steps, []))

    def result(item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        traced.program.outputs.append(tracer.tensor(item))
        return Result(len(traced.program.outputs) - 1, item.requires_grad)

    with tracer.tracing():
        traced.returned = tree_map(result, run())
        endings = _endings(tracer)
    if tracer.has_survivors():
        gc.collect()  # they may only be caught in a cycle
    bare = _find_state(traced, tracer, endings)
    traced.program = expand(traced.program, lambda op: None if op.built_in else op.composition)
    _refuse_masks(traced.program)

    settled = all(
        len(before) == len(contents(container)) and all(map(same, before, contents(container)))
        for container, before in tracer.settings.values()
    )
    if settled and not tracer.has_survivors():
        settings = [container for container, _ in tracer.settings.values()]
        traced.guard = guard(settings, _unchanged(variables), traced.leaves, bare)
    return traced


Endings = dict[Leaf, tuple[Tensor, Tensor | None]]  # what each leaf and its gradient hold after the call


def _endings(tracer: _StateTracer) -> Endings:
    endings: Endings = {}
    for leaf in tracer.leaves:
        if (value := leaf.reference()) is not None:
            grad = value._grad if leaf in tracer.grads_read or leaf in tracer.grads_set else None
            endings[leaf] = tracer.tensor(value), None if grad is None else tracer.tensor(grad)
    return endings


def _find_state(traced: Trace, tracer: _StateTracer, endings: Endings) -> list[Value]:
    """A leaf that outlives the call is state. One that nobody holds can never change: it is a constant.

    Returns the leaves whose gradient was found to be `None`.
    """
    inputs, outputs, bare = traced.program.inputs, traced.program.outputs, []
    arguments = set(inputs)
    gradients = {grad for leaf, grad in tracer.grads_read.items() if leaf.reference() is not None}
    for leaf in tracer.leaves:
        value = leaf.reference()
        if value is None:
            leaf.tensor.constant = leaf.array
        if value is None or leaf.tensor in gradients:  # a gradient is found through its owner
            continue
        traced.leaves.append(value)
        (last, last_grad), first_grad = endings[leaf], tracer.grads_read.get(leaf)
        if last.dtype != leaf.tensor.dtype:
            raise TraceError("a compiled function cannot change the dtype of a parameter: convert it outside")
        for is_grad, first, final in ((False, leaf.tensor, last), (True, first_grad, last_grad)):
            if first is not None and first not in arguments:
                traced.reads.append(Slot(value, is_grad))
                inputs.append(first)
            if final is not None and final is not first:
                traced.writes.append(Slot(value, is_grad))
                outputs.append(final)
        if leaf in tracer.grads_read and leaf.grad is None:
            bare.append(value)
        if leaf in tracer.grads_set and last_grad is None:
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

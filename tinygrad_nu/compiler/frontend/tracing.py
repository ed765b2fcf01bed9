"""Tracing: run a function once, undo what it did to tensors, and keep that as a program and its state."""

from __future__ import annotations

import gc
import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...ir.expansion import expand
from ...ir.program import Program, Tensor
from ...ir.sketching import sketching
from ...ir.tracer import Leaf, Tracer
from ...operation import Op
from ...support import errors
from ...support.devices import to_host
from ...support.dtypes import Array
from ...support.modes import setting, state
from ...support.placeholders import computed
from ...support.pytrees import tree_leaves, tree_map
from ...transforms.scanning import Scan
from ...value import Value
from .guards import Container, Guard, Variable, contents, guard, same
from .refusals import TraceError, reading_numbers
from .stand_ins import Number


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


def assign(updates: list[tuple[Slot, Array]]) -> None:
    for slot, array in updates:
        slot.set(array)


@dataclass
class Result:
    """Stands in the function's return value for one of the program's outputs."""

    position: int
    requires_grad: bool
    number_type: type | None = None  # of a Python number that was computed from int arguments


@dataclass
class Trace:
    """The program takes the arguments and then `reads`. It returns the results and then `writes`."""

    program: Program
    returned: Any = None  # what the function returned, with a `Result` for each Value
    reads: list[Slot] = field(default_factory=list)
    writes: list[Slot] = field(default_factory=list)
    cleared: list[Value] = field(default_factory=list)  # leaves whose gradient ends as `None`
    leaves: list[Value] = field(default_factory=list)  # all that were touched and outlive the call
    numbers: list[Number] = field(default_factory=list)  # the last of the arguments
    variables: list[Variable] = field(default_factory=list)  # those that the guard watches
    changed: list[str] = field(default_factory=list)  # the variables that the function itself changed
    guard: Guard | None = None  # `None` if the trace is good for this call only,
    why_unguarded: str = ""  # since the function does this

    @property
    def arguments(self) -> list[Tensor]:
        return self.program.inputs[: len(self.program.inputs) - len(self.reads)]

    @property
    def results(self) -> list[Tensor]:
        return self.program.outputs[: len(self.program.outputs) - len(self.writes)]


class _StateTracer(Tracer):
    """Also notes the gradients and settings that a function uses, and refuses what cannot be repeated."""

    def __init__(self, unrolls: bool) -> None:
        super().__init__()
        self.unrolls = unrolls
        self.has_unused_inputs = False  # a scan's rule gave zeros, where an eager scan gives no gradient
        self.settings: dict[int, tuple[Container, list[Any]]] = {}  # with their contents when first consulted
        self.grads_read: dict[Leaf, Tensor | None] = {}  # from before the call
        self.grads_set: set[Leaf] = set()
        self.refusal: TraceError | None = None

    def fill_survivors(self) -> None:
        """The Values that the user's program has kept get the numbers that their placeholders stood for."""
        for watchers in list(self._watchers.values()):
            if (value := watchers[0]()) is not None:
                value._array, value._read = computed(value._array), tuple(map(computed, value._read))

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

    def on_escape(self, value: Value, how: str) -> None:
        """NumPy catches the first error and tries another way, and so may the user. The first is reported."""
        self.refusal = self.refusal or reading_numbers(how)
        raise self.refusal

    def on_scan(self, scan: Scan) -> tuple[Any, Any] | None:
        from .scan_tracing import as_loop  # which runs a body through the NumPy back end, and so imports this

        return None if self.unrolls else as_loop(scan)

    def on_settings(self, settings: Container) -> None:
        if id(settings) not in self.settings:
            self.settings[id(settings)] = settings, list(contents(settings))


def trace(
    run: Callable[[], Any],
    arguments: list[Value],
    variables: list[Variable],
    in_full: bool = False,
    unrolls: bool = False,
) -> Trace:
    """Trace `run()`, which computes from `arguments`. Every Value is left as it was found.

    Large results are not computed, unless the trace is wanted `in_full`, for the error that it raises.
    """
    tracer = _StateTracer(unrolls)
    traced = Trace(Program([tracer.tensor(argument) for argument in arguments], tracer.steps, []))

    def result(item: Any) -> Any:
        if not isinstance(item, Value):
            return item
        traced.program.outputs.append(tracer.tensor(item))
        kind = type(item.number) if type(item) is Number and item.is_from_ints else None
        return Result(len(traced.program.outputs) - 1, item.requires_grad, kind)

    modes = dict(vars(state))
    try:
        with tracer, setting(shortcut=None) if in_full else sketching():
            traced.returned = tree_map(result, run())
            endings = _endings(tracer)
    except BaseException:  # Ctrl-C may have come while a `with` block was being entered or left
        tracer.undo()
        vars(state).clear()
        vars(state).update(modes)
        raise
    if tracer.refusal:
        raise tracer.refusal
    if tracer.has_unused_inputs and tracer.grads_set:  # an optimizer tells a `.grad` of zeros from `None`
        return trace(run, arguments, variables, in_full, unrolls=True)
    traced.numbers = [
        x for leaf in tracer.leaves if type(x := leaf.reference()) is Number and x.numbers.is_open
    ]
    traced.program.inputs.extend(map(tracer.first_tensor, traced.numbers))
    if tracer.has_survivors():
        gc.collect()  # they may only be caught in a cycle
        tracer.fill_survivors()
    bare = _find_state(traced, tracer, endings)
    traced.program = expand(traced.program, lambda step: None if step.kind else step.op.composition)
    _refuse_masks(traced.program)

    settled = all(
        len(before) == len(contents(container)) and all(map(same, before, contents(container)))
        for container, before in tracer.settings.values()
    )
    changed = [variable for variable in variables if variable.changed]
    if streams := [variable.name for variable in changed if variable.is_stream]:
        other_way = ", or use tn.rand and tn.randn" if "random numbers" in streams[0] else ""
        traced.why_unguarded = f"{streams[0]}. Do that outside and pass the result in{other_way}"
    elif not settled or tracer.has_survivors() or (changed and all(v.was_filled for v in changed)):
        traced.why_unguarded = (
            "sets an attribute or an entry, or keeps a Value that it computed. Return such a Value, or "
            "assign it to a leaf's .data"
        )
    else:  # a variable that the function itself changes cannot be watched: it would never be the same again
        traced.changed = [variable.name for variable in changed]
        traced.variables = [
            v for v in variables if not v.is_stream and not any(v is other for other in changed)
        ]
        settings = [container for container, _ in tracer.settings.values()]
        traced.guard = guard(settings, traced.variables, traced.leaves, bare)
    tracer.stop_watching()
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
            leaf.tensor.constant = computed(leaf.array)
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


def fingerprint(traced: Trace, arguments: list[Value]) -> bytes:
    """Equal for two traces that do the same ops on the same constants and state, and return the same."""
    positions = {x: n for n, x in enumerate(arguments)}
    numbered = {x: n for n, x in enumerate(dict.fromkeys(traced.program.tensors()))}
    parts: list[Any] = [
        [(positions.get(leaf, id(leaf)), is_grad) for leaf, is_grad in traced.reads + traced.writes],
        [(step.op.name, step.options, [numbered[x] for x in step.inputs]) for step in traced.program.steps],
        [numbered[x] for x in traced.program.outputs],
        traced.returned,
    ]
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", repr(parts)).encode(errors="replace"))
    arrays = [x for x in tree_leaves(traced.returned) if isinstance(x, np.ndarray)]
    for array in arrays + [to_host(x.constant) for x in numbered if x.constant is not None]:
        digest.update(array.tobytes())
    return digest.digest()

"""One compiled version of a function: its trace, its code, and the way from arguments to returned Values."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from ...ir.passes import simplify
from ...operation import CONSTANT, op
from ...support import errors
from ...support.dtypes import Array, copy_in
from ...support.pytrees import tree_leaves, tree_map
from ...value import Value
from .arguments import Arguments
from .backends import Runner, make_runner
from .tracing import Result, Trace, TraceError, trace
from .variables import variables


@op
def _compiled(*sources: Array) -> NoReturn:
    """Marks a Value whose graph was left behind in compiled code, so that no gradient is lost in silence."""
    raise RuntimeError("this Value came from a compiled function and has no graph: pass the function itself")


@_compiled.rule("sources")
def _(*_: Value, position: int) -> NoReturn:
    raise RuntimeError(
        f"{errors.here()}: no gradient can pass into or out of a compiled function. "
        "Call backward() or tn.grad inside the function that you give to tn.jit, or detach this Value"
    )


def _cut_off(value: Value, sources: tuple[Value, ...]) -> None:
    value.op, value.inputs, value.requires_grad = _compiled, sources, True
    value._read = (value._array,) * len(sources)


def trace_call(function: Callable[..., Any], arguments: Arguments) -> tuple[Trace, list[Value]]:
    """Trace `function` on stand-ins for its tensor arguments. Returns the trace and the stand-ins."""
    stand_ins = [Value._wrap(copy_in(array)) for array in arguments.arrays]
    for position, stand_in in enumerate(stand_ins):
        if (value := arguments.values.get(position)) is None:
            if stand_in.ndim:  # as a constant, a bare array follows a tensor to the GPU
                stand_in.op = CONSTANT
            continue
        stand_in.name, stand_in.requires_grad, stand_in._grad = value.name, value.requires_grad, value._grad
        if not value.is_leaf:
            _cut_off(stand_in, (Value(0.0, requires_grad=True),))
    positional, named = arguments.with_tensors(iter(stand_ins).__next__)
    watched = variables(function, arguments.others)
    before = tree_leaves((positional, named))
    traced = trace(lambda: function(*positional, **named), stand_ins, watched)
    if list(map(id, before)) != list(map(id, tree_leaves((positional, named)))):
        raise TraceError(
            f"{errors.here()}: this compiled function changes a list or dict that it was given, which the "
            "caller would not see. Return the new one, or assign to an entry's .data"
        )
    return traced, stand_ins


class Version:
    """What the function does to a stand-in's data or gradient is handed on to the Value behind it."""

    runner: Runner
    takes: Callable[[tuple[Any, ...]], bool | None]  # see `Arguments.recogniser`

    def __init__(self, traced: Trace, stand_ins: list[Value], backend: str, may_switch: bool) -> None:
        self.trace, self._stand_ins = traced, stand_ins
        self._backend, self._may_switch = backend, may_switch
        self._state = set(traced.leaves) - set(stand_ins)
        self._trainable = tuple(leaf for leaf in traced.leaves if leaf.requires_grad and leaf in self._state)
        self._updated = {slot.leaf for slot in traced.writes if not slot.is_grad}

    def build(self) -> None:
        self.trace.program = simplify(self.trace.program)
        self.runner = make_runner(self.trace, self._backend, self._may_switch)
        if not self.runner.ready():
            raise AssertionError("the state has changed since it was traced")

    def shared(self, values: dict[int, Value]) -> set[Value]:
        """The arguments that the function can also reach another way, so that no stand-in will do."""
        uses = Counter(values.values())
        return {
            value
            for position, value in values.items()
            if (value in self._state and (value.requires_grad or self.trace.writes))
            or (uses[value] > 1 and (value.requires_grad or self._stand_ins[position] in self._updated))
        }

    def fits(self, values: dict[int, Value]) -> bool:
        if values:
            if self.shared(values):
                return False
            for position, value in values.items():
                self._stand_ins[position]._grad = value._grad
        guard = self.trace.guard
        try:
            return guard is not None and guard() is True and self.runner.ready()
        except KeyError:  # a setting has been replaced by one of another name
            return False

    def run(self, arrays: Sequence[Array], values: dict[int, Value]) -> Any:
        """Call this only straight after `fits` or `build`."""
        results = self.runner.run(arrays)
        for leaf in self.trace.cleared:
            leaf._grad = None
        sources = self._trainable
        for position, value in values.items():
            stand_in = self._stand_ins[position]
            value._grad = stand_in._grad
            if stand_in in self._updated:
                value._array = stand_in._array
            if value.requires_grad:
                sources += (value,)
        returned = self.trace.returned
        if type(returned) is Result:
            return _returned(returned, results, sources)
        return tree_map(lambda item: _returned(item, results, sources), returned)


def _returned(item: Any, results: list[Array], sources: tuple[Value, ...]) -> Any:
    if type(item) is not Result:
        return item.copy() if isinstance(item, np.ndarray) else item
    value = Value._wrap(results[item.position])
    if item.requires_grad and sources:
        _cut_off(value, sources)
    return value

"""One compiled version of a function: its trace, its code, and the way from arguments to returned Values."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Sequence
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ...ir.passes import simplify
from ...operation import CONSTANT, op
from ...support import errors
from ...support.dtypes import Array, copy_in
from ...support.interrupts import uninterrupted
from ...support.pytrees import tree_leaves, tree_map
from ...value import Value
from ..loops.memory_plan import Workspace
from .arguments import Arguments
from .backends import Runner, make_runner
from .refusals import TraceError
from .stand_ins import PLAIN, ArrayArgument, Number, Numbers
from .tracing import Result, fingerprint, trace
from .variables import Search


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


class Version:
    """A trace of `function` on stand-ins for its arguments, and once built, the code that repeats it.

    What the function does to a stand-in's data or gradient is handed on to the Value behind it.
    """

    runner: Runner
    takes: Callable[[tuple[Any, ...]], bool | None]  # see `Arguments.recogniser`

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Arguments,
        ignored: Container[Hashable],
        in_full: bool = False,
    ) -> None:
        self.calls, self.next_check = 0, 1  # after that many calls, it is compared with a new trace
        self.is_provisional = False  # built for NumPy, since it may not be used again
        self.shapes = [array.shape for array in arguments.arrays]
        self._stand_ins: list[Value] = []
        self._numbers = Numbers()
        positional, named = arguments.with_inputs(lambda item: self._stand_in(item, arguments))
        search = Search(function, arguments.others)
        if search.asks_types and arguments.numbers:
            raise TraceError("type() would see the stand-in for a number")
        before = tree_leaves((positional, named))
        watched = [variable for variable in search.found.values() if variable.key not in ignored]
        try:
            self.trace = traced = trace(
                lambda: function(*positional, **named), self._stand_ins, watched, in_full
            )
        finally:
            self._numbers.is_open = False
        if list(map(id, before)) != list(map(id, tree_leaves((positional, named)))):
            raise TraceError(
                f"{errors.here()}: this compiled function changes a list or dict that it was given, which "
                "the caller would not see. Return the new one, or assign to an entry's .data"
            )
        self.fingerprint = fingerprint(traced, self._stand_ins + traced.numbers)
        self._inputs = [x.number for x in traced.numbers]
        self._state = set(traced.leaves) - set(self._stand_ins) - set(traced.numbers)
        self._trainable = tuple(leaf for leaf in traced.leaves if leaf.requires_grad and leaf in self._state)
        self._updated = {slot.leaf for slot in traced.writes if not slot.is_grad}

    def _stand_in(self, item: Any, arguments: Arguments) -> Value:
        if type(item) is Number or isinstance(item, PLAIN):
            return self._numbers.add(arguments.numbers[len(self._numbers.stand_ins)])
        stand_in = object.__new__(ArrayArgument if isinstance(item, np.ndarray) else Value)
        stand_in._array = copy_in(arguments.arrays[len(self._stand_ins)])
        self._stand_ins.append(stand_in)
        if isinstance(item, Value):
            stand_in.name, stand_in.requires_grad, stand_in._grad = item.name, item.requires_grad, item._grad
            if not item.is_leaf:
                _cut_off(stand_in, (Value(0.0, requires_grad=True),))
        elif stand_in.ndim:  # as a constant, a bare array follows a tensor to the GPU
            stand_in.op = CONSTANT
        return stand_in

    def build(self, backend: str, may_switch: bool, workspace: Workspace) -> None:
        self.trace.program = simplify(self.trace.program)
        self.runner = make_runner(self.trace, backend, may_switch and not self.is_provisional, workspace)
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

    def fits(self, values: dict[int, Value], numbers: Sequence[Any] = ()) -> bool:
        if numbers:
            if (computed := self._numbers.redo(numbers)) is None:
                return False
            self._inputs = [computed[x.position] for x in self.trace.numbers]
        if values:
            if self.shared(values):
                return False
            for position, value in values.items():
                self._stand_ins[position]._grad = value._grad
        guard = self.trace.guard
        return guard is not None and guard() is True and self.runner.ready()

    def run(self, arrays: Sequence[Array], values: dict[int, Value]) -> Any:
        """Call this only straight after `fits` or `build`."""
        self.calls += 1
        if self._inputs:
            arrays = [*arrays, *[np.array(n, x.dtype) for n, x in zip(self._inputs, self.trace.numbers)]]
        results = self.runner.run(arrays)
        sources = self._trainable
        if values or self.trace.cleared:
            uninterrupted(partial(self._hand_on, values))
            sources += tuple(value for value in values.values() if value.requires_grad)
        returned = self.trace.returned
        if type(returned) is Result:
            return _returned(returned, results, sources)
        return tree_map(lambda item: _returned(item, results, sources), returned)

    def _hand_on(self, values: dict[int, Value]) -> None:
        for leaf in self.trace.cleared:
            leaf._grad = None
        for position, value in values.items():
            stand_in = self._stand_ins[position]
            value._grad = stand_in._grad
            if stand_in in self._updated:
                value._array = stand_in._array


def _returned(item: Any, results: list[Array], sources: tuple[Value, ...]) -> Any:
    if type(item) is not Result:
        return item.copy() if isinstance(item, np.ndarray) else item
    if item.number_type:
        return item.number_type(results[item.position])
    value = Value._wrap(results[item.position])
    if item.requires_grad and sources:
        _cut_off(value, sources)
    return value

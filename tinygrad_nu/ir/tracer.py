"""The tracer: it runs a function eagerly, writes down its ops, and undoes what it did to any `Value`."""

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..backward import Contribution, backpropagate
from ..operation import Op
from ..support import provenance
from ..support.dtypes import Array
from ..support.leaves import stood_for
from ..support.modes import Observer, observing, setting, state
from ..support.provenance import Place, Site
from ..value import Value
from .passes import remove_dead_code
from .program import Program, Step, Tensor


@dataclass(eq=False)
class Leaf:
    """A Value that no traced op made, as it was when the function first touched it."""

    reference: weakref.ref[Value]
    tensor: Tensor
    array: Array
    grad: Value | None
    is_local: bool = False  # the function itself made it from data


class Tracer(Observer):
    """Traces a `with` block, and undoes it at its end.

    A trace that is to be read `keeps_values`, each in its tensor's `value`. Any other holds no Value, so
    what is still alive afterwards is what the user's program kept.
    """

    def __init__(self, keeps_values: bool = False) -> None:
        self.keeps_values = keeps_values
        self.steps: list[Step] = []
        self.leaves: list[Leaf] = []
        self.escapes: dict[Tensor, Site] = {}  # what Python read, and where it first did
        self._tensors: dict[int, Tensor] = {}  # these three go by the id of a living Value
        self._leaf_of: dict[int, Leaf] = {}
        self._watchers: dict[int, list[weakref.ref[Value]]] = {}
        self._earlier: dict[tuple[int, int], tuple[Tensor, Array]] = {}  # what updated leaves used to hold

    def __enter__(self) -> None:
        self._outer = state.observers
        state.observers = (*self._outer, self)

    def __exit__(self, *error: object) -> None:
        state.observers = self._outer
        self.undo()

    def undo(self) -> None:
        """Put weights, gradients and the random key back as they were."""
        for leaf in self.leaves:
            if (value := leaf.reference()) is not None:
                value._array, value._grad = leaf.array, leaf.grad

    def tensor(self, value: Value) -> Tensor:
        """The tensor that stands for the numbers now in `value`."""
        if id(value) in self._tensors:
            return self._tensors[id(value)]
        if (updated := stood_for(value)) is not None:  # a rule is reading a leaf as it was before an update
            earlier = self._earlier.get((id(updated), id(value._array)))
            return earlier[0] if earlier else self.tensor(updated)
        return self._add_leaf(value)

    def _add_leaf(self, value: Value) -> Tensor:
        tensor = self._bind(value)
        if not self.keeps_values:  # later, there will be no Value to ask
            tensor.name = value.name or (state.scope.name_of(value) if state.scope else None)
        self._leaf_of[id(value)] = leaf = Leaf(weakref.ref(value), tensor, value._array, value._grad)
        self.leaves.append(leaf)
        return tensor

    def first_tensor(self, value: Value) -> Tensor:
        """The tensor that stood for `value` before any update."""
        tensor = self.tensor(value)
        return self._leaf_of[id(value)].tensor if id(value) in self._leaf_of else tensor

    def _bind(self, value: Value) -> Tensor:
        key = id(value)
        self._tensors[key] = Tensor.of(value) if self.keeps_values else Tensor.like(value._array)
        if not self.keeps_values:
            # Once the Value has gone, another may get its id. A callback in Python would swallow Ctrl-C.
            tables: Any = self._tensors, self._leaf_of, self._watchers
            self._watchers[key] = [weakref.ref(value, partial(table.pop, key)) for table in tables]
        return self._tensors[key]

    def has_survivors(self) -> bool:
        """Is the result of some traced op still alive?"""
        return len(self._tensors) > len(self._leaf_of)

    def stop_watching(self) -> None:
        """The watchers form a cycle, which would keep the leaves' old arrays until a garbage collection."""
        self._watchers.clear()

    def place(self) -> Place:
        return Place.now()

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        body, captured = None, []
        if hasattr(op, "program") and not self.keeps_values:  # its definition is a trace already
            body = op.program
        elif op.composition and not op.built_in:
            body = trace_pure(op.composition, [x._array for x in inputs], options)
            captured = [x for x in dict.fromkeys(body.tensors()) if self._may_be_argument(x.value)]
            body.inputs.extend(captured)
            inputs += tuple(x.value for x in captured)
        tensors, scope = tuple(map(self.tensor, inputs)), state.scope if self.keeps_values else None
        step = Step(op, tensors, options, self._bind(out), self.place(), scope, body, len(captured))
        self.steps.append(step._replace(is_recorded=True) if out.inputs else step)

    def _may_be_argument(self, value: Value) -> bool:
        """Could this, which a composite's definition closes over, be one of the trace's arguments?"""
        return id(value) in self._tensors

    def on_leaf(self, leaf: Value) -> None:
        self.tensor(leaf)
        self._leaf_of[id(leaf)].is_local = True

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._earlier[id(leaf), id(leaf._array)] = self.tensor(leaf), leaf._array
        self._tensors[id(leaf)] = self.tensor(new)

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        self.tensor(value)  # so that it is undone

    def on_escape(self, value: Value, how: str) -> None:
        self.escapes.setdefault(self.tensor(value), provenance.user_site())


def trace_pure(
    function: Callable[..., Value],
    arrays: Sequence[Array],
    options: dict[str, Any],
    tracer: Tracer | None = None,
) -> Program:
    """The program of a function that depends on its arguments alone, such as a composite's definition."""
    tracer = tracer or Tracer(keeps_values=True)
    operands = [Value._wrap(array) for array in arrays]
    inputs = [tracer.tensor(x) for x in operands]
    with setting(observers=(), recording=False, origin=None), tracer, np.errstate(all="ignore"):
        output = tracer.tensor(function(*operands, **options))
    for leaf in tracer.leaves[len(inputs) :]:
        leaf.tensor.constant = leaf.array
    return Program(inputs, tracer.steps, [output])


def trace_rules(
    output: Value, upstream: Value, wanted: Iterable[Value] | None = None, tracer: Tracer | None = None
) -> Iterator[tuple[Contribution, Program]]:
    """Backpropagate, and yield each contribution with a program from its upstream gradient to its own.

    The rules go on with `tracer`'s trace. Without one, each has a trace of its own, which is soon freed.
    """
    contributions = backpropagate(output, upstream, wanted)
    while True:
        current = tracer or Tracer(keeps_values=True)
        start = len(current.steps)
        with setting(recording=False), observing(current):  # never held across a yield
            contribution = next(contributions, None)
        if contribution is None:
            return
        first, last = current.tensor(contribution.upstream), current.tensor(contribution.gradient)
        yield contribution, remove_dead_code(Program([first], current.steps[start:], [last]))

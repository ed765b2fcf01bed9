"""The observer that writes down what a function does to `Value`s while it runs eagerly."""

from __future__ import annotations

import weakref
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from .. import ops
from ..operation import Op
from ..support import errors
from ..support.dtypes import Array
from ..support.modes import Observer, state
from ..value import Value
from .program import Step, Tensor

Container = dict[Any, Any] | list[Any]


def contents(container: Container) -> Collection[Any]:
    """A live view of what a dict or list holds."""
    return container.values() if isinstance(container, dict) else container


class TraceError(RuntimeError):
    """The function did something that a fixed sequence of ops cannot repeat."""


@dataclass(eq=False)
class Leaf:
    """A Value that no recorded op made, as it was when the function first touched it."""

    reference: weakref.ref[Value]
    tensor: Tensor
    array: Array
    grad: Value | None
    grad_tensor: Tensor | None = None  # stands for that gradient, if the function read it
    reads_grad: bool = False
    sets_grad: bool = False


class Recorder(Observer):
    """It holds no Value of its own, so what is still alive afterwards is what the user's program kept."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.leaves: list[Leaf] = []
        self.settings: dict[int, tuple[Container, list[Any]]] = {}  # with their contents when first consulted
        self._tensors: dict[int, Tensor] = {}  # these three go by the id of a living Value
        self._leaf_of: dict[int, Leaf] = {}
        self._references: dict[int, weakref.ref[Value]] = {}
        self._earlier: dict[tuple[int, int], tuple[Tensor, Array]] = {}  # what updated leaves used to hold

    def tensor(self, value: Value) -> Tensor:
        """The tensor that stands for the numbers now in `value`."""
        if id(value) in self._tensors:
            return self._tensors[id(value)]
        if value.op is ops.identity and (key := (id(value.inputs[0]), id(value._array))) in self._earlier:
            return self._earlier[key][0]  # a rule is reading a leaf as it was before an update
        tensor = Tensor.like(
            value._array, value.name or (state.scope.name_of(value) if state.scope else None)
        )
        leaf = Leaf(self._bind(value, tensor), tensor, value._array, value._grad)
        self.leaves.append(leaf)
        self._leaf_of[id(value)] = leaf
        return tensor

    def _bind(self, value: Value, tensor: Tensor) -> weakref.ref[Value]:
        key, tables = id(value), (self._tensors, self._leaf_of, self._references)
        self._tensors[key] = tensor
        self._references[key] = weakref.ref(value, lambda _: [table.pop(key, None) for table in tables])
        return self._references[key]

    def survivors(self) -> bool:
        """Is the result of some recorded op still alive?"""
        return len(self._tensors) > len(self._leaf_of)

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        node = state.origin[0] if state.origin else None
        if node is not None and (id(node) in self._leaf_of or id(node) not in self._tensors):
            raise TraceError(
                f"{errors.here()}: the backward pass has reached a graph that was built outside the compiled "
                "function. Compute that Value inside it, or detach it"
            )
        output = Tensor.like(out._array)
        self.steps.append(Step(op, tuple(map(self.tensor, inputs)), options, output, errors.here()))
        self._bind(out, output)

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._earlier[id(leaf), id(leaf._array)] = self.tensor(leaf), leaf._array
        self._tensors[id(leaf)] = self.tensor(new)

    def on_get_grad(self, value: Value) -> None:
        self.tensor(value)
        leaf = self._leaf_of.get(id(value))
        if leaf and not leaf.sets_grad and not leaf.reads_grad:
            leaf.reads_grad = True
            leaf.grad_tensor = None if leaf.grad is None else self.tensor(leaf.grad)

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        self.tensor(value)
        if leaf := self._leaf_of.get(id(value)):
            leaf.sets_grad = True

    def on_escape(self, value: Value) -> None:
        raise TraceError(
            f"{errors.here()}: Python is reading the numbers of a Value (by .item(), .numpy(), float, if, "
            "copy, or a NumPy function with no op behind it), but a compiled function does not run its "
            "Python again. Return the Value and read it outside, or choose with tn.where"
        )

    def on_settings(self, settings: Container) -> None:
        if id(settings) not in self.settings:
            self.settings[id(settings)] = settings, list(contents(settings))

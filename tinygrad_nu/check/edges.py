"""Float64 copies of a graph, or of one edge of it, whose ops and rules can run on any numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import ops
from ..backward import apply_rule
from ..operation import CONSTANT, Op, constant
from ..ops.axes import broadcasts_to
from ..ops.tuples import pack
from ..support import errors
from ..support.devices import to_host
from ..support.dtypes import Array
from ..value import Value
from .finite_differences import measure, nearby, random_nonzero, steps_for


def widened(array: Array) -> Array:
    """The same numbers on the CPU, and in float64 if they are floats."""
    return to_host(array).astype(np.float64 if array.dtype.kind == "f" else array.dtype, copy=False)


def wide_options(op: Op, options: dict[str, Any]) -> dict[str, Any]:
    """The same options, except that nothing leaves float64 or the CPU."""
    if op is ops.to_device:
        return {"device": "cpu"}
    to_float = op is ops.astype and np.dtype(options["dtype"]).kind == "f"
    return {"dtype": np.dtype(np.float64)} if to_float else options


@dataclass(frozen=True, eq=False)
class Edge:
    """A node's op at some float64 inputs, seen as a function of the input number `position`."""

    node: Value
    position: int
    arrays: tuple[Array, ...]

    @classmethod
    def of(cls, node: Value, position: int) -> Edge:
        return cls(node, position, tuple(map(widened, node._read)))

    def __str__(self) -> str:
        return f"the {self.node.op.name} at {errors.place(self.node)}"

    @property
    def name(self) -> str:
        return self.node.op.signature.input_name(self.position)

    @property
    def input(self) -> Value:
        return self.node.inputs[self.position]

    @property
    def x(self) -> Array:
        return self.arrays[self.position]

    @cached_property
    def options(self) -> dict[str, Any]:
        return wide_options(self.node.op, self.node.options)

    @cached_property
    def out(self) -> Array:
        return self.forward(self.x)

    def forward(self, x: Array) -> Array:
        """The op's result with x as this input: all NaN, if the forward refuses it."""
        arrays = [*self.arrays[: self.position], np.asarray(x), *self.arrays[self.position + 1 :]]
        try:
            out = self.node.op.compute(arrays, self.options)
        except Exception:
            return np.full(self.node.shape, np.nan)
        return widened(out) if out.shape == self.node.shape else np.full(self.node.shape, np.nan)

    @cached_property
    def is_unique(self) -> Array:
        """False at outputs that are arbitrary, and so have no gradient: two or more vectors of a full SVD."""
        op = self.node.op
        if not (op.built_in and op.name == "svd" and self.options["full_matrices"]):
            return np.ones((), bool)
        rows, columns = self.x.shape[-2:]
        rank = min(rows, columns) if abs(rows - columns) > 1 else max(rows, columns)
        u, vh = np.indices((rows, rows))[1] < rank, np.indices((columns, columns))[0] < rank
        return pack([u, np.ones(min(rows, columns), bool), vh])

    def jvp(self, direction: Array) -> Array:
        """The Jacobian times a direction, by finite differences."""
        derivatives = measure(self.forward, self.x, direction.reshape(1, -1), steps_for(self.x))
        return derivatives.jvps.reshape(self.node.shape)

    def copy(self, out: Array, arrays: tuple[Array, ...]) -> Value:
        """A node like this edge's that holds `out`, and whose inputs are new leaves that hold `arrays`."""
        node = Value._wrap(out)
        wraps = (constant if value.op is CONSTANT else Value._wrap for value in self.node.inputs)
        node.inputs, node._read = tuple(wrap(array) for wrap, array in zip(wraps, arrays)), arrays
        node.op, node.options = self.node.op, self.options
        node.scope, node._site = self.node.scope, self.node._site
        return node

    def rule(self, upstream: Array, out: Array, *arrays: Array) -> Array:
        """What the rule returns for any arguments."""
        result = apply_rule(self.copy(out, arrays), self.position, Value._wrap(np.asarray(upstream)))
        return result._array.astype(np.float64)

    def summed(self, result: Array) -> Array:
        """A rule's result, summed to the input's shape where backpropagation would undo broadcasting."""
        if self.node.op.broadcasts and broadcasts_to(self.x.shape, result.shape):
            return ops.sum_to(Value._wrap(result), self.x.shape)._array
        return result

    def gradient(self, upstream: Array) -> Array:
        return self.summed(self.rule(upstream, self.out, *self.arrays))

    def moved(self, rng: np.random.Generator, distance: float) -> Edge:
        """The same op, with the inputs that have gradients moved a little."""
        pairs = zip(self.node.inputs, self.arrays)
        return replace(
            self, arrays=tuple(nearby(a, rng, distance) if v.requires_grad else a for v, a in pairs)
        )

    def redrawn(self, rng: np.random.Generator) -> Edge:
        """The same op, with new floats and masks that may lie outside its domain."""
        draws = ((a, random_nonzero(rng, a.shape)) for a in self.arrays)
        return replace(
            self, arrays=tuple({"f": new, "b": np.asarray(new > 0)}.get(a.dtype.kind, a) for a, new in draws)
        )


def float64_copy(nodes: list[Value]) -> dict[Value, Value]:
    """Linked copies of nodes that are in backward order."""
    copies: dict[Value, Value] = {}
    for node in reversed(nodes):
        if any(value in copies for value in node.inputs):
            edge = Edge.of(node, 0)
            copy = edge.copy(edge.out, edge.arrays)
            copy.inputs = tuple(copies.get(value, leaf) for value, leaf in zip(node.inputs, copy.inputs))
        else:
            copy = Value._wrap(widened(node._array))
        copy.requires_grad = True
        copies[node] = copy
    return copies

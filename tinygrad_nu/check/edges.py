"""One use of one rule, taken out of its graph, so that it can run in float64 on any numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .. import ops
from ..backward import apply_rule
from ..operation import CONSTANT, Op, constant
from ..ops.axes import broadcasts_to
from ..support.devices import to_host
from ..support.dtypes import Array, promote
from ..value import Value
from .rules.finite_differences import nearby, scattered


def widened(array: Array) -> Array:
    """The same numbers on the CPU, and in float64 if they are floats."""
    return to_host(array).astype(np.float64 if array.dtype.kind == "f" else array.dtype, copy=False)


def wide_options(op: Op, options: dict[str, Any]) -> dict[str, Any]:
    """The same options, except that nothing leaves float64 or the CPU."""
    if op is ops.to_device:
        return {"device": "cpu"}
    to_float = op is ops.astype and np.dtype(options["dtype"]).kind == "f"
    return {"dtype": np.dtype(np.float64)} if to_float else options


def run_forward(op: Op, arrays: Sequence[Array], options: dict[str, Any]) -> Array:
    return np.asarray(op.forward(*(promote(arrays) if op.broadcasts else arrays), **options))


@dataclass(frozen=True, eq=False)
class Use:
    """A node's op at some float64 inputs, seen as a function of the input number `position`."""

    node: Value
    position: int
    arrays: tuple[Array, ...]

    @classmethod
    def of(cls, node: Value, position: int) -> Use:
        return cls(node, position, tuple(map(widened, node._read)))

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
            out = run_forward(self.node.op, arrays, self.options)
        except Exception:
            return np.full(self.node.shape, np.nan)
        return widened(out) if out.shape == self.node.shape else np.full(self.node.shape, np.nan)

    def values(self, arrays: Sequence[Array]) -> tuple[Value, ...]:
        """Stand-ins for the node's inputs."""
        wraps = (constant if value.op is CONSTANT else Value._wrap for value in self.node.inputs)
        return tuple(wrap(array) for wrap, array in zip(wraps, arrays))

    def rule(self, upstream: Array, out: Array, *arrays: Array) -> Array:
        """What the rule returns for any arguments."""
        node = Value._wrap(out)
        node.op, node.options = self.node.op, self.options
        node.inputs, node._read = self.values(arrays), arrays
        node.scope, node._site = self.node.scope, self.node._site
        return apply_rule(node, self.position, Value._wrap(np.asarray(upstream)))._array.astype(np.float64)

    def summed(self, result: Array) -> Array:
        """A rule's result, summed to the input's shape where the walk would do that."""
        if self.node.op.broadcasts and broadcasts_to(self.x.shape, result.shape):
            return ops.sum_to(Value._wrap(result), self.x.shape)._array
        return result

    def gradient(self, upstream: Array) -> Array:
        return self.summed(self.rule(upstream, self.out, *self.arrays))

    def moved(self, rng: np.random.Generator, distance: float) -> Use:
        """The same op, with the inputs that have gradients moved a little."""
        pairs = zip(self.node.inputs, self.arrays)
        return replace(
            self, arrays=tuple(nearby(a, rng, distance) if v.requires_grad else a for v, a in pairs)
        )

    def redrawn(self, rng: np.random.Generator) -> Use:
        """The same op, with new floats and masks that may lie outside its domain."""
        draws = ((a, scattered(rng, a.shape)) for a in self.arrays)
        return replace(
            self, arrays=tuple({"f": new, "b": np.asarray(new > 0)}.get(a.dtype.kind, a) for a, new in draws)
        )

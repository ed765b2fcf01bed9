"""What a trace leaves behind: a straight line of ops on tensors of known shapes, with no side effects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..operation import Op
from ..support.devices import device_of
from ..support.dtypes import Array, Shape
from ..support.provenance import Place, Scope
from ..value import Value


@dataclass(eq=False, slots=True)
class Tensor:
    """An array that exists when the program runs. Only a constant's numbers are known beforehand."""

    shape: Shape
    dtype: np.dtype[Any]
    name: str | None = None
    constant: Array | None = None
    device: str = "cpu"
    value: Value = field(init=False, repr=False)  # what it stands for, where a trace keeps its values

    @classmethod
    def of(cls, value: Value) -> Tensor:
        tensor = cls.like(value._array)
        tensor.value = value
        return tensor

    @classmethod
    def like(cls, array: Array) -> Tensor:
        return cls(array.shape, array.dtype, device=device_of(array))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return _type(self.dtype, self.shape, self.device)


@lru_cache(maxsize=1024)  # every pass compares types, and NumPy is slow to name a dtype
def _type(dtype: np.dtype[Any], shape: Shape, device: str) -> str:
    return f"{dtype.name}{list(shape)}" + (device != "cpu") * f" on {device}"


class Step(NamedTuple):
    """output = op(*inputs, **options)"""

    op: Op
    inputs: tuple[Tensor, ...]
    options: dict[str, Any]
    output: Tensor
    place: Place  # where the user wrote it
    scope: Scope | None = None  # only where a trace keeps its values
    body: Program | None = None  # of a user's composite: its definition, traced on this call's numbers
    captured: int = 0  # how many of the last inputs are constants that this definition closes over
    is_recorded: bool = False  # a gradient can flow back through it

    @classmethod
    def of(cls, node: Value, tensor: Callable[[Value], Tensor] = Tensor.of) -> Step:
        """The step that made a node of a graph."""
        inputs, place = tuple(map(tensor, node.inputs)), Place.of(node.scope, node._site, node.origin)
        return cls(node.op, inputs, node.options, tensor(node), place, node.scope)

    @property
    def kind(self) -> str | None:
        """The name of a built-in op. A user's op has none: the compiler assumes nothing about it."""
        return self.op.name if self.op.built_in else None

    @property
    def operands(self) -> tuple[Tensor, ...]:
        """The inputs that the op itself takes."""
        return self.inputs[: len(self.inputs) - self.captured]

    def reading(self, replacements: dict[Tensor, Tensor]) -> Step:
        if replacements.keys().isdisjoint(self.inputs):
            return self
        return self._replace(inputs=tuple([replacements.get(x, x) for x in self.inputs]))


class Program(NamedTuple):
    """Steps in the order in which they run. The old weights are among the inputs, and the new are outputs."""

    inputs: list[Tensor]
    steps: list[Step]
    outputs: list[Tensor]

    def rewritten(self, rewrite: Callable[[Step], Step | Tensor]) -> Program:
        """`rewrite` gives each step's replacement: a step, or an earlier tensor that has its result."""
        replacements: dict[Tensor, Tensor] = {}
        steps = []
        for step in self.steps:
            if isinstance(new := rewrite(step.reading(replacements)), Tensor):
                replacements[step.output] = new
            else:
                steps.append(new)
        return Program(self.inputs, steps, [replacements.get(x, x) for x in self.outputs])

    def tensors(self) -> list[Tensor]:
        return [*self.inputs, *(x for step in self.steps for x in (*step.inputs, step.output)), *self.outputs]

    def users(self) -> dict[Tensor, list[Step]]:
        """For each tensor, the steps that read it."""
        users: dict[Tensor, list[Step]] = defaultdict(list)
        for step in self.steps:
            for tensor in dict.fromkeys(step.inputs):
                users[tensor].append(step)
        return users

    def __str__(self) -> str:
        names = {x: f"in{number}" for number, x in enumerate(self.inputs)}
        names |= {step.output: f"t{number}" for number, step in enumerate(self.steps)}

        def show(x: Tensor) -> str:
            return names.get(x) or (f"constant{list(x.shape)}" if x.shape else str(x.constant))

        lines = [f"given {', '.join(f'{show(x)}: {x.type}' for x in self.inputs)}"]
        for step in self.steps:
            arguments = [*map(show, step.inputs), *(f"{k}={v!r}" for k, v in step.options.items())]
            lines.append(f"{show(step.output)}: {step.output.type} = {step.op.name}({', '.join(arguments)})")
        return "\n".join([*lines, f"return {', '.join(map(show, self.outputs))}"])

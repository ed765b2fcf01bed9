"""The pass that replaces composites by the primitives that they are made of."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..support.devices import move
from ..support.provenance import Place
from ..value import Value
from .program import Program, Step, Tensor
from .sketching import sketching
from .tracer import Tracer, trace_pure

Definition = Callable[..., Value]


def expand(program: Program, definition_of: Callable[[Step], Definition | None]) -> Program:
    """Replace each step that is given a definition by that definition's steps, and so on inside those."""
    steps: list[Step] = []
    return program.rewritten(partial(_inline, definition_of, {}, steps))._replace(steps=steps)


def _inline(
    definition_of: Callable[[Step], Definition | None],
    bodies: dict[Hashable, Program],
    steps: list[Step],
    step: Step,
) -> Tensor:
    """Add the primitives of `step` to `steps`. `bodies` has the definitions that were traced already."""
    if (definition := definition_of(step)) is None:
        steps.append(step)
        return step.output
    key = step.op, tuple(x.type for x in step.inputs), repr(step.options)
    body = bodies[key] = step.body or bodies.get(key) or trace_definition(step, definition)
    local = dict(zip(body.inputs, step.inputs))
    for part in body.steps:
        place = part.place if step.body else step.place  # the user's line, if it is in the definition
        copy = part.reading(local)._replace(output=replace(part.output), place=place, scope=step.scope)
        local[part.output] = _inline(definition_of, bodies, steps, copy)
    result = local.get(body.outputs[0], body.outputs[0])
    assert result.type == step.output.type, f"{step.op.name}'s forward differs from its definition"
    return result


def trace_definition(step: Step, definition: Definition) -> Program:
    """The ops of a built-in definition. They depend only on shapes and dtypes, so it runs on zeros."""
    zeros = [np.broadcast_to(move(np.zeros((), x.dtype), x.device), x.shape) for x in step.inputs]
    with sketching():
        return trace_pure(definition, zeros, step.options, _DefinitionTracer(step.op.definition.__globals__))


class _DefinitionTracer(Tracer):
    """Places each step in the library's file that defines the op, whose variables can then name it."""

    def __init__(self, file_globals: dict[str, Any]) -> None:
        super().__init__(keeps_values=True)
        self._globals = file_globals

    def place(self) -> Place:
        frame = sys._getframe()
        while frame.f_globals is not self._globals and frame.f_back:
            frame = frame.f_back
        return Place("", (frame.f_code, frame.f_lasti), "")

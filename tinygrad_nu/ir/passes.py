"""Passes that make a program shorter. Each takes a program and returns one that computes the same."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from ..support.devices import to_host
from ..support.dtypes import Array
from .program import Program, Step, Tensor


def simplify(program: Program) -> Program:
    """A user's op always stays, since it may do more than compute."""
    program = remove_dead_code(program, keeps_users_ops=True)
    program = eliminate_common_subexpressions(fold_constants(remove_copies(program)))
    return remove_dead_code(program, keeps_users_ops=True)


def remove_dead_code(program: Program, keeps_users_ops: bool = False) -> Program:
    """Drop the steps that no output depends on."""
    needed, steps = set(program.outputs), []
    for step in reversed(program.steps):
        if step.output in needed or (keeps_users_ops and step.kind is None):
            steps.append(step)
            needed.update(step.inputs)
    return program.rewritten(steps[::-1], {})


def remove_copies(program: Program) -> Program:
    """Drop the steps that return their input, and let a reshape skip over the reshape before it."""
    replacements: dict[Tensor, Tensor] = {}
    reshaped: dict[Tensor, Tensor] = {}
    steps = []
    for step in program.steps:
        step = step.reading(replacements)
        if step.kind == "reshape":
            step = step.reading(reshaped)
            reshaped[step.output] = step.inputs[0]
        keeps_numbers = step.kind in ("identity", "detach", "reshape", "broadcast_to", "astype")
        if keeps_numbers and step.inputs[0].type == step.output.type:
            replacements[step.output] = step.inputs[0]
        else:
            steps.append(step)
    return program.rewritten(steps, replacements)


def fold_constants(program: Program) -> Program:
    """Compute now what depends only on constants."""
    replacements: dict[Tensor, Tensor] = {}
    steps = []
    for step in program.steps:
        step = step.reading(replacements)
        arrays = [x.constant for x in step.inputs if x.constant is not None]
        if step.kind is None or len(arrays) < len(step.inputs):
            steps.append(step)
        else:
            with np.errstate(all="ignore"):  # the trace has already given NumPy's warnings
                result = evaluate(step, arrays)
            replacements[step.output] = replace(step.output, constant=result)
    return program.rewritten(steps, replacements)


def evaluate(step: Step, arrays: list[Array]) -> Array:
    """Run one step through its op's NumPy forward."""
    result = step.op.compute(arrays, step.options)
    if result.shape != step.output.shape or result.dtype != step.output.dtype:
        raise ValueError(
            f"{step.place}: {step.op.name} returned {Tensor.like(result).type}, but {step.output.type} when "
            "it was traced. In a compiled function, an op's shape cannot depend on its inputs' values"
        )
    return result


def eliminate_common_subexpressions(program: Program) -> Program:
    """Compute the same op of the same inputs only once."""
    replacements: dict[Tensor, Tensor] = {}
    known: dict[Hashable, Tensor] = {}
    steps = []
    for step in program.steps:
        for x in step.inputs:
            if x.constant is not None and x.constant.size <= 1 << 16 and x not in replacements:
                replacements[x] = known.setdefault((x.type, to_host(x.constant).tobytes()), x)
        step = step.reading(replacements)
        first = known.setdefault((step.op, step.inputs, repr(step.options)), step.output)
        if first is step.output or step.kind is None:
            steps.append(step)
        else:
            replacements[step.output] = first
    return program.rewritten(steps, replacements)

"""Passes that make a program shorter. Each takes a program and returns one that computes the same."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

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
    return program._replace(steps=steps[::-1])


def remove_copies(program: Program) -> Program:
    """Drop the steps that return their input, and let a reshape skip over the reshape before it."""
    reshaped: dict[Tensor, Tensor] = {}

    def rewrite(step: Step) -> Step | Tensor:
        if step.kind == "reshape":
            step = step.reading(reshaped)
            reshaped[step.output] = step.inputs[0]
        keeps_numbers = step.kind in ("identity", "detach", "reshape", "broadcast_to", "astype")
        return step.inputs[0] if keeps_numbers and step.inputs[0].type == step.output.type else step

    return program.rewritten(rewrite)


def cancel_transposes(program: Program) -> Program:
    """Read `x` for `x.T.T`."""
    made_by: dict[Tensor, Step] = {}

    def rewrite(step: Step) -> Step | Tensor:
        if step.kind != "swapaxes" and (step.kind != "transpose" or step.options["axes"] is not None):
            return step
        made_by[step.output], before = step, made_by.get(step.inputs[0])
        return before.inputs[0] if before and (before.op, before.options) == (step.op, step.options) else step

    return program.rewritten(rewrite)


def fold_constants(program: Program) -> Program:
    """Compute now what depends only on constants."""

    def rewrite(step: Step) -> Step | Tensor:
        arrays = [x.constant for x in step.inputs if x.constant is not None]
        if step.kind is None or len(arrays) < len(step.inputs):
            return step
        with np.errstate(all="ignore"):  # the trace has already given NumPy's warnings
            return replace(step.output, constant=evaluate(step, arrays))

    return program.rewritten(rewrite)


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
    known: dict[Hashable, Tensor] = {}

    @cache
    def first_equal(x: Tensor) -> Tensor:
        if x.constant is None:
            return x
        if x.constant.size > 1 << 16:  # too large to compare, but layers may share one mask
            return known.setdefault(id(x.constant), x)
        return known.setdefault((x.type, to_host(x.constant).tobytes()), x)

    def rewrite(step: Step) -> Step | Tensor:
        step = step.reading({x: first for x in step.inputs if (first := first_equal(x)) is not x})
        earlier = known.setdefault((step.op, step.inputs, repr(step.options)), step.output)
        return step if earlier is step.output or step.kind is None else earlier

    return program.rewritten(rewrite)

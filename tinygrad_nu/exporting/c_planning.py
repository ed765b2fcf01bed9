"""From an exported program to loops for one thread, by the compiler's passes. Nothing is left to NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import ops
from ..compiler.c import elementwise
from ..compiler.loops.fusion import compute_in_place, merge_loops, overwrite_inputs, remove_dead_stores
from ..compiler.loops.lowering import lower
from ..compiler.loops.nests import Call, Lowered
from ..compiler.loops.searching import definition_for_loops
from ..compiler.loops.views import Buffer
from ..ir.expansion import Definition, expand
from ..ir.passes import simplify
from ..ir.program import Program, Step, Tensor
from ..ops.axes import along
from ..ops.subscripts import Slot, join
from ..value import Value
from .tracing import ExportError, refusal

LONGEST_SORT = 4096  # entries: each is compared with all the others


class Plan(NamedTuple):
    lowered: Lowered  # its inputs are the program's, without the weights
    weights: dict[Buffer, str]  # the constants that have names
    scans: dict[Call, Plan]


def plan(program: Program, carried: int = 0) -> Plan:
    """The last `carried` outputs overwrite the last inputs, as in the body of a scan."""
    program = _without_searches(expand(program, lambda step: step.op.composition))
    program = expand(program.rewritten(_without_empties), _definition)
    program = simplify(_with_inherited_names(program)).rewritten(_with_indices)
    _refuse_dtypes(program)
    weights = [x for x in dict.fromkeys(program.tensors()) if _is_weight(x)]
    arguments, results = len(weights) + len(program.inputs) - carried, len(program.outputs) - carried
    lowered = lower(
        program._replace(inputs=[*weights, *program.inputs]),
        arguments,
        results,
        {results + n: arguments + n for n in range(carried)},
        elementwise.functions(),
        saves_memory=True,
    )
    names = {}
    for x, buffer in zip(weights, lowered.inputs):
        buffer.role, buffer.contents, names[buffer] = "constant", x.constant, x.name or ""
    work = remove_dead_stores(merge_loops(lowered.work))
    lowered = lowered._replace(inputs=lowered.inputs[len(weights) :], work=work)
    lowered = lowered._replace(work=overwrite_inputs(compute_in_place(lowered)))
    scans = {call: _scan(call.step) for call in lowered.work if isinstance(call, Call)}
    return Plan(lowered, names, scans)


def _scan(step: Step) -> Plan:
    if step.kind != "scan":
        raise refusal(step, _why_no_loops(step))
    body = step.options["body"]
    return plan(body.program(step.options["wanted"]), len(body.carried))


def _why_no_loops(step: Step) -> str:
    if any(0 in x.shape for x in step.inputs):
        return "C has no empty arrays. Leave the empty tensor out"
    if step.kind in ("add_at", "set_at"):
        return "the C writes at no mask that varies. Use tn.where"
    outside = "Compute this step outside the exported function"
    if step.kind in ("argsort", "argtopk"):
        return f"the C sorts at most {LONGEST_SORT:,} entries. {outside}"
    return f"there is no C for it on {', '.join(x.type for x in step.inputs)}. {outside}"


def _refuse_dtypes(program: Program) -> None:
    makers = {step.output: step for step in program.steps}
    for x in program.tensors():
        if x.dtype.kind not in "biu" and x.dtype.char not in "fd":
            reason = f"C has no {x.dtype}. Convert to float32 with astype"
            step = makers.get(x) or next(iter(program.users()[x]), None)
            raise refusal(step, reason) if step else ExportError(reason)


def _is_weight(x: Tensor) -> bool:
    """Lowering makes the buffers of other constants, and leaves out their repeats."""
    if x.constant is None or not x.name or x.dtype.kind != "f" or x.constant.size < 2:
        return False
    return all(stride or size == 1 for size, stride in zip(x.shape, x.constant.strides))


def _with_inherited_names(program: Program) -> Program:
    """What will be folded into a constant is named after the first weight in it."""
    folded: set[Tensor] = set()
    for step in program.steps:
        if all(x.constant is not None or x in folded for x in step.inputs):
            folded.add(step.output)
            step.output.name = next((x.name for x in step.inputs if x.name), None)
    return program


def _without_searches(program: Program) -> Program:
    """Max pooling picks the entry at `argmax`, for the sake of its gradient. That entry is just the `max`."""
    makers = {step.output: step for step in program.steps}

    def rewrite(step: Step) -> Step:
        search = makers.get(step.inputs[1]) if step.kind == "take_along_axis" else None
        if search is None or search.kind != "argmax" or search.inputs[0] is not step.inputs[0]:
            return step
        options = {"axis": step.options["axis"], "keepdims": True}
        return (
            step._replace(op=ops.max, inputs=search.inputs, options=options)
            if search.options == options
            else step
        )

    return program.rewritten(rewrite)


def _without_empties(step: Step) -> Step | Tensor:
    """An empty tensor is a constant, and joining or writing it changes nothing."""

    def known(x: Tensor) -> Tensor:
        return Tensor(x.shape, x.dtype, constant=np.zeros(x.shape, x.dtype)) if 0 in x.shape else x

    if 0 in step.output.shape:
        return known(step.output)
    if step.kind in ("add_at", "set_at") and any(0 in x.shape for x in step.inputs):
        return step.inputs[0]
    return step._replace(
        inputs=tuple(known(x) for x in step.inputs if step.kind != "concatenate" or 0 not in x.shape)
    )


def _with_indices(step: Step) -> Step:
    """A constant mask in a subscript becomes the indices of its true entries, one array for each axis."""
    if step.kind not in ("getitem", "add_at", "set_at"):
        return step
    first = 1 if step.kind == "getitem" else 2
    key, inputs = list[object](), list(step.inputs[:first])
    for part in join(step.options["key"], step.inputs[first:]):
        if not isinstance(part, Tensor):
            key.append(part)
            continue
        arrays = [part]
        if part.dtype == bool and part.ndim and part.constant is not None and part.constant.any():
            arrays = [Tensor(x.shape, x.dtype, constant=x) for x in part.constant.nonzero()]
        key += [Slot.ARRAY] * len(arrays)
        inputs += arrays
    return step._replace(inputs=tuple(inputs), options={"key": tuple(key)})


def _definition(step: Step) -> Definition | None:
    """The ops that `jit` is better off handing to NumPy get definitions in other ops."""
    if not step.inputs:
        return step.op.composition
    x, axis = step.inputs[0], step.options.get("axis")
    if step.kind in ("cumsum", "cumprod"):
        combine, neutral = (ops.add, 0) if step.kind == "cumsum" else (ops.multiply, 1)
        return partial(_running, combine, neutral, step.output.dtype)
    if step.kind in ("argsort", "argtopk") and x.ndim and x.shape[axis or 0] <= LONGEST_SORT:
        return _order
    return definition_for_loops(step)


def _running(
    combine: Callable[..., Value], neutral: int, dtype: np.dtype[np.generic], x: Value, axis: int | None
) -> Value:
    """A prefix sum by doubling: after each round, an entry has taken in twice as many of those before it."""
    x, axis = (x.ravel(), 0) if axis is None or not x.ndim else (x, axis % x.ndim)
    x, size = x.astype(dtype), x.shape[axis]
    for shift in (2**n for n in range(math.ceil(math.log2(size)))):
        widths = [(shift * (n == axis), 0) for n in range(x.ndim)]
        x = combine(x, ops.pad(x[along(axis, slice(size - shift))], widths, constant_values=neutral))
    return x


def _order(x: Value, axis: int, k: int | None = None) -> Value:
    """`argsort`, or with k `argtopk`. An entry's rank is the number of entries that go before it."""
    line = ops.swapaxes(x, axis, -1)
    a, b = line[..., None, :], line[..., :, None]
    # From x, so that no table of all pairs is folded into a constant.
    positions = np.arange(x.shape[axis], dtype=np.int32) + (line != line).astype(np.int32) * 0
    low, high = (a, b) if k is None else (b, a)
    ahead = (low < high) | ((low == low) & (high != high))  # NaN is the largest
    tied = (a == b) | ((a != a) & (b != b))
    ranks = (ahead | (tied & (positions[..., None, :] < positions[..., :, None]))).sum(axis=-1)
    found = ranks[..., None, :] == np.arange(k or x.shape[axis])[:, None]
    return ops.swapaxes(ops.where(found, positions[..., None, :], 0).max(axis=-1), axis, -1).astype(np.int64)

"""The passes that take a program to a list of launches, products and calls, in order."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from ... import ops
from ...ir.expansion import expand
from ...ir.passes import simplify
from ...ir.program import Program, Step, Tensor
from ...operation import LEAF
from ...support.devices import to_host
from ..c import elementwise
from ..loops.fusion import compute_in_place, merge_loops, remove_dead_stores
from ..loops.lowering import lower
from ..loops.nests import Call, Loop, Lowered, Work, buffers
from ..loops.searching import definition_for_loops
from ..loops.views import Buffer
from .grids import separate_reductions, split_long_reductions
from .products import with_dense_products

_MOST_POINTERS = 256  # of one launch, whose arguments may take 4 KiB
_NEAR = 8  # tasks: a loop that started any earlier would hold its memory for too long
_ADDS = ("add_at", "scatter_add", "add_along_axis")

Launch = list[Loop]  # loops that do not depend on one another, each with blocks of its own
Task = Launch | Loop | Call  # a lone loop is a product


class Plan(NamedTuple):
    outputs: list[Tensor]
    host: Program  # runs first, in NumPy. Its outputs are the inputs of `lowered`, and then `ready`
    ready: list[Tensor]  # the outputs that need no GPU
    computed: list[Tensor]  # the others, which are the outputs of `lowered`
    lowered: Lowered
    tasks: list[Task]


def plan(program: Program) -> Plan:
    program = simplify(expand(program, definition_for_loops))
    host, device, ready = _split_by_device(program)
    functions = {name: f._replace(polynomial=False) for name, f in elementwise.functions().items()}
    originals = {step.output: step for step in device.steps}
    lowered = lower(_for_lowering(device), len(device.inputs), len(device.outputs), {}, functions)
    work = [replace(x, step=originals[x.step.output]) if isinstance(x, Call) else x for x in lowered.work]
    work = remove_dead_stores(separate_reductions(merge_loops(with_dense_products(work))))
    # Every output is a new array, so state is never written in place and a failed step leaves no trace.
    work = compute_in_place(lowered._replace(work=split_long_reductions(work)))
    return Plan(program.outputs, host, ready, device.outputs, lowered, _gather_launches(work))


def _split_by_device(program: Program) -> tuple[Program, Program, list[Tensor]]:
    """What the CPU computes from its own tensors, such as the next random key, stays there."""
    early: list[Step] = []
    late: list[Step] = []
    waits: set[Tensor] = set()  # for the GPU
    for step in program.steps:
        if step.output.device == "cuda" or any(x in waits or x.device == "cuda" for x in step.inputs):
            late.append(step)
            waits.add(step.output)
        else:
            early.append(step)
    computed = [x for x in program.outputs if x in waits]
    ready = [x for x in program.outputs if x not in waits]
    given = {x: None for step in late for x in step.inputs if x not in waits and x.constant is None}
    return Program(program.inputs, early, [*given, *ready]), Program(list(given), late, computed), ready


def _for_lowering(program: Program) -> Program:
    """All tensors now share one memory, and lowering reads constants with NumPy."""
    constants = {x: _on_host(x) for x in dict.fromkeys(program.tensors()) if x.constant is not None}

    def rewrite(step: Step) -> Step:
        op = ops.identity if step.kind == "to_device" else LEAF if _would_race(step) else step.op
        return step.reading(constants)._replace(op=op)  # lowering makes a call of an op that it does not know

    return program.rewritten(rewrite)


def _on_host(x: Tensor) -> Tensor:
    assert x.constant is not None
    core = x.constant[(*(slice(None if stride else 1) for stride in x.constant.strides), ...)]
    return replace(x, constant=np.broadcast_to(to_host(core), x.shape))


def _would_race(step: Step) -> bool:
    """Of two writes to one entry the last must stay, and there is no atomic sum of under 32 bits."""
    if step.kind == "set_at":
        return any(size > 1 for index in step.inputs[2:] for size in index.shape)
    return step.kind in (*_ADDS, "col2im") and step.output.dtype.itemsize < 4


def touched(task: Task) -> list[Buffer]:
    items: list[Work] = [*task] if isinstance(task, list) else [task]
    return [b.home for item in items for b in buffers(item.reads + item.writes)]


def _gather_launches(work: list[Work]) -> list[Task]:
    """Horizontal fusion: a loop joins the first recent launch that comes after all that it depends on."""
    tasks: list[Task] = []
    last_write: dict[Buffer, int] = defaultdict(lambda: -1)
    last_use: dict[Buffer, int] = defaultdict(lambda: -1)
    pointers: dict[int, int] = {}  # for each launch, by its position
    for item in work:
        reads, writes = ([b.home for b in buffers(some)] for some in (item.reads, item.writes))
        position = len(tasks)
        if isinstance(item, Loop) and not item.is_product:
            after = max([position - _NEAR, *(last_write[b] for b in reads), *(last_use[b] for b in writes)])
            room = _MOST_POINTERS - len(reads + writes)
            position = next(
                (n for n in range(after + 1, position) if pointers.get(n, room + 1) <= room), position
            )
            pointers[position] = pointers.get(position, 0) + len(reads + writes)
            if position == len(tasks):
                tasks.append([])
            cast(Launch, tasks[position]).append(item)
        else:
            assert isinstance(item, Loop | Call)
            tasks.append(item)
        last_write.update(dict.fromkeys(writes, position))
        last_use.update({b: max(last_use[b], position) for b in reads + writes})
    return tasks

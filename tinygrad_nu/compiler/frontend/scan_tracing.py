"""Tracing a scan once, as a loop. Work that does not have to wait for the carry is moved out of it."""

from __future__ import annotations

import gc
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ... import ops
from ...ir.passes import remove_dead_code
from ...ir.program import Program, Step, Tensor
from ...ir.replay import Recorder, Values
from ...ir.scan_body import Body, digest
from ...operation import Op
from ...support.modes import observing, state
from ...support.placeholders import computed
from ...support.provenance import Place
from ...support.pytrees import tree_map
from ...transforms.batching import Batching, is_new_key
from ...transforms.scanning import Scan, values_in, with_values
from ...transforms.subgraphs import own_node
from ...value import Value
from .scan_op import ScanNode, for_all_steps
from .variables import Search

SHORTEST = 5  # steps; fewer are unrolled
_PRODUCTS = ("matmul", "einsum")
_MOST_MOVED = 1 << 26  # entries in a tensor that is computed for all steps at once


class _StepRecorder(Recorder):
    def __init__(self) -> None:
        super().__init__()
        self.updated: dict[Value, None] = {}  # such as the random key, or running statistics
        self.uses_grads = False

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        """Under `vmap`, a replayed key would give all examples the same numbers. So it counts as outside."""
        if not (is_new_key(op, inputs) and isinstance(state.observers[0], Batching)):
            super().on_op(op, inputs, options, out)

    def on_assign(self, leaf: Value, new: Value) -> None:
        super().on_assign(leaf, new.detach())
        if not self._leaf_of[id(leaf)].is_local:
            self.updated[leaf] = None

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        self.uses_grads = True


class _Traced(NamedTuple):
    """One step. A leaf that it updates is part of the carry, after the function's own."""

    carried: list[Tensor]
    sliced: list[Tensor]
    steps: list[Step]
    following: list[Tensor]
    ys: list[Tensor]
    start: list[Value]  # what stood for `carried`
    outside: Values
    updated: list[Value]
    can_repeat: bool

    @property
    def program(self) -> Program:
        inputs = [*self.carried, *self.sliced, *self.outside]
        return Program(inputs, self.steps, [*self.following, *self.ys])

    @property
    def keeps_types(self) -> bool:
        return [x.type for x in self.carried] == [x.type for x in self.following]


def as_loop(scan: Scan) -> tuple[Any, Any] | None:
    """The scan's results, or `None` to unroll what remains of it, if its steps are not all the same.

    Two steps run as usual and are compared. If they agree, the loop does those too, so theirs is dead code.
    """
    if scan.length < SHORTEST:
        return None
    variables = Search(scan.f, ()).found.values()
    first = _trace_step(scan)
    if not first.keeps_types:  # such as a sum of floats that starts from the integer 0
        first = _trace_step(scan)
    second = _trace_step(scan)
    if not (_are_same(first, second) and second.keeps_types) or any(v.changed for v in variables):
        return None

    done = scan.ys[:-2]
    rest = slice(None, -1 if done else None) if scan.reverse else slice(len(done), None)
    xs = [x[rest] if done else x for x in values_in(scan.xs)]
    last, ys = _run(first, xs, scan.length - len(done), scan.reverse)
    for leaf, new in zip(first.updated, last[len(last) - len(first.updated) :]):
        leaf._assign(new)
    if done:
        pairs = ([y[None], more] for y, more in zip(values_in(done[0]), ys))
        ys = [ops.concatenate(pair[::-1] if scan.reverse else pair) for pair in pairs]
    return with_values(scan.carry, last), with_values(scan.ys[0], ys)


def _trace_step(scan: Scan) -> _Traced:
    """Do the next step. Its results are dropped and made again, to see if the function keeps any Value."""
    recorder, start = _StepRecorder(), values_in(scan.carry)
    row = [x[scan.times[0]] for x in values_in(scan.xs)]
    # A carry that needs no gradient yet may need one later, so the ops on it must count as recorded.
    carry = [own_node(x) if x.dtype.kind == "f" and state.recording else ops.identity(x) for x in start]
    carried, sliced = (list(map(recorder.tensor, values)) for values in (carry, row))
    with observing(recorder):
        results = scan.call(with_values(scan.carry, carry), with_values(scan.xs, row))
    tensors = tree_map(lambda x: x if x is None else recorder.tensor(x), results)
    del results
    if recorder.has_survivors():
        gc.collect()  # they may only be caught in a cycle

    updated = list(recorder.updated)
    carried += map(recorder.first_tensor, updated)
    following, ys = values_in(tensors[0]) + list(map(recorder.tensor, updated)), values_in(tensors[1])
    program = remove_dead_code(Program([], recorder.steps, [*following, *ys]), keeps_users_ops=True)
    outside = Values(recorder.outside([*carried, *program.tensors()]))
    outside.update(zip(carried, start))
    values = Values(outside | dict(zip(sliced, row)))
    values.replay(program.steps)
    scan.carry, y = tree_map(lambda x: x if x is None else values[x], tensors)
    scan.ys.append(y)

    start = [outside.pop(x) for x in carried]
    outside = Values({x: value for x, value in outside.items() if x not in sliced})
    can_repeat = not (
        recorder.has_survivors() or recorder.uses_grads or any(x.requires_grad for x in updated)
    )
    tensors_used = [*program.tensors(), *carried]
    can_repeat &= all(x.device == "cpu" and x.dtype != np.float16 and 0 not in x.shape for x in tensors_used)
    return _Traced(carried, sliced, program.steps, following, ys, start, outside, updated, can_repeat)


def _are_same(a: _Traced, b: _Traced) -> bool:
    def same_constant(x: Value, y: Value) -> bool:
        are_fixed = not (x.requires_grad or y.requires_grad)
        return (
            are_fixed
            and x.is_leaf
            and np.array_equal(computed(x._array), computed(y._array), equal_nan=x.dtype.kind == "f")
        )

    return (
        a.can_repeat
        and b.can_repeat
        and digest(a.program) == digest(b.program)
        and list(map(id, a.updated)) == list(map(id, b.updated))
        and all(x is y or same_constant(x, y) for x, y in zip(a.outside.values(), b.outside.values()))
    )


def _computed_from(sources: Iterable[Tensor], steps: Sequence[Step]) -> set[Tensor]:
    found = set(sources)
    for step in steps:
        if not found.isdisjoint(step.inputs):
            found.add(step.output)
    return found


def _needed_for(outputs: Iterable[Tensor], steps: Sequence[Step]) -> list[Step]:
    return remove_dead_code(Program([], list(steps), list(outputs))).steps


def _run(step: _Traced, xs: list[Value], length: int, reverse: bool) -> tuple[list[Value], list[Value]]:
    """The last carry and the stacked ys. One large product is quicker than many small ones."""

    def can_move(steps: Sequence[Step]) -> bool:
        return all(s.kind and length * math.prod(s.output.shape) <= _MOST_MOVED for s in steps)

    # What is the same at every step is computed once. What comes from numbers alone is left to fold.
    varying = _computed_from([*step.carried, *step.sliced], step.steps)
    varying = _computed_from(varying | {s.output for s in step.steps if s.kind is None}, step.steps)
    invariant = _computed_from(step.outside, step.steps) - varying
    shared = Values(step.outside)
    shared.replay(_needed_for(invariant, step.steps))
    shared = Values({x: value for x, value in shared.items() if x in invariant})
    steps = [s for s in step.steps if s.output not in invariant]

    # Products of the xs come before the loop, and those that the carry does not need come after it.
    recurrent = _computed_from(step.carried, steps)
    products = [s.output for s in steps if s.kind in _PRODUCTS and s.output in varying]
    early = [x for x in products if x not in recurrent and can_move(_needed_for([x], steps))]
    rows = dict(zip(step.sliced, xs))
    rows |= {x: v for x, v in for_all_steps(_needed_for(early, steps), rows, shared).items() if x in varying}
    steps = [s for s in steps if s.output not in rows]
    needed = {s.output for s in _needed_for(step.following, steps)}
    late = _computed_from(set(products) - needed - set(rows), steps)
    after = [s for s in steps if s.output in late]
    after = after if can_move(after) else []
    inside = [s for s in steps if not after or s.output not in late]

    copies = [Step(ops.identity, (x,), {}, replace(x, constant=None), Place.now()) for x in step.following]
    inside += [copy._replace(is_recorded=copy.output.dtype.kind == "f") for copy in copies]
    read = dict.fromkeys(x for s in inside for x in s.inputs)
    sliced, common = [x for x in read if x in rows], [x for x in read if x in shared]
    body = Body(step.carried, sliced, common, inside, [copy.output for copy in copies], length, reverse)
    stacked = [x for x in (*(x for s in after for x in s.inputs), *step.ys) if x in body.stacked_number]
    loop = ScanNode.run(
        body, [*step.start, *(rows[x] for x in sliced), *(shared[x] for x in common)], stacked
    )

    rows |= {x: loop.stacked(x) for x in dict.fromkeys(stacked)}
    rows |= for_all_steps(after, rows, shared)
    ys = [rows[y] if y in rows else ops.broadcast_to(shared[y], shape=(length, *y.shape)) for y in step.ys]
    return loop.last_carry(), ys

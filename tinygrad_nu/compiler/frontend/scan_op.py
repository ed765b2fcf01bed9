"""A whole scan as one op, which only `jit` uses. Its rule is another scan, in the other direction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import ops, transforms
from ...ir.program import Step, Tensor
from ...ir.replay import Values
from ...ir.scan_body import Body
from ...operation import op
from ...support.dtypes import Array, Shape
from ...support.modes import observing, setting, state
from ...transforms.batching import over_batch
from ...transforms.batching_rules import RULES, BatchedCall, move_axis
from ...transforms.scanning import jit_tracer
from ...transforms.subgraphs import Descendants, for_all_inputs, gradients_within, own_node
from ...value import Value
from .numpy_backend import as_function


class _Results(bytearray):
    """A node holds one array. So a scan's is a single number, and the results travel with its memory."""

    arrays: dict[int, Array]


class _Upstreams(Value):
    """Likewise the gradient of a scan's node: the upstream gradients of its results, by their numbers."""

    def __init__(self, parts: dict[int, Value]) -> None:
        self._array, self.parts = np.zeros(()), parts

    def __add__(self, other: _Upstreams) -> Value:
        both = {n: self.parts[n] + g for n, g in other.parts.items() if n in self.parts}
        return _Upstreams(self.parts | other.parts | both)


with setting(declaring_built_ins=True):

    @op
    def scan(*inputs: Array, body: Body, wanted: tuple[int, ...]) -> Array:
        if wanted not in body.functions:
            body.functions[wanted] = as_function(body.program(wanted))[0]
        count, step = len(body.carried), body.functions[wanted]
        carry, others = inputs[:count], inputs[count:]
        xs, shared = others[: len(body.sliced)], others[len(body.sliced) :]
        types = {n: body.each[n - count] for n in wanted if n >= count}
        stacked = {n: np.empty((body.length, *x.shape), x.dtype) for n, x in types.items()}
        for t in range(body.length)[:: -1 if body.reverse else 1]:
            outputs = step(*[x[t, ...] for x in xs], *shared, *carry)
            for rows, row in zip(stacked.values(), outputs):
                rows[t] = row
            carry = outputs[len(stacked) :]
        results = _Results(8)
        results.arrays = dict(enumerate(carry)) | stacked
        return np.ndarray((), np.float64, results)

    @op
    def scan_result(results: Array, *, number: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
        assert isinstance(results.base, _Results)
        return results.base.arrays[number]


scan_result.rule("results")(lambda g, out, results, number, shape, dtype: _Upstreams({number: g}))


class ScanNode:
    """The node of one scan, and the way to its results."""

    def __init__(self, node: Value, body: Body, inputs: Sequence[Value]) -> None:
        self.node, self.body = node, body
        self.inputs = dict(zip(body.inputs, inputs))
        self.differentiable = body.depending_on(x for x, value in self.inputs.items() if value.requires_grad)

    @classmethod
    def run(cls, body: Body, inputs: Sequence[Value], stacked: Sequence[Tensor]) -> ScanNode:
        """A backward pass may read any of the body's tensors. Those that it does not are dropped later."""
        is_recorded = state.recording and any(x.requires_grad for x in inputs)
        wanted = [body.stacked_number[x] for x in (body.each if is_recorded else dict.fromkeys(stacked))]
        return cls(scan.apply(tuple(inputs), {"body": body, "wanted": tuple(wanted)}), body, inputs)

    def _result(self, number: int, x: Tensor, shape: Shape) -> Value:
        with setting(recording=state.recording and x in self.differentiable):
            return scan_result.apply((self.node,), {"number": number, "shape": shape, "dtype": x.dtype})

    def last_carry(self) -> list[Value]:
        return [self._result(n, x, x.shape) for n, x in enumerate(self.body.following)]

    def stacked(self, x: Tensor) -> Value:
        """A tensor that differs from step to step, over all steps."""
        if x not in self.body.stacked_number:
            return self.inputs[x]
        return self._result(self.body.stacked_number[x], x, (self.body.length, *x.shape))


def for_all_steps(steps: Sequence[Step], rows: dict[Tensor, Value], shared: Values) -> dict[Tensor, Value]:
    """Apply the steps to all `rows` at once, as batched ops."""

    def one(*row: Value) -> list[Value]:
        return Values(shared | dict(zip(rows, row))).replay(steps)

    results = over_batch(one, list(rows.values()), [True] * len(rows)) if steps else []
    return {step.output: result for step, result in zip(steps, results)}


def _backward(g: Value, node: Value, inputs: Sequence[Value], positions: list[int]) -> list[Value | None]:
    """Backpropagation through time. Only the gradient of the carry has to go through the steps in turn."""
    assert isinstance(g, _Upstreams)
    loop = ScanNode(node, body := node.options["body"], inputs)
    shared = Values({x: loop.inputs[x] for x in body.shared})
    flowing, count = loop.differentiable & body.reached_from(g.parts), len(body.carried)
    carried = {x: after for x, after in zip(body.carried, body.following) if flowing & {x, after}}
    if (
        node.origin is None
        and any(body.inputs[n] not in flowing for n in positions)
        and (tracer := jit_tracer())
    ):
        tracer.has_unused_inputs = True
    readers = [s for s in body.steps if s.output in flowing and flowing.intersection(s.operands) & {*shared}]
    emitted = [x for x in body.sliced if x in flowing] + [step.output for step in readers]
    forward = {x: loop.stacked(x) for x in (*body.sliced, *body.each)}
    upstreams = {body.each[n - count]: part for n, part in g.parts.items() if n >= count}

    def step(later: list[Value], rows: tuple[dict[Tensor, Value], ...]) -> tuple[list[Value], list[Any]]:
        nodes = _graph_of_step(body, rows[0], shared, flowing)
        given = [*zip(carried.values(), later), *rows[1].items()]
        seeds = [(nodes[x], upstream) for x, upstream in given if x in flowing]
        found = gradients_within(list(nodes.values()), seeds, [nodes[x] for x in (*carried, *emitted)])
        earlier = [ops.zeros_like(nodes[x]) if d is None else d for x, d in zip(carried, found)]
        return earlier, found[len(carried) :]

    numbers = [n for n, x in enumerate(body.carried) if x in carried]
    flowing |= carried.keys()
    start = [g.parts[n] if n in g.parts else ops.zeros_like(inputs[n]) for n in numbers]
    first, rows = transforms.scan(step, start, (forward, upstreams), body.length, not body.reverse)
    gradients: dict[Tensor, Value | None] = dict(zip((*carried, *emitted), (*first, *rows)))

    # A shared tensor's gradient is a sum over time. The rule of the batched op does that in one product.
    own = Values({x: own_node(value) if x in flowing else value for x, value in shared.items()})
    seeds = []
    with setting(recording=True), observing(made := Descendants(own.values())):
        for reader in readers:
            if (upstream := gradients[reader.output]) is not None:
                operands = {x: forward[x] for x in reader.operands if x in forward}
                operands = operands or {reader.output: upstream}  # which only gives the number of steps
                seeds.append((for_all_steps([reader], operands, own)[reader.output], upstream))
    gradients |= zip(own, gradients_within(list(made.nodes), seeds, list(own.values())))
    return [gradients.get(body.inputs[position]) for position in positions]


def _graph_of_step(body: Body, rows: dict[Tensor, Value], shared: Values, flowing: set[Tensor]) -> Values:
    """One step of the forward pass as a graph again, made from the stored rows and without computing."""
    nodes = Values({x: ops.identity(row) for x, row in rows.items()})
    for x, node in nodes.items():
        node.requires_grad = node.requires_grad or x in flowing
    for step in body.steps:
        if step.output in flowing:
            node = nodes[step.output]
            node.op, node.options, node._site = step.op, step.options, step.place.site
            node.scope = state.origin[0].scope if state.origin else None
            node.inputs = tuple(shared[x] if x in shared else nodes[x] for x in step.operands)
            node._read = tuple(x._array for x in node.inputs)
    return nodes


def _batched(call: BatchedCall) -> Value:
    """Under `vmap`, a scan is a scan of the batched step. Its results go with the node that it returns."""
    body, wanted = call.options["body"], call.options["wanted"]
    count, end = len(body.carried), len(body.carried) + len(body.sliced)

    def one(*inputs: Value) -> tuple[list[Value], list[Value]]:
        (values := Values(zip(body.inputs, inputs))).replay(body.steps)
        return [values[x] for x in body.following], [values[body.each[n - count]] for n in wanted]

    def step(carry: list[Value], row: list[Value]) -> Any:
        return over_batch(one, [*carry, *row, *call.inputs[end:]], (True,) * count + call.varies[count:])

    xs = [move_axis(call.inputs[n], 0, int(call.varies[n])) for n in range(count, end)]
    last, ys = transforms.scan(step, list(map(call.batch, range(count))), xs, body.length, body.reverse)
    node = Value._wrap(np.zeros(call.size))
    vars(node)["results"] = dict(enumerate(last)) | {n: move_axis(y, 1, 0) for n, y in zip(wanted, ys)}
    return node


scan.rules["inputs"] = for_all_inputs(_backward)
RULES[scan] = _batched
RULES[scan_result] = lambda call: vars(call.inputs[0])["results"][call.options["number"]]

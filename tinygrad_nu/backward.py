"""The backward pass: one walk over the graph, from an output to its inputs, applying the chain rule."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import ops
from .operation import constant
from .ops.axes import broadcasts_to
from .support import errors
from .support.modes import setting, state
from .value import Value


class Contribution(NamedTuple):
    """One use of one rule: what `node` adds to the gradient of its input number `position`."""

    node: Value
    position: int
    upstream: Value  # the gradient of `node`, complete
    raw: Value  # what the rule returned
    share: Value  # the same, in the input's shape and dtype
    total: Value  # the input's gradient so far, with this share

    @property
    def input(self) -> Value:
        return self.node.inputs[self.position]


def topological_order(output: Value) -> list[Value]:
    """`output` and all that it was computed from, each node after its inputs."""
    order, seen, stack = [], {output}, [(output, iter(output.inputs))]
    while stack:
        node, inputs = stack[-1]
        for value in inputs:
            if value not in seen:
                seen.add(value)
                stack.append((value, iter(value.inputs)))
                break
        else:
            order.append(node)
            stack.pop()
    return order


def backpropagate(
    output: Value, upstream: Value, wanted: Iterable[Value] | None = None
) -> Iterator[Contribution]:
    """Yield every contribution to the gradients of `wanted` (by default, of all that requires one).

    A node is visited after all its users, so its gradient is complete before its own rules run.
    """
    nodes = topological_order(output)
    needed = {n for n in nodes if n.requires_grad} if wanted is None else _reached_from(wanted, nodes)
    totals = {output: upstream}
    for node in reversed(nodes):
        gradient = totals.pop(node, None)
        if gradient is None:
            continue
        for position, value in enumerate(node.inputs):
            if value in needed:
                outer, state.origin = state.origin, (node, position)
                try:
                    raw = apply_rule(node, position, gradient)
                    share = _fit(raw, node, position)
                    total = totals[value] = totals[value] + share if value in totals else share
                finally:
                    state.origin = outer
                yield Contribution(node, position, gradient, raw, share, total)


def _reached_from(wanted: Iterable[Value], nodes: list[Value]) -> set[Value]:
    reached = set(wanted)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.add(node)
    return reached


def apply_rule(node: Value, position: int, upstream: Value) -> Value:
    """Run the rule of `node`'s op for one input, on the inputs as they were when the op read them."""
    signature, inputs, options = node.op.signature, node.inputs, node.options
    name = signature.input_name(position)
    if (rule := node.op.rules.get(name)) is None:
        raise errors.missing_rule(node, name)
    if name == signature.rest:
        options = {**options, "position": position - len(signature.inputs)}
    for i, array in enumerate(node._read):
        if inputs[i]._array is not array:  # a leaf that has been updated since
            inputs = (*inputs[:i], ops.as_it_was(inputs[i], array), *inputs[i + 1 :])
    gradient = rule(upstream, node, *inputs, **options)
    if not isinstance(gradient, Value):
        raise errors.not_a_value(node, name, gradient)
    return gradient


def _fit(gradient: Value, node: Value, position: int) -> Value:
    """Give a rule's result the shape and dtype of the input that it is for."""
    like, given = node._read[position], gradient._array
    if given.shape != like.shape:
        if not (node.op.broadcasts and broadcasts_to(like.shape, given.shape)):
            raise errors.wrong_shape(node, position, gradient)
        gradient = ops.sum_to(gradient, like.shape)
    return gradient if given.dtype == like.dtype else gradient.astype(like.dtype)


def first_upstream(output: Value, upstream: Any = None) -> Value:
    """The gradient that the walk starts from: the caller's, or dL/dL = 1."""
    if upstream is None:
        if output.size != 1:
            raise errors.needs_upstream(output)
        return constant(np.ones(output.shape, output.dtype)).to(output.device)
    return output._like_self(upstream, "an upstream gradient")


def gradients(output: Value, inputs: Sequence[Value], upstream: Any = None) -> list[Value]:
    """The gradient of `output` for each of `inputs`, as graphs that can be differentiated again.

    An input that `output` does not depend on gets zeros. No `.grad` is touched.
    """
    errors.check_differentiable(inputs)
    totals = {output: first_upstream(output, upstream)}
    wanted = set(inputs)
    for step in backpropagate(output, totals[output], wanted):
        if step.input in wanted:
            totals[step.input] = step.total
    return [totals[value] if value in totals else ops.zeros_like(value) for value in inputs]


def fill_grads(output: Value, upstream: Any, keep_inner: bool) -> None:
    """`Value.backward`: walk without recording, then store the totals in `.grad`."""
    if not output.requires_grad:
        raise errors.no_graph()
    with setting(recording=False):
        totals = {output: first_upstream(output, upstream)}
        for step in backpropagate(output, totals[output]):
            value = step.node.inputs[step.position]
            if keep_inner or not value.inputs:
                totals[value] = step.total
        for value, total in totals.items():
            if not value.inputs:
                earlier = value.grad
                value.grad = total if earlier is None else earlier + total
            elif keep_inner:
                value.grad = total

"""Backpropagation, or reverse-mode autodiff: the chain rule, applied from an output back to its inputs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import ops
from .operation import constant
from .ops.axes import broadcasts_to
from .support import errors, leaves, lost_gradients
from .support.modes import setting, state
from .value import Value


class Contribution(NamedTuple):
    """One vector-Jacobian product: what `node` adds to the gradient of its input number `position`."""

    node: Value
    position: int
    input: Value
    upstream: Value  # the gradient of `node`, complete
    raw: Value  # what the rule returned
    gradient: Value  # the same, in the input's shape and dtype
    total: Value  # the input's gradient so far, with this contribution


def topological_order(output: Value) -> list[Value]:
    """`output` and all that it was computed from, each node after its inputs.

    This is a depth-first search with a stack of its own, since recursion would overflow on a deep graph.
    """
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
    output: Value, upstream: Value, wanted: Iterable[Value] | None = None, nodes: Sequence[Value] = ()
) -> Iterator[Contribution]:
    """Yield every contribution to the gradients of `wanted` (by default, of all that requires one).

    In reverse topological order a node comes after all its users, so its gradient is complete before its own
    rules pass it on. A value that was used several times gets the sum of their contributions.

    To visit only a part of the graph, give its `nodes` in topological order.
    """
    nodes = nodes or topological_order(output)
    lost_gradients.warn_of_marks(nodes)  # warns if a call like `math.exp(x)` has cut a path to x
    needed = {n for n in nodes if n.requires_grad} if wanted is None else _computed_from(wanted, nodes)
    totals = {output: upstream}  # dL/d(node), as far as it is known
    for node in reversed(nodes):
        if node not in totals:
            continue
        upstream = totals.pop(node)
        for position, x in enumerate(node.inputs):
            if x in needed:
                outer, state.origin = state.origin, (node, position)  # so that errors name the forward op
                try:
                    raw = apply_rule(node, position, upstream)
                    gradient = unbroadcast(raw, node, position)
                    totals[x] = totals[x] + gradient if x in totals else gradient
                finally:
                    state.origin = outer
                yield Contribution(node, position, x, upstream, raw, gradient, totals[x])


def _computed_from(wanted: Iterable[Value], nodes: Sequence[Value]) -> set[Value]:
    """The nodes through which a gradient can reach `wanted`."""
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
            inputs = (*inputs[:i], leaves.as_it_was(inputs[i], array), *inputs[i + 1 :])
    gradient = rule(upstream, node, *inputs, **options)
    if not isinstance(gradient, Value):
        raise errors.not_a_value(node, name, gradient)
    return gradient


def unbroadcast(gradient: Value, node: Value, position: int) -> Value:
    """Give a rule's result its input's shape and dtype. The copies of a broadcast input are summed."""
    like, given = node._read[position], gradient._array
    if given.shape != like.shape:
        if not (node.op.broadcasts and broadcasts_to(like.shape, given.shape)):
            raise errors.wrong_shape(node, position, gradient)
        gradient = ops.sum_to(gradient, like.shape)
    return gradient if given.dtype == like.dtype else gradient.astype(like.dtype)


def first_upstream(output: Value, upstream: Any = None) -> Value:
    """The gradient that backpropagation starts from: the caller's, or dL/dL = 1."""
    if upstream is None:
        if output.size != 1:
            raise errors.needs_upstream(output)
        return constant(np.ones(output.shape, output.dtype)).to(output.device)
    return leaves.like(output, upstream, "an upstream gradient")


def gradients(output: Value, inputs: Sequence[Value], upstream: Any = None) -> list[Value]:
    """The gradient of `output` for each of `inputs`, as graphs that can be differentiated again.

    An input that `output` does not depend on gets zeros. No `.grad` is touched.
    """
    errors.check_differentiable(inputs)
    totals = {output: first_upstream(output, upstream)}
    wanted = set(inputs)
    for contribution in backpropagate(output, totals[output], wanted):
        if contribution.input in wanted:
            totals[contribution.input] = contribution.total
    return [totals[value] if value in totals else ops.zeros_like(value) for value in inputs]


def fill_grads(output: Value, upstream: Any, keep_inner: bool) -> None:
    """`Value.backward`: backpropagate without recording, then store the totals in `.grad`."""
    if not output.requires_grad:
        raise errors.no_graph()
    lost_gradients.note_backward(output)  # the forward pass ends here
    with setting(recording=False):
        totals = {output: first_upstream(output, upstream)}
        for contribution in backpropagate(output, totals[output]):
            if keep_inner or contribution.input.is_leaf:
                totals[contribution.input] = contribution.total
        for value, total in totals.items():
            if value.is_leaf:
                earlier = value.grad
                value.grad = total if earlier is None else earlier + total
            elif keep_inner:
                value.grad = total

"""Backpropagation through a part of a graph, and rules that find all their inputs' gradients together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..backward import backpropagate, first_upstream
from ..operation import Op, Rule, op
from ..support.dtypes import Array
from ..support.modes import Observer, setting, state
from ..value import Value


@op
def _outputs(*outputs: Array, upstreams: list[Value]) -> None:
    """Marks the root of a backward pass that starts from several outputs, each with its upstream gradient."""


_outputs.rule("outputs")(lambda g, out, *outputs, upstreams, position: upstreams[position])


class Descendants(Observer):
    """Collects, in topological order, the nodes that are computed from some others."""

    def __init__(self, sources: Iterable[Value]) -> None:
        self.nodes = dict.fromkeys(sources)

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        if any(x in self.nodes for x in inputs):
            self.nodes[out] = None


def own_node(x: Value) -> Value:
    """x as a node that requires a gradient, and that nothing else uses."""
    with setting(recording=True):
        node = ops.identity(x)
    return node if node.requires_grad else node.requires_grad_()


def gradients_within(
    nodes: list[Value], upstreams: Sequence[tuple[Value, Value]], wanted: Sequence[Value]
) -> list[Value | None]:
    """The gradients of `wanted`, given those of some `nodes`. `None` for one that none of them depends on.

    `nodes` are in topological order, and the graph before them is never visited.
    """
    totals: dict[Value, Value] = {}
    for node, upstream in upstreams:
        upstream = first_upstream(node, upstream)
        totals[node] = totals[node] + upstream if node in totals else upstream
    root, kept = Value._wrap(np.zeros(())), set(wanted)
    root.op, root.inputs, root._read = _outputs, tuple(totals), tuple(x._array for x in totals)
    root.options = {"upstreams": list(totals.values())}
    for contribution in backpropagate(root, root, wanted, [*nodes, root]):
        if contribution.input in kept:
            totals[contribution.input] = contribution.total
    return [totals.get(x) for x in wanted]


def for_all_inputs(
    gradients: Callable[[Value, Value, Sequence[Value], list[int]], list[Value | None]],
) -> Rule:
    """The rule of an op's `*inputs`, from a function of (g, out, inputs, positions) that gives them all."""

    def rule(g: Value, out: Value, *inputs: Value, position: int, **options: Any) -> Value:
        circumstances = id(g), id(g._array), state.recording, state.observers
        _, found_in, waiting = vars(out).pop("_waiting", (None, None, {}))
        if found_in != circumstances or position not in waiting:
            positions = [n for n, x in enumerate(inputs) if x.requires_grad or n == position]
            waiting = dict(zip(positions, gradients(g, out, inputs, positions)))
        gradient: Value | None = waiting.pop(position)
        if waiting:  # backpropagation asks for the other inputs next
            vars(out)["_waiting"] = (g, g._array), circumstances, waiting
        return ops.zeros_like(inputs[position]) if gradient is None else gradient

    return rule

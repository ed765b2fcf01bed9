"""Forward mode: tangents go through the graph in the order in which it was computed.

No op has a rule for it. A rule is the linear map g -> J^T g, and the rule of a linear map is its transpose.
So to backpropagate a tangent t through the ops of a rule is to compute J t.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from .. import ops
from ..backward import apply_rule, unbroadcast
from ..support import errors
from ..support.modes import observing, setting
from ..value import Value
from .subgraphs import Descendants, gradients_within


def propagate(nodes: Iterable[Value], tangents: Mapping[Value, Value]) -> Iterator[tuple[Value, Value]]:
    """Yield each of `nodes`, in topological order, that depends on those of `tangents`, with its tangent."""
    known = dict(tangents)
    for node in nodes:
        given = {position: known[x] for position, x in enumerate(node.inputs) if x in known}
        if given and node not in tangents:
            known[node] = tangent_of(node, given)
            yield node, known[node]


class _LinearPart(Descendants):
    """The nodes that a rule computes from the upstream gradient."""

    def __init__(self, node: Value, upstream: Value) -> None:
        super().__init__([upstream])
        self.node = node

    def on_escape(self, value: Value, how: str) -> None:
        if value in self.nodes:
            raise errors.mistake(
                f"forward mode transposes the rule of {self.node.op.name}, which reads the numbers in g. "
                "Write the rule with ops on g",
                RuntimeError,
            )


def tangent_of(node: Value, tangents: dict[int, Value]) -> Value:
    """The Jacobian-vector product of one op, given the tangents of the inputs at some positions."""
    upstream = Value._wrap(np.zeros_like(node._array)).requires_grad_()  # its numbers do not matter
    linear, products = _LinearPart(node, upstream), []
    with setting(recording=True), observing(linear), np.errstate(all="ignore"):
        for position, tangent in tangents.items():
            with setting(origin=(node, position)):
                product = unbroadcast(apply_rule(node, position, upstream), node, position)
            if product in linear.nodes:  # a rule may return constant zeros
                products.append((product, tangent))
    (total,) = gradients_within(list(linear.nodes), products, [upstream])
    return ops.zeros_like(node) if total is None else total

"""The right formula for a hand-written gradient, from the gradients before it, in the user's own names."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial, reduce
from itertools import islice

import numpy as np

from ... import ops
from ...backward import topological_order
from ...show.graph.numbering import numbered_labels
from ...show.naming import is_numbered
from ...show.notation import gradient_of
from ...support.dtypes import Array
from ...value import Value
from ..edges import Edge, wide_options, widened
from ..formulas import Formula, Term, build, rule_formula, tidied

_NODES = 12  # how many of the nodes on the way are written out, and how many tensors count as near


class Derivations:
    """Writes formulas for the gradients in one graph."""

    def __init__(self, loss: Value, uses: Mapping[Value, list[Edge]]) -> None:
        self.loss, self.uses, self.names = loss, uses, numbered_labels([loss])

    def formula(self, route: list[Value], gradients: Mapping[Value, Array], near: list[Term]) -> Formula:
        """The gradient of the last node of a route, which is in backward order."""
        totals: dict[Value, Term] = {}
        for node in route[-_NODES:]:
            parts = []
            for edge in self.uses[node]:
                upstream = self.gradient(edge.node, gradients[edge.node])
                if edge.node in totals:
                    upstream = replace(upstream, op=ops.identity, args=(totals[edge.node],))
                read = partial(self._read, edge)
                parts.append(_of_cross_entropy(edge, upstream, read) or rule_formula(edge, upstream, read))
            totals[node] = (
                reduce(lambda a, b: build((ops.add, a, b)), parts)
                if parts
                else self.gradient(node, gradients[node])
            )
        return tidied(totals[route[-1]], [term for term in near if not term.is_gradient])

    def gradient(self, node: Value, array: Array) -> Term:
        return Term(array, is_gradient=True, name=gradient_of(self.names[node]), source=node)

    def near(self, value: Value, gradients: Mapping[Value, Array]) -> list[Term]:
        """The named tensors around a value, and the other `gradients` there: what may be read by mistake."""
        named = (x for x in self._around(value) if x in self.names and not self._is_nameless(x))
        nodes = list(islice(named, _NODES))
        return [Term(widened(x._array), name=self.names[x], source=x) for x in nodes] + [
            self.gradient(x, gradients[x]) for x in nodes if x in gradients and x is not value
        ]

    def _around(self, value: Value) -> Iterator[Value]:
        """A breadth-first search that follows edges both ways."""
        queue, seen = [value], {value}
        for node in queue:
            yield node
            new = [x for x in dict.fromkeys([*self._users[node], *node.inputs]) if x not in seen]
            seen.update(new)
            queue += new

    @cached_property
    def _users(self) -> dict[Value, list[Value]]:
        users = defaultdict(list)
        for node in topological_order(self.loss):
            for x in node.inputs:
                users[x].append(node)
        return users

    def _is_nameless(self, node: Value) -> bool:
        return bool(node.inputs) and is_numbered(node, self.names[node])

    def _read(self, edge: Edge, at: int | None) -> Term:
        node, array = (edge.node, edge.out) if at is None else (edge.node.inputs[at], edge.arrays[at])
        return self._value(node, array, edge, 3)

    def _value(self, node: Value, array: Array, edge: Edge, depth: int) -> Term:
        """A value of the forward pass. One that has no name of the user's is written out."""
        term = Term(array, name=self.names.get(node), source=node if node in self.names else None, edge=edge)
        if depth and self._is_nameless(node):
            args = tuple(self._value(x, widened(a), edge, depth - 1) for x, a in zip(node.inputs, node._read))
            return replace(term, op=node.op, args=args, options=wide_options(node.op, node.options))
        return term


def _of_cross_entropy(edge: Edge, upstream: Term, read: Callable[[int], Term]) -> Term | None:
    """Inside that loss, the rules of a mean, an index and log_softmax come to (softmax - one_hot) / n."""
    if edge.node.op is not ops.log_softmax or not (edge.node.scope and edge.node.scope.is_function):
        return None
    totals = upstream.array.sum(-1)
    if not (totals.size and totals.any() and np.allclose(totals, totals.flat[0], 1e-12, 0)):
        return None
    n = -1 / totals.flat[0]
    targets = Term(-n * upstream.array, is_gradient=True, name="one_hot")
    return build((ops.divide, (ops.subtract, (ops.softmax, read(0)), targets), n)).belonging_to(edge)

"""The chain rule in float64, with a say over each node's gradient: what would follow if it were another?"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...backward import topological_order
from ...support.dtypes import Array
from ...value import Value
from ..edges import Use


class Share(NamedTuple):
    """What one use of a value adds to its gradient."""

    use: Use
    upstream: Array
    gradient: Array


class Graph:
    """The nodes that lie between a loss and some values, each before its inputs."""

    def __init__(self, loss: Value, values: Iterable[Value]) -> None:
        self.uses: dict[Value, list[Use]] = {}
        wanted = set(values)
        for node in topological_order(loss):
            uses = [Use.of(node, at) for at, value in enumerate(node.inputs) if value in self.uses]
            if uses or node in wanted:
                self.uses[node] = uses
        self.nodes = list(reversed(self.uses))

    def sweep(self, start: Array, settle: Callable[[Value, Array, list[Share]], Array]) -> dict[Value, Array]:
        """Every node's gradient. `settle` sees the sum of a node's shares, and returns what is to go on."""
        shares: dict[Value, list[Share]] = {node: [] for node in self.nodes}
        totals = {}
        for node in self.nodes:
            total = sum((share.gradient for share in shares[node]), 0.0) if shares[node] else start
            totals[node] = upstream = settle(node, np.asarray(total), shares[node])
            for use in self.uses[node]:
                shares[use.input].append(Share(use, upstream, use.gradient(upstream)))
        return totals

    def carry(self, change: Array, source: Value, route: list[Value]) -> Array:
        """What a change in the gradient of `source` does to that of the last node on a route."""
        changes, on_route = {source: change}, set(route)
        for node in route[:-1]:
            for use in self.uses[node] if node in changes else ():
                if use.input in on_route:
                    changes[use.input] = changes.get(use.input, 0.0) + use.gradient(changes[node])
        return np.asarray(changes[route[-1]])

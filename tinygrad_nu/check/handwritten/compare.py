"""`compare_gradients`: grade a backward pass that was written by hand, one tensor at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...backward import first_upstream, gradients, topological_order
from ...support import errors
from ...support.devices import to_host
from ...support.dtypes import Array
from ...support.modes import setting
from ...value import Value, as_value
from ..edges import widened
from ..report import Diagnosis, Entry, Fault, Report
from ..rules.finite_differences import scattered
from .diagnosis import Answer, explain
from .float64_backward import Graph, Share


def compare_gradients(loss: Value, mine: Mapping[Value, Any], upstream: Any = None) -> Report:
    """Grade your own gradients of `loss`, given as `{value: gradient}`, in backward order.

    A gradient that is wrong only because an earlier one is goes under `consequences`, and not under `faults`.

    >>> x = Value([1.0, 2.0], requires_grad=True, name="x")
    >>> h = (x * x).named("h")
    >>> report = compare_gradients(h.mean(), {h: [1.0, 1.0], x: [2.0, 4.0]})
    >>> [(fault.input, fault.cause, fault.factor) for fault in report.faults], report.consequences
    ([('h', 'factor', 2.0)], ['x'])
    """
    with setting(observers=(), recording=False), np.errstate(all="ignore"):
        answers = _read(loss, mine)
        grader = _Grader(loss, answers, first_upstream(loss, upstream))
        grader.graph.sweep(grader.start, grader.settle)
        return grader.report()


class _Grader:
    def __init__(self, loss: Value, answers: dict[Value, Array], upstream: Value) -> None:
        self.answers = answers
        self.graph = Graph(loss, answers)
        self.start = widened(upstream._array)
        self.names: dict[Value, str] = {}  # of the graded values, in backward order
        self.passed: set[Value] = set()
        self.witnesses: set[Value] = set()  # right, and far enough from 0 to vouch for the gradients above
        self.faults: dict[Value, tuple[Fault, Share | None]] = {}
        self.shares: dict[Value, list[Share]] = {}
        self.spoiled: set[Value] = set()  # below a gradient so wrong that nothing can be computed from it

        as_computed = gradients(loss, list(answers), upstream)
        self.right = self.graph.sweep(self.start, lambda node, total, shares: total)
        self.epsilon = max(np.finfo(node.dtype).eps for node in self.graph.nodes)
        # Shaking every gradient on the way shows how large the terms are that cancel in each.
        rng = np.random.default_rng(0)
        shaken = self.graph.sweep(
            self.start, lambda n, total, _: total * (1 + 1e-6 * scattered(rng, n.shape))
        )
        self.scale = {value: 1e6 * _largest(shaken[value] - self.right[value]) for value in answers}
        self.rounding = {v: _largest(widened(g._array) - self.right[v]) for v, g in zip(answers, as_computed)}

    def settle(self, value: Value, implied: Array, shares: list[Share]) -> Array:
        """Grade one tensor. `implied` is its right gradient if the answers so far are taken at their word."""
        self.shares[value] = shares
        if value not in self.answers:
            return implied
        self.names[value], right = _name(value, shares), self._answer(value, self.right[value])
        if right.matches(right.expected):
            self.passed.add(value)
            if _largest(right.expected) > 10 * right.atol:
                self.witnesses.add(value)
            return right.expected
        answer = self._answer(value, implied)
        if answer.matches(implied):
            return implied
        found, share = explain(answer, self._route(value), self.shares, self.graph)
        if found.cause != "unknown" or value not in self.spoiled:
            self.faults[value] = _fault(value, self.names[value], found, share, answer), share
        if answer.given.shape == value.shape and np.isfinite(answer.given).all():
            return answer.given
        self.spoiled.update(topological_order(value))
        return implied

    def report(self) -> Report:
        """A slip in a tensor that was not handed in shows in each graded one below it. It counts once."""
        sound = {node for value in self.witnesses for node in self._route(value)} if self.faults else set()
        first: dict[Value, Fault] = {}
        located: set[Value] = set()  # the tensors whose gradients are known to hold a slip
        scaled: dict[Value, float] = {}  # those whose gradients, times this factor, would explain a fault
        for value, (fault, share) in self.faults.items():
            route = set(self._route(value)) - sound
            place = share.use.input if share else value
            follows = not located.isdisjoint(route if fault.cause == "unknown" else [place])
            if (factor := {"sign": -1.0, "zero": 0.0}.get(fault.cause, fault.factor)) is not None:
                follows |= any(
                    math.isclose(factor, scaled[node], rel_tol=1e-3) for node in route & scaled.keys()
                )
                scaled |= dict.fromkeys(route, factor)
            if not follows:
                first[value] = fault
            located.add(place)
        right = [name for value, name in self.names.items() if value in self.passed]
        others = [
            name for value, name in self.names.items() if value not in self.passed and value not in first
        ]
        return Report(list(first.values()), right, others)

    def _answer(self, value: Value, expected: Array) -> Answer:
        given = self.answers[value]
        epsilon = float(max(self.epsilon, np.finfo(given.dtype).eps if given.dtype.kind == "f" else 0))
        noise = 16 * epsilon * self.scale[value] + 8 * self.rounding[value]
        if (size := _largest(self.right[value])) > noise:  # an earlier mistake may have scaled everything
            noise *= _largest(expected) / size
        return Answer(given.astype(np.float64), expected, float(np.clip(1e3 * epsilon, 1e-6, 1e-2)), noise)

    def _route(self, value: Value) -> list[Value]:
        """The nodes that the gradient passed since the last graded ones, in backward order, to `value`."""
        route, pending = {value}, [value]
        while pending:
            for share in self.shares[pending.pop()]:
                if (node := share.use.node) not in route and node not in self.answers:
                    route.add(node)
                    pending.append(node)
        return [node for node in self.graph.nodes if node in route]


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _name(value: Value, shares: list[Share]) -> str:
    names = (errors.full_name(value, share.use.node.scope) for share in shares)
    if name := value.name or next(filter(None, names), None):
        return name
    return f"a leaf of shape {value.shape}" if value.is_leaf else f"the {value.op.name} at {value.source}"


def _fault(value: Value, name: str, found: Diagnosis, share: Share | None, answer: Answer) -> Fault:
    node = share.use.node if share else value
    worst = None
    if answer.given.shape == value.shape:
        gaps = np.nan_to_num(np.abs(answer.given - answer.expected), nan=np.inf)
        at = tuple(map(int, np.unravel_index(gaps.argmax(), value.shape)))
        worst = Entry(at, float(answer.given[at]), float(answer.expected[at]))
    return Fault(node.op.name, name, *found, node.source, str(node.scope or ""), worst=worst)


def _read(loss: Value, mine: Mapping[Value, Any]) -> dict[Value, Array]:
    if not isinstance(loss, Value) or not isinstance(mine, Mapping):
        raise TypeError(f"{errors.here()}: call it as compare_gradients(loss, {{value: my_gradient}})")
    if not loss.requires_grad:
        raise errors.no_graph()
    nodes, answers = set(topological_order(loss)), {}
    for number, (value, gradient) in enumerate(mine.items()):
        if not isinstance(value, Value):
            raise TypeError(f"{errors.here()}: each key is the Value itself, not a {type(value).__name__}")
        where = f"{errors.here()}: {value.name or f'key number {number}, of shape {value.shape},'}"
        if not value.requires_grad:
            raise ValueError(f"{where} has no gradient. Make it, or its inputs, with requires_grad=True")
        try:
            array = to_host(as_value(gradient)._array)
        except (TypeError, ValueError):
            raise TypeError(f"{where} needs an array as its gradient, not {gradient!r:.40}") from None
        if value in nodes:
            answers[value] = array
        elif array.any():
            raise ValueError(f"{where} is not in this loss's graph. Use the Values of the same forward pass")
    if not answers:
        raise ValueError(
            f"{errors.here()}: there is nothing to grade: give a gradient for a Value in the graph"
        )
    return answers

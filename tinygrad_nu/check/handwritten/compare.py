"""`compare_gradients`: grade a backward pass that was written by hand, one tensor at a time."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...backward import backpropagate, first_upstream, gradients, topological_order
from ...support import errors
from ...support.devices import to_host
from ...support.dtypes import Array
from ...support.modes import setting
from ...value import Value, as_value
from ..edges import Edge, float64_copy, widened
from ..finite_differences import random_nonzero
from ..mistakes import searches_for, unexplained
from ..report import Diagnosis, Entry, Fault, Report
from .answers import Answer, Contribution

_EFFORT = 4e7  # entries to push through rules in search of one mistake, where a call counts as _CALL of them
_CALL = 2000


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
        return _Grader(loss, _read(loss, mine), first_upstream(loss, upstream)).report()


class _Grader:
    def __init__(self, loss: Value, answers: dict[Value, Array], upstream: Value) -> None:
        self.answers, self.upstream = answers, Value._wrap(widened(upstream._array))
        self.names: dict[Value, str] = {}  # of the graded values, in backward order
        self.passed: set[Value] = set()
        self.witnesses: set[Value] = set()  # right, and far enough from 0 to vouch for the gradients above
        self.faults: dict[Value, tuple[Fault, Value]] = {}  # each with the tensor in whose gradient it began
        self.ungradable: set[Value] = set()  # below a gradient so wrong that nothing can be computed from it

        self.uses: dict[Value, list[Edge]] = {loss: []}  # the edges that contribute to each node's gradient
        as_computed = {loss: upstream}
        for step in backpropagate(loss, upstream, answers):
            self.uses.setdefault(step.input, []).append(Edge.of(step.node, step.position))
            as_computed[step.input] = step.total
        self.nodes = [node for node in reversed(topological_order(loss)) if node in self.uses]
        self.epsilon = max(np.finfo(node.dtype).eps for node in self.nodes)

        self.right = self._backward(lambda node, gradient: gradient)
        # Perturbing every gradient on the way shows how large the terms are that cancel in each.
        rng = np.random.default_rng(0)
        perturbed = self._backward(lambda node, g: g * (1 + 1e-6 * random_nonzero(rng, node.shape)))
        self.scale = {value: 1e6 * _largest(perturbed[value] - self.right[value]) for value in answers}
        self.rounding = {v: _largest(widened(as_computed[v]._array) - self.right[v]) for v in answers}
        self._backward(self._grade)

    def _backward(self, override: Callable[[Value, Array], Array]) -> dict[Value, Array]:
        """A float64 backward pass in which any node's gradient can be overridden."""
        self.gradients: dict[Value, Array] = {}

        def hook(node: Value, gradient: Value) -> Value:
            self.gradients[node] = np.asarray(override(node, gradient._array))
            return Value._wrap(self.gradients[node])

        for _ in backpropagate(float64_copy(self.nodes, hook)[self.nodes[0]], self.upstream):
            pass
        return self.gradients

    def _grade(self, value: Value, implied: Array) -> Array:
        """Grade one tensor. `implied` is its right gradient if the answers so far are taken at their word."""
        if value not in self.answers:
            return implied
        self.names[value], right = _name(value, self.uses[value]), self._answer(value, self.right[value])
        if right.is_given(right.expected):
            self.passed.add(value)
            if _largest(right.expected) > 10 * right.atol:
                self.witnesses.add(value)
            return right.expected
        answer = self._answer(value, implied)
        if answer.is_given(implied):
            return implied
        found = self._diagnose(value, answer)
        if found.cause != "unknown" or value not in self.ungradable:
            edge = found.edge or next(iter(self.uses[value]), None)
            node, place = (edge.node, edge.input) if edge else (value, value)
            worst = Entry.worst(answer.given, implied)
            self.faults[value] = found.fault(node, self.names[value], worst=worst), place
        if answer.given.shape == value.shape and answer.is_finite:
            return answer.given
        self.ungradable.update(topological_order(value))
        return implied

    def _diagnose(self, value: Value, answer: Answer) -> Diagnosis:
        """Search the gradient as a whole, then each contribution on the way to it, the nearest first."""
        route = self._route(value)
        copies, contributions, cost, effort = float64_copy(route), [], 0, 0

        def effect(node: Value, cost: int, change: Array) -> Array:
            nonlocal effort
            effort += cost
            return gradients(copies[node], [copies[value]], change)[0]._array

        for node in reversed(route):
            cost += _CALL + node.size
            siblings: list[Contribution] = []
            for edge in self.uses[node]:
                upstream, onward = self.gradients[edge.node], partial(effect, node, cost)
                siblings.append(Contribution(answer, edge, upstream, siblings, onward, node is value))
            contributions += siblings
        answer.upstreams = [contribution.upstream for contribution in contributions]
        if answer.given.shape != value.shape or not answer.is_finite:  # it cannot be split into terms
            contributions = contributions[:1] if len(self.uses[value]) == 1 else []

        for search in searches_for(Answer):
            if found := next(search(answer), None):
                return found
        for search in searches_for(Contribution):
            effort = 0
            for wrong in contributions:
                if (wrong.is_direct or effort < _EFFORT) and (found := next(search(wrong), None)):
                    if not found.edge and (len(wrong.siblings) > 1 or not wrong.is_direct):
                        found = found._replace(hint=f"through {wrong.edge}, {found.hint}")
                    return found._replace(edge=found.edge or wrong.edge)
        return unexplained(answer)

    def report(self) -> Report:
        """A mistake in a tensor that was not handed in shows in each graded one below it. It counts once."""
        sound = {node for value in self.witnesses for node in self._route(value)} if self.faults else set()
        first: dict[Value, Fault] = {}
        located: set[Value] = set()  # the tensors whose gradients are known to hold a mistake
        scaled: dict[Value, float] = {}  # those whose gradients, times this factor, would explain a fault
        for value, (fault, place) in self.faults.items():
            route = set(self._route(value)) - sound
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
            for edge in self.uses[pending.pop()]:
                if (node := edge.node) not in route and node not in self.answers:
                    route.add(node)
                    pending.append(node)
        return [node for node in self.nodes if node in route]


def _largest(array: Array) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _name(value: Value, uses: list[Edge]) -> str:
    names = (errors.full_name(value, edge.node.scope) for edge in uses)
    if name := value.name or next(filter(None, names), None):
        return name
    return f"a leaf of shape {value.shape}" if value.is_leaf else f"the {value.op.name} at {value.source}"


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

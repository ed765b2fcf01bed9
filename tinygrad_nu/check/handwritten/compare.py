"""`compare_gradients`: grade a backward pass that was written by hand, one tensor at a time."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ... import ops
from ...backward import backpropagate, first_upstream, gradients, topological_order
from ...support import errors
from ...support.devices import to_host
from ...support.dtypes import Array
from ...support.modes import setting
from ...value import Value, as_value
from ..edges import Edge, float64_copy, widened
from ..formula_search import make_mistake
from ..formulas import Formula
from ..mistakes import searches_for, unexplained
from ..report import Diagnosis, Entry, Fault, Report, Row, Verdict
from .answers import Answer, Contribution
from .derivation import Derivations
from .passes import Gradient, largest

_EFFORT = 4e7  # entries to push through rules in search of one mistake, where a call counts as _CALL of them
_CALL = 2000
_PATIENCE = 3  # how many searches may fail before those that go over the same nodes are given up
_OF_LAYOUT = ("shape", "axis", "broadcast", "transpose")  # the causes for which a reshape may be to blame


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
        return Grader(loss, _read(loss, mine), first_upstream(loss, upstream)).report()


class Grader:
    """Two backward passes side by side: the right one, and one that takes the answers at their word."""

    def __init__(self, loss: Value, answers: dict[Value, Array], upstream: Value) -> None:
        self.answers, self.rng = answers, np.random.default_rng(0)
        self.errors: dict[Value, float | None] = {}  # of the graded values, in backward order
        self.passed: set[Value] = set()
        self.witnesses: set[Value] = set()  # no faults, and far enough from 0 to vouch for the way there
        self.faults: dict[Value, tuple[Diagnosis, Entry | None]] = {}
        self.unusable: set[Value] = set()  # answers so wrong that nothing can be computed from them

        self.uses: dict[Value, list[Edge]] = {loss: []}  # the edges that contribute to each node's gradient
        for step in backpropagate(loss, upstream, answers):
            self.uses.setdefault(step.input, []).append(Edge.of(step.node, step.position))
        self.nodes = [node for node in reversed(topological_order(loss)) if node in self.uses]
        self.epsilon = max(np.finfo(node.dtype).eps for node in self.nodes)
        self.derivations = Derivations(loss, self.uses)
        self.names = self.derivations.names

        self.right = right = {loss: Gradient.of(loss, widened(upstream._array), self.rng)}
        implied = dict(right)
        self.gradients = {loss: right[loss].exact}
        for node in self.nodes:
            if uses := self.uses[node]:
                right[node] = implied[node] = Gradient.arriving(uses, right, self.rng)
            if any(implied[edge.node] is not right[edge.node] for edge in uses):
                implied[node] = Gradient.arriving(uses, implied, self.rng)
            if node in answers:
                implied[node] = self._grade(node, right[node], implied[node])
            self.gradients[node] = implied[node].exact

    def _grade(self, value: Value, right: Gradient, implied: Gradient) -> Gradient:
        """Grade one tensor, and return the gradient that the later answers should follow from."""
        answer = self._answer(value, right)
        given, is_usable = answer.given, answer.given.shape == value.shape and answer.is_finite
        self.errors[value] = largest(given - right.exact) if is_usable else None
        if answer.is_given(right.exact):
            self.passed.add(value)
            implied = right
        else:
            answer = self._answer(value, implied)
        if answer.is_given(implied.exact):
            if largest(implied.exact) > 10 * answer.atol:
                self.witnesses.add(value)
            return implied
        # There is no telling what follows from an unusable gradient, so nothing right below one is blamed.
        if not any(edge.node in self.unusable for node in self._route(value) for edge in self.uses[node]):
            self.faults[value] = self._diagnose(value, answer), Entry.worst(given, implied.exact)
        if is_usable:
            return Gradient.of(value, given, self.rng)
        self.unusable.add(value)
        return implied

    def _diagnose(self, value: Value, answer: Answer) -> Diagnosis:
        """The catalogue of mistakes, then the mutations of the formula, then what the entries show."""
        route = self._route(value)
        unknown = [x for x, (found, _) in self.faults.items() if found.cause == "unknown"]
        if len(unknown) >= _PATIENCE and not set(route).isdisjoint(self._route(unknown[-1])):
            return unexplained(answer, None)  # most likely the same mistake again, and a search is slow
        found = self._search_catalogue(value, route, answer)
        if found or not self.uses[value]:
            return found or unexplained(answer, None)
        given, right = answer.given, answer.expected
        symptom = f"it has shape {given.shape} in place of {right.shape}"
        if given.shape != right.shape and given.squeeze().shape == right.squeeze().shape:
            found = self._diagnose(value, replace(answer, given=given.reshape(right.shape)))
            return found._replace(hint=f"{symptom}, and apart from that, {found.hint}")
        others = {x: widened(array) for x, array in self.answers.items() if array.dtype.kind == "f"}
        near = self.derivations.near(value, {self.nodes[0]: self.gradients[self.nodes[0]]} | others)
        formula = self.derivations.formula(route, self.gradients, near)
        if answer.is_finite and (found := make_mistake(formula, near, answer)):
            return found if given.shape == right.shape else found._replace(hint=f"{symptom}: {found.hint}")
        return self._unexplained(value, formula, answer)

    def _unexplained(self, value: Value, formula: Formula, answer: Answer) -> Diagnosis:
        """Of several uses, blame the one that the error points to, or else the one with the longest rule."""
        uses = self.uses[value]
        at = answer.suspect([edge.gradient(self.gradients[edge.node]) for edge in uses])
        longest = max(uses, key=lambda edge: sum(term.edge is edge for term in formula.terms))
        edge = longest if at is None else uses[at]
        found = unexplained(answer, edge if len(uses) == 1 else None)
        if len(places := list(dict.fromkeys(map(str, uses)))) > 1:
            doubt = f"It is a sum over its uses, {' and '.join(places[:4])}, and any of them may be wrong"
            found = found._replace(hint=f"{found.hint}. {doubt}")
        if (
            formula.is_short
            and found.cause in ("unknown", "shape")
            and self._can_be_read(str(formula.result))
        ):
            found = found._replace(
                formula=f"{self.derivations.gradient(value, answer.expected)} = {formula.result}"
            )
        return found._replace(edge=edge)

    def _can_be_read(self, formula: str) -> bool:
        """A long one has parts left out, or cites the gradient of some v1 that the user has never met."""
        met = {self.names[x] for x in self.nodes if x in self.answers or x.name}
        return "(...)" not in formula and met.issuperset(re.findall(r"\bd(v\d+)\b", formula))

    def _search_catalogue(self, value: Value, route: list[Value], answer: Answer) -> Diagnosis | None:
        """Search the gradient as a whole, then each contribution on the way to it, the nearest first."""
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
        return None

    def report(self) -> Report:
        """A mistake in a tensor that was not handed in shows in each graded one below it. It counts once."""
        sound = {node for value in self.witnesses for node in self._route(value)} if self.faults else set()
        routes = {value: [x for x in self._route(value) if x not in sound] for value in self.faults}
        kinds = {x: (found.cause, f"{found.factor or 0:.3g}") for x, (found, _) in self.faults.items()}
        passing = Counter((kinds[value], node) for value, route in routes.items() for node in route)
        first: dict[Value, Fault] = {}
        located: set[Value] = set()  # the tensors whose gradients are known to hold a mistake
        scaled: dict[Value, float] = {}  # those whose gradients, times this factor, would explain a fault
        for value, (found, worst) in self.faults.items():
            route = set(routes[value])
            alike = {node: passing[kinds[value], node] for node in reversed(routes[value]) if self.uses[node]}
            edge = self._blamed(value, found, alike)
            node, place = (edge.node, edge.input) if edge else (value, value)
            places = route if found.cause == "unknown" else {place}
            follows = not located.isdisjoint(places)
            if (factor := {"sign": -1.0, "zero": 0.0}.get(found.cause, found.factor)) is not None:
                follows |= any(
                    math.isclose(factor, scaled[node], rel_tol=1e-3) for node in route & scaled.keys()
                )
                scaled |= dict.fromkeys(route, factor)
            if not follows:
                first[value] = found.fault(node, self.names[value], worst=worst)
                if node.scope and node.scope.is_function:  # the user called a loss, not the ops inside it
                    first[value] = replace(first[value], op=type(node.scope.module).__name__, module="")
            located |= places

        def verdict(value: Value) -> Verdict:
            return "right" if value in self.passed else "fault" if value in first else "consequence"

        rows = [Row(self.names[value], value.shape, verdict(value), e) for value, e in self.errors.items()]
        right, others = ([row.name for row in rows if row.verdict == v] for v in ("right", "consequence"))
        return Report(list(first.values()), right, others, rows=tuple(rows))

    def _blamed(self, value: Value, found: Diagnosis, alike: dict[Value, int]) -> Edge | None:
        """`alike` counts, for each node on the way, the faults of this kind whose gradients passed it."""
        edge = found.edge or next(iter(self.uses[value]), None)
        is_unplaced = found.cause == "unknown" or not found.edge
        if is_unplaced and max(alike.values(), default=0) > 1:  # one mistake is likelier than several
            edge = self.uses[max(alike, key=alike.__getitem__)][0]
        if edge and edge.node.op is ops.reshape and found.cause not in _OF_LAYOUT:
            onward = (e for node in self._route(value) for e in self.uses[node] if e.node is edge.input)
            return next(onward, edge)
        return edge

    def _answer(self, value: Value, expected: Gradient) -> Answer:
        given = self.answers[value]
        epsilon = float(max(self.epsilon, np.finfo(given.dtype).eps if given.dtype.kind == "f" else 0))
        rtol = float(np.clip(1e3 * epsilon, 1e-6, 1e-2))
        return Answer(
            value, given.astype(np.float64), expected.exact, rtol, expected.noise(epsilon), self.names
        )

    def _route(self, value: Value) -> list[Value]:
        """The nodes that the gradient passed since the last graded ones, in backward order, to `value`."""
        route, pending = {value}, [value]
        while pending:
            for edge in self.uses[pending.pop()]:
                if (node := edge.node) not in route and node not in self.answers:
                    route.add(node)
                    pending.append(node)
        return [node for node in self.nodes if node in route]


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

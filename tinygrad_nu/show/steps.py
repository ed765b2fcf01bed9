"""`steps`: backpropagation, or forward mode, one use of the chain rule at a time."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..backward import first_upstream, topological_order
from ..ir.passes import cancel_transposes, remove_copies, remove_dead_code
from ..ir.program import Program
from ..ir.python_text import Code
from ..ir.tracer import Tracer, trace_rules
from ..support import errors, leaves, lost_gradients
from ..support.devices import to_host
from ..support.dtypes import Array
from ..support.modes import observing, setting
from ..support.printing import printable
from ..transforms.forward_mode import tangent_of
from ..value import Value
from . import latex
from .graph.numbering import numbered_labels
from .notation import formula
from .rule_text import Graph, RuleText
from .step import Step, table

__all__ = ["Step", "Steps", "steps", "whole_pass"]

SHOWN = 50  # steps, where a whole pass is displayed


class _Edge(NamedTuple):
    """What the chain rule did between a node and one of its inputs."""

    node: Value
    position: int
    program: Program  # from `arriving` to `adds`
    arriving: Value
    adds: Value
    total: Value
    summed_from: tuple[int, ...] | None = None


class Steps(Iterator[Step]):
    """The steps of one pass, computed as they are asked for. To display the pass does not use them up."""

    def __init__(self, graph: Graph, edges: Callable[[], Iterator[_Edge]], expected: Counter[Value]) -> None:
        self._graph, self._edges, self._expected = graph, edges, expected
        self._remaining = self._from_the_start()

    def __next__(self) -> Step:
        return next(self._remaining)

    def close(self) -> None:
        """End the iteration, as a generator's `close` does."""
        self._remaining = iter(())

    def latex(self, numbers: bool = True, rules: bool = True) -> str:
        """The pass as an `aligned` environment: each rule, and then the leaves' gradients.

        `rules=False` leaves only those gradients, and `numbers=False` only the rules. In forward mode the
        output's tangent comes last.
        """
        graph, rows, results = self._graph, [], []
        for step in self._from_the_start():
            rows += [step._latex_row(numbers)] if rules else []
            is_result = step.node is graph.output if graph.is_forward_mode else step.input.is_leaf
            if numbers and step.complete and is_result:
                result = f"{graph.latex_derivative(step.receiver)} &= {latex.entries(step.after._array)}"
                results.append("&& " * rules + result)
        return latex.aligned(rows + results)

    @printable
    def __repr__(self) -> str:
        return "\n".join(filter(None, [*map(repr, self._first()), self._left_out()]))

    def _repr_html_(self) -> str:
        return table(self._first()) + self._left_out()

    def _first(self) -> list[Step]:
        return list(itertools.islice(self._from_the_start(), SHOWN))

    def _left_out(self) -> str:
        more = self._expected.total() - SHOWN
        return f"and {more} more: loop over the steps to see them all" if more > 0 else ""

    def _from_the_start(self) -> Iterator[Step]:
        graph, names, count = self._graph, self._graph.names, self._expected.total()
        arrived: Counter[Value] = Counter()
        totals: dict[Value, Value] = {}  # only while they are incomplete
        for number, edge in enumerate(self._edges(), start=1):
            node, x = edge.node, edge.node.inputs[edge.position]
            receiver = node if graph.is_forward_mode else x
            arrived[receiver] += 1
            before = totals.pop(receiver, None)
            if arrived[receiver] < self._expected[receiver]:
                totals[receiver] = edge.total
            text = RuleText(graph, node, edge.position, edge.program)
            yield Step(
                number=number,
                count=count,
                node=node,
                position=edge.position,
                name=names[node].text,
                input_name=names[x].text,
                forward=f"{names[node]} = {formula(node, names)}",
                rule=text.plain(),
                reads=text.reads(),
                arriving=edge.arriving,
                adds=edge.adds,
                summed_from=edge.summed_from,
                before=before,
                after=edge.total,
                contribution=arrived[receiver],
                contributions=self._expected[receiver],
                is_forward_mode=graph.is_forward_mode,
                _text=text,
            )


def steps(output: Value, upstream: Any = None, *, tangents: Mapping[Value, Any] | None = None) -> Steps:
    """Iterate over the backward pass from `output`, one rule at a time. No `.grad` is touched.

    With `tangents={x: dx}` it is forward mode: from x to the output, which gets the tangent J dx.

    >>> x = Value([1.0, 2.0], requires_grad=True, name="x")
    >>> [step.rule for step in steps((x**3).named("y").sum())]
    ['dy += broadcast_to(dloss, (2,))', 'dx += dy * 3 * x**2']
    >>> [step.rule for step in steps((x**3).named("y"), tangents={x: [1, 0]})]
    ['y_dot += x_dot * x**2 * 3']
    """
    return _steps(output, upstream, tangents)


def _steps(
    output: Value,
    upstream: Any,
    tangents: Mapping[Value, Any] | None,
    called: Mapping[Value, str] | None = None,
) -> Steps:
    if not isinstance(output, Value):
        raise TypeError(f"steps takes the Value to backpropagate from, not {type(output).__name__}")
    if not output.requires_grad:
        raise errors.no_graph()
    nodes = topological_order(output)
    called = called or numbered_labels([output], "loss" if tangents is None else "out")
    names = {x: Code(name) for x, name in called.items()}
    graph = Graph(output, names, {code.text for code in names.values()}, tangents is not None)
    if tangents is None:
        first = first_upstream(output, upstream)
        return Steps(graph, lambda: _backward(output, first), _expected_backward(nodes))
    if upstream is not None:
        raise errors.mistake("give `upstream` for reverse mode, or `tangents` for forward mode, but not both")
    given = _checked(tangents, nodes)
    expected = _expected_forward(nodes, given)
    return Steps(graph, lambda: _forward(list(expected), given), expected)


def whole_pass(
    output: Value, tangents: Mapping[Value, Any] | None = None, names: Mapping[Value, str] | None = None
) -> tuple[dict[tuple[Value, int], Step], dict[Value, Array]]:
    """The backward pass from the sum of `output`: its steps, by node and input, and every gradient.

    With `tangents` it is forward mode, and every tangent. It touches no `.grad`, and warns of no NaN.
    """
    upstream = np.ones(output.shape, output.dtype) if tangents is None else None
    with np.errstate(all="ignore"):
        found = {(step.node, step.position): step for step in _steps(output, upstream, tangents, names)}
    first = {output: upstream} if tangents is None else tangents
    totals = {x: leaves.like(x, given, "a tangent") for x, given in first.items()}
    totals |= {step.receiver: step.after for step in found.values()}
    return found, {x: to_host(total._array) for x, total in totals.items()}


# Reverse mode


def _backward(output: Value, upstream: Value) -> Iterator[_Edge]:
    for use, program in trace_rules(output, upstream):
        summed_from = None if use.raw.shape == use.gradient.shape else use.raw.shape
        yield _Edge(use.node, use.position, program, use.upstream, use.gradient, use.total, summed_from)


def _expected_backward(nodes: Sequence[Value]) -> Counter[Value]:
    """How many contributions backpropagation will bring to each node."""
    expected: Counter[Value] = Counter()
    for node in reversed(nodes):
        if node is nodes[-1] or node in expected:
            expected.update(value for value in node.inputs if value.requires_grad)
    return expected


# Forward mode


def _checked(tangents: Mapping[Value, Any], nodes: Sequence[Value]) -> dict[Value, Value]:
    """Each tangent, in the shape and dtype of its value."""
    if not (isinstance(tangents, Mapping) and tangents and all(isinstance(x, Value) for x in tangents)):
        raise errors.mistake("give a tangent for each of some Values, as in tangents={x: dx}", TypeError)
    lost_gradients.warn_of_marks(nodes)
    in_graph = set(nodes)
    for x in tangents:
        name = x.name or f"the Value of shape {x.shape}"
        if not x.requires_grad:
            fix = "Make it with Value(..., requires_grad=True) before computing the output"
            raise errors.mistake(f"no ops were recorded for {name}, so it can have no tangent. {fix}")
        if x not in in_graph:
            raise errors.mistake(f"the output was not computed from {name}, so its tangent leads nowhere")
    return {x: leaves.like(x, tangent, "a tangent").detach() for x, tangent in tangents.items()}


def _expected_forward(nodes: Sequence[Value], tangents: Mapping[Value, Value]) -> Counter[Value]:
    """How many inputs with a tangent each node has. The nodes that have some are in topological order."""
    expected: Counter[Value] = Counter()
    for node in nodes:
        if node not in tangents and (count := sum(x in tangents or x in expected for x in node.inputs)):
            expected[node] = count
    return expected


def _forward(nodes: Sequence[Value], given: Mapping[Value, Value]) -> Iterator[_Edge]:
    tangents = dict(given)
    for node in nodes:
        for position, x in enumerate(node.inputs):
            if x in tangents:
                tracer, arriving = Tracer(keeps_values=True), tangents[x]
                with setting(recording=False):  # never held across a yield
                    with observing(tracer):
                        adds = tangent_of(node, {position: arriving})
                    tangents[node] = tangents[node] + adds if node in tangents else adds
                program = Program([tracer.tensor(arriving)], tracer.steps, [tracer.tensor(adds)])
                program = remove_dead_code(cancel_transposes(remove_copies(program)))
                yield _Edge(node, position, program, arriving, adds, tangents[node])

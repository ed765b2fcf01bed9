"""`steps`: the backward pass, one rule at a time."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backward import Contribution, first_upstream, topological_order
from ..ir.program import Program
from ..ir.python_text import Code
from ..ir.tracer import trace_rules
from ..operation import constant
from ..support import errors
from ..support.devices import to_host
from ..support.dtypes import Array
from ..support.provenance import Source
from ..value import Value
from .naming import labels
from .notation import Notation, entries, formula, gradient_of


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """One use of one rule: what `node` adds to the gradient of its input number `position`."""

    number: int  # from 1 to `count`
    count: int
    node: Value
    position: int
    name: str  # of the node
    input_name: str
    forward: str  # "t = tanh(h)"
    rule: str  # "dh += dt * (1 - t**2)"
    reads: dict[str, Value]  # the forward values in the rule, by name
    arriving: Value  # the node's gradient, complete
    adds: Value
    summed_from: tuple[int, ...] | None  # the shape of the rule's result, if broadcasting was summed away
    before: Value | None  # the input's gradient so far; `None` at its first contribution
    after: Value
    contribution: int  # from 1 to `contributions`
    contributions: int

    @property
    def input(self) -> Value:
        return self.node.inputs[self.position]

    @property
    def complete(self) -> bool:
        """Is `after` the input's whole gradient?"""
        return self.contribution == self.contributions

    @property
    def source(self) -> Source | None:
        return self.node.source

    def __repr__(self) -> str:
        reads = ", ".join(f"{name} = {entries(value._array)}" for name, value in self.reads.items())
        summed = self.summed_from and f"summed from {self.summed_from} to {self.adds.shape}: it was broadcast"
        before = "0" if self.before is None else entries(self.before._array)
        tally = f"{self.contribution} of {self.contributions} contribution{'s' * (self.contributions > 1)}"
        total = f"{before} -> {entries(self.after._array)}"
        rows = [
            (f"step {self.number}/{self.count}".ljust(9), self.forward, str(self.source or "")),
            (_label("arriving"), f"{gradient_of(self.name)} = {entries(self.arriving._array)}", ""),
            (_label("rule"), self.rule, reads and f"with {reads}"),
            (_label("adds"), entries(self.adds._array), summed or ""),
            (_label(gradient_of(self.input_name)), total, tally + ", complete" * self.complete),
        ]
        return "\n".join(_row(*row) for row in rows)


def steps(output: Value, upstream: Any = None) -> Iterator[Step]:
    """Yield the backward pass from `output` one rule at a time. No `.grad` is touched.

    >>> x = Value([1.0, 2.0], requires_grad=True, name="x")
    >>> [step.rule for step in steps((x**3).named("y").sum())]
    ['dy += broadcast_to(dloss, (2,))', 'dx += dy * 3 * x**2']
    """
    if not isinstance(output, Value):
        raise TypeError(f"steps takes the Value to backpropagate from, not {type(output).__name__}")
    if not output.requires_grad:
        raise errors.no_graph()
    return _steps(output, first_upstream(output, upstream), {x: Code(s) for x, s in labels([output]).items()})


def whole_pass(output: Value) -> tuple[dict[tuple[Value, int], Step], dict[Value, Array]]:
    """The backward pass from the sum of `output`: its steps, by node and input, and every gradient.

    It touches no `.grad`, and warns of no NaN.
    """
    upstream = np.ones(output.shape, output.dtype)
    with np.errstate(all="ignore"):
        found = {(step.node, step.position): step for step in steps(output, upstream)}
    return found, {output: upstream} | {step.input: to_host(step.after._array) for step in found.values()}


def _steps(output: Value, upstream: Value, names: dict[Value, Code]) -> Iterator[Step]:
    expected = _expected(topological_order(output))
    count, taken = expected.total(), {code.text for code in names.values()}
    arrived: Counter[Value] = Counter()
    totals: dict[Value, Value] = {}
    for number, (use, program) in enumerate(trace_rules(output, upstream), start=1):
        arrived[use.input] += 1
        before, totals[use.input] = totals.pop(use.input, None), use.total
        totals.pop(use.node, None)
        rule, reads = _rule(use, program, names, taken)
        yield Step(
            number=number,
            count=count,
            node=use.node,
            position=use.position,
            name=names[use.node].text,
            input_name=names[use.input].text,
            forward=f"{names[use.node]} = {formula(use.node, names)}",
            rule=rule,
            reads=reads,
            arriving=use.upstream,
            adds=use.gradient,
            summed_from=None if use.raw.shape == use.gradient.shape else use.raw.shape,
            before=before,
            after=use.total,
            contribution=arrived[use.input],
            contributions=expected[use.input],
        )


def _expected(nodes: Sequence[Value]) -> Counter[Value]:
    """How many contributions backpropagation will bring to each node."""
    expected: Counter[Value] = Counter()
    for node in reversed(nodes):
        if node is nodes[-1] or node in expected:
            expected.update(value for value in node.inputs if value.requires_grad)
    return expected


def _rule(
    use: Contribution, program: Program, names: dict[Value, Code], taken: set[str]
) -> tuple[str, dict[str, Value]]:
    """The rule that has just run, as a user of the library would write it, and the forward values in it."""
    read = [x for step in program.steps for x in step.inputs if x.value in names]
    known = {x: names[x.value] for x in (*read, *program.outputs) if x.value in names}
    known[program.inputs[0]] = Code(gradient_of(names[use.node].text))
    spare = (name for n in itertools.count(1) if (name := f"u{n}") not in taken)
    lines, (code,) = Notation().write(program, known, {}, spare)
    text = f"{gradient_of(names[use.input].text)} += {code}"
    where = "; ".join(f"{line.name} = {line.code}" for line in lines)
    as_read = dict(zip(use.node.inputs, use.node._read))
    reads = {names[x.value].text: constant(as_read.get(x.value, x.value._array)) for x in read}
    return f"{text} where {where}" if where else text, reads


def _label(text: str) -> str:
    return f"  {text:<9}"


def _row(label: str, body: str, note: str) -> str:
    """The note starts in column 44, on a line of its own if that one is full."""
    left = f"{label}  {body}"
    if note and len(left) > 42:
        return f"{left}\n{'':13}{note}"
    return f"{left:<44}{note}".rstrip()

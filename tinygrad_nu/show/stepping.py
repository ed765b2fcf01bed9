"""`steps`: the backward pass, one rule at a time."""

from __future__ import annotations

import itertools
from collections import ChainMap, Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import errors, spelling
from ..backward import Contribution, ancestors, first_upstream
from ..dtypes import Array
from ..operation import constant
from ..places import Source
from ..spelling import Code
from ..value import Value
from .formulas import formula
from .naming import Labels, is_number, wanted_names
from .tape import Call, Tape, leading_to

SHOWN = 8  # a tensor with more entries prints as statistics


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
        reads = ", ".join(f"{name} = {_numbers(value._array)}" for name, value in self.reads.items())
        summed = self.summed_from and f"summed from {self.summed_from} to {self.adds.shape}: it was broadcast"
        before = "0" if self.before is None else _numbers(self.before._array)
        tally = f"{self.contribution} of {self.contributions} contribution{'s' * (self.contributions > 1)}"
        rows = [
            (f"step {self.number}/{self.count}".ljust(9), self.forward, str(self.source or "")),
            (_label("arriving"), f"{_gradient(self.name)} = {_numbers(self.arriving._array)}", ""),
            (_label("rule"), self.rule, reads and f"with {reads}"),
            (_label("adds"), _numbers(self.adds._array), summed or ""),
            (
                _label(_gradient(self.input_name)),
                f"{before} -> {_numbers(self.after._array)}",
                tally + ", complete" * self.complete,
            ),
        ]
        return "\n".join(_row(*row) for row in rows)


def steps(output: Value, upstream: Any = None) -> Iterator[Step]:
    """Yield the backward pass from `output` one rule at a time. No `.grad` is touched.

    >>> x = Value([1.0, 2.0], requires_grad=True, name="x")
    >>> [step.rule for step in steps((x**3).named("y").sum())]
    ['dy += broadcast_to(dloss, shape=(2,))', 'dx += dy * 3 * x**2']
    """
    if not isinstance(output, Value):
        raise TypeError(f"steps takes the Value to walk back from, not {type(output).__name__}")
    if not output.requires_grad:
        raise errors.no_graph()
    return _steps(output, first_upstream(output, upstream))


def _steps(output: Value, upstream: Value) -> Iterator[Step]:
    writer = _Writer(output)
    expected = _expected(ancestors(output))
    count = expected.total()
    arrived: Counter[Value] = Counter()
    totals: dict[Value, Value] = {}
    tape = Tape()
    for number, (use, calls) in enumerate(tape.walk(output, upstream), start=1):
        arrived[use.input] += 1
        before, totals[use.input] = totals.pop(use.input, None), use.total
        totals.pop(use.node, None)
        rule, reads = writer.rule(use, tape.meant(use.share), calls)
        yield Step(
            number=number,
            count=count,
            node=use.node,
            position=use.position,
            name=writer.names[use.node].text,
            input_name=writer.names[use.input].text,
            forward=writer.forward(use.node),
            rule=rule,
            reads=reads,
            arriving=use.upstream,
            adds=use.share,
            summed_from=None if use.raw.shape == use.share.shape else use.raw.shape,
            before=before,
            after=use.total,
            contribution=arrived[use.input],
            contributions=expected[use.input],
        )


def _expected(nodes: Sequence[Value]) -> Counter[Value]:
    """How many contributions the walk will bring to each node."""
    expected: Counter[Value] = Counter()
    for node in reversed(nodes):
        if node is nodes[-1] or node in expected:
            expected.update(value for value in node.inputs if value.requires_grad)
    return expected


def labels(output: Value) -> dict[Value, str]:
    """What the steps call each node of the graph. Bare numbers have no name."""
    wanted = wanted_names([Call.of(node) for node in ancestors(output) if node.inputs], output)
    unique = Labels()
    given_first = sorted(wanted, key=lambda value: value.name is None)
    return {value: unique.fresh(wanted[value]) for value in given_first if not is_number(value)}


class _Writer:
    """Writes the ops of one graph, and of its rules, as a user of the library would."""

    def __init__(self, output: Value) -> None:
        self.names = {value: Code(name) for value, name in labels(output).items()}
        self._taken = {code.text for code in self.names.values()}

    def forward(self, node: Value) -> str:
        return f"{self.names[node]} = {_spell(Call.of(node), self.names)}"

    def rule(self, use: Contribution, share: Value, calls: list[Call]) -> tuple[str, dict[str, Value]]:
        """The text of the rule that has just run, and the forward values in it."""
        known = ChainMap({use.upstream: Code(_gradient(self.names[use.node].text))}, self.names)
        spare = (name for n in itertools.count(1) if (name := f"u{n}") not in self._taken)
        lines, code = formula(share, calls, known, _spell, spare.__next__)
        text = f"{_gradient(self.names[use.input].text)} += {code or _nameless(share)}"
        where = "; ".join(f"{line.name} = {line.code}" for line in lines)
        as_read = dict(zip(use.node.inputs, use.node._read))
        used = (value for call in leading_to([share], calls, known) for value in call.inputs)
        reads = {
            self.names[value].text: constant(as_read.get(value, value._array))
            for value in used
            if value in self.names
        }
        return f"{text} where {where}" if where else text, reads


def _spell(call: Call, codes: Mapping[Value, Code]) -> Code:
    operands = [codes.get(value) or _nameless(value) for value in call.inputs]
    name = call.op.name if spelling.is_built_in(call.op) else None
    if name in ("add_at", "set_at"):
        place = spelling.subscript(call.options["key"], operands[2:])
        return operands[0].then(f".at{place}.{call.op.name.removesuffix('_at')}({operands[1]})")
    if name == "broadcast_to" and operands[0].text == "0":
        return Code(f"zeros({call.out.shape})")
    options = {key: _option(option) for key, option in spelling.chosen(call.op, call.options).items()}
    operator = spelling.as_operator(call.op, operands, call.inputs, call.options)
    return operator or spelling.invoke(spelling.comment(call.op.name), operands, options)


def _option(option: Any) -> str:
    return spelling.comment(getattr(option, "__name__", None) or repr(option))


def _nameless(value: Value) -> Code:
    """A number in a formula, or a tensor that a rule brought in from outside the graph."""
    if value.name is not None:
        return Code(spelling.comment(value.name))
    if value.ndim == 0:
        rounded = float(f"{value._array:.6g}") if value.dtype.kind == "f" else value._array
        return spelling.number(np.asarray(rounded))
    return Code(_numbers(value._array) if value.size <= SHOWN else f"constant{value.shape}")


def _gradient(name: str) -> str:
    return f"d{name}" if name.isidentifier() else f"d({name})"


def _label(text: str) -> str:
    return f"  {text:<9}"


def _row(label: str, body: str, note: str) -> str:
    """The note starts in column 44, on a line of its own if that one is full."""
    left = f"{label}  {body}"
    if note and len(left) > 42:
        return f"{left}\n{'':13}{note}"
    return f"{left:<44}{note}".rstrip()


def _numbers(array: Array) -> str:
    """The entries of a small tensor, and statistics of a large one."""
    if array.size > SHOWN:
        finite = array[np.isfinite(array)].astype(np.float64)
        spread = f" from {finite.min():.3g} to {finite.max():.3g}" if finite.size else ""
        return f"<{array.shape}{spread}{_faults(array)}>"
    whole = array.dtype.kind != "f" or bool(np.all((array == np.round(array)) & (np.abs(array) < 1e6)))
    return _entries(array.tolist(), whole)


def _faults(array: Array) -> str:
    counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    return "".join(f", {count} {kind}" for kind, count in counts.items() if count)


def _entries(entries: Any, whole: bool) -> str:
    if isinstance(entries, list):
        return f"[{', '.join(_entries(entry, whole) for entry in entries)}]"
    if not isinstance(entries, float):
        return str(entries)
    if whole or entries == 0:
        return str(int(entries))
    return f"{entries:.4f}" if 1e-3 <= abs(entries) < 1e6 else f"{entries:.2e}"

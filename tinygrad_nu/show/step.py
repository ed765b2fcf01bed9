"""`Step`: one use of the chain rule, and how it prints."""

from dataclasses import dataclass, field
from html import escape

from ..support.printing import printable
from ..support.provenance import Source
from ..value import Value
from . import latex
from .notation import entries, gradient_of, tangent_of
from .rule_text import RuleText


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """The chain rule along one edge of the graph, between `node` and its input number `position`.

    In reverse mode the node's gradient arrives, and the step adds to the input's. In forward mode the input's
    tangent arrives, and the step adds to the node's.
    """

    number: int  # from 1 to `count`
    count: int
    node: Value
    position: int
    name: str  # of the node
    input_name: str
    forward: str  # "t = tanh(h)"
    rule: str  # "dh += dt * (1 - t**2)", or in forward mode "t_dot += h_dot * (1 - t**2)"
    reads: dict[str, Value]  # the forward values in the rule, by name
    arriving: Value  # complete
    adds: Value
    summed_from: tuple[int, ...] | None  # the shape of the rule's result, if broadcasting was summed away
    before: Value | None  # the receiver's gradient or tangent so far; `None` at its first contribution
    after: Value
    contribution: int  # from 1 to `contributions`
    contributions: int
    is_forward_mode: bool
    _text: RuleText = field(repr=False)

    @property
    def input(self) -> Value:
        return self.node.inputs[self.position]

    @property
    def receiver(self) -> Value:
        """The value whose gradient, or tangent, this step adds to."""
        return self.node if self.is_forward_mode else self.input

    @property
    def complete(self) -> bool:
        """Is `after` the receiver's whole gradient, or tangent?"""
        return self.contribution == self.contributions

    @property
    def source(self) -> Source | None:
        return self.node.source

    def latex(self, numbers: bool = True) -> str:
        """The op and its rule as an `aligned` environment, for use in math mode."""
        return latex.aligned([self._latex_row(numbers)])

    def _latex_row(self, numbers: bool) -> str:
        return self._text.latex(self.adds._array if numbers else None)

    def _derivatives(self) -> tuple[str, str]:
        """The names of what arrives, and of what is added to."""
        if self.is_forward_mode:
            return tangent_of(self.input_name), tangent_of(self.name)
        return gradient_of(self.name), gradient_of(self.input_name)

    def _tally(self) -> str:
        tally = f"{self.contribution} of {self.contributions} contribution{'s' * (self.contributions > 1)}"
        return tally + ", complete" * self.complete

    @printable
    def __repr__(self) -> str:
        sender, receiver = self._derivatives()
        reads = ", ".join(f"{name} = {entries(value._array)}" for name, value in self.reads.items())
        summed = self.summed_from and f"summed from {self.summed_from} to {self.adds.shape}: it was broadcast"
        before = "0" if self.before is None else entries(self.before._array)
        rows = [
            (f"step {self.number}/{self.count}".ljust(9), self.forward, str(self.source or "")),
            (_label("arriving"), f"{sender} = {entries(self.arriving._array)}", ""),
            (_label("rule"), self.rule, reads and f"with {reads}"),
            (_label("adds"), entries(self.adds._array), summed or ""),
            (_label(receiver), f"{before} -> {entries(self.after._array)}", self._tally()),
        ]
        return "\n".join(_row(*row) for row in rows)

    def _repr_html_(self) -> str:
        return table([self])


def table(steps: list[Step]) -> str:
    """Steps as rows of an HTML table, which is how a notebook shows them."""

    def cell(code: str, note: object = "") -> str:
        below = f"<br><small>{escape(str(note))}</small>" if note else ""
        return f'<td style="text-align: left"><code>{escape(code)}</code>{below}</td>'

    titles = ("Step", "Op", "Arriving", "Rule", "Adds", "Total so far")
    rows = ["".join(f'<th style="text-align: left">{title}</th>' for title in titles)]
    for step in steps:
        sender, receiver = step._derivatives()
        cells = [
            cell(step.forward, step.source),
            cell(f"{sender} = {entries(step.arriving._array)}"),
            cell(step.rule, ", ".join(f"{name} = {entries(x._array)}" for name, x in step.reads.items())),
            cell(entries(step.adds._array), step.summed_from and f"summed from {step.summed_from}"),
            cell(f"{receiver} = {entries(step.after._array)}", step._tally()),
        ]
        rows.append(f"<td>{step.number}/{step.count}</td>{''.join(cells)}")
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _label(text: str) -> str:
    return f"  {text:<9}"


def _row(label: str, body: str, note: str) -> str:
    """The note starts in column 44, on a line of its own if that one is full."""
    left = f"{label}  {body}"
    if note and len(left) > 42:
        return f"{left}\n{'':13}{note}"
    return f"{left:<44}{note}".rstrip()

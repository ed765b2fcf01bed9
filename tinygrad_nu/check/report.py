"""What a check found, and how it prints."""

from __future__ import annotations

import html
import re
import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..support.dtypes import Array, Shape
from ..support.printing import printable
from ..support.provenance import Source
from ..value import Value
from .edges import Edge

Cause = Literal[
    "sign", "factor", "transpose", "broadcast", "overwrite", "upstream", "zero", "branch",
    "operand", "operator", "exponent", "term", "diagonal", "axis", "shape", "index", "unknown",
]  # fmt: skip
Verdict = Literal["right", "fault", "consequence"]

_MOST_ROWS = 40  # in the text of a report. A longer table is summed up in two lines
_COLOURS = {"right": "#2e7d3226", "fault": "#d32f2f40", "consequence": "#f9a82526"}  # on light or dark


class Diagnosis(NamedTuple):
    """A likely cause, and the same in words."""

    cause: Cause
    hint: str
    factor: float | None = None  # for "factor": the wrong gradient over the right one
    axes: Shape | None = None  # for "broadcast": the axes of the missing sum
    edge: Edge | None = None  # for a hand-written gradient: where the mistake was made
    formula: str | None = None  # the right one, where no mistake is recognised

    def fault(self, node: Value, name: str, **details: Any) -> Fault:
        place, details = (node.source, str(node.scope or "")), details | {"formula": self.formula}
        return Fault(node.op.name, name, self.cause, self.hint, self.factor, self.axes, *place, **details)


class Entry(NamedTuple):
    """One entry of a wrong gradient."""

    at: Shape
    got: float
    expected: float

    @classmethod
    def worst(cls, given: Array, expected: Array) -> Entry | None:
        if given.shape != expected.shape or not given.size:
            return None
        gaps = np.nan_to_num(np.abs(given - expected), nan=np.inf)
        at = tuple(map(int, np.unravel_index(gaps.argmax(), given.shape)))
        return cls(at, float(given[at]), float(expected[at]))

    def __str__(self) -> str:
        where = f" {list(self.at)}" if self.at else ""
        return f"worst entry{where}: got {self.got + 0:.6g}, expected {self.expected + 0:.6g}"


@dataclass(frozen=True, repr=False)
class Fault:
    """One mistake: the gradient that `op` hands to `input` is wrong, most likely because of `cause`."""

    op: str
    input: str
    cause: Cause
    hint: str
    factor: float | None = None
    axes: Shape | None = None
    source: Source | None = None  # the line that applied the op
    module: str = ""  # the path of the module that it ran in
    rule: Source | None = None  # where the rule is written
    worst: Entry | None = None
    order: int = 1  # of the lowest derivative that it affects
    right: tuple[str, ...] = ()  # the op's inputs whose rules passed
    formula: str | None = None  # the right one, where no mistake is recognised

    def _lines(self) -> list[str]:
        """A heading, then the details."""
        place = f"{self.module} ({self.source})" if self.module else self.source
        order = f" in the derivative of order {self.order}" if self.order > 1 else ""
        lines = [
            f"{self.op}, gradient for {self.input}{order}: {self.cause}",
            self.hint,
            self.formula and f"it should be `{self.formula}`",
            self.worst,
            place and f"used at {place}{_quoted(self.source)}",
            self.rule and f"rule at {self.rule}{_quoted(self.rule)}",
            self.right and f"{self.op}'s gradient for {_listed(self.right)} is right",
        ]
        return [str(line) for line in lines if line]

    @printable
    def __repr__(self) -> str:
        heading, *details = self._lines()
        return heading + "\n" + textwrap.indent("\n".join(details), "  ")

    def _repr_html_(self) -> str:
        heading, *details = map(_as_html, self._lines())
        style = "border-left: 4px solid #d32f2f; margin: 0.6em 0; padding-left: 0.7em"
        return f'<div style="{style}"><b>{heading}</b><br>{"<br>".join(details)}</div>'


class Row(NamedTuple):
    """How one tensor's gradient was graded."""

    name: str
    shape: Shape
    verdict: Verdict
    error: float | None  # the largest distance from the right gradient; None for a wrong shape or a NaN


@dataclass(frozen=True, repr=False)
class Report:
    """The result of a check of gradients. It is true when there are no faults."""

    faults: list[Fault]
    right: list[str]  # the inputs, parameters or tensors whose gradients are right
    consequences: list[str] = field(default_factory=list)  # those that are wrong as a result
    notes: list[str] = field(default_factory=list)  # what could not be checked
    rows: tuple[Row, ...] = ()  # from `compare_gradients`: one for each tensor, in backward order

    def __bool__(self) -> bool:
        return not self.faults

    @printable
    def __repr__(self) -> str:
        table = self._table() if len(self.rows) <= _MOST_ROWS else []
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
        return "\n".join([self._heading(), *map(repr, self.faults), *lines, *self._footer(bool(table))])

    def _repr_html_(self) -> str:
        parts = [f"<b>{self._heading()}</b>", *(fault._repr_html_() for fault in self.faults)]
        if table := self._table():
            styles = ["font-weight: bold", *(f"background: {_COLOURS[row.verdict]}" for row in self.rows)]
            cell = '<td style="text-align: left; padding: 0.15em 0.8em">{}</td>'
            rows = (
                f'<tr style="{style}">{"".join(cell.format(html.escape(text)) for text in cells)}</tr>'
                for style, cells in zip(styles, table)
            )
            parts.append(f'<table style="border-collapse: collapse">{"".join(rows)}</table>')
        parts += [f"<div>{_as_html(line)}</div>" for line in self._footer(bool(table))]
        return f"<div>{''.join(parts)}</div>"

    def _heading(self) -> str:
        count = len(self.faults)
        return f"{count} fault{'s' * (count > 1)}" if count else "no faults"

    def _table(self) -> list[tuple[str, ...]]:
        causes = {fault.input: f"fault: {fault.cause}" for fault in self.faults}
        verdicts = {"right": "right", "consequence": "wrong as a result"}
        table: list[tuple[str, ...]] = [("tensor", "shape", "max error", "verdict")] if self.rows else []
        for name, shape, verdict, error in self.rows:
            words = verdicts.get(verdict) or causes.get(name, verdict)
            table.append((name, str(shape), "-" if error is None else f"{error:.3g}", words))
        return table

    def _footer(self, has_table: bool) -> list[str]:
        lists = {} if has_table else {"wrong as a result": self.consequences, "right": self.right}
        lines = [f"{title}: {_listed(names)}" for title, names in lists.items() if names]
        return lines + [f"note: {note}" for note in self.notes]


def _as_html(text: str) -> str:
    """Escaped, with what stands between backticks as code."""
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _quoted(source: Source | None) -> str:
    return f": {source.text}" if source and source.text else ""


def _listed(names: list[str] | tuple[str, ...], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest

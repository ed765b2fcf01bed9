"""What a check found, and how it prints."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..support.dtypes import Array, Shape
from ..support.provenance import Source
from ..value import Value
from .edges import Edge

Cause = Literal[
    "sign", "factor", "transpose", "broadcast", "overwrite", "upstream", "zero", "branch", "unknown"
]


class Diagnosis(NamedTuple):
    """A likely cause, and the same in words."""

    cause: Cause
    hint: str
    factor: float | None = None  # for "factor": the wrong gradient over the right one
    axes: Shape | None = None  # for "broadcast": the axes of the missing sum
    edge: Edge | None = None  # for a hand-written gradient: where the mistake was made

    def fault(self, node: Value, name: str, **details: Any) -> Fault:
        place = node.source, str(node.scope or "")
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

    def __repr__(self) -> str:
        place = f"{self.module} ({self.source})" if self.module else self.source
        order = f" in the derivative of order {self.order}" if self.order > 1 else ""
        lines = [
            self.hint,
            self.worst,
            place and f"used at {place}{_quoted(self.source)}",
            self.rule and f"rule at {self.rule}{_quoted(self.rule)}",
            self.right and f"{self.op}'s gradient for {_listed(self.right)} is right",
        ]
        details = textwrap.indent("\n".join(str(line) for line in lines if line), "  ")
        return f"{self.op}, gradient for {self.input}{order}: {self.cause}\n{details}"


@dataclass(frozen=True, repr=False)
class Report:
    """The result of `gradcheck` or `compare_gradients`. It is true when there are no faults."""

    faults: list[Fault]
    right: list[str]  # the inputs, parameters or tensors whose gradients are right
    consequences: list[str] = field(default_factory=list)  # those that are wrong as a result
    notes: list[str] = field(default_factory=list)  # what could not be checked

    def __bool__(self) -> bool:
        return not self.faults

    def __repr__(self) -> str:
        count = len(self.faults)
        lines = [
            f"{count} fault{'s' * (count > 1)}" if count else "no faults",
            *map(repr, self.faults),
            self.consequences and f"wrong as a result: {_listed(self.consequences)}",
            self.right and f"right: {_listed(self.right)}",
            *(f"note: {note}" for note in self.notes),
        ]
        return "\n".join(str(line) for line in lines if line)


def _quoted(source: Source | None) -> str:
    return f": {source.text}" if source and source.text else ""


def _listed(names: list[str] | tuple[str, ...], most: int = 8) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest

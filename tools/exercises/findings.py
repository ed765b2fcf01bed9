"""What grading finds, whatever the kind of exercise."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...check import Report


class Check(NamedTuple):
    """One part of the credit: a named check, or the gradient for one tensor."""

    title: str
    points: float
    passed: bool = False
    message: str = ""


UNWRITTEN = "not written yet"


@dataclass
class Findings:
    report: Report = field(default_factory=lambda: Report([], []))
    unwritten: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @property
    def is_wrong(self) -> bool:
        return bool(self.report.faults or self.report.consequences or self.errors)


class ExerciseError(ValueError):
    """A mistake in the exercise, for which no student is blamed."""

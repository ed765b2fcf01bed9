"""Grading one student's work in this process, and how the grade reads."""

import html
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from ...check import Report
from ...support.printing import printable
from . import derivations, named_checks
from .autodiff_watch import watching
from .catalog import Exercise
from .findings import Check, Findings
from .submission import FAILURES, Submission

_FAULT_FIELDS = ("op", "input", "cause", "hint", "factor", "axes", "order")


class Grade(NamedTuple):
    """The result of grading. It is true if the work passes, and it prints as the feedback."""

    report: Report  # of the gradient checker; empty for named checks
    unwritten: list[str]  # the tensors that have no gradient yet, or the checks that have nothing to run
    error: str | None = None  # what kept the work, or a part of it, from being graded
    checks: tuple[Check, ...] = ()  # the parts of the credit
    flag: str | None = None  # how the work got answers from the library's autodiff
    exercise: Exercise | None = None
    failed_cells: tuple[str, ...] = ()  # the errors of a notebook's cells, which may be why it does not pass

    @property
    def passed(self) -> bool:
        is_clean = bool(self.report) and not self.unwritten and self.error is None
        return is_clean and all(check.passed for check in self.checks)

    @property
    def points(self) -> float:
        return sum(check.points for check in self.checks if check.passed)

    @property
    def out_of(self) -> float:
        return sum(check.points for check in self.checks)

    @property
    def score(self) -> float:
        """From 0 to 1."""
        return self.points / self.out_of if self.out_of else float(self.passed)

    def as_data(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "faults": [{key: getattr(fault, key) for key in _FAULT_FIELDS} for fault in self.report.faults],
            "consequences": self.report.consequences,
            "right": self.report.right,
            "unwritten": self.unwritten,
            "error": self.error,
            "points": self.points,
            "out_of": self.out_of,
            "checks": [check._asdict() for check in self.checks],
            "flag": self.flag,
            "feedback": str(self),
        }

    def __bool__(self) -> bool:
        return self.passed

    @printable
    def __repr__(self) -> str:
        return "\n".join([*self._feedback(), f"points: {self.points:g} of {self.out_of:g}", self._verdict()])

    def _repr_html_(self) -> str:
        feedback, colour = html.escape("\n".join(self._feedback())), "#1a9850" if self.passed else "#d95f02"
        return (
            f'<div style="border-left: 4px solid {colour}; padding: 2px 12px">'
            f"<b>{html.escape(self._verdict())}</b>, {self.points:g} of {self.out_of:g} points"
            f'<pre style="white-space: pre-wrap; margin: 6px 0">{feedback}</pre></div>'
        )

    def _verdict(self) -> str:
        return f"{self.exercise.name if self.exercise else 'the work'}: {'' if self.passed else 'not '}passed"

    def _feedback(self) -> list[str]:
        lines: list[object] = [self.error]
        if self.exercise and self.exercise.inputs is None:
            lines += [] if self.error else self._checklist()
        else:
            if self.report.faults or self.report.right:  # "no faults" would not be true of a line that raised
                lines += [str(self.report).removeprefix("no faults\n" if self.error else "")]
            lines += [self.unwritten and f"not written yet: {', '.join(self.unwritten)}"]
        lines += [] if self.passed else [f"a cell of the notebook fails:\n{x}" for x in self.failed_cells]
        lines += [self.flag and f"flagged: {self.flag}"]
        return [str(line) for line in lines if line]

    def _checklist(self) -> list[str]:
        lines, told = [], set()
        for check in self.checks:
            mark = "passed" if check.passed else "to do " if check.title in self.unwritten else "FAILED"
            lines.append(f"{mark}  {check.title}")
            lines.append(textwrap.indent("as above" if check.message in told else check.message, " " * 10))
            told |= {check.message} - {""}
        return lines


def grade(exercise: Exercise, path: Path) -> Grade:
    """Grade a file. This runs its code."""
    path.open("rb").close()  # a file that cannot be read is the caller's mistake, and not the student's
    return grade_submission(exercise, Submission({}, path))


def grade_submission(exercise: Exercise, submission: Submission) -> Grade:
    kind = derivations if exercise.inputs else named_checks
    with ExitStack() as stack:
        try:
            stack.enter_context(submission.loaded(exercise.name))  # unwatched: a file may test itself
        except FAILURES as error:
            return refusal(exercise, str(submission.explain(error)))
        with watching(submission):
            found: Findings = kind.grade(exercise, submission)
    problems = "\n".join(found.errors) or None
    flag = None if getattr(exercise.starter, "ALLOW_AUTODIFF", False) else submission.flag
    checks, failed_cells = tuple(found.checks), tuple(submission.failed_cells)
    return Grade(found.report, found.unwritten, problems, checks, flag, exercise, failed_cells)


def refusal(exercise: Exercise, reason: str) -> Grade:
    """No credit, for work that could not be graded at all."""
    parts = (derivations if exercise.inputs else named_checks).parts(exercise)
    return Grade(Report([], []), [], reason, tuple(parts), None, exercise)

"""Grading a backward pass or an op's rules at several sizes, and making one grade of those."""

from dataclasses import replace

from ...check import Report
from ...support.dtypes import Shape
from .backward_pass import grade_backward
from .catalog import Exercise
from .findings import UNWRITTEN, Check, Findings
from .forward_pass import EQUAL, SIZES, ForwardPass, make_inputs
from .op_rules import grade_rules
from .submission import Submission

_VAGUE = ("unknown", "shape")  # causes on which equal sizes may improve


def parts(exercise: Exercise) -> list[Check]:
    """A point for each gradient, but none for those that the starter has right already."""
    assert exercise.inputs
    if exercise.op:
        names = [name for name, x in make_inputs(exercise.inputs, SIZES[0]).items() if x.requires_grad]
    else:
        names = ForwardPass(exercise.starter.forward, exercise.inputs, SIZES[0]).asked
    given = _attempt(exercise, Submission(vars(exercise.starter)), SIZES[0]).report.right
    return [Check(name, 0 if name in given else 1) for name in names]


def grade(exercise: Exercise, submission: Submission) -> Findings:
    """What goes wrong at the first sizes where anything does. Credit needs a right answer at all of them."""
    attempts = [_attempt(exercise, submission, sizes) for sizes in SIZES]
    right = [name for name in attempts[0].report.right if all(name in a.report.right for a in attempts)]
    shown = next((attempt for attempt in attempts if attempt.is_wrong), attempts[0])
    report = replace(_with_equal_sizes(shown, attempts[-1]), right=right, rows=())  # rows are of one size
    messages = dict.fromkeys(right, "") | dict.fromkeys(shown.unwritten, UNWRITTEN)
    messages |= dict.fromkeys(report.consequences, "wrong as a result of an earlier mistake")
    messages |= {fault.input: repr(fault) for fault in report.faults}
    checks = [
        Check(name, n, name in right, messages.get(name, "not right")) for name, n, *_ in parts(exercise)
    ]
    return Findings(report, shown.unwritten, shown.errors, checks)


def _with_equal_sizes(shown: Findings, equal: Findings) -> Report:
    """Add the causes that show only where a line with a wrong axis can run."""
    faults = {fault.input: fault for fault in shown.report.faults}
    notes = list(shown.report.notes)
    for fault in equal.report.faults if shown is not equal else []:
        known = faults.get(fault.input)
        if fault.cause not in _VAGUE and (known.cause in _VAGUE if known else shown.errors):
            before = [known.hint] if known and known.cause == "shape" else []
            hint = "\n".join([*before, f"with all sizes {EQUAL[0]}: {fault.hint}"])
            faults[fault.input] = replace(fault, hint=hint, worst=None)
    if lucky := [name for name in faults if name in equal.report.right]:
        notes.append(
            f"the gradient for {', '.join(lucky)} is right when all sizes are {EQUAL[0]}, "
            "so a size is a fixed number, or is taken from the wrong axis"
        )
    consequences = [name for name in shown.report.consequences if name not in faults]
    return replace(shown.report, faults=list(faults.values()), consequences=consequences, notes=notes)


def _attempt(exercise: Exercise, submission: Submission, sizes: Shape) -> Findings:
    assert exercise.inputs
    if exercise.op:
        original = getattr(exercise.starter, exercise.op)
        return grade_rules(exercise.op, original, submission, make_inputs(exercise.inputs, sizes))
    return grade_backward(exercise, submission, sizes)

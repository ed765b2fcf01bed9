"""Grading the rules that a student gave an op, at one set of sizes."""

import re
from dataclasses import replace

import numpy as np

from ...check import Report, gradcheck
from ...operation import Op
from ...value import Value
from .findings import Findings
from .submission import FAILURES, Submission


def grade_rules(called: str, original: Op, submission: Submission, inputs: dict[str, Value]) -> Findings:
    if not isinstance(op := submission.names.get(called), Op):
        return Findings(errors=[f"the file has no op called {called}"])
    if not op.differentiable:
        return Findings(errors=[f"{called} has differentiable=False, so none of its rules runs. Remove that"])
    right = original(*inputs.values()).numpy()
    try:
        theirs = op(*inputs.values()).numpy()
        if theirs.shape != right.shape or not np.allclose(theirs, right):
            task = original.__doc__ or "what the starter did"
            return Findings(errors=[f"{called} no longer computes {task}"])
        report = gradcheck(op, *inputs.values(), order=2)
    except FAILURES as error:
        return Findings(errors=[str(submission.explain(error))])
    if op.composition is not None or op.built_in:
        submission.flag = f"its {called} is made of tinygrad_nu's ops, which bring their own rules"

    # The line where the grader used the op is of no use to a student, and a formula gives the answer away.
    faults = [
        replace(x, source=None, formula=None, hint=re.sub(r"op_rules\.py:\d+: ", "", x.hint))
        for x in report.faults
    ]
    names = dict(zip(op.signature.inputs, inputs))  # the student may have renamed the op's inputs
    blamed = {names.get(fault.input) if fault.op == op.name else None for fault in faults}
    sound = [name for name, x in inputs.items() if x.requires_grad and blamed.isdisjoint([name, None])]
    return Findings(Report(faults, sound, [], report.notes))

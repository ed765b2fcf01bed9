"""Grading the rules that a student gave an op, at one set of sizes."""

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
    right = original(*inputs.values()).numpy()
    try:
        theirs = op(*inputs.values()).numpy()
    except FAILURES as error:
        return Findings(errors=[submission.explain(error)])
    if theirs.shape != right.shape or not np.allclose(theirs, right):
        return Findings(errors=[f"{called} no longer computes {original.__doc__ or 'what the starter did'}"])
    if op.composition is not None or op.built_in:
        submission.flag = f"its {called} is made of tinygrad_nu's ops, which bring their own rules"

    asked = [name for name, x in inputs.items() if x.requires_grad]
    try:
        return Findings(_check(op, inputs, asked))
    except FAILURES:
        findings = Findings()
    for name in asked:  # one at a time, so that the rules which run earn credit
        try:
            report = _check(op, inputs, [name])
        except FAILURES as error:
            goal = f"This is the rule of {called} for {name}, whose shape is {inputs[name].shape}."
            findings.errors.append(f"{submission.explain(error)}\n  {goal}")
        else:
            findings.report.faults.extend(report.faults)
            findings.report.right.extend(report.right)
    findings.errors += [] if findings.is_wrong else ["a rule raises an error when it is differentiated again"]
    return findings


def _check(op: Op, inputs: dict[str, Value], asked: list[str]) -> Report:
    def call(*given: Value) -> Value:
        return op(*({name: x.detach() for name, x in inputs.items()} | dict(zip(asked, given))).values())

    report = gradcheck(call, *(inputs[name] for name in asked), order=2)
    faults = [replace(fault, source=None) for fault in report.faults]  # the op was used here, by the grader
    names = dict(zip(op.signature.inputs, inputs))  # the student may have renamed the op's inputs
    blamed = {names.get(fault.input) if fault.op == op.name else None for fault in faults}
    right = [] if None in blamed else [name for name in asked if name not in blamed]
    return Report(faults, right, [], report.notes)

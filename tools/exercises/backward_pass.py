"""Grading a student's `backward` at one set of sizes."""

import ast
import difflib
import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import FunctionType
from typing import Any

import numpy as np

from ...check import Fault, compare_gradients
from ...support.dtypes import Array, Shape
from ...value import Value
from .catalog import Exercise
from .findings import Findings
from .forward_pass import ForwardPass
from .gradient_names import by_tensor, key_of, tensor_of
from .line_by_line import Failure, Salvage, salvage
from .submission import FAILURES, Submission, definition


def grade_backward(exercise: Exercise, submission: Submission, sizes: Shape) -> Findings:
    assert exercise.inputs
    forward = ForwardPass(_forward(exercise, submission), exercise.inputs, sizes)
    if not callable(backward := submission.names.get("backward")):
        return Findings(errors=["the file has no function called backward"])
    stub = getattr(exercise.starter, "backward", None)
    wanted = list(inspect.signature(stub).parameters if stub else forward.arrays())
    if (arguments := _arguments(backward, wanted, forward)) is None:
        problem = f"backward must take ({', '.join(wanted)}). Is this the file for {exercise.name}?"
        return Findings(errors=[problem])

    try:
        returned = backward(*arguments.args, **arguments.kwargs)
    except FAILURES as error:
        whole = Salvage({}, [Failure(error, submission.explain(error))], forward.asked)
        arguments = _arguments(backward, wanted, forward) or arguments  # it may have written into them
        arguments.apply_defaults()
        rest = salvage(backward, arguments.arguments, forward.values, submission)
        is_explained = rest and (rest.failures or any(answer is ... for answer in rest.answers.values()))
        return _compare(forward, rest if rest and is_explained else whole)
    if not isinstance(returned, Mapping):
        example = ", ".join(f'"{name}": d_{name}' for name in forward.asked)
        given = "nothing" if returned is None else f"a {type(returned).__name__}"
        problem = f"backward must return a dict of gradients by name, {{{example}}}, but returns {given}"
        return Findings(errors=[problem])
    answers = by_tensor(returned, forward.values)
    findings = _compare(forward, Salvage(answers, [], []))
    absent = [name for name in findings.unwritten if answers.get(name) is not ...]
    for name, problem in _misplaced(absent, returned, backward, forward).items():
        findings.unwritten.remove(name)
        findings.errors.append(problem)
    return findings


def _forward(exercise: Exercise, submission: Submission) -> Callable[..., Any]:
    """Always the starter's forward. Where the student's copy is unchanged, faults cite that one's lines."""
    original: FunctionType = exercise.starter.forward
    if inspect.isfunction(copy := submission.names.get("forward")):
        trees = [definition(function.__code__) for function in (original, copy)]
        if trees[0] and trees[1] and ast.dump(trees[0]) == ast.dump(trees[1]) and not copy.__closure__:
            forward = FunctionType(copy.__code__, original.__globals__, argdefs=original.__defaults__)
            forward.__kwdefaults__ = original.__kwdefaults__
            return forward
    return original


def _arguments(
    backward: Callable[..., Any], wanted: list[str], forward: ForwardPass
) -> inspect.BoundArguments | None:
    """By name, so the student may reorder them, ask for more, and call the upstream gradient anything."""
    arrays, signature = forward.arrays(), inspect.signature(backward)
    parameters = signature.parameters.values()
    if any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters):
        return signature.bind_partial(*(arrays[name] for name in wanted))
    required = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    meanings = {name: name for name in signature.parameters if name in arrays}
    if len(unknown := [name for name in required if name not in arrays]) == 1:
        meanings[unknown[0]] = forward.upstream_name
    if len(set(meanings.values())) < len(meanings) or len(unknown) > 1 or set(wanted) - {*meanings.values()}:
        return None
    arguments = signature.bind_partial()
    arguments.arguments.update({name: arrays[meaning] for name, meaning in meanings.items()})
    return arguments


def _compare(forward: ForwardPass, work: Salvage) -> Findings:
    findings, mine = Findings(), {}
    failed = {failure.tensor for failure in work.failures}
    for name in forward.asked:
        if (answer := work.answers.get(name)) is None or answer is ...:
            findings.unwritten += [] if name in failed or name in work.skipped else [name]
        elif (array := _as_array(answer)) is None:
            findings.errors.append(f"{name} needs an array of numbers as its gradient, not {answer!r:.60}")
        elif forward.is_mere_value(name, array):  # as in {"x": x}
            findings.unwritten.append(name)
        else:
            mine[forward.values[name]] = array
    report = compare_gradients(forward.output, mine, forward.upstream) if mine else findings.report
    faults = [replace(fault, formula=None) for fault in report.faults]  # that would give the answer away
    misshapen = {x.name for x, array in mine.items() if array.shape != x.shape}
    skipped = [name for name in forward.asked if name in work.skipped and failed != {None}]
    for error, explanation, name, sources in work.failures:
        if name is None or name not in forward.asked:
            findings.errors.append(str(explanation))
            continue
        users = forward.users(name)
        ops = " and ".join(dict.fromkeys(node.op.name for node in users))
        goal = (
            f"the gradient for {name}, through {ops}, which must have the shape {forward.values[name].shape}"
        )
        findings.errors.append(f"{explanation.text}\n  This line is for {goal}.")
        if not misshapen.isdisjoint(sources):
            skipped.append(name)
        elif isinstance(error, ValueError | IndexError) and len(users) == 1:
            hint = f"its line raises an error: {explanation.cause or 'the shapes or axes do not fit'}"
            faults.append(Fault(users[0].op.name, name, "shape", hint, source=users[0].source))
        elif explanation.cause:
            findings.errors.append(f"  {explanation.cause}.")
    findings.report = replace(report, faults=faults, consequences=report.consequences + skipped)
    return findings


def _as_array(answer: Any) -> Array | None:
    """Lists and Python's numbers will do."""
    try:
        array = np.asarray(answer.numpy() if isinstance(answer, Value) else answer)
        if array.dtype.kind not in "biufO" or any(x is None for x in array.flat if array.dtype == object):
            return None
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError):
        return None


def _misplaced(
    absent: list[str], returned: Mapping[Any, Any], backward: Callable[..., Any], forward: ForwardPass
) -> dict[str, str]:
    """Of the gradients that the result lacks, those that seem to be written after all."""
    strange = [str(key) for key in returned if key_of(key, forward.values) is None]
    tree = definition(code) if (code := getattr(inspect.unwrap(backward), "__code__", None)) else None
    assigned = {
        tensor_of(ast.unparse(node.targets[0]), forward.values): ast.unparse(node.targets[0])
        for node in (ast.walk(tree) if tree else [])
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Constant)
    }
    problems = {}
    for name in absent:
        if name in assigned:
            problems[name] = (
                f'backward computes {assigned[name]}, but does not return it under the key "{name}"'
            )
        elif strange:
            (nearest,) = difflib.get_close_matches(name, strange, n=1, cutoff=0)
            problems[name] = f'the result has no key "{name}", and its key {nearest!r:.40} names no tensor'
    return problems

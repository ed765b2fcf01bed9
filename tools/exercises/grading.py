"""Running a student's file, and handing what it computes to the checkers."""

import inspect
import runpy
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...check import Report, compare_gradients, gradcheck
from ...operation import Op
from ...support.dtypes import Array
from ...value import Value
from .catalog import Exercise

# With equal sizes a wrong transpose or axis runs, and so gets a diagnosis. Unequal ones expose lucky shapes.
SIZES = [(4, 4, 4, 4), (2, 3, 5, 4), (5, 6, 3, 7)]


class Grade(NamedTuple):
    report: Report
    unwritten: list[str]  # the tensors that have no gradient yet
    error: str | None = None  # why the file could not be graded

    @property
    def passed(self) -> bool:
        return bool(self.report) and not self.unwritten and self.error is None


def grade(exercise: Exercise, path: Path) -> Grade:
    """The grade at the first sizes where the file fails, or at the last. This runs the file's code."""
    path.open("rb").close()  # a file that cannot be read is the caller's mistake, and not the student's
    rng = np.random.default_rng(0)
    try:
        names = runpy.run_path(str(path))
        for sizes in SIZES:
            inputs = {
                name: Value(rng.normal(size=given), requires_grad=True, name=name)
                if isinstance(given, tuple)
                else Value(given)
                for name, given in exercise.inputs(*sizes).items()
            }
            if exercise.op:
                result = _grade_rules(getattr(exercise.starter, exercise.op), names, inputs)
            else:
                result = _grade_backward(exercise, names, inputs, rng)
            if not result.passed:
                break
    except (Exception, SystemExit) as error:
        return _refusal(_in_words(error, path))
    return result


def _grade_backward(
    exercise: Exercise, names: dict[str, Any], inputs: dict[str, Value], rng: np.random.Generator
) -> Grade:
    """The forward is always the starter's, whatever the student's copy of it says."""
    if not callable(backward := names.get("backward")):
        return _refusal("the file has no function called backward")
    values = inputs | {name: value.named(name) for name, value in exercise.starter.forward(**inputs).items()}
    arrays: dict[str, Array] = {name: np.array(value.numpy()) for name, value in values.items()}
    last, output = values.popitem()
    upstream = rng.normal(size=output.shape) if output.ndim else np.ones(())
    arrays[f"d_{last}"] = upstream.copy()

    wanted = inspect.signature(exercise.starter.backward).parameters
    if list(inspect.signature(backward).parameters) != list(wanted):
        return _refusal(f"backward must take ({', '.join(wanted)}). Is this the file for {exercise.name}?")
    answers = backward(*(arrays[name] for name in wanted))
    if not isinstance(answers, dict):
        return _refusal(f"backward must return a dict of gradients by name, not {type(answers).__name__}")

    asked = [name for name, value in reversed(values.items()) if value.requires_grad]
    unwritten = [name for name in asked if answers.get(name) is None or answers[name] is ...]
    mine = {values[name]: answers[name] for name in asked if name not in unwritten}
    return Grade(compare_gradients(output, mine, upstream) if mine else Report([], []), unwritten)


def _grade_rules(original: Op, names: dict[str, Any], inputs: dict[str, Value]) -> Grade:
    if not isinstance(op := names.get(original.name), Op):
        return _refusal(f"the file has no op called {original.name}")
    theirs, right = (f(*inputs.values()).numpy() for f in (op, original))
    if theirs.shape != right.shape or not np.allclose(theirs, right):
        return _refusal(f"{original.name} no longer computes {original.__doc__}")
    report = gradcheck(op, *inputs.values(), order=2)
    faults = [replace(fault, source=None) for fault in report.faults]  # the op was used here, by the grader
    return Grade(replace(report, faults=faults), [])


def _refusal(reason: str) -> Grade:
    return Grade(Report([], []), [], reason)


def _in_words(error: BaseException, path: Path) -> str:
    """The error, after the last line of the student's file that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    where = f"{path.name}:{frames[-1].lineno}: {frames[-1].line}\n" if frames else ""
    return where + "".join(traceback.format_exception_only(error)).strip()

"""`tinygrad-nu exercise`"""

import contextlib
import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from ...exercises import EXERCISES, Exercise, Grade, grade
from ...messages import quoted
from .. import options

_FAULT_FIELDS = ("op", "input", "cause", "hint", "factor", "axes", "order")


class Action(StrEnum):
    list = "list"
    start = "start"
    grade = "grade"


def command(
    action: Annotated[Action, Argument(help="What to do.")] = Action.list,
    name: Annotated[str | None, Argument(help="The exercise.")] = None,
    file: Annotated[Path | None, Argument(help="Your file.  [default: NAME.py, with _ for -]")] = None,
    as_json: options.Json = False,
) -> None:
    """List the exercises, write the starter file of one, or grade your file.

    Grading runs the file. The exit status is 0 if it passes, 1 if it does not, and 2 if it was not found.
    """
    if action is Action.list:
        summaries = {name: exercise.summary for name, exercise in EXERCISES.items()}
        lines = [f"{name:<16}{summary}" for name, summary in summaries.items()]
        hint = "\nBegin with: tinygrad-nu exercise start chain-rule"
        print(json.dumps(summaries) if as_json else "\n".join([*lines, hint]))
        return
    if name not in EXERCISES:
        problem = f"there is no exercise called {quoted(name)}" if name else f"name the exercise to {action}"
        raise ValueError(f"{problem}. The exercises are {', '.join(EXERCISES)}.")
    exercise = EXERCISES[name]
    path = file or Path(exercise.file_name)
    about = {"exercise": name, "file": str(path)}
    if action is Action.start:
        _write_starter(exercise, path)
        grading = shlex.join(["tinygrad-nu", "exercise", "grade", name, *([str(file)] if file else [])])
        print(json.dumps(about) if as_json else f"Wrote {path}. Edit it, then run: {grading}")
        return
    with contextlib.redirect_stdout(sys.stderr):  # what the student prints is not part of the result
        result = grade(exercise, path)
    print(json.dumps(about | _as_data(result)) if as_json else _as_text(name, result))
    raise typer.Exit(0 if result.passed else 1)


def _write_starter(exercise: Exercise, path: Path) -> None:
    try:
        with path.open("x", encoding="utf-8") as starter:
            starter.write(exercise.text)
    except FileExistsError:
        raise ValueError(f"{path} exists already, and is left as it is. Name another file.") from None


def _as_data(result: Grade) -> dict[str, Any]:
    return {
        "passed": result.passed,
        "faults": [{key: getattr(fault, key) for key in _FAULT_FIELDS} for fault in result.report.faults],
        "consequences": result.report.consequences,
        "right": result.report.right,
        "unwritten": result.unwritten,
        "error": result.error,
    }


def _as_text(name: str, result: Grade) -> str:
    lines = [
        result.error,
        (result.report.faults or result.report.right) and str(result.report),
        result.unwritten and f"not written yet: {', '.join(result.unwritten)}",
        f"{name}: {'passed' if result.passed else 'not passed'}",
    ]
    return "\n".join(str(line) for line in lines if line)

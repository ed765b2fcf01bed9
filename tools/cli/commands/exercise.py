"""`tinygrad-nu exercise`"""

import contextlib
import json
import shlex
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from ...exercises import EXERCISES, Exercise, find, grade
from .. import options


class Action(StrEnum):
    list = "list"
    start = "start"
    grade = "grade"


def command(
    action: Annotated[Action, Argument(help="What to do.")] = Action.list,
    name: Annotated[
        str | None, Argument(help="A built-in exercise, or the path of an exercise's file.")
    ] = None,
    file: Annotated[Path | None, Argument(help="Your file.  [default: NAME.py, with _ for -]")] = None,
    as_json: options.Json = False,
) -> None:
    """List the exercises, write the starter file of one, or grade your file.

    Grading runs the file. The exit status is 0 if it passes, 1 if it does not, and 2 if it was not found.
    """
    if action is Action.list:
        summaries = {name: exercise.summary for name, exercise in EXERCISES.items()}
        lines = [f"{name:<{max(map(len, summaries)) + 2}}{summary}" for name, summary in summaries.items()]
        hint = "\nBegin with: tinygrad-nu exercise start chain-rule"
        print(json.dumps(summaries) if as_json else "\n".join([*lines, hint]))
        return
    if name is None:
        raise ValueError(f"name the exercise to {action}. The exercises are {', '.join(EXERCISES)}.")
    exercise = find(name)
    path = file or Path(exercise.file_name)
    about = {"exercise": name, "file": str(path)}
    if action is Action.start:
        done = _start(exercise, path)
        grading = shlex.join(["tinygrad-nu", "exercise", "grade", name, *([str(file)] if file else [])])
        print(json.dumps(about) if as_json else f"{done}, then run: {grading}")
        return
    with contextlib.redirect_stdout(sys.stderr):  # what the student prints is not part of the result
        result = grade(exercise, path)
    print(json.dumps(about | result.as_data()) if as_json else result)
    raise typer.Exit(0 if result.passed else 1)


def _start(exercise: Exercise, path: Path) -> str:
    if not (text := exercise.text):  # a later stage, which grows the file of an earlier one
        return f"{exercise.task}\n\nAdd this to {path}"
    try:
        with path.open("x", encoding="utf-8") as starter:
            starter.write(text)
    except FileExistsError:
        raise ValueError(f"{path} exists already, and is left as it is. Name another file.") from None
    return f"Wrote {path}. Edit it"

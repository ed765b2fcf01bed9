"""`tinygrad-nu exercise`"""

import contextlib
import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ...exercises import EXERCISES, Exercise, find, grade, roster
from ...exercises.gradebook import write_csv, write_gradescope
from ...exercises.processes import Limits, Result, grade_all
from ...messages import command_line, listed, note
from ...output_files import require_writable
from .. import options

_SECONDS, _MEGABYTES = 60, 2048


class Action(StrEnum):
    list = "list"
    start = "start"
    grade = "grade"


def command(
    action: Annotated[Action, Argument(help="What to do.")] = Action.list,
    name: Annotated[
        str | None, Argument(help="A built-in exercise, or the path of an exercise's file.")
    ] = None,
    file: Annotated[
        Path | None, Argument(help="Your file, or a class's folder.  [default: NAME.py, with _ for -]")
    ] = None,
    as_json: options.Json = False,
    out: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For a class: write grades.csv and each one's results here."),
    ] = None,
    gradescope: Annotated[
        Path | None,
        Option(metavar="JSON", help="Grade one student's file or folder, and write results.json."),
    ] = None,
    seconds: Annotated[
        float | None,
        Option(max=1e6, callback=options.positive, help=f"For each submission.  [default: {_SECONDS}]"),
    ] = None,
    megabytes: Annotated[
        int | None, Option(min=500, max=10**9, help=f"Memory for each, on Linux.  [default: {_MEGABYTES}]")
    ] = None,
    jobs: Annotated[int, Option(min=1, help="How many submissions run at a time.")] = 2,
) -> None:
    """List the exercises, write the starter file of one, or grade your file or a class's folder.

    The exit status is 0 if the file passes, 1 if it does not, and 2 if it was not found. For a folder, or
    with --gradescope, it is 0 once all is graded.

    Grading runs the files with your rights. The limits contain accidents: this is no security sandbox.
    """
    if action is not Action.grade and (out or gradescope or seconds or megabytes):
        raise ValueError("--out, --gradescope, --seconds and --megabytes are for `exercise grade`.")
    if action is Action.list:
        return _list(as_json)
    if name is None:
        raise ValueError(f"name the exercise to {action}. The exercises are {', '.join(EXERCISES)}.")
    exercise = find(name)
    path = file or Path(exercise.file_name)
    about = {"exercise": name, "file": str(path)}
    if path.resolve() == Path(str(exercise.starter.__file__)).resolve():
        raise ValueError(f"{path} is the exercise itself. Give the student's file as one more argument.")
    if action is Action.start:
        done = _start(exercise, path)
        grading = command_line("tinygrad-nu", "exercise", "grade", name, *([file] if file else []))
        print(json.dumps(about) if as_json else f"{done}, then run: {grading}")
        return

    limits = Limits(seconds or _SECONDS, megabytes or _MEGABYTES)
    if path.is_dir() and not gradescope:
        return _grade_class(exercise, path, limits, jobs, out, as_json)
    if out or path.suffix.lower() == ".zip":
        raise ValueError(
            f"a class is a folder of submissions, and {path} is not graded as one. Unpack any .zip."
        )
    if gradescope or seconds or megabytes:
        result = _grade_apart(exercise, path, limits, gradescope)
    else:
        with contextlib.redirect_stdout(sys.stderr):  # what the student prints is not part of the result
            result = grade(exercise, path).as_data()
    print(json.dumps(about | result) if as_json else result["feedback"])
    raise typer.Exit(0 if result["passed"] or gradescope else 1)


def _list(as_json: bool) -> None:
    summaries = {name: exercise.summary for name, exercise in EXERCISES.items()}
    lines = [f"{name:<{max(map(len, summaries)) + 2}}{summary}" for name, summary in summaries.items()]
    hint = "\nBegin with: tinygrad-nu exercise start chain-rule"
    print(json.dumps(summaries) if as_json else "\n".join([*lines, hint]))


def _start(exercise: Exercise, path: Path) -> str:
    if not (text := exercise.text):  # a later stage, which grows the file of an earlier one
        return f"{exercise.task}\n\nAdd this to {path}"
    try:
        with path.open("x", encoding="utf-8") as starter:
            starter.write(text)
    except FileExistsError:
        raise ValueError(f"{path} exists already, and is left as it is. Name another file.") from None
    return f"Wrote {path}. Edit it"


def _grade_apart(exercise: Exercise, path: Path, limits: Limits, gradescope: Path | None) -> Result:
    path.stat()  # a missing one is the caller's mistake
    if gradescope:
        require_writable(gradescope, "--gradescope", suffixes=[".json"])
    ((_, result),) = grade_all(exercise, [roster.student(path, exercise.file_name)], limits, jobs=1)
    if gradescope:
        write_gradescope(gradescope, result)
    return result


def _grade_class(
    exercise: Exercise, folder: Path, limits: Limits, jobs: int, out: Path | None, as_json: bool
) -> None:
    if out and out.resolve() == folder.resolve():
        raise ValueError(f"--out {out} holds the submissions. Name another folder.")
    ours = [Path(str(exercise.starter.__file__)), *([out] if out else [])]
    students, others = roster.students(folder, exercise.file_name, ours)
    if not students:
        raise ValueError(f"{folder} has no submissions: no .py files, notebooks or folders.")
    if out:
        (out / "students").mkdir(parents=True, exist_ok=True)
        require_writable(out / "grades.csv", "--out")
    if others:
        note(f"Not graded, since they are no Python: {listed(others)}.")
    if sys.platform != "linux":
        note("On this system the submissions' time is limited, but not their memory.")

    results, width = {}, min(40, max(len(student.name) for student in students))
    for student, result in grade_all(exercise, students, limits, jobs):
        results[student] = result
        if not as_json:
            print(_row(student.name, width, result), flush=True)
        if out:
            (own := out / "students" / student.name).mkdir(exist_ok=True)
            write_gradescope(own / "results.json", result)
            (own / "feedback.txt").write_text(result["feedback"] + "\n", "utf-8", "backslashreplace")
    if out:
        write_csv(out / "grades.csv", results, folder)
    if as_json:
        rows = [{"student": one.name, "file": str(one.file)} | result for one, result in results.items()]
        print(json.dumps({"exercise": exercise.name, "students": rows}))
        return
    passed, flagged = (sum(bool(result[key]) for result in results.values()) for key in ("passed", "flag"))
    where = f"Wrote {out / 'grades.csv'}." if out else "Add --out FOLDER for a CSV and each one's feedback."
    print(f"\n{len(results)} graded, {passed} passed, {flagged} flagged. {where}")


def _row(name: str, width: int, result: Result) -> str:
    lines = [line for line in (result["error"] or "").splitlines() if not line.startswith(" ")]
    remark = f"FLAGGED: {result['flag']}" if result["flag"] else "".join(lines[-1:])
    row = f"{name:<{width}}  {result['points']:>3g} of {result['out_of']:g}  {remark[:90]}".rstrip()
    return "".join(character if character.isprintable() else "?" for character in row)

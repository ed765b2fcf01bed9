"""Grading each submission in a process of its own, with limits. This contains accidents, and not attacks."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from . import worker
from .catalog import Exercise
from .findings import ExerciseError
from .grading import refusal
from .roster import Student

Result = dict[str, Any]  # as `Grade.as_data` gives it

_STARTING = (
    60  # seconds for Python to start. The worker times the submission itself, and this is the backstop
)
_ENVIRONMENT = {
    **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONUTF8"], "1"),
    "PYTHONHASHSEED": "0",  # the same file gets the same grade
    "MPLBACKEND": "Agg",  # plt.show() does not wait
}


class Limits(NamedTuple):
    seconds: float
    megabytes: int


def grade_all(
    exercise: Exercise, students: Sequence[Student], limits: Limits, jobs: int
) -> Iterator[tuple[Student, Result]]:
    """In the order of `students`, with up to `jobs` processes at a time."""
    refusal(exercise, "")  # a broken exercise stops here, before any student is blamed
    waiting = list(reversed(students))
    running: dict[Student, _Process] = {}
    results: dict[Student, Result] = {}
    try:
        for student in students:
            while student not in results:
                while waiting and len(running) < jobs:
                    if (one := waiting.pop()).problem:
                        results[one] = refusal(exercise, one.problem).as_data()
                    else:
                        running[one] = _Process(exercise, one, limits)
                time.sleep(0.01)
                for one in [one for one, process in running.items() if process.is_over()]:
                    results[one] = running[one].result()
                    running.pop(one).close()
            yield student, results[student]
    finally:
        for process in running.values():
            process.close()


class _Process:
    def __init__(self, exercise: Exercise, student: Student, limits: Limits) -> None:
        self.exercise, self.student, self.limits = exercise, student, limits
        self.folder = tempfile.TemporaryDirectory(prefix="tinygrad-nu-", ignore_cleanup_errors=True)
        self.deadline = time.monotonic() + _STARTING + limits.seconds
        task = [exercise.starter.__file__, str(student.file.absolute()), student.has_folder, *limits]
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__, json.dumps(task)],
            cwd=self.folder.name,
            env={**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # its children are then a group, which can be ended as one
        )

    def is_over(self) -> bool:
        return self.process.poll() is not None or time.monotonic() > self.deadline

    def result(self) -> Result:
        try:
            result: Result = json.loads(Path(self.folder.name, worker.RESULT).read_text("utf-8"))
        except (OSError, ValueError):
            return refusal(self.exercise, self._ending()).as_data()
        if "exercise_error" in result:
            raise ExerciseError(result["exercise_error"])
        return result

    def _ending(self) -> str:
        """Why there is no result."""
        status, trace = self.process.poll(), ""
        with suppress(OSError):
            trace = Path(self.folder.name, worker.TRACE).read_text("utf-8", "replace")
        own = re.search(rf'{re.escape(Path(self.folder.name).name)}.*", line (\d+) in (.*)', trace)
        where = f", at line {own[1]} in {own[2]}" if own else ""
        if status is None or trace.startswith("Timeout"):
            return f"it was still running after {self.limits.seconds:g} seconds{where}"
        if status < 0:
            return f"it crashed Python ({signal.strsignal(-status)}){where}"
        return f"it ended Python with exit status {status} before it was graded{where}"

    def close(self) -> None:
        if sys.platform == "win32":
            self.process.kill()
        else:
            with suppress(
                ProcessLookupError, PermissionError
            ):  # macOS gives the latter for a group that ended
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.folder.cleanup()

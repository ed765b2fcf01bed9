"""The general kind of exercise: functions `check_*`, which each get the submission's names."""

import inspect
import math
import traceback
from collections.abc import Callable
from typing import Any

from ...support.provenance import Source
from ...value import Value
from .catalog import Exercise
from .findings import UNWRITTEN, Check, ExerciseError, Findings
from .submission import FAILURES, Submission, shortened

_AUTODIFF = ("tinygrad_nu.backward", "tinygrad_nu.transforms")


class _Missing(AttributeError):
    """The submission does not define a name."""


class _Work:
    """What a check gets: `work.Value` is the submission's `Value`."""

    def __init__(self, submission: Submission) -> None:
        self.__submission = submission

    def __getattr__(self, name: str) -> Any:
        if name not in self.__submission.names:
            raise _Missing(name)
        found = self.__submission.names[name]
        is_value = inspect.isclass(found) and issubclass(found, Value)
        if is_value or (inspect.isfunction(found) and found.__module__.startswith(_AUTODIFF)):
            self.__submission.flag = f"its {name} is tinygrad_nu's"  # so no line of the student's need run
        return found


def parts(exercise: Exercise) -> list[Check]:
    checks = []
    for name, function in exercise.checks.items():
        given = inspect.signature(function).parameters.get("points")
        points = given.default if given else 1
        if not (isinstance(points, int | float) and 0 <= points < math.inf):
            raise ValueError(f"the exercise's {name} needs a number of points from 0 up, as in points=2.")
        title = (inspect.getdoc(function) or name.removeprefix("check_").replace("_", " ")).partition("\n")[0]
        checks.append(Check(title, points))
    return checks


def grade(exercise: Exercise, submission: Submission) -> Findings:
    messages = [_failure(function, submission) for function in exercise.checks.values()]
    checks = [
        part._replace(passed=message is None, message=message or "")
        for part, message in zip(parts(exercise), messages)
    ]
    unwritten = [check.title for check in checks if check.message.startswith(UNWRITTEN)]
    return Findings(unwritten=unwritten, checks=checks)


def _failure(check: Callable[..., Any], submission: Submission) -> str | None:
    try:
        result = check(_Work(submission))
    except (_Missing, NotImplementedError) as error:
        frame, _ = list(traceback.walk_tb(error.__traceback__))[-1]
        return f"{UNWRITTEN}: {shortened(str(error)) or frame.f_code.co_qualname}"
    except FAILURES as error:
        frames = list(traceback.walk_tb(error.__traceback__))
        if any(submission.owns(frame) for frame, _ in frames):
            return str(submission.explain(error))
        if isinstance(error, AssertionError) and str(error).strip():
            return shortened(str(error).strip())
        places = [Source(f.f_code.co_filename, n) for f, n in frames if f.f_globals is check.__globals__]
        return "\n".join(
            [*(f"in the check's line: {p.text}" for p in places[-1:]), str(submission.explain(error))]
        )
    if result is not None:  # a `return False` or a message must not count as a pass
        raise ExerciseError(f"the exercise's {check.__name__} returns a value. A check fails by `assert`.")
    return None

"""Grading an exercise from a notebook's cell or a script."""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .operation import Op
from .support import errors
from .tools import exercises
from .tools.exercises.grading import Grade, grade_submission
from .tools.exercises.submission import Submission

__all__ = ["grade"]


def grade(exercise: str | os.PathLike[str], work: Any) -> Grade:
    """Grade `work` on an exercise, which is a built-in one's name or the path of an exercise's file.

    `work` is your `backward`, your op, `globals()`, a module, or the path of your file or notebook. The
    result prints as the feedback, and is true if the work passes. It has `points`, `out_of`, `checks` and
    `report`.

    >>> def backward(d_y, x, w, z, h):
    ...     return {"h": d_y * z}
    >>> result = grade("chain-rule", backward)
    >>> result.passed, result.points, result.unwritten
    (False, 1, ['z', 'w', 'x'])
    """
    if not isinstance(exercise, str | os.PathLike):
        raise TypeError(f'{errors.here()}: name the exercise first, as in grade("chain-rule", backward)')
    found = exercises.find(exercise)
    if isinstance(work, str | os.PathLike):
        return exercises.grade(found, Path(work))
    if isinstance(work, Mapping) or inspect.ismodule(work):
        names = dict(work if isinstance(work, Mapping) else vars(work))
    elif found.inputs and (isinstance(work, Op) if found.op else callable(work)):
        around = getattr(inspect.unwrap(work), "__globals__", {})
        names = {**around, found.op or "backward": work}
    else:
        wanted = found.op or ("backward" if found.inputs else "globals()")
        raise TypeError(
            f"{errors.here()}: give {found.name} your {wanted} or the path of your file, "
            f"not a {type(work).__name__}"
        )
    return grade_submission(found, Submission(names))

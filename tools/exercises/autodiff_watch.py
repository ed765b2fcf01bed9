"""Noticing, as it happens, that a student's code has the library differentiate for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from ... import backward
from ...support.provenance import Source, callers
from ...transforms import forward_mode
from .submission import Submission


@contextmanager
def watching(submission: Submission) -> Iterator[None]:
    """Both modes of autodiff go through `apply_rule`. It counts when the student's code is among its callers.

    So the grader's own backward passes do not count, nor those of a check that wants a reference.
    """
    apply_rule, outside = backward.apply_rule, set(callers())  # in a notebook, the student calls the grader

    def watched(*arguments: Any) -> Any:
        if submission.flag is None:
            inside = takewhile(lambda frame: frame not in outside, callers(1))
            if frame := next(filter(submission.owns, inside), None):
                source = Source(frame.f_code.co_filename, frame.f_lineno)
                submission.flag = f"{source} runs tinygrad_nu's autodiff: {source.text}"
        return apply_rule(*arguments)

    try:
        for module in (backward, forward_mode):
            vars(module)["apply_rule"] = watched
        yield
    finally:
        for module in (backward, forward_mode):
            vars(module)["apply_rule"] = apply_rule

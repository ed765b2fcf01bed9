"""Text that `print` can write anywhere. On Windows a pipe or a file is in a code page, such as cp1252."""

import functools
import sys
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def printable(method: Callable[[T], str]) -> Callable[[T], str]:
    """For a `__repr__` that shows names or source. What standard output cannot encode is written otherwise.

    Our own `∇x` becomes `grad_x`, and any other such character its escape, as in a traceback.
    """

    @functools.wraps(method)
    def encodable(self: T) -> str:
        text, encoding = method(self), getattr(sys.stdout, "encoding", None) or "utf-8"
        if not "∇".encode(encoding, "ignore"):
            text = text.replace("∇", "grad_")
        return text.encode(encoding, "backslashreplace").decode(encoding)

    return encodable

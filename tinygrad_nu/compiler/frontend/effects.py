"""Noticing that a function prints, or reads the clock or a file. No variable shows that."""

from __future__ import annotations

import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ...support.provenance import callers, is_library, is_users, module_of

OUTPUT = "prints or writes"
_CLOCKS = (
    time.time,
    time.time_ns,
    time.perf_counter,
    time.perf_counter_ns,
    time.monotonic,
    time.monotonic_ns,
)
_EFFECTS: dict[Any, str] = {
    print: OUTPUT,
    **dict.fromkeys([open, os.stat], "uses a file"),
    **dict.fromkeys(_CLOCKS, "reads the clock"),
}
_OF_FILES = {"write": OUTPUT, **dict.fromkeys(["read", "readline", "readlines"], "uses a file")}
_BYSTANDERS = ("warnings", "_py_warnings", "linecache", "importlib._bootstrap")


def _is_for_the_user(function: Any) -> bool:
    """Is the user's code making this call, perhaps through another package? Packages time themselves."""
    for module in map(module_of, callers(2)[: 1 if function in _CLOCKS else None]):
        if is_users(module) or is_library(module) or module in _BYSTANDERS:
            return is_users(module)
    return False


@contextmanager
def listening() -> Iterator[set[str]]:
    """What the calls to C functions in a `with` block do. This is slow, and gives way to a real profiler."""
    effects: set[str] = set()

    def on_event(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            is_file = isinstance(function.__self__, io.IOBase)
            effect = _OF_FILES.get(function.__name__) if is_file else _EFFECTS.get(function)
            if effect and _is_for_the_user(function):
                effects.add(effect)

    is_free = sys.getprofile() is None
    if is_free:
        sys.setprofile(on_event)
    try:
        yield effects
    finally:
        if is_free:
            sys.setprofile(None)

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

from ...support.provenance import is_installed, is_library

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
_BYSTANDERS = ("warnings", "_py_warnings", "linecache", "importlib._bootstrap")


def _is_for_the_user(frame: FrameType, directly: bool) -> bool:
    """Is the user's code making this call, perhaps through another package?"""
    module = frame.f_globals.get("__name__", "")
    if is_library(module) or module in _BYSTANDERS:
        return False
    if not is_installed(frame.f_code.co_filename):
        return True
    return not directly and frame.f_back is not None and _is_for_the_user(frame.f_back, directly)


@contextmanager
def listening() -> Iterator[set[str]]:
    """What the calls to C functions in a `with` block do. This is slow, and gives way to a real profiler."""
    effects: set[str] = set()

    def on_event(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call":
            writes = function.__name__ == "write" and isinstance(function.__self__, io.IOBase)
            effect = OUTPUT if writes else _EFFECTS.get(function)
            if effect and _is_for_the_user(frame, directly=function in _CLOCKS):  # packages time themselves
                effects.add(effect)

    is_free = sys.getprofile() is None
    if is_free:
        sys.setprofile(on_event)
    try:
        yield effects
    finally:
        if is_free:
            sys.setprofile(None)

"""Standard output and error, as the commands need them."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO


@contextmanager
def standard_streams() -> Iterator[None]:
    """Text in any script survives a pipe, whatever the locale, and a lost message stops no work."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    with (
        open(os.devnull, "w", encoding="utf-8", errors="replace") as null,  # for a stream that began closed
        redirect_stdout(sys.stdout or null),
        redirect_stderr(_Expendable(sys.stderr or null, null)),
    ):
        yield


class _Expendable:
    """A stream that turns into the null device once its pipe has closed or its terminal has hung up."""

    def __init__(self, stream: TextIO, null: TextIO) -> None:
        self._stream, self._null = stream, null

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            os.dup2(self._null.fileno(), self._stream.fileno())  # so that Python's last flush succeeds too
        return len(text)

    def flush(self) -> None:
        """Every write has done so."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

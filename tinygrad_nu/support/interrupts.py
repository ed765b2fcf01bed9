"""Keeping Ctrl-C from leaving a model half updated."""

from collections.abc import Callable


def uninterrupted(assign: Callable[[], None]) -> None:
    """Run `assign` to its end, and only then let an interrupt through. It must be harmless to run twice."""
    try:
        assign()
    except BaseException:
        assign()
        raise

"""Sorting work into phases. Within a phase the lanes need nothing of each other, so they run unattended."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .nests import Call, Loop, Lowered, Work
from .parallel import lane_parts
from .views import Buffer

PYTHON = -1  # the lane of a call to NumPy


class Phase(NamedTuple):
    lanes: list[list[Loop]]
    calls: list[Call]  # they run once the lanes have finished


class Touch(NamedTuple):
    """A lane reads or writes somewhere in buffer[low:high]."""

    lane: int
    low: int
    high: int
    writes: bool


def touches(work: Work, lane: int) -> Iterator[tuple[Buffer, Touch]]:
    for writes, entries in ((False, work.reads), (True, work.writes)):
        for entry in entries:
            yield entry.view.buffer.home, Touch(lane, *entry.span(), writes)


def schedule(lowered: Lowered, lanes: int) -> list[Phase]:
    """Put each loop in the first phase where all that it waits for is done, or is earlier in its own lane."""
    phases: list[Phase] = []
    history: dict[Buffer, dict[Touch, int]] = defaultdict(dict)  # the latest phase of each touch
    safe = 0  # from this phase on nothing can fail, so state may be written
    latest_call = 0
    for work in lowered.work:
        parts: dict[int, Work] = (
            {PYTHON: work} if isinstance(work, Call) else dict(enumerate(lane_parts(work, lanes)))
        )
        touched = [pair for lane, part in parts.items() for pair in touches(part, lane)]
        number = latest_call if isinstance(work, Call) else 0
        for buffer, touch in touched:
            if touch.writes and buffer.role == "state":
                number = max(number, safe)
            for other, when in history[buffer].items():
                if (touch.writes or other.writes) and touch.low < other.high and other.low < touch.high:
                    number = max(number, when + (touch.lane not in (other.lane, PYTHON)))
        for buffer, touch in touched:
            history[buffer][touch] = max(number, history[buffer].get(touch, 0))
        while len(phases) <= number:
            phases.append(Phase([[] for _ in range(lanes)], []))
        for lane, part in parts.items():
            if isinstance(part, Call):
                phases[number].calls.append(part)
                latest_call = number
            else:
                phases[number].lanes[lane].append(part)
        if lowered.may_fail(work):
            safe = max(safe, number + 1)
    return phases

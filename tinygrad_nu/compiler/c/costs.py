"""Timing each kernel and call of an executable, and sharing that out among the places that it came from."""

from collections.abc import Callable, Iterator

import numpy as np

from ...ir.program import Program
from ...support.provenance import Place
from ..frontend.profiling import Cost
from ..loops.nests import Work
from .executable import Executable


def measured_costs(program: Program, executable: Executable, calls: Callable[[], None]) -> list[Cost]:
    loops = {
        part: [loop for phase in part.phases for chunk in phase.chunks for loop in chunk]
        for part in executable.parts()
    }
    nanoseconds = {part: np.zeros(len(tasks), np.int64) for part, tasks in loops.items()}
    for part, table in nanoseconds.items():
        part.time_with(table)
    try:
        calls()
        timed = [(call, seconds) for part in loops for call, seconds in (part.seconds or {}).items()]
    finally:
        for part in loops:
            part.time_with(None)

    bodies = [call.step.options["body"] for call in executable.scans]
    steps = [*program.steps, *(step for body in bodies for step in body.steps)]
    places: dict[str, Place] = {str(step.place): step.place for step in steps}
    stored: set[object] = set()

    def new_bytes(work: Work) -> Iterator[int]:
        """A buffer counts once, and not at all if it takes the place of another."""
        for buffer in (x.view.buffer for x in work.writes):
            if buffer not in stored and buffer.home is buffer:
                stored.add(buffer)
                yield buffer.size * buffer.dtype.itemsize

    costs = [Cost(call.step.place, seconds, sum(new_bytes(call))) for call, seconds in timed]
    for part, tasks in loops.items():
        for loop, time in zip(tasks, nanoseconds[part].tolist()):
            size = sum(new_bytes(loop)) if part is executable else 0  # a scan's call has counted its results
            labels = loop.label.split("\n")  # one for each of the loops that were merged
            shares = time / 1e9 / len(labels), size / len(labels)
            costs += [Cost(places.get(label.partition("] at ")[2]), *shares) for label in labels]
    return costs

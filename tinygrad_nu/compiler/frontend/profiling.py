"""`Compiled.profile`: the time and memory of a compiled function, by module and source line."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from ...support.printing import printable
from ...support.provenance import Place, Source

if TYPE_CHECKING:
    from .arguments import Arguments
    from .version import Version

_SECONDS, _FEWEST_CALLS = 0.2, 3  # to measure for


class Cost(NamedTuple):
    """What a back end has measured for one place in the program."""

    place: Place | None
    seconds: float
    bytes: float  # of the results that it stores in one call


class Row(NamedTuple):
    module: str
    line: str
    forward: float  # seconds in one call, summed over the threads
    backward: float
    bytes: int


@dataclass(repr=False)
class Profile:
    """`rows` come slowest first. It prints as a table."""

    rows: list[Row]
    seconds: float  # of one whole call

    @printable
    def __repr__(self) -> str:
        total = sum(row.forward + row.backward for row in self.rows) or 1
        table = [("module", "line", "forward ms", "backward ms", "time", "stored MB")]
        for module, line, forward, backward, size in self.rows:
            times = f"{forward * 1e3:.3f}", f"{backward * 1e3:.3f}", f"{(forward + backward) / total:.0%}"
            table.append((module, line, *times, f"{size / 1e6:.2f}"))
        widths = [max(map(len, column)) for column in zip(*table)]
        lines = ["  ".join(f"{x:{side}{n}}" for x, side, n in zip(row, "<<>>>>", widths)) for row in table]
        return "\n".join(
            [*lines, f"A call takes {self.seconds * 1e3:.3f} ms. The rows add up the threads' times."]
        )


def profile(version: Version, arguments: Arguments) -> Profile:
    """Run the version some times, and put every Value back as it was."""
    leaves = [*version.trace.leaves, *arguments.values.values()]
    before, calls = [(leaf._array, leaf._grad) for leaf in leaves], version.calls
    durations: list[float] = []

    def call() -> None:
        version.fits(arguments.values, arguments.numbers)
        start = time.perf_counter()
        version.run(arguments.arrays, arguments.values)
        durations.append(time.perf_counter() - start)

    def calls_to_measure() -> None:
        for _ in range(count):
            call()

    try:
        while len(durations) < _FEWEST_CALLS or sum(durations) < _SECONDS:
            call()
        count, usual = len(durations), sorted(durations)[len(durations) // 2]
        return Profile(_rows(version.runner.costs(calls_to_measure), count), usual)
    finally:
        version.calls = calls
        for leaf, (array, grad) in zip(leaves, before):
            leaf._array, leaf._grad = array, grad


def _rows(costs: Iterable[Cost], calls: int) -> list[Row]:
    totals: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0, 0])
    for place, seconds, size in costs:
        total = totals[(place.module, str(Source.at(place.site))) if place else ("", "(copying results)")]
        total[bool(place and place.rule)] += seconds / calls
        total[2] += size
    rows = [Row(*key, forward, backward, round(size)) for key, (forward, backward, size) in totals.items()]
    return sorted(rows, key=lambda row: -row.forward - row.backward)

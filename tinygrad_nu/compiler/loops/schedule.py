"""Sorting work into phases. Within a phase no thread's chunk depends on another's, so none waits."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from .blocking import chunks_of_blocks
from .nests import Blocks, Call, Loop, Lowered, Work
from .parallel import chunks_of
from .views import Buffer

PYTHON = -1  # in place of a chunk's number, for a call to NumPy


class Phase(NamedTuple):
    chunks: list[list[Loop | Blocks]]  # for each thread, its chunks of the phase's loops
    calls: list[Call]  # they run once the chunks have finished


class Access(NamedTuple):
    """A chunk reads or writes somewhere in buffer[low:high]."""

    chunk: int
    low: int
    high: int
    writes: bool


def accesses(work: Work, chunk: int) -> Iterator[tuple[Buffer, Access]]:
    for writes, entries in ((False, work.reads), (True, work.writes)):
        for entry in entries:
            yield entry.view.buffer.home, Access(chunk, *entry.span(), writes)


def _parts(work: Work, threads: int) -> dict[int, Work]:
    if isinstance(work, Call):
        return {PYTHON: work}
    return dict(
        enumerate(chunks_of(work, threads) if isinstance(work, Loop) else chunks_of_blocks(work, threads))
    )


def schedule(lowered: Lowered, threads: int) -> list[Phase]:
    """Put each loop in the first phase where all that it needs is done, or is earlier in its own chunk."""
    phases: list[Phase] = []
    history: dict[Buffer, dict[Access, int]] = defaultdict(dict)  # the latest phase of each access
    safe = 0  # from this phase on nothing can fail, so state may be written
    latest_call = 0
    for work in lowered.work:
        parts = _parts(work, threads)
        accessed = [pair for chunk, part in parts.items() for pair in accesses(part, chunk)]
        number = latest_call if isinstance(work, Call) else 0
        if not work.reads:  # a fill could go first, but its memory would be taken from then on
            number = max(number, len(phases) - 1)
        for buffer, access in accessed:
            if access.writes and buffer.role == "state":
                number = max(number, safe)
            for other, when in history[buffer].items():
                if (access.writes or other.writes) and access.low < other.high and other.low < access.high:
                    number = max(number, when + (access.chunk not in (other.chunk, PYTHON)))
        for buffer, access in accessed:
            history[buffer][access] = max(number, history[buffer].get(access, 0))
        while len(phases) <= number:
            phases.append(Phase([[] for _ in range(threads)], []))
        for chunk, part in parts.items():
            if isinstance(part, Call):
                phases[number].calls.append(part)
                latest_call = number
            else:
                phases[number].chunks[chunk].append(part)
        if lowered.may_fail(work):
            safe = max(safe, number + 1)
    return phases

"""The buffer plan: every temporary gets its place once, and takes over that of one which is finished with."""

import itertools
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...support.dtypes import Array
from .nests import Work
from .schedule import PYTHON, Phase, accesses
from .views import Buffer

LINE = 64  # bytes in a cache line, and in the widest vector
ROOMY = 2  # a free block serves a need that is up to this many times smaller
LARGE = 2 << 20  # bytes: a larger temporary leaves the cache anyway, so it goes wherever it fits
_SHARED = -2  # stands for a chunk, where several chunks use the same memory


@dataclass(eq=False)
class _Use:
    """The segment of a buffer that a chunk touches, and when it first and last does: (phase, position)."""

    low: int
    high: int
    first: tuple[int, int]
    last: tuple[int, int]


class _Need(NamedTuple):
    buffer: Buffer
    chunks: list[int]
    use: _Use

    @property
    def size(self) -> int:
        return (self.use.high - self.use.low) * self.buffer.dtype.itemsize


class MemoryPlan(NamedTuple):
    sizes: list[int]  # of the blocks, in bytes
    places: dict[tuple[Buffer, int], tuple[int, int]]  # (buffer, chunk): the block, and its first entry


def plan_memory(phases: list[Phase]) -> MemoryPlan:
    """What only one thread touches is reused by that thread at once, while it is still in its cache."""
    needs: dict[int, list[_Need]] = defaultdict(list)
    for buffer, uses in _uses(phases).items():
        ordered = sorted(uses.values(), key=lambda use: use.low)
        if PYTHON not in uses and all(a.high <= b.low for a, b in itertools.pairwise(ordered)):
            for chunk, use in uses.items():
                needs[chunk].append(_Need(buffer, [chunk], use))
        else:
            first, last = min(use.first[0] for use in ordered), max(use.last[0] for use in ordered)
            needs[_SHARED].append(_Need(buffer, list(uses), _Use(0, buffer.size, (first, 0), (last, 0))))

    plan = MemoryPlan([], {})
    for group in needs.values():
        _pack(plan, [need for need in group if _is_large(need)])
        group = [need for need in group if not _is_large(need)]
        free: list[int] = []  # the most recently freed is last
        starts = [(use.first, False, n) for n, (*_, use) in enumerate(group)]
        for _, ending, n in sorted(starts + [(use.last, True, n) for n, (*_, use) in enumerate(group)]):
            buffer, chunks, use = group[n]
            if ending:
                free.append(plan.places[buffer, chunks[0]][0])
            else:
                block = _take(plan.sizes, free, group[n].size)
                plan.places.update({(buffer, chunk): (block, use.low) for chunk in chunks})
    return plan


def plan_tightly(work: list[Work]) -> MemoryPlan:
    """For one thread with little memory and no cache: a block for each dtype, with no padding."""
    uses = _uses([Phase([work], [])])  # type: ignore[list-item]
    plan = MemoryPlan([], {})
    for dtype in dict.fromkeys(buffer.dtype for buffer in uses):
        _pack(plan, [_Need(b, [0], use[0]) for b, use in uses.items() if b.dtype == dtype], padded=False)
    return plan


def _is_large(need: _Need) -> bool:
    return need.size >= LARGE and PYTHON not in need.chunks  # NumPy is given whole blocks


def _pack(plan: MemoryPlan, needs: list[_Need], padded: bool = True) -> None:
    """Put them in one block, the largest first, each in the lowest gap that is free for all its life."""
    placed: list[tuple[int, int, _Use]] = []
    for need in sorted(needs, key=lambda need: -need.size):
        (buffer, chunks, use), start, size = need, 0, (need.size // LINE + 5) * LINE if padded else need.size
        for low, high, other in sorted(placed, key=lambda place: place[0]):
            if other.first <= use.last and use.first <= other.last and low < start + size:
                start = max(start, high)
        placed.append((start, start + size, use))
        first = use.low - start // buffer.dtype.itemsize
        plan.places.update({(buffer, chunk): (len(plan.sizes), first) for chunk in chunks})
    if placed:
        plan.sizes.append(max(high for _, high, _ in placed))


def _take(sizes: list[int], free: list[int], size: int) -> int:
    for n in reversed(range(len(free))):
        if size <= sizes[free[n]] <= ROOMY * size:
            return free.pop(n)
    sizes.append(size)
    return len(sizes) - 1


def _uses(phases: list[Phase]) -> dict[Buffer, dict[int, _Use]]:
    uses: dict[Buffer, dict[int, _Use]] = defaultdict(dict)
    for number, phase in enumerate(phases):
        chunks: dict[int, Sequence[Work]] = {**dict(enumerate(phase.chunks)), PYTHON: phase.calls}
        for chunk, items in chunks.items():
            for position, work in enumerate(items):
                now = number, position
                for buffer, (_, low, high, _) in accesses(work, chunk):
                    if buffer.role == "temporary":
                        use = uses[buffer].setdefault(chunk, _Use(low, high, now, now))
                        use.low, use.high, use.last = min(use.low, low), max(use.high, high), now
    return uses


class Workspace:
    """The memory that all versions of a function compute in, since one thread runs only one at a time."""

    def __init__(self) -> None:
        self._arena = np.zeros(0, np.uint8)
        self._users: list[weakref.WeakMethod[Callable[[], None]]] = []

    def blocks(self, sizes: list[int], forget: Callable[[], None]) -> list[Array]:
        """Blocks of these sizes, to keep until `forget` is called. Gaps keep them off the same cache sets."""
        starts = [
            0,
            *itertools.accumulate((size // LINE + (5 if size > 2048 else 1)) * LINE for size in sizes),
        ]
        if len(self._arena) < starts[-1]:
            users, self._users = self._users, []
            for user in filter(None, (reference() for reference in users)):
                user()
            arena = np.zeros(starts[-1] + LINE, np.uint8)
            self._arena = arena[-arena.ctypes.data % LINE :]
        self._users = [reference for reference in self._users if reference()] + [weakref.WeakMethod(forget)]
        return [self._arena[start : start + size] for start, size in zip(starts, sizes)]

"""A planned program, linked to its kernels and its memory: tables for pool.c, and calls between them."""

from __future__ import annotations

import ctypes
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...ir.passes import evaluate
from ...ir.scan_body import Body
from ...support.dtypes import Array
from ..loops.expressions import Entry
from ..loops.memory_plan import plan_memory
from ..loops.nests import Call, Lowered
from ..loops.schedule import PYTHON, Phase
from ..loops.views import POSITIONS, Buffer
from . import planning, toolchain
from .emitter import Task


@cache
def pool() -> Any:
    return toolchain.load(files(__package__).joinpath("pool.c").read_text(encoding="ascii")).run


class _Segment(ctypes.Structure):
    _fields_ = [  # as in pool.c
        (name, ctypes.c_int64)
        for name in ("chunks", "phases", "starts", "tasks", "fault", "first", "end", "times")
    ]


class Location(NamedTuple):
    """Where something lies in memory at the first step of a scan, and how far on it lies at each next one."""

    address: int
    stride: int = 0


class Executable:
    """Its inputs and outputs are `external`: whoever runs it says where they are, with `point`."""

    def __init__(self, lowered: Lowered, phases: list[Phase], threads: int, steps: int = 1) -> None:
        self.phases, self.steps = phases, steps
        self.external = list(dict.fromkeys([*lowered.inputs, *lowered.outputs]))
        self.sizes, self._places = plan_memory(phases)
        self.calls = [call for phase in phases for call in phase.calls]
        self.scans = {call: _scan(call, threads) for call in self.calls if call.step.kind == "scan"}
        self.seconds: dict[Call, float] | None = None  # while profiling
        self._fault_buffer, self._fault = lowered.fault, np.zeros((), lowered.fault.dtype)
        self._number = {buffer: n for n, buffer in enumerate(self.external)}
        self._pool = pool()

    def parts(self) -> list[Executable]:
        """This, and the bodies of its scans."""
        return [self, *self.scans.values()]

    def link(self, tasks: list[list[list[Task]]], kernels: dict[int, int], blocks: Sequence[Array]) -> None:
        """Lay out the tables that pool.c reads: pointers, tasks, and a segment up to each call."""
        self._blocks = [block.ctypes.data for block in blocks]
        rows = [(chunk, row) for chunks in tasks for chunk, row in enumerate(chunks)]
        flat = [(chunk, task) for chunk, row in rows for task in row]
        wanted = [(chunk, buffer, entry) for chunk, task in flat for buffer, entry in task.pointers.items()]
        self._pointers, self._strides = np.zeros((2, len(wanted)), np.int64)
        moving = []
        for n, (chunk, buffer, entry) in enumerate(wanted):
            if buffer in self._number:
                moving.append((n, self._number[buffer], entry * buffer.dtype.itemsize))
            else:
                self._pointers[n] = self._address(buffer, chunk) + entry * buffer.dtype.itemsize
        self._moving = np.array(moving, np.int64).reshape(-1, 3).T

        offsets = itertools.accumulate((8 * len(task.pointers) for _, task in flat), initial=0)
        pointers, strides = self._pointers.ctypes.data, self._strides.ctypes.data
        table = [
            (kernels[task.kernel], pointers + offset, len(task.pointers) * (self.steps > 1), strides + offset)
            for (_, task), offset in zip(flat, offsets)
        ]
        self._tasks = np.array(table, np.int64)
        self._starts = np.cumsum([0, *(len(row) for _, row in rows)], dtype=np.int64)

        self._segments: list[tuple[_Segment, Any, list[Call]]] = []
        ends = [n + 1 for n, phase in enumerate(self.phases) if phase.calls or phase is self.phases[-1]]
        for start, end in itertools.pairwise([0, *ends]):
            chunks = len(self.phases[start].chunks)
            tables = self._starts[start * chunks :], self._tasks, self._fault
            segment = _Segment(chunks, end - start, *(table.ctypes.data for table in tables), 0, self.steps)
            is_empty = self._starts[start * chunks] == self._starts[end * chunks]
            self._segments.append(
                (segment, None if is_empty else ctypes.byref(segment), self.phases[end - 1].calls)
            )

    def _address(self, buffer: Buffer, chunk: int) -> int:
        """That of the first entry of a buffer that is not external, as one chunk sees it."""
        assert buffer is not POSITIONS
        if buffer.contents is not None or buffer is self._fault_buffer:
            return (self._fault if buffer.contents is None else buffer.contents).ctypes.data
        block, first = self._places[buffer, chunk]
        return self._blocks[block] - first * buffer.dtype.itemsize

    def point(self, locations: Sequence[Location]) -> None:
        """Say where each external buffer lies. The caller keeps that memory alive while this runs."""
        self._locations, self._prepared = locations, dict[Call, Callable[[int], None]]()
        places, numbers, offsets = self._moving
        addresses, strides = np.array(locations, np.int64).reshape(-1, 2).T
        self._pointers[places], self._strides[places] = addresses[numbers] + offsets, strides[numbers]

    def run(self) -> None:
        """Without calls, one segment runs all the steps of a scan. With them, each runs a step at a time."""
        for step in range(self.steps) if self.calls else (0,):
            for segment, reference, calls in self._segments:
                if self.calls:
                    segment.first, segment.end = step, step + 1
                if reference and self._pool(reference):
                    raise IndexError("an index is out of range")
                for call in calls:
                    (self._prepared.get(call) or self._prepare(call))(step)

    def _prepare(self, call: Call) -> Callable[[int], None]:
        """All that can be worked out before a call is, since a small one would cost less than that."""
        if call in self.scans:
            self.scans[call].point(list(self._scan_locations(call)))
            self._prepared[call] = lambda step, body=self.scans[call]: body.run()  # type: ignore[misc]
            return self._prepared[call]
        operands, (target,) = (list(map(self._rows, entries)) for entries in (call.reads, call.writes))
        # A user's op may keep its operands, so it gets copies. A mask is kept in 32 bits.
        dtypes = [x.dtype if x.dtype == bool or call.step.kind is None else None for x in call.reads]
        seconds = self.seconds

        def run(step: int) -> None:
            start = time.perf_counter() if seconds is not None else 0
            arrays = [x[step, ...] if d is None else x[step, ...].astype(d) for x, d in zip(operands, dtypes)]
            target[step] = evaluate(call.step, arrays)
            if seconds is not None:
                seconds[call] += time.perf_counter() - start

        self._prepared[call] = run
        return run

    def _location(self, entry: Entry) -> Location:
        buffer = entry.view.buffer.home
        is_external = buffer in self._number
        first = (
            self._locations[self._number[buffer]] if is_external else Location(self._address(buffer, PYTHON))
        )
        return first._replace(address=first.address + entry.view.offset * buffer.dtype.itemsize)

    def _rows(self, entry: Entry) -> Array:
        """An entry's view at each step. It is made from an address, so that it holds no parameter's array."""
        (address, stride), dtype = self._location(entry), entry.view.buffer.dtype
        first = np.frombuffer(memoryview((ctypes.c_char * dtype.itemsize).from_address(address)), dtype)
        strides = [stride, *(s * dtype.itemsize for s in entry.view.strides)]
        return as_strided(first, (self.steps, *entry.view.shape), strides)

    def _scan_locations(self, call: Call) -> Iterator[Location]:
        """In the order of the body's external buffers: slices, shared tensors, the carry, stacked results."""
        body: Body = call.step.options["body"]
        stacked = call.writes[len(body.carried) :]
        for n, entry in enumerate([*call.reads, *stacked]):
            address, is_sliced = self._location(entry).address, not len(body.sliced) <= n < len(call.reads)
            stride = entry.view.strides[0] * entry.dtype.itemsize if is_sliced else 0
            yield (
                Location(address + stride * (body.length - 1), -stride)
                if body.reverse
                else Location(address, stride)
            )

    def time_with(self, nanoseconds: Array | None) -> None:
        """From now on, add each task's time to this table and each call's to `seconds`; or stop doing so."""
        self.seconds = None if nanoseconds is None else dict.fromkeys(self.calls, 0.0)
        self._prepared = {}
        for segment, *_ in self._segments:
            segment.times = 0 if nanoseconds is None else nanoseconds.ctypes.data


def _scan(call: Call, threads: int) -> Executable:
    """The body of a scan. Its carry is state, which each step overwrites."""
    body, wanted = call.step.options["body"], call.step.options["wanted"]
    arguments = len(body.sliced) + len(body.shared)
    replaces = {len(wanted) + n: arguments + n for n in range(len(body.carried))}
    lowered, phases = planning.plan(
        body.program(wanted), arguments, len(wanted), replaces, threads, body.length
    )
    return Executable(lowered, phases, threads, body.length)

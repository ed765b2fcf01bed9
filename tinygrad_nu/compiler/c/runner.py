"""The "c" back end: take a trace through the passes, build the C, and call it."""

import ctypes
import itertools
import os
import weakref
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from ...ir.passes import evaluate
from ...support.dtypes import Array
from ..frontend.tracing import Trace
from ..loops import memory_plan
from ..loops.expressions import Entry
from ..loops.nests import Call, Lowered
from ..loops.schedule import PYTHON, Phase
from ..loops.views import Buffer
from . import planning, toolchain
from .binding import Binding
from .emitter import Task, emit

MOST_THREADS = 64  # as in pool.c
_USUAL_THREADS = 8  # at most, unless more are asked for: small models have no use for them


def thread_count() -> int:
    """TINYGRAD_NU_THREADS, or else the cores that this process may use."""
    if asked := os.environ.get("TINYGRAD_NU_THREADS"):
        if not asked.isdecimal() or not 1 <= int(asked) <= MOST_THREADS:
            raise ValueError(f"TINYGRAD_NU_THREADS must be a number from 1 to {MOST_THREADS}, not {asked!r}")
        return int(asked)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _USUAL_THREADS)


@cache
def _pool() -> Any:
    return toolchain.load(files(__package__).joinpath("pool.c").read_text(encoding="ascii")).run


def plan(trace: Trace, threads: int) -> tuple[Lowered, list[Phase]]:
    arguments, results = len(trace.arguments), len(trace.results)
    read = {slot.key: n for n, slot in enumerate(trace.reads, arguments)}
    replaces = {n: read[slot.key] for n, slot in enumerate(trace.writes, results) if slot.key in read}
    return planning.plan(trace.program, arguments, results, replaces, threads)


class NativeRunner:
    backend = "c"

    def __init__(self, trace: Trace, workspace: memory_plan.Workspace) -> None:
        lowered, phases = plan(trace, thread_count())
        emitted = emit(phases, toolchain.vector_bytes())
        self.source = emitted.commented
        self._run, self._library = _pool(), toolchain.load(emitted.code)
        weakref.finalize(self, toolchain.unload, self._library).atexit = False

        arguments, read = lowered.inputs[: len(trace.arguments)], lowered.inputs[len(trace.arguments) :]
        results, written = lowered.outputs[: len(trace.results)], lowered.outputs[len(trace.results) :]
        slots = dict(zip(read + written, trace.reads + trace.writes))
        self._binding = Binding(slots, set(read), set(written))

        # Every buffer lies in the workspace, except for constants, the state and the fault flag.
        sizes, self._places = memory_plan.plan_memory(phases)
        self._own, self._argument_count = [*arguments, *results], len(arguments)
        self._sizes = sizes + [buffer.size * buffer.dtype.itemsize for buffer in self._own]
        self._state = {buffer: n for n, buffer in enumerate(self._binding.buffers)}
        self._fault = np.zeros((), lowered.fault.dtype)
        self._plan, self._workspace = (lowered.fault, phases, emitted.tasks), workspace
        self._forget_memory()

    def _forget_memory(self) -> None:
        """The workspace has moved, since another version needs more of it."""
        self._is_linked = False
        self._blocks: list[Array] = []
        self._fixed: dict[Buffer, Array] = {}
        self._arguments: list[Array] = []
        self._results: list[Array] = []

    def _take_memory(self) -> None:
        fault, phases, tasks = self._plan
        self._blocks = self._workspace.blocks(self._sizes, self._forget_memory)
        blocks = self._blocks[len(self._blocks) - len(self._own) :]
        own = [block.view(b.dtype).reshape(b.shape) for b, block in zip(self._own, blocks)]
        self._arguments, self._results = own[: self._argument_count], own[self._argument_count :]
        self._fixed = dict(zip(self._own, own)) | {fault: self._fault}
        self._link(phases, tasks)

    def _memory(self, buffer: Buffer, chunk: int) -> tuple[Array, int]:
        """The array that holds a chunk's part of a buffer, and the buffer's entry that it starts with."""
        if buffer.role == "state":
            return self._binding.arrays[self._state[buffer]], 0
        if buffer.contents is not None:
            return self._fixed.setdefault(buffer, buffer.contents), 0
        if buffer.role != "temporary":
            return self._fixed[buffer], 0
        block, first = self._places[buffer, chunk]
        return self._blocks[block], first

    def _link(self, phases: list[Phase], tasks: list[list[list[Task]]]) -> None:
        """Lay out the tables that pool.c reads: pointers, tasks, and a segment up to each call to NumPy."""
        rows = [(chunk, row) for chunks in tasks for chunk, row in enumerate(chunks)]
        flat = [(chunk, task) for chunk, row in rows for task in row]
        wanted = [(chunk, buffer, entry) for chunk, task in flat for buffer, entry in task.pointers.items()]
        self._pointers = np.zeros(len(wanted), np.int64)
        moving = []
        for n, (chunk, buffer, entry) in enumerate(wanted):
            if buffer.role == "state":
                moving.append((n, self._state[buffer], entry * buffer.dtype.itemsize))
            else:
                array, first = self._memory(buffer, chunk)
                self._pointers[n] = array.ctypes.data + (entry - first) * buffer.dtype.itemsize
        self._moving = np.array(moving, np.int64).reshape(-1, 3).T

        kernels = {n: self._library[f"kernel{n}"] for n in {task.kernel for _, task in flat}}
        addresses = {n: ctypes.cast(kernel, ctypes.c_void_p).value for n, kernel in kernels.items()}
        firsts = itertools.accumulate(
            (8 * len(task.pointers) for _, task in flat), initial=self._pointers.ctypes.data
        )
        self._tasks = np.array(
            [(addresses[task.kernel], first) for (_, task), first in zip(flat, firsts)], np.int64
        )
        self._starts = np.cumsum([0, *(len(row) for _, row in rows)], dtype=np.int64)

        self._segments: list[tuple[Any, list[Call]]] = []
        ends = [n + 1 for n, phase in enumerate(phases) if phase.calls or phase is phases[-1]]
        for start, end in itertools.pairwise([0, *ends]):
            chunks = len(phases[start].chunks)
            tables = self._starts[start * chunks :], self._tasks, self._fault
            segment = (ctypes.c_int64 * 5)(chunks, end - start, *(table.ctypes.data for table in tables))
            self._segments.append((ctypes.byref(segment), phases[end - 1].calls))

    def ready(self) -> bool:
        if not self._is_linked:
            self._take_memory()
        elif self._binding.unchanged():
            return True
        if not self._binding.refresh():
            return False
        places, slots, offsets = self._moving
        starts = np.array([array.ctypes.data for array in self._binding.arrays], np.int64)
        self._pointers[places] = starts[slots] + offsets
        self._binding.remember()
        self._is_linked = True
        return True

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        for n, own in enumerate(self._arguments):
            own[...] = arguments[n]
        for segment, calls in self._segments:
            if self._run(segment):
                raise IndexError("an index is out of range")
            for call in calls:
                operands = [self._view(x).astype(x.dtype) for x in call.reads]
                self._view(call.writes[0])[...] = evaluate(call.step, operands)
        self._binding.release()
        return list(map(np.ndarray.copy, self._results))

    def _view(self, entry: Entry) -> Array:
        buffer, shape, strides, offset = entry.view
        size = buffer.dtype.itemsize
        array = self._memory(buffer.home, PYTHON)[0]
        return np.ndarray(shape, buffer.dtype, array, offset * size, [stride * size for stride in strides])

"""The "c" back end: take a trace through the passes, build the C, and call it."""

import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from ...support.dtypes import Array
from ..frontend.profiling import Cost
from ..frontend.tracing import Trace
from ..loops.memory_plan import Workspace
from ..loops.nests import Lowered
from ..loops.schedule import Phase
from . import planning, toolchain
from .binding import Binding
from .costs import measured_costs
from .emitter import emit
from .executable import Executable, Location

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


def plan(trace: Trace, threads: int) -> tuple[Lowered, list[Phase]]:
    arguments, results = len(trace.arguments), len(trace.results)
    read = {slot.key: n for n, slot in enumerate(trace.reads, arguments)}
    replaces = {n: read[slot.key] for n, slot in enumerate(trace.writes, results) if slot.key in read}
    return planning.plan(trace.program, arguments, results, replaces, threads)


class NativeRunner:
    backend = "c"

    def __init__(self, trace: Trace, workspace: Workspace) -> None:
        threads = thread_count()
        lowered, phases = plan(trace, threads)
        self._program, self.executable = trace.program, Executable(lowered, phases, threads)
        parts = self.executable.parts()
        emitted = emit([phase for part in parts for phase in part.phases], toolchain.vector_bytes())
        self.source, self._tasks = emitted.commented, emitted.tasks
        self._library = toolchain.load(emitted.code)
        weakref.finalize(self, toolchain.unload, self._library).atexit = False

        arguments, read = lowered.inputs[: len(trace.arguments)], lowered.inputs[len(trace.arguments) :]
        results, written = lowered.outputs[: len(trace.results)], lowered.outputs[len(trace.results) :]
        slots = dict(zip(read + written, trace.reads + trace.writes))
        self._binding = Binding(slots, set(read), set(written))

        # Every buffer lies in the workspace, except for constants, the state and the fault flag.
        self._own, self._argument_count = [*arguments, *results], len(arguments)
        self._sizes = [size for part in parts for size in part.sizes]
        self._sizes += [buffer.size * buffer.dtype.itemsize for buffer in self._own]
        self._workspace = workspace
        self._forget_memory()

    def _forget_memory(self) -> None:
        """The workspace has moved, since another version needs more of it."""
        self._is_linked = False
        self._blocks: list[Array] = []
        self._arguments: list[Array] = []
        self._results: list[Array] = []

    def _take_memory(self) -> None:
        self._blocks = self._workspace.blocks(self._sizes, self._forget_memory)
        numbers = {task.kernel for chunks in self._tasks for row in chunks for task in row}
        kernels = {n: ctypes.cast(self._library[f"kernel{n}"], ctypes.c_void_p).value or 0 for n in numbers}
        tasks, blocks = iter(self._tasks), iter(self._blocks)
        for part in self.executable.parts():
            part.link(list(islice(tasks, len(part.phases))), kernels, list(islice(blocks, len(part.sizes))))
        own = [block.view(b.dtype).reshape(b.shape) for b, block in zip(self._own, blocks)]
        self._arguments, self._results = own[: self._argument_count], own[self._argument_count :]

    def ready(self) -> bool:
        if not self._is_linked:
            self._take_memory()
        elif self._binding.unchanged():
            return True
        if not self._binding.refresh():
            return False
        arrays = dict(zip(self._own, self._arguments + self._results))
        arrays.update(zip(self._binding.buffers, self._binding.arrays))
        self.executable.point([Location(arrays[buffer].ctypes.data) for buffer in self.executable.external])
        self._binding.remember()
        self._is_linked = True
        return True

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        for n, own in enumerate(self._arguments):
            own[...] = arguments[n]
        self.executable.run()
        self._binding.release()
        return list(map(np.ndarray.copy, self._results))

    def costs(self, calls: Callable[[], None]) -> list[Cost]:
        return measured_costs(self._program, self.executable, calls)

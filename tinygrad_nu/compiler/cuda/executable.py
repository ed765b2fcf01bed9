"""A planned program as a function of arrays. CuPy's pool lends each buffer its memory while it is needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import cupy

from ...ir.passes import evaluate
from ...ir.program import Program
from ...support.devices import move
from ...support.dtypes import Array
from ..c.syntax import comment
from ..frontend.numpy_backend import Built, as_function
from ..loops.nests import Call, Loop
from ..loops.views import Buffer, View
from .grids import THREADS
from .kernels import Kernel, Module
from .planning import plan, touched
from .products import matrices

# With fused multiply-adds, a * b - max(a * b) would not be 0 at the maximum.
OPTIONS = ("--std=c++17", "--fmad=false")

Memory = dict[Buffer, Any]  # a `cupy.cuda.MemoryPointer` for each


def as_kernels(program: Program) -> Built:
    """Like `as_function`. A `RuntimeError` says why this program cannot have kernels."""
    for tensor in program.tensors():
        if tensor.dtype.kind == "f" and tensor.dtype.char not in "fd":
            raise RuntimeError(f"kernels compute in float32 and float64, not in {tensor.dtype}")
    executable = Executable(program)
    return executable, executable.source


class Executable:
    def __init__(self, program: Program) -> None:
        self._plan = planned = plan(program)
        self._host = as_function(planned.host)[0]
        module = Module()
        parts = [module.add(task) if isinstance(task, list) else task for task in planned.tasks]
        self.code = module.text(commented=False)
        self.source = module.text(commented=True) + "\n" + comment("\n".join(map(_describe, parts)))
        self._built = cupy.RawModule(code=self.code, options=OPTIONS)
        try:
            self._built.compile()
        except cupy.cuda.compiler.CompileException as error:
            raise RuntimeError(f"the kernels could not be built: {error}") from error

        uses = [dict.fromkeys(touched(task)) for task in planned.tasks]
        last = {buffer: n for n, used in enumerate(uses) for buffer in used}
        first = {buffer: n for n, used in reversed(list(enumerate(uses))) for buffer in used}
        self._constants = {b: cupy.asarray(b.contents).data for b in last if b.contents is not None}
        self._has_checks = planned.lowered.fault in last
        born, dead = defaultdict(list), defaultdict(list)
        for buffer in last:
            if buffer.role in ("temporary", "result") and buffer is not planned.lowered.fault:
                born[first[buffer]].append((buffer, buffer.size * buffer.dtype.itemsize))
            if buffer.role == "temporary":
                dead[last[buffer]].append(buffer)
        self._steps = [(born[n], self._action(part), dead[n]) for n, part in enumerate(parts)]

    def __call__(self, *inputs: Array) -> list[Array]:
        lowered, given = self._plan.lowered, self._host(*inputs)
        memory = self._constants | {b: cupy.asarray(x, order="C").data for b, x in zip(lowered.inputs, given)}
        if self._has_checks:
            memory[lowered.fault] = cupy.zeros((), lowered.fault.dtype).data
        for born, action, dead in self._steps:
            for buffer, size in born:
                memory[buffer] = cupy.cuda.alloc(size)
            action(memory)
            for buffer in dead:
                del memory[buffer]
        self._check(memory)
        outputs = dict(zip(self._plan.ready, given[len(lowered.inputs) :]))
        for x, buffer in zip(self._plan.computed, lowered.outputs):
            outputs[x] = move(cupy.ndarray(x.shape, x.dtype, memory.get(buffer)), x.device)
        return [outputs[x] for x in self._plan.outputs]

    def _check(self, memory: Memory) -> None:
        """This waits for the GPU. Until then a bad index reads entry 0, and `jit` finds the eager error."""
        if self._has_checks and _array(self._plan.lowered.fault.whole(), memory).item():
            raise IndexError("an index is out of range")

    def _action(self, part: Kernel | Loop | Call) -> Callable[[Memory], None]:
        if isinstance(part, Call):
            return partial(self._call, part)
        if isinstance(part, Loop):
            return partial(_multiply, *matrices(part))
        function, grid = self._built.get_function(part.name), (part.blocks,)
        places = [(buffer, entry * buffer.dtype.itemsize) for buffer, entry in part.pointers]
        return lambda memory: function(grid, (THREADS,), tuple([memory[b] + offset for b, offset in places]))

    def _call(self, call: Call, memory: Memory) -> None:
        if call.step.kind is None:  # a user's op must not see what came of a bad index
            self._check(memory)
        operands = [_array(x.view, memory).astype(x.dtype, copy=False) for x in call.reads]
        result = evaluate(call.step, [move(array, x.device) for array, x in zip(operands, call.step.inputs)])
        _array(call.writes[0].view, memory)[...] = cupy.asarray(result)


def _array(view: View, memory: Memory) -> Any:
    dtype = view.buffer.dtype
    if 0 in view.shape:
        return cupy.empty(view.shape, dtype)
    start, strides = view.offset * dtype.itemsize, tuple(stride * dtype.itemsize for stride in view.strides)
    return cupy.ndarray(view.shape, dtype, memory[view.buffer.home] + start, strides)


def _multiply(a: View, b: View, out: View, memory: Memory) -> None:
    cupy.matmul(_array(a, memory), _array(b, memory), out=_array(out, memory))


def _describe(part: Kernel | Loop | Call) -> str:
    if isinstance(part, Kernel):
        return f"launch {part.name} in {part.blocks} blocks"
    if isinstance(part, Loop):
        return f"in cuBLAS: {part.label}"
    return f"in CuPy: {part.step.op.name} at {part.step.place}"

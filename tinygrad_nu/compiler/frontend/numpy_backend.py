"""The "numpy" back end: the program as one Python function, with none of the engine's bookkeeping.

It also runs on CuPy's arrays, one op at a time, where `compiler/cuda/` has no kernels to give.
"""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...ir.expansion import expand
from ...ir.numpy_writer import Writer, as_operator, promoted, spare_names
from ...ir.passes import evaluate, simplify
from ...ir.program import Program, Step, Tensor
from ...ir.python_text import Code, Names, comment, invoke, literal
from ...ir.scan_body import with_wanted_results
from ...operation import Op
from ...support import half_precision
from ...support.dtypes import Array, copy_in
from ...support.interrupts import uninterrupted
from .profiling import Cost
from .tracing import Trace, assign

Built = tuple[
    Callable[..., list[Array]], str
]  # a function from a program's inputs to its outputs; its source


class NumpyRunner:
    def __init__(self, trace: Trace, backend: str, built: Built | None = None) -> None:
        self.backend = backend
        self._reads, self._writes = trace.reads, trace.writes
        self._results = len(trace.results)
        self._program = trace.program
        self._function, self.source = built or as_function(trace.program)
        self._state = self._fetch()
        self._types = _types(self._state)

    def _fetch(self) -> list[Any]:
        return [slot.get() for slot in self._reads]

    def ready(self) -> bool:
        self._state = self._fetch()
        return _types(self._state) == self._types

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        state, self._state = self._state, []
        with np.errstate(divide="ignore"):  # the trace has warned, except of a slope that may be infinite
            outputs = self._function(*map(copy_in, arguments), *state)
        uninterrupted(partial(assign, list(zip(self._writes, outputs[self._results :]))))
        return outputs

    def costs(self, calls: Callable[[], None]) -> list[Cost]:
        """The program runs one step at a time, in place of its function."""
        if self.backend == "cuda":
            raise RuntimeError("profile cannot time a GPU, which runs ahead of Python: use cupyx.profiler")
        program, function = with_wanted_results(self._program), self._function
        seconds = [0.0] * len(program.steps)

        def timed(*inputs: Array) -> list[Array]:
            arrays: dict[Tensor, Any] = {x: x.constant for x in program.tensors()}
            arrays.update(zip(program.inputs, inputs))
            for n, step in enumerate(program.steps):
                start = time.perf_counter()
                arrays[step.output] = evaluate(step, [arrays[x] for x in step.inputs])
                seconds[n] += time.perf_counter() - start
            return [arrays[x] for x in program.outputs]

        self._function = timed
        try:
            calls()
        finally:
            self._function = function
        sizes = (math.prod(step.output.shape) * step.output.dtype.itemsize for step in program.steps)
        return [Cost(step.place, *cost) for step, *cost in zip(program.steps, seconds, sizes)]


def as_function(program: Program) -> Built:
    writer = _Linker()
    program = expand(program, lambda step: None if _runs_whole(step) else step.op.composition)
    source = writer.function(with_wanted_results(simplify(program)))
    exec(compile(source, "<jit>", "exec"), writer.namespace)
    return writer.namespace["run"], source


def _types(arrays: list[Any]) -> list[Any]:
    return [None if array is None else (type(array), array.dtype) for array in arrays]


def _is_tuned(op: Op) -> bool:
    return op.forward is not op.plain_forward


def _runs_whole(step: Step) -> bool:
    return _is_tuned(step.op) or half_precision.applies(step.op, step.inputs)


class _Linker(Writer):
    """Constants and forwards are not written out: the code finds them by name, in its globals."""

    def __init__(self) -> None:
        self.names = Names(["run"])
        self.namespace: dict[str, Any] = {"np": np}
        self._linked: dict[int, str] = {}

    def function(self, program: Program) -> str:
        known = {x: Code(self.names.fresh(x.name or "x")) for x in program.inputs}
        variables = {step.output: self.names.fresh(f"t{n}") for n, step in enumerate(program.steps)}
        lines, results = self.write(program, known, variables, spare_names(self.names))
        last_use = {
            x: step.output for step in program.steps for x in step.inputs if x in variables and x.shape
        }
        last_use |= {x: x for x in program.outputs}
        text = [f"def run({', '.join(map(str, known.values()))}):"]
        for name, code, step in lines:
            text.append(f"    {name} = {code}  # {step.output.type}, {comment(step.place)}")
            if dead := [variables[x] for x in dict.fromkeys(step.inputs) if last_use.get(x) is step.output]:
                text.append(f"    del {', '.join(dead)}")
        return "\n".join([*text, f"    return [{', '.join(map(str, results))}]\n"])

    def constant(self, tensor: Tensor, reader: Step | None = None) -> Code:
        return Code(self._link(tensor.constant, tensor.name or "constant"))

    def expression(self, step: Step, operands: list[Code]) -> Code:
        # A user's op may return another shape than it did when traced, and float16 has its own arithmetic.
        if step.kind is None or half_precision.applies(step.op, step.inputs):
            return invoke(
                self._link(lambda *arrays: evaluate(step, list(arrays)), step.op.name), operands, {}
            )
        operands = promoted(step, operands)
        skips = _is_tuned(step.op) or step.kind == "swapaxes"  # CuPy 13 has no .mT
        if skips or (code := as_operator(step, operands)) is None:
            options = {name: self._option(name, option) for name, option in step.options.items()}
            code = invoke(self._link(step.op.forward, step.op.name), operands, options)
        is_scalar = not step.output.shape and step.output.device == "cpu"
        return Code(f"np.asarray({code})") if is_scalar else code  # an array, not a NumPy scalar

    def _option(self, name: str, option: Any) -> str:
        try:
            return literal(option)
        except TypeError:
            return self._link(option, name)

    def _link(self, thing: Any, wanted: str) -> str:
        if id(thing) not in self._linked:
            self._linked[id(thing)] = name = self.names.fresh(wanted)
            self.namespace[name] = thing
        return self._linked[id(thing)]

"""The "numpy" back end: the program as one Python function, with none of the engine's bookkeeping.

On CuPy's arrays, the same function is the "cuda" back end.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir.numpy_writer import Code, Names, as_operator, comment, invoke, literal, promoted
from ...ir.passes import evaluate
from ...ir.program import Program, Step, Tensor
from ...support.dtypes import Array, copy_in
from .tracing import Trace

_NOT_AS_OPERATORS = ("matmul", "power", "swapaxes")  # two have quicker forwards, and CuPy 13 has no .mT


class NumpyRunner:
    def __init__(self, trace: Trace, backend: str) -> None:
        self.backend = backend
        self._reads, self._writes = trace.reads, trace.writes
        self._results = len(trace.results)
        self.source, namespace = _Writer().write(trace.program)
        exec(compile(self.source, "<jit>", "exec"), namespace)
        self._function: Callable[..., list[Array]] = namespace["run"]
        self._state = self._fetch()
        self._types = _types(self._state)

    def _fetch(self) -> list[Any]:
        return [slot.get() for slot in self._reads]

    def ready(self) -> bool:
        self._state = self._fetch()
        return _types(self._state) == self._types

    def run(self, arguments: Sequence[Array]) -> list[Array]:
        state, self._state = self._state, []
        outputs = self._function(*map(copy_in, arguments), *state)
        for slot, array in zip(self._writes, outputs[self._results :]):
            slot.set(array)
        return outputs


def _types(arrays: list[Any]) -> list[Any]:
    return [None if array is None else (type(array), array.dtype) for array in arrays]


class _Writer:
    """Constants and forwards are not spelled out: the code finds them by name, in its globals."""

    def __init__(self) -> None:
        self.names = Names(["run"])
        self.namespace: dict[str, Any] = {"np": np}
        self.known: dict[int, str] = {}  # by the id of a tensor, or of something in the namespace

    def write(self, program: Program) -> tuple[str, dict[str, Any]]:
        last_use = {x: step.output for step in program.steps for x in (step.output, *step.inputs)}
        kept = {*program.inputs, *program.outputs}
        lines = [f"def run({', '.join(self.name(x, 'x') for x in program.inputs)}):"]
        for number, step in enumerate(program.steps):
            code = self.expression(step)
            if not step.output.shape and step.output.device == "cpu":
                code = Code(f"np.asarray({code})")  # not a NumPy scalar
            name = self.name(step.output, f"t{number}")
            lines.append(f"    {name} = {code}  # {step.output.type}, {comment(step.place)}")
            done = (x for x in dict.fromkeys(step.inputs) if last_use[x] is step.output and x not in kept)
            if dead := [self.name(x) for x in done if x.constant is None and x.shape]:
                lines.append(f"    del {', '.join(dead)}")
        lines.append(f"    return [{', '.join(map(self.name, program.outputs))}]\n")
        return "\n".join(lines), self.namespace

    def name(self, tensor: Tensor, default: str = "constant") -> str:
        if tensor.constant is not None:
            return self.outside(tensor.constant, tensor.name or default)
        if id(tensor) not in self.known:
            self.known[id(tensor)] = self.names.fresh(tensor.name or default)
        return self.known[id(tensor)]

    def outside(self, thing: Any, wanted: str) -> str:
        if id(thing) not in self.known:
            self.known[id(thing)] = name = self.names.fresh(wanted)
            self.namespace[name] = thing
        return self.known[id(thing)]

    def expression(self, step: Step) -> Code:
        operands = [Code(self.name(x)) for x in step.inputs]
        if step.kind is None:
            checked = self.outside(lambda *arrays: evaluate(step, list(arrays)), step.op.name)
            return invoke(checked, operands, {})
        inputs: list[Any] = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in step.inputs]
        operands = promoted(step.op, operands, inputs)
        if step.kind not in _NOT_AS_OPERATORS and (
            code := as_operator(step.op, operands, inputs, step.options)
        ):
            return code
        options = {name: self.option(name, option) for name, option in step.options.items()}
        return invoke(self.outside(step.op.forward, step.op.name), operands, options)

    def option(self, name: str, option: Any) -> str:
        try:
            return literal(option)
        except TypeError:
            return self.outside(option, name)

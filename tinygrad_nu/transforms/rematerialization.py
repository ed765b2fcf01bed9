"""`remat`, or gradient checkpointing: forget a function's inner results, and recompute them when needed.

The function runs once, while its ops are written down. Its graph is then replaced by one node, whose rule
applies those ops again. So the function's random numbers are the same, and its side effects happen once.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .. import ops
from ..ir.passes import remove_dead_code
from ..ir.program import Program
from ..ir.replay import Recorder, Values, reached_by_gradients
from ..operation import CONSTANT, Op
from ..ops.composition import Composite
from ..support.dtypes import Array
from ..support.modes import observing, setting, state
from ..support.pytrees import tree_map
from ..value import Value
from .batching import is_new_key, over_batch
from .batching_rules import BatchedCall
from .scanning import jit_tracer
from .subgraphs import for_all_inputs, gradients_within, own_node


class _Recorder(Recorder):
    """A random key, and a leaf that has been updated, count as coming from outside: they are kept."""

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        if not is_new_key(op, inputs):
            super().on_op(op, inputs, options, out)

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._tensors.pop(id(leaf), None)
        self._watchers.pop(id(leaf), None)


class _Remat(Composite):
    """A program as one op. Its first forward is free, since the function has just computed the `result`."""

    def __init__(self, program: Program, result: Array) -> None:
        def remat(*inputs: Value) -> Value:
            return Values(zip(program.inputs, inputs)).replay(program.steps)[-1]

        super().__init__(remat)
        self.program, self._result = program, [result]
        self.forward = self._forward
        self.rules["inputs"] = for_all_inputs(self._gradients)

    def _forward(self, *arrays: Array) -> Array:
        return self._result.pop() if self._result else self.plain_forward(*arrays)

    def _gradients(
        self, g: Value, out: Value, inputs: Sequence[Value], positions: list[int]
    ) -> list[Value | None]:
        with setting(recording=True):
            own, first = list(inputs), _first_float(inputs)
            own[first] = _copy_after(g, own[first])
            own = [own_node(x) if n in positions else x for n, x in enumerate(own)]
            nodes = Values(zip(self.program.inputs, own)).replay(self.program.steps)
        return gradients_within(nodes, [(nodes[-1], g)], [own[n] for n in positions])

    def batched(self, call: BatchedCall) -> Value:
        batch: Value = remat(over_batch)(self.definition, call.inputs, call.varies)
        return batch


def _first_float(inputs: Sequence[Value]) -> int:
    """The input that the rest is most likely computed from: the first that is no parameter or constant."""
    floats = [n for n, x in enumerate(inputs) if x.dtype.kind == "f" and x.op is not CONSTANT]
    return next((n for n in floats if inputs[n].inputs), floats[0])


def _copy_after(g: Value, x: Value) -> Value:
    """x, made to depend on g. `jit` would otherwise see the same ops twice, and keep the first results."""
    return ops.where(g[(0,) * g.ndim] > 0, x, x) if jit_tracer() and g.size else x


def _call(f: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not state.recording:
        return f(*arguments, **options)
    recorder = _Recorder()
    with observing(recorder):
        results = f(*arguments, **options)

    def replaced(result: Any) -> Any:
        if not (isinstance(result, Value) and result.inputs):
            return result
        program = remove_dead_code(Program([], recorder.steps, [recorder.tensor(result)]))
        inputs = recorder.outside(x for step in program.steps for x in step.inputs)
        reached = reached_by_gradients(program.outputs, program.steps)
        inputs |= {
            x: value.detach() for x, value in inputs.items() if value.requires_grad and x not in reached
        }
        if not any(x.requires_grad for x in inputs.values()):
            return result
        op = _Remat(program._replace(inputs=list(inputs)), result._array)
        node = op.apply(tuple(inputs.values()), {})
        node.name = result.name
        return node

    return tree_map(replaced, results)


@functools.cache
def _remat_class(kind: Any) -> type:
    def forward(self: Any, *arguments: Any, **options: Any) -> Any:
        return _call(kind.forward, self, *arguments, **options)

    def reduce(self: Any, protocol: int) -> tuple[Any, ...]:
        return remat, (_twin(self, kind),)

    members = {"forward": functools.wraps(kind.forward)(forward), "__reduce_ex__": reduce}
    return type(kind.__name__, (kind,), {**members, "__module__": kind.__module__})


def _twin(module: Any, kind: type) -> Any:
    """An instance of `kind` that shares all of the module's attributes, now and later."""
    twin: Any = object.__new__(kind)
    object.__setattr__(twin, "__dict__", vars(module))
    return twin


def remat(f: Callable[..., Any]) -> Any:
    """`f`, keeping only its inputs for the backward pass, which computes the rest again: time for memory.

    Of a `Module` it returns a module with the same parameters, under the same names.

    >>> remat(lambda x: x.tanh().exp().sum())(Value([0.0], requires_grad=True))
    Value(1., op=remat)
    """
    if hasattr(f, "named_modules"):
        return _twin(f, _remat_class(type(f)))  # type: ignore[arg-type]

    @functools.wraps(f, updated=())
    def checkpointed(*arguments: Any, **options: Any) -> Any:
        return _call(f, *arguments, **options)

    return checkpointed

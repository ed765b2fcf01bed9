"""`summary`: a table of a model's modules, made by watching one call."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from ..operation import Op
from ..ops import matmul
from ..support.dtypes import Array, Shape
from ..support.modes import Observer, observing, setting, state
from ..support.printing import printable
from ..support.pytrees import tree_leaves
from ..value import Value
from .checks import mistake
from .module import Module
from .substitution import shallow_copy


class Row(NamedTuple):
    """One module. Its counts include the modules inside it, and all its calls."""

    path: str
    kind: str
    shapes: list[Shape]  # of the tensors that its first call returned
    calls: int
    parameters: int
    multiply_adds: int


class Summary(NamedTuple):
    """The totals, and a row for each module. It prints as a table."""

    rows: list[Row]
    parameters: int
    trainable: int
    multiply_adds: int

    @printable
    def __repr__(self) -> str:
        lines: list[tuple[str, ...]] = [("Module", "Output", "Parameters", "Multiply-adds")]
        for row in self.rows:
            output = ", ".join(map(str, row.shapes)) + f" in {row.calls} calls" * (row.calls > 1)
            counts = (f"{count:,}" if count else "" for count in (row.parameters, row.multiply_adds))
            lines.append((f"{row.path} ({row.kind})" if row.path else row.kind, output, *counts))
        a, b, c, d = (max(map(len, column)) for column in zip(*lines))
        table = [f"{w:<{a}}  {x:<{b}}  {y:>{c}}  {z:>{d}}".rstrip() for w, x, y, z in lines]
        return "\n".join([*table, f"{self.trainable:,} of {self.parameters:,} parameters are trainable"])


def _key(module: Any) -> int:
    """`remat(module)` is another object with the same attributes, and counts as that module."""
    return id(vars(module))


class _Watcher(Observer):
    """Counts the multiply-adds of matrix products, and remembers what it takes to undo the call."""

    def __init__(self) -> None:
        self.multiply_adds: Counter[frozenset[int]] = Counter()  # by the keys of the modules being called
        self.before: dict[Value, tuple[Array, Value | None]] = {}

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        if op is matmul:
            callers = frozenset(_key(scope.module) for scope in state.scope.chain()) if state.scope else ()
            self.multiply_adds[frozenset(callers)] += out.size * inputs[0].shape[-1]
        elif op.composition and op.name != "remat":  # its products ran unseen; remat's were seen
            with setting(recording=False, observers=(self,)):
                op.composition(*inputs, **options)

    def on_assign(self, leaf: Value, new: Value | None) -> None:
        self.before.setdefault(leaf, (leaf._array, leaf._grad))

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        self.on_assign(value, grad)

    def undo(self) -> None:
        for leaf, (array, grad) in self.before.items():
            leaf._array, leaf._grad = array, grad


def _level(path: str, modules: set[str]) -> int:
    """How many modules this one lies inside. A plain list is none."""
    names = path.split(".") if path else []
    return sum(".".join(names[:end]) in modules for end in range(len(names)))


def summary(module: Module, *inputs: Any, depth: int | None = None, **options: Any) -> Summary:
    """Each module's output shape, parameters and multiply-adds in `module(*inputs, **options)`.

    Multiply-adds are those of the matrix products that ran, which include convolutions and attention. Running
    statistics and the random state stay as they were. `depth` limits how many levels of modules are listed.

    >>> from tinygrad_nu import nn
    >>> summary(nn.Sequential(nn.Linear(2, 8), nn.ReLU()), [[1.0, 2.0]])
    Module      Output  Parameters  Multiply-adds
    Sequential  (1, 8)          24             16
    0 (Linear)  (1, 8)          24             16
    1 (ReLU)    (1, 8)
    24 of 24 parameters are trainable
    """
    if not isinstance(module, Module) or not (inputs or options):
        raise mistake("summary takes a Module and then its inputs, as in nn.summary(model, x)", TypeError)
    copy, watcher = shallow_copy(module, {}), _Watcher()
    outputs: dict[int, list[list[Shape]]] = defaultdict(list)

    def note(part: Module, args: Any, output: Any) -> None:
        outputs[_key(part)].append([y.shape for y in tree_leaves(output) if hasattr(y, "shape")])

    parts = list(copy.named_modules())
    for _, part in parts:
        part.register_forward_hook(note)
    try:
        with observing(watcher):
            copy(*inputs, **options)
    finally:
        watcher.undo()

    rows, paths = [], {path for path, _ in parts}
    for path, part in parts:
        if depth is None or _level(path, paths) <= depth:
            calls = outputs[_key(part)]
            own = (
                {_key(part)} if calls else set(map(_key, part.modules()))
            )  # a list's work is that of its items
            work = sum(count for callers, count in watcher.multiply_adds.items() if callers & own)
            size = sum(parameter.size for _, parameter in part.named_parameters())
            rows.append(Row(path, type(part).__name__, calls[0] if calls else [], len(calls), size, work))
    trainable = sum(parameter.size for _, parameter in module.named_parameters() if parameter.requires_grad)
    return Summary(rows, rows[0].parameters, trainable, rows[0].multiply_adds)

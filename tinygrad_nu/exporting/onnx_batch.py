"""An ONNX model whose batch size is left open.

A trace has fixed shapes. So the function is traced at two batch sizes, and the graphs must be the same but
for constants that follow the size, such as a reshape's target. The model computes those from its input's
shape. Traces at further sizes then have to agree with it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator

from ..ir.passes import fold_constants
from ..support.dtypes import Array
from ..support.pytrees import tree_leaves, tree_map
from ..value import Value
from .onnx_graph import Graph
from .onnx_writer import as_graph, as_model, checked
from .tracing import Exported, ExportError

_FIRST, _SECOND = 11, 13  # few layers have these sizes, so a batch axis is not taken for another
_LARGEST, _MOST_ENTRIES = 1022, 1 << 24  # the largest batch that is tried, and the largest tensor in it


class _Probe(NamedTuple):
    size: int
    arrays: list[Array]
    exported: Exported
    graph: Graph


class _Line(NamedTuple):
    """slope * batch + offset, for each entry."""

    slope: Any
    offset: Any


class _Recipe(NamedTuple):
    """How a constant follows the batch size: in its numbers, or in its shape."""

    line: _Line
    repeats: Any = None  # the entries that fill the shape
    counts: bool = False  # or else it holds 0, 1, 2 and so on


def files(trace: Callable[[Any], Exported], examples: Any, name: str) -> dict[str, bytes]:
    """`trace` takes examples, nested like these."""
    given = trace(examples)
    sizes = {x.shape[0] for x in given.program.inputs if x.ndim}
    if len(sizes) != 1 or 0 in sizes:
        listed = ", ".join(str(x.shape) for x in given.program.inputs)
        raise _fixed(f"the inputs must have the batch as their first axis, but their shapes are {listed}")

    def probe(size: int) -> _Probe:
        resized = tree_map(lambda x: x if x is None else _resized(x, size), examples)
        try:
            exported = trace(resized)
        except (ValueError, IndexError, AssertionError) as error:
            raise _fixed(f"a batch of {size} fails: {error}") from None
        return _Probe(
            size, [x._array for x in tree_leaves(resized) if x is not None], exported, as_graph(exported)
        )

    first, second = probe(_FIRST), probe(_SECOND)
    recipes = _recipes(first, second)
    entries = max((math.prod(step.output.shape) for step in first.exported.program.steps), default=1)
    large = min(max(_MOST_ENTRIES * _FIRST // max(entries, 1) // 2 * 2, 14), _LARGEST)
    others = [probe(size) for size in sorted({1, 2, *sizes, large} - {_FIRST, _SECOND})]
    doubtful = [other for other in others if not _follows(first, other, recipes)]

    shapes = _shapes([first, second, *others])
    _compute_constants(first, recipes)
    model = as_model(first.graph, first.exported, name, shapes)
    for other in doubtful:  # an axis of size 1 often changes the ops, though not what they compute
        if not _computes_the_same(model, other):
            raise _fixed(f"the function does something else for a batch of {other.size} than for {_FIRST}")
    return checked(model)


def _fixed(reason: str) -> ExportError:
    return ExportError(f"cannot leave the batch size open, since {reason}. Export it for a fixed size")


def _resized(example: Any, size: int) -> Value:
    """Its rows in turn. Floats are moved a little, since zeros would hide a difference."""
    x = example if isinstance(example, Value) else Value(example)
    rows = x._array[np.arange(size) % len(x)] if x.ndim else x._array
    if x.dtype.kind == "f":
        rows = 0.9 * rows + 0.1 * np.random.default_rng(0).random(rows.shape)
    return Value(rows, requires_grad=x.requires_grad, dtype=x.dtype)


def _recipes(a: _Probe, b: _Probe) -> dict[str, _Recipe]:
    """For each constant that differs."""
    if a.graph.nodes != b.graph.nodes or a.graph.constants.keys() != b.graph.constants.keys():
        differing = (x.name for x, y in zip(a.graph.nodes, b.graph.nodes) if x != y)
        raise _fixed(f"the ops depend on it, from {_place(a, next(differing, ''))} on")
    recipes = {}
    for name, x in a.graph.constants.items():
        if not (x is (y := b.graph.constants[name]) or np.array_equal(x, y, equal_nan=True)):
            if (recipe := _recipe(x, y, a.size, b.size)) is None:
                raise _fixed(f"a size or a constant at {_place(a, name)} does not grow in step with it")
            recipes[name] = recipe
    return recipes


def _place(probe: _Probe, name: str) -> str:
    return str(probe.graph.places.get(name, "the result"))


def _line(x: Array, y: Array, m: int, n: int) -> _Line | None:
    if x.shape != y.shape or x.dtype.kind == "b" or not (np.isfinite(x).all() and np.isfinite(y).all()):
        return None
    if (x % 1).any() or (y % 1).any():
        return None
    slope, rest = np.divmod(y.astype(np.int64) - x.astype(np.int64), n - m)
    return None if rest.any() else _Line(slope.tolist(), (x.astype(np.int64) - slope * m).tolist())


def _recipe(x: Array, y: Array, m: int, n: int) -> _Recipe | None:
    if x.shape == y.shape:
        return _Recipe(line) if (line := _line(x, y, m, n)) else None
    if (line := _line(np.array(x.shape), np.array(y.shape), m, n)) is None:
        return None
    core = x[tuple(slice(1 if slope else None) for slope in line.slope)]
    if (x == core).all() and (y == core).all():
        return _Recipe(line, repeats=core.tolist())
    if all(np.array_equal(array.ravel(), np.arange(array.size)) for array in (x, y)):
        return _Recipe(line, counts=True)
    return None


def _follows(first: _Probe, other: _Probe, recipes: dict[str, _Recipe]) -> bool:
    try:
        return _recipes(first, other) == recipes
    except ExportError:
        return False


def _shapes(probes: list[_Probe]) -> list[list[int | str | None]]:
    """Of the inputs and outputs. A size that is neither fixed nor the batch's is left unknown."""
    batches, shapes = tuple(probe.size for probe in probes), []
    for ends in zip(*([*p.exported.program.inputs, *p.exported.program.outputs] for p in probes)):
        for probe, x in zip(probes, ends):
            if (x.ndim, x.dtype) != (ends[0].ndim, ends[0].dtype):
                raise _fixed(
                    f"a result is {x.type} for a batch of {probe.size}, but {ends[0].type} for {_FIRST}"
                )
        axes = zip(*(x.shape for x in ends))
        shapes.append(["batch" if n == batches else n[0] if len(set(n)) == 1 else None for n in axes])
    return shapes


def _compute_constants(probe: _Probe, recipes: dict[str, _Recipe]) -> None:
    """Replace those constants by nodes at the start of the graph."""
    g, later = probe.graph, probe.graph.nodes
    g.nodes, g.module = [], "batch"
    source = next(g.tensors[x] for x in probe.exported.program.inputs if x.ndim)
    batch = g.node("Gather", g.node("Shape", source), g.constant(0, np.int64))
    for name, (line, repeats, counts) in recipes.items():
        dtype = g.constants.pop(name).dtype
        slope, offset = (g.constant(numbers, np.int64) for numbers in line)
        result = g.node("Add", g.node("Mul", batch, slope), offset)
        if repeats is not None:
            result = g.node("Expand", g.constant(repeats, dtype), result)
        elif counts:
            size = g.node("ReduceProd", result, keepdims=0)
            result = g.node("Reshape", g.node("Range", g.constant(0, np.int64), size, 1), result)
        g.cast(result, dtype)
        g.nodes[-1].output[0] = name
    g.nodes = g.nodes + later if recipes else later
    g.drop_unused_constants()


def _computes_the_same(model: ModelProto, probe: _Probe) -> bool:
    program = probe.exported.program
    for x, array in zip(program.inputs, probe.arrays):
        x.constant = array
    expected = [np.asarray(x.constant) for x in fold_constants(program).outputs]
    try:
        with np.errstate(all="ignore"):
            got = ReferenceEvaluator(model).run(
                None, {x.name: a for x, a in zip(model.graph.input, probe.arrays)}
            )
    except (ValueError, IndexError, TypeError, RuntimeError):  # the shapes do not fit
        return False
    return all(map(_are_close, got, expected))


def _are_close(got: Any, expected: Array) -> bool:
    if np.shape(got) != expected.shape or expected.dtype.kind != "f":
        return np.array_equal(got, expected)
    tolerance = max(1e-4, 4 * float(np.finfo(expected.dtype).eps))
    scale = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(got, expected, tolerance, tolerance * scale, equal_nan=True)

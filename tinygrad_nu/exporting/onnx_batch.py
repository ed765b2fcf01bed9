"""An ONNX model whose batch size is left open.

A trace has fixed shapes. So the function is traced at two batch sizes, and the graphs must be the same but
for constants that follow the size, such as a reshape's target. The model computes those from its input's
shape. Traces at further sizes then have to give the same graph, but for nodes that change nothing.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..ir.sketching import never_computed
from ..support.dtypes import Array
from ..support.placeholders import placeholder
from ..support.pytrees import tree_map
from ..value import Value
from .onnx_equivalence import Numbering
from .onnx_graph import Graph, declare
from .onnx_writer import as_graph, as_model, checked
from .python_state import Reachable
from .tracing import Exported, ExportError

_FIRST, _SECOND = 11, 13  # few layers have these sizes, so a batch axis is not taken for another
_LARGE, _LARGEST = 1 << 16, 1 << 20  # a batch that is past most thresholds, and the largest that is tried
_MOST_ENTRIES = 1 << 25  # in a tensor that a trace has to compute
_SIZE_NAMES = {"len", "shape", "size", "nbytes", "numel", "getattr"}


class _Probe(NamedTuple):
    size: int
    exported: Exported
    graph: Graph


class _Affine(NamedTuple):
    """slope * batch + offset, for each entry."""

    slope: Any
    offset: Any


class _Growth(NamedTuple):
    """How a constant follows the batch size: in its numbers, or in its shape."""

    affine: _Affine
    repeats: Any = None  # the entries that fill the shape
    counts: bool = False  # or else it holds 0, 1, 2 and so on


def files(f: Any, trace: Callable[[Any], Exported], examples: Any, name: str) -> dict[str, bytes]:
    """`trace` traces `f` for examples that are nested like these."""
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
        return _Probe(size, exported, as_graph(exported))

    probes = first, second = [probe(_FIRST), probe(_SECOND)]
    growths = _growths(first, second)
    for size in sorted({1, 2, *sizes, *_telling_sizes(f, first, second)} - {0, _FIRST, _SECOND}):
        probes.append(other := probe(size))
        _shapes([first, other])
        if not _follows(first, other, growths) and not _is_equivalent(first, other, growths):
            raise _fixed(f"the function does something else for a batch of {size} than for {_FIRST}")
    shapes = _shapes(probes)
    _compute_constants(first, growths)
    return checked(as_model(first.graph, first.exported, name, shapes))


def _telling_sizes(f: Any, first: _Probe, second: _Probe) -> set[int]:
    """Where Python may take another branch: at a large size, another axis's, or an integer that it names."""
    a, b = first.exported.program, second.exported.program
    sizes = {n for x in a.inputs for n in x.shape[1:]}
    if (reachable := Reachable(f)).names & _SIZE_NAMES:
        sizes |= {m for x, y in zip(a.tensors(), b.tensors()) for m, n in zip(x.shape, y.shape) if m == n}
        sizes |= {n + step for n in reachable.integers() if n for step in (-1, 0, 1)}

    free, most = never_computed(a), float(_LARGEST)
    for x, y in zip(a.tensors(), b.tensors()):
        if x not in free and 0 < (m := math.prod(x.shape)) < (n := math.prod(y.shape)):
            degree = max(math.log(n / m, _SECOND / _FIRST), 1)
            most = min(most, _FIRST * (_MOST_ENTRIES / m) ** (1 / degree))
    return {n for n in sizes if n <= most} | {min(max(int(most), 14), _LARGE)}


def _fixed(reason: str) -> ExportError:
    return ExportError(f"cannot leave the batch size open, since {reason}. Export it for a fixed size")


def _resized(example: Any, size: int) -> Value:
    """Its rows in turn, which are computed only if an op needs them."""
    x = example if isinstance(example, Value) else Value(example)
    if not x.ndim:
        return x
    rows = placeholder((size, *x.shape[1:]), x.dtype, lambda _: x._array[np.arange(size) % len(x)], ())
    return Value(rows, requires_grad=x.requires_grad, dtype=x.dtype)


def _growths(a: _Probe, b: _Probe) -> dict[str, _Growth]:
    """For each constant that differs."""
    if a.graph.nodes != b.graph.nodes or a.graph.constants.keys() != b.graph.constants.keys():
        differing = (x.name for x, y in zip(a.graph.nodes, b.graph.nodes) if x != y)
        raise _fixed(f"the ops depend on it, from {_place(a, next(differing, ''))} on")
    growths = {}
    for name, x in a.graph.constants.items():
        if not (x is (y := b.graph.constants[name]) or np.array_equal(x, y, equal_nan=True)):
            if (growth := _growth(x, y, a.size, b.size)) is None:
                raise _fixed(f"a size or a constant at {_place(a, name)} does not grow in step with it")
            growths[name] = growth
    return growths


def _place(probe: _Probe, name: str) -> str:
    return str(probe.graph.places.get(name, "the result"))


def _affine(x: Array, y: Array, m: int, n: int) -> _Affine | None:
    if x.shape != y.shape or x.dtype.kind == "b" or not (np.isfinite(x).all() and np.isfinite(y).all()):
        return None
    if (x % 1).any() or (y % 1).any():
        return None
    slope, rest = np.divmod(y.astype(np.int64) - x.astype(np.int64), n - m)
    return None if rest.any() else _Affine(slope.tolist(), (x.astype(np.int64) - slope * m).tolist())


def _growth(x: Array, y: Array, m: int, n: int) -> _Growth | None:
    if x.shape == y.shape:
        return _Growth(affine) if (affine := _affine(x, y, m, n)) else None
    if (affine := _affine(np.array(x.shape), np.array(y.shape), m, n)) is None:
        return None
    core = x[tuple(slice(1 if slope else None) for slope in affine.slope)]
    if (x == core).all() and (y == core).all():
        return _Growth(affine, repeats=core.tolist())
    if all(np.array_equal(array.ravel(), np.arange(array.size)) for array in (x, y)):
        return _Growth(affine, counts=True)
    return None


def _follows(first: _Probe, other: _Probe, growths: dict[str, _Growth]) -> bool:
    try:
        return _growths(first, other) == growths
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


def _compute_constants(probe: _Probe, growths: dict[str, _Growth]) -> None:
    """Replace those constants by nodes at the start of the graph."""
    g, later = probe.graph, probe.graph.nodes
    g.nodes, g.module = [], "batch"
    source = next(g.tensors[x] for x in probe.exported.program.inputs if x.ndim)
    batch = g.node("Gather", g.node("Shape", source), g.constant(0, np.int64))
    for name, (affine, repeats, counts) in growths.items():
        dtype = g.constants.pop(name).dtype
        slope, offset = (g.constant(numbers, np.int64) for numbers in affine)
        result = g.node("Add", g.node("Mul", batch, slope), offset)
        if repeats is not None:
            result = g.node("Expand", g.constant(repeats, dtype), result)
        elif counts:
            size = g.node("ReduceProd", result, keepdims=0)
            result = g.node("Reshape", g.node("Range", g.constant(0, np.int64), size, 1), result)
        g.cast(result, dtype)
        g.nodes[-1].output[0] = name
    g.nodes = g.nodes + later if growths else later
    g.drop_unused_constants()


def _is_equivalent(first: _Probe, other: _Probe, growths: dict[str, _Growth]) -> bool:
    """An axis of size 1 often changes the nodes, though not what they compute."""
    constants = dict(first.graph.constants)
    for name, (affine, repeats, counts) in growths.items():
        result = np.array(affine.slope) * other.size + affine.offset
        if repeats is not None or counts:
            if (result < 0).any():
                return False
            result = np.arange(result.prod()).reshape(result) if counts else np.broadcast_to(repeats, result)
        constants[name] = np.asarray(result, constants[name].dtype)
    exported, numbering = other.exported, Numbering()
    inputs = [declare(name, x.dtype, x.shape) for name, x in zip(exported.inputs, exported.program.inputs)]
    expected = numbering.results(other.graph.nodes, other.graph.constants, inputs, exported.outputs)
    return numbering.results(first.graph.nodes, constants, inputs, first.exported.outputs) == expected

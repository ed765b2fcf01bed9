"""The ops that read or write at indices, as ONNX nodes. Each scatter is the adjoint of a way to read."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..ir.program import Step
from ..ops.sliding import window_positions
from ..ops.subscripts import Slot
from ..support.dtypes import Shape
from .onnx_graph import FAR, Graph
from .tracing import refusal


def _ids(g: Graph, ids: str, size: int) -> str:
    """ONNX would count a negative id from the end. Moved past the end, it is an error, as it is here."""
    ids = g.cast(ids, np.int64)
    return g.node("Where", g.node("Less", ids, 0), size, ids)


def check_ids(g: Graph, step: Step, ids: str, *, size: int, role: str) -> str:
    return g.node("Gather", g.range(0, size), _ids(g, ids, size))


def gather(g: Graph, step: Step, x: str, index: str, *, axis: int) -> str:
    return g.node("Gather", x, _ids(g, index, step.inputs[0].shape[axis]), axis=axis)


def _along_axis(g: Graph, x: str, shape: Shape, indices: str, taken: Shape, axis: int) -> str:
    """Unlike NumPy, GatherElements does not broadcast."""
    lines = list(taken)
    lines[axis] = shape[axis]
    x = x if tuple(lines) == shape else g.node("Expand", x, lines)
    indices = indices if g.shapes[indices] == taken else g.node("Expand", indices, taken)
    return g.node("GatherElements", x, g.cast(indices, np.int64), axis=axis)


def take_along_axis(g: Graph, step: Step, x: str, indices: str, *, axis: int) -> str:
    return _along_axis(g, x, step.inputs[0].shape, indices, step.output.shape, axis)


def getitem(g: Graph, step: Step, x: str, *arrays: str, key: tuple[Any, ...]) -> str:
    """New axes first, then slices, and last the integers and arrays."""
    parts: list[Any] = []  # a mask becomes an array of indices for each of its axes
    ranks, remaining = [0], iter(arrays)
    for part in key:
        if part is not Slot.ARRAY:
            parts.append(part)
        elif g.dtypes[array := next(remaining)].kind != "b":
            parts.append(g.cast(array, np.int64))
            ranks.append(len(g.shapes[array]))
        elif g.shapes[array]:
            found = g.node("NonZero", array)
            parts += [g.node("Gather", found, g.constant(n)) for n in range(len(g.shapes[array]))]
            ranks.append(1)
        else:
            raise refusal(step, "its index is a single boolean. Choose with tn.where")
    picks = [n for n, part in enumerate(parts) if isinstance(part, int | str)]
    are_adjacent = not picks or picks[-1] - picks[0] < len(picks)
    ndim = step.inputs[0].ndim + parts.count(None)
    if ... in parts:
        parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * (ndim - len(parts) + 1)

    if new := [axis for axis, part in enumerate(parts) if part is None]:
        x = g.node("Unsqueeze", x, new)
    if cuts := [(*_ends(p), a, p.step or 1) for a, p in enumerate(parts) if _is_cut(p)]:
        x = g.node("Slice", x, *zip(*cuts))
    picked = {
        a: g.constant(p) if type(p) is int else p for a, p in enumerate(parts) if isinstance(p, int | str)
    }
    if len(picked) < 2 or not arrays:
        for axis, index in reversed(picked.items()):
            x = g.node("Gather", x, index, axis=axis)
        return x

    rest, rank = [axis for axis in range(ndim) if axis not in picked], max(ranks)
    first, *others = picked.values()
    for index in others:
        first = g.node("Expand", first, g.node("Shape", index))
    columns = [
        g.node("Unsqueeze", g.node("Expand", i, g.node("Shape", first)), [-1]) for i in picked.values()
    ]
    x = g.node("GatherND", g.node("Transpose", x, perm=[*picked, *rest]), g.node("Concat", *columns, axis=-1))
    if are_adjacent and (before := min(picked)):  # then NumPy leaves the indices' axes in their place
        order = [*range(rank, rank + before), *range(rank), *range(rank + before, rank + len(rest))]
        x = g.node("Transpose", x, perm=order)
    return x


def _is_cut(part: Any) -> bool:
    return isinstance(part, slice) and part != slice(None)


def _ends(part: slice) -> tuple[int, int]:
    start, stop = (0, FAR) if (part.step or 1) > 0 else (-1, -FAR)
    return start if part.start is None else part.start, stop if part.stop is None else part.stop


def _columns(g: Graph, x: str, shape: Shape, window: dict[str, Any]) -> str:
    """(N, C, *space) to (N, C, kernel entries, windows)."""
    flat = g.node("Pad", g.reshape(x, (*shape[:2], math.prod(shape[2:]))), [0, 0, 0, 0, 0, 1])
    return g.node("Gather", flat, g.constant(window_positions(shape[2:], **window), np.int64), axis=2)


def im2col(g: Graph, step: Step, x: str, **window: Any) -> str:
    return g.reshape(_columns(g, x, step.inputs[0].shape, window), step.output.shape)


def _positions(g: Graph, step: Step) -> str:
    """The output's entries, numbered from 1. What is written to position 0 is dropped."""
    return g.reshape(g.range(1, math.prod(step.output.shape) + 1), step.output.shape)


def _scatter(g: Graph, step: Step, x: str | None, positions: str, update: str, reduction: str = "add") -> str:
    """x, or zeros, with each entry of the update at its position."""
    size, dtype = math.prod(step.output.shape), step.output.dtype
    dtype = np.dtype(np.int64) if dtype.kind == "b" else np.dtype(np.float32) if dtype == "f2" else dtype
    if x is None:
        flat = g.node("Expand", g.constant(0, dtype), [size + 1])
    else:
        flat = g.node("Pad", g.reshape(g.cast(x, dtype), [size]), [1, 0])
    update = g.node("Expand", g.cast(update, dtype), g.node("Shape", positions))
    flat = g.node(
        "ScatterElements", flat, *(g.reshape(y, [-1]) for y in (positions, update)), reduction=reduction
    )
    return g.reshape(g.node("Slice", flat, [1], [FAR]), step.output.shape)


def add_at(g: Graph, step: Step, x: str, update: str, *arrays: str, key: tuple[Any, ...]) -> str:
    return _scatter(g, step, x, getitem(g, step, _positions(g, step), *arrays, key=key), update)


def set_at(g: Graph, step: Step, x: str, update: str, *arrays: str, key: tuple[Any, ...]) -> str:
    return _scatter(g, step, x, getitem(g, step, _positions(g, step), *arrays, key=key), update, "none")


def scatter_add(g: Graph, step: Step, x: str, index: str, *, size: int, axis: int) -> str:
    return _scatter(g, step, None, g.node("Gather", _positions(g, step), _ids(g, index, size), axis=axis), x)


def add_along_axis(g: Graph, step: Step, x: str, indices: str, *, size: int, axis: int) -> str:
    positions = _along_axis(g, _positions(g, step), step.output.shape, indices, step.inputs[0].shape, axis)
    return _scatter(g, step, None, positions, x)


def col2im(g: Graph, step: Step, columns: str, *, shape: Shape, **window: Any) -> str:
    positions = g.reshape(_columns(g, _positions(g, step), shape, window), step.inputs[0].shape)
    return _scatter(g, step, None, positions, columns)

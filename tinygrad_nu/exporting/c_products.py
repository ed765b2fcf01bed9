"""A matrix product or a convolution in plain C: c += a * b, in tiles that use each loaded entry many times.

The `jit` writes its tiles with the vector types of GNU C. Here the compiler is left to vectorise the lanes.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..compiler.c.syntax import Pointers, block, c_type, nested
from ..compiler.loops.expressions import Apply, Entry, entries
from ..compiler.loops.nests import Loop
from ..compiler.loops.views import Axis, Buffer, View, axes_for, row_major

_ROWS, _LANES = 4, 32  # of a tile: 512 bytes of float32, which go on the stack where registers are few


def _views(loop: Loop) -> list[View]:
    """c, a and b. Of the factors, b is the one that moves along c's rows."""
    (store,) = loop.stores
    c, factors = store.target.view, [x.view for x in entries(store.value)]
    lane = c.strides.index(1) if 1 in c.strides else 0
    return [c, *sorted(factors, key=lambda view: (view.strides[lane] != 0, view.buffer.role == "constant"))]


def with_packed_weight(loop: Loop, unshared: set[Buffer]) -> Loop:
    """If b is a constant that nothing else reads, rearrange it in the order in which the tiles read it."""
    c, a, b = _views(loop)
    if b.buffer not in unshared or b.buffer.contents is None or 1 not in c.strides:
        return loop
    order = sorted(range(len(c.shape)), key=lambda n: (c.strides[n] == 1, not c.strides[n], -a.strides[n]))
    c, a, b = (view.take_axes(order) for view in (c, a, b))
    shape = tuple(size if stride else 1 for size, stride in zip(b.shape, b.strides))
    if math.prod(shape) > b.buffer.size:  # windows on a constant
        return loop
    flat = np.ravel(b.buffer.contents)  # type: ignore[arg-type]
    b.buffer.contents = as_strided(flat[b.offset :], shape, [n * flat.itemsize for n in b.strides]).copy()
    b.buffer.shape = tuple(size for size in shape if size > 1)
    (store,), dtype = loop.stores, flat.dtype
    value = Apply(
        "multiply", (Entry(a, dtype), Entry(View(b.buffer, b.shape, row_major(shape)), dtype)), dtype
    )
    return replace(loop, shape=c.shape, stores=(store._replace(target=Entry(c, dtype), value=value),))


def tiles(loop: Loop, pointers: Pointers) -> list[str] | None:
    """`None` if a plain loop does better."""
    views = c, a, b = _views(loop)
    axes = axes_for(loop.shape, views)
    lane = max((x for x in axes if c.strides[x.source] == 1), key=lambda x: x.size, default=None)
    if lane is None or {a.strides[lane.source], b.strides[lane.source]} - {0, 1}:
        return None
    depth = [x for x in axes if not c.strides[x.source]]
    outer = [x for x in axes if x != lane and x not in depth]
    rows = max((x for x in outer if not b.strides[x.source]), key=lambda x: x.size, default=None)
    outer = [x for x in outer if x != rows]
    assign = "=" if loop.stores[0].fresh else "+="

    def tile(height: int, width: int) -> list[str]:
        def at(view: View, row: int) -> str:
            across = [rows._replace(counter="row")] if rows else []
            moved = view._replace(offset=view.offset + (row * view.strides[rows.source] if rows else 0))
            pointer, place = pointers.at(
                moved, [*outer, *across, *depth, lane._replace(counter="column + l")]
            )
            return f"{pointer}[{place}]"

        each, lanes = range(height), f"for (int l = 0; l < {width}; l++)"
        return [
            f"{c_type(c.buffer.dtype)} {', '.join(f'sum{r}[{width}] = {{0}}' for r in each)};",
            *nested(depth, block(lanes, [f"sum{r}[l] += {at(a, r)} * {at(b, r)};" for r in each])),
            *(f"{lanes} {at(c, r)} {assign} sum{r}[l];" for r in each),
        ]

    lines = []
    for columns, width in _pieces(lane._replace(counter="column"), _LANES if rows else 2 * _LANES):
        if rows is None:
            lines += block(columns, tile(1, width))
            continue
        pieces = _pieces(rows._replace(counter="row"), _ROWS)
        lines += block(columns, [line for header, n in pieces for line in block(header, tile(n, width))])
    return nested(outer, lines)


def _pieces(axis: Axis, tile: int) -> list[tuple[str, int]]:
    """The loop over whole tiles and the one for what is left over, each with the size of its tile."""
    i, whole = axis.counter, axis.size - axis.size % tile
    spans = [(0, whole, tile), (whole, axis.size, axis.size - whole)]
    return [(f"for (long {i} = {low}; {i} < {high}; {i} += {n})", n) for low, high, n in spans if low < high]

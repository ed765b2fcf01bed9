"""A pass that decides which loops the threads share. Each thread has a lane: its part of every such loop.

Loops are cut along their first axis, so a lane keeps the same rows of the batch from forward to backward.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from .expressions import Apply, Entry, Formula
from .nests import Call, Loop, Store, Work
from .views import Buffer, View

WORTH_SHARING = 20_000  # cycles: many times what it takes to tell another core and to fetch its results
_NARROW = 2.5  # `Loop.cycles` is for AVX-512. Without it, divide the threshold by this (tuned on AVX2)
_SMALLEST = 256  # entries: the least that a loop may have and still follow its input's lanes


def share(work: list[Work], lanes: int, vector_bytes: int) -> list[Work]:
    worth = WORTH_SHARING / (1 if vector_bytes == 64 else _NARROW)
    shared: list[Work] = []
    pieces: dict[Buffer, int] = {}  # of the buffers that lanes wrote from end to end, each its own stretch
    for item in work:
        for part in [item] if isinstance(item, Call) or lanes == 1 else _share(item, lanes, pieces, worth):
            shared.append(part)
            if isinstance(part, Loop) and part.pieces > 1 and _leads(part.writes[0].view, part.axis):
                pieces[part.writes[0].view.buffer] = part.pieces
    return shared


def _leads(view: View, axis: int) -> bool:
    """Does this axis run through the whole buffer, in order?"""
    return view.strides[axis] * view.shape[axis] == view.buffer.size


def _inherited(loop: Loop, axis: int, pieces: dict[Buffer, int]) -> int:
    """The number of pieces with which each lane would read what it wrote itself, or 0."""
    counts = (pieces.get(x.view.buffer, 0) for x in loop.reads if _leads(x.view, axis))
    return next((count for count in counts if count and loop.shape[axis] % count == 0), 0)


def _share(loop: Loop, lanes: int, pieces: dict[Buffer, int], worth: float) -> list[Loop]:
    axes = [axis for axis, size in enumerate(loop.shape) if size > 1]
    if not axes:
        return [loop]
    axis = _product_axis(loop, axes[0], lanes, pieces) if loop.is_product else axes[0]
    inherited = _inherited(loop, axis, pieces)
    large = inherited and max(x.view.buffer.size for x in loop.reads) >= _SMALLEST
    if not large and loop.cycles < worth:
        return [loop]
    (store,) = loop.stores
    view = store.target.view
    cut = replace(loop, axis=axis, pieces=inherited or loop.shape[axis])
    if store.fresh and not view.strides[axis]:
        return _with_partial_results(cut, min(lanes, cut.pieces))
    low, high = store.target._replace(view=view.cut(axis, 0, 1)).span()
    return [cut if store.fresh or abs(view.strides[axis]) >= high - low else loop]  # lanes must not collide


def _product_axis(loop: Loop, first: int, lanes: int, pieces: dict[Buffer, int]) -> int:
    batch, (rows, columns, inner) = len(loop.shape) - 3, loop.shape[-3:]
    if first < batch:
        return first
    # A weight's gradient sums over the batch. Adding the lanes' sums can move less than fetching their rows.
    if _inherited(loop, batch + 2, pieces) and rows * columns * (lanes - 1) <= 2 * inner * (rows + columns):
        return batch + 2
    return batch + 1 if rows < 6 * lanes and columns > rows else first


def _with_partial_results(loop: Loop, lanes: int) -> list[Loop]:
    """The shared axis is summed over, so each lane gets a total of its own, and a second loop joins them."""
    (store,) = loop.stores
    final, dtype, combine = store.target.view.buffer, store.target.dtype, store.combine or ""
    room = -(-final.size // 16) * 16  # no two lanes write to one cache line
    partial = Buffer((lanes, room), final.dtype)
    target = Entry(store.target.view._replace(buffer=partial), dtype)
    totals: list[Formula] = [
        Entry(final.whole()._replace(buffer=partial, offset=lane * room), dtype) for lane in range(lanes)
    ]
    joined = reduce(lambda a, b: Apply(combine, (a, b), dtype), totals)
    join = Loop(
        final.shape, (Store(Entry(final.whole(), dtype), joined),), f"the lanes' totals of {loop.label}"
    )
    if final.size >= 8 * _SMALLEST:
        axis = next(axis for axis, size in enumerate(final.shape) if size > 1)
        join = replace(join, axis=axis, pieces=final.shape[axis])
    return [replace(loop, stores=(store._replace(target=target, per_lane=room),)), join]


def lane_parts(loop: Loop, lanes: int) -> list[Loop]:
    """What each lane does of this loop, from lane 0 on."""
    lanes = min(lanes, loop.pieces)
    if lanes == 1:
        return [loop]
    ends = [loop.pieces * lane // lanes * (loop.shape[loop.axis] // loop.pieces) for lane in range(lanes + 1)]

    def part(lane: int) -> Loop:
        cut = loop.viewed(lambda view: view.cut(loop.axis, ends[lane], ends[lane + 1]))
        return replace(cut, stores=tuple(_shifted(store, lane * store.per_lane) for store in cut.stores))

    return [part(lane) for lane in range(lanes)]


def _shifted(store: Store, distance: int) -> Store:
    view = store.target.view
    return store._replace(target=store.target._replace(view=view._replace(offset=view.offset + distance)))

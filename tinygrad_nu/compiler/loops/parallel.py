"""A pass that decides which loops to parallelize. Each thread runs one chunk of every such loop.

Loops are split along their first axis, so a thread keeps the same rows of the batch from forward to backward.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from .convolution import Convolution
from .expressions import Apply, Entry, Expression
from .nests import Loop, Store, Work
from .views import Buffer, View

WORTH_PARALLELIZING = 20_000  # cycles: many times what it takes to tell another core and to fetch its results
_NARROW = 2.5  # `Loop.cycles` is for AVX-512. Without it, divide the threshold by this (tuned on AVX2)
_SMALLEST = 256  # entries: the least that a loop may have and still be split as its input was
_WIDE = 32  # entries: interleaved chunks of a narrower axis would share cache lines


def parallelize(work: list[Work], threads: int, vector_bytes: int, steps: int = 1) -> list[Work]:
    if threads == 1:
        return work
    worth = WORTH_PARALLELIZING / (1 if vector_bytes == 64 else _NARROW)
    if steps > 1 and steps * sum(item.cycles for item in work if isinstance(item, Loop)) > worth:
        worth = 0  # the body of a scan, where a thread may keep its rows for all the steps
    result: list[Work] = []
    pieces: dict[Buffer, int] = {}  # of the buffers that threads wrote from end to end, each its own segment
    for item in work:
        for part in _parallelize(item, threads, pieces, worth) if isinstance(item, Loop) else [item]:
            result.append(part)
            if isinstance(part, Loop) and part.pieces > 1 and _leads(part.writes[0].view, part.axis):
                pieces[part.writes[0].view.buffer] = part.pieces
    return result


def _leads(view: View, axis: int) -> bool:
    """Does this axis run through the whole buffer, in order?"""
    return view.strides[axis] * view.shape[axis] == view.buffer.size


def _inherited(loop: Loop, axis: int, pieces: dict[Buffer, int]) -> int:
    """The number of pieces with which each thread would read what it wrote itself, or 0."""
    counts = (pieces.get(x.view.buffer, 0) for x in loop.reads if _leads(x.view, axis))
    return next((count for count in counts if count and loop.shape[axis] % count == 0), 0)


def _parallelize(loop: Loop, threads: int, pieces: dict[Buffer, int], worth: float) -> list[Loop]:
    axes = [axis for axis, size in enumerate(loop.shape) if size > 1]
    if not axes:
        return [loop]
    if isinstance(loop, Convolution):
        axis = _convolution_axis(loop, axes, threads)
    else:
        axis = _product_axis(loop, axes[0], threads, pieces) if loop.is_product and worth else axes[0]
    inherited = _inherited(loop, axis, pieces)
    large = inherited and max(x.view.buffer.size for x in loop.reads) >= _SMALLEST
    (store,) = loop.stores
    view = store.target.view
    cycles = loop.cycles if loop.reads else view.buffer.size // 4  # padding is split as what it surrounds is
    if not large and cycles < worth:
        return [loop]
    cut = replace(loop, axis=axis, pieces=inherited or loop.shape[axis])
    if store.fresh and not view.strides[axis]:
        return _with_partial_results(cut, min(threads, cut.pieces))
    return [cut if store.fresh or _is_apart(store.target, axis) else loop]


def _product_axis(loop: Loop, first: int, threads: int, pieces: dict[Buffer, int]) -> int:
    batch, (rows, columns, inner) = len(loop.shape) - 3, loop.shape[-3:]
    if first < batch:
        return first
    has_rows_to_share = loop.is_matrix_vector and max(rows, columns) >= threads
    if has_rows_to_share and all(x.view.strides[-1] == 1 for x in loop.reads):
        return first  # memory supplies whole rows of the matrix much sooner than parts of them
    # A weight's gradient sums over the batch. Adding partial sums can move less than fetching the rows.
    fetched = 2 * inner * (rows + columns) if _inherited(loop, batch + 2, pieces) else inner * columns / 8
    if rows * columns * (threads - 1) <= fetched:
        return batch + 2
    return batch + 1 if rows < 6 * threads and columns > rows else first


def _convolution_axis(loop: Loop, axes: list[int], threads: int) -> int:
    """The batch, if it has a sample for each thread. Otherwise the result's outermost axis that will do."""
    (store,) = loop.stores
    view, images = store.target.view, max(x.view.buffer.size for x in loop.reads)
    if not view.strides[axes[0]] and loop.shape[axes[0]] >= threads and view.buffer.size * threads <= images:
        return axes[0]  # the partial sums of a weight's gradient are small
    apart = [axis for axis in axes if view.strides[axis] and (store.fresh or _is_apart(store.target, axis))]
    return max(apart or axes, key=lambda axis: (loop.shape[axis] >= threads, view.strides[axis]))


def _is_apart(target: Entry, axis: int) -> bool:
    """Would chunks along this axis write to different entries? They may lie end to end, or be interleaved."""
    view, rest = target.view, target._replace(view=target.view.cut(axis, 0, 1))
    low, high = rest.span()
    period = abs(view.strides[axis]) * view.shape[axis]
    interleaved = target.index is None and period >= _WIDE and not any(s % period for s in rest.view.strides)
    return interleaved or abs(view.strides[axis]) >= high - low


def _with_partial_results(loop: Loop, threads: int) -> list[Loop]:
    """The split axis is reduced, so each chunk gets a partial result, and a second loop combines them."""
    (store,) = loop.stores
    final, dtype, combine = store.target.view.buffer, store.target.dtype, store.combine or ""
    room = -(-final.size // 16) * 16  # no two threads write to one cache line
    partial = Buffer((threads, room), final.dtype)
    target = Entry(store.target.view._replace(buffer=partial), dtype)
    partials: list[Expression] = [
        Entry(final.whole()._replace(buffer=partial, offset=n * room), dtype) for n in range(threads)
    ]
    joined = reduce(lambda a, b: Apply(combine, (a, b), dtype), partials)
    join = Loop(
        final.shape, (Store(Entry(final.whole(), dtype), joined),), f"the partial results of {loop.label}"
    )
    if final.size >= 8 * _SMALLEST:
        axis = next(axis for axis, size in enumerate(final.shape) if size > 1)
        join = replace(join, axis=axis, pieces=final.shape[axis])
    return [replace(loop, stores=(store._replace(target=target, per_chunk=room),)), join]


def chunks_of(loop: Loop, threads: int) -> list[Loop]:
    """Each thread's chunk of this loop, in order."""
    threads = min(threads, loop.pieces)
    if threads == 1:
        return [loop]
    ends = [loop.pieces * n // threads * (loop.shape[loop.axis] // loop.pieces) for n in range(threads + 1)]

    def chunk(n: int) -> Loop:
        cut = loop.viewed(lambda view: view.cut(loop.axis, ends[n], ends[n + 1]))
        return replace(cut, stores=tuple(_shifted(store, n * store.per_chunk) for store in cut.stores))

    return [chunk(n) for n in range(threads)]


def _shifted(store: Store, distance: int) -> Store:
    view = store.target.view
    return store._replace(target=store.target._replace(view=view._replace(offset=view.offset + distance)))

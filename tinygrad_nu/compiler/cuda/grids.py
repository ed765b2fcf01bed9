"""How a loop is dealt out to threads, and the passes that give every loop a form that can be."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

from ..loops.expressions import Entry, entries
from ..loops.nests import Loop, Store, Work
from ..loops.views import Axis, Buffer, View, axes_for

THREADS = 256  # in a block
WARP = 32  # threads, whose neighbouring addresses are fetched as one
SERIAL = 8  # terms: a thread adds up this many before it is worth a helper
LONG = 64  # terms: a reduction that leaves each thread more is split over several blocks,
MANY_BLOCKS = 1024  # unless this many blocks already fill the GPU


class Grid(NamedTuple):
    """A thread for each index of the `kept` axes, or `lanes` threads that share out the `reduced` ones."""

    kept: list[Axis]
    reduced: list[Axis]
    lanes: int
    lanes_adjoin: bool  # neighbouring threads are lanes of one output, and not of neighbouring outputs

    @property
    def outputs(self) -> int:
        return math.prod(axis.size for axis in self.kept)

    @property
    def terms(self) -> int:
        return math.prod(axis.size for axis in self.reduced)

    @property
    def width(self) -> int:
        """Outputs in a block."""
        return THREADS // self.lanes

    @property
    def blocks(self) -> int:
        return -(-self.outputs // self.width)


def is_reduction(store: Store) -> bool:
    return store.fresh and store.combine is not None


def _reduced_axes(store: Store) -> frozenset[int]:
    _, shape, strides, _ = store.target.view
    return frozenset(n for n, size in enumerate(shape) if size > 1 and not strides[n])


def grid_of(loop: Loop) -> Grid:
    """Neighbouring threads take neighbouring entries: of the result, or of what a reduction reads."""
    views = [x.view for store in loop.stores for x in entries(store.target) + entries(store.value)]
    reduced = next((_reduced_axes(store) for store in loop.stores if is_reduction(store)), frozenset[int]())
    lead = max(views, key=_distinct_entries) if reduced else views[0]
    axes = sorted(axes_for(loop.shape, views), key=lambda axis: -(abs(lead.strides[axis.source]) or math.inf))
    grid = Grid(
        [axis for axis in axes if axis.source not in reduced],
        [axis for axis in axes if axis.source in reduced],
        lanes=1,
        lanes_adjoin=bool(axes) and axes[-1].source in reduced,
    )
    if grid.terms <= SERIAL:
        return grid
    lanes = _power_of_two(-(-grid.terms // SERIAL))
    if grid.lanes_adjoin:
        return grid._replace(lanes=min(max(lanes, min(_power_of_two(grid.terms), WARP)), THREADS))
    return grid._replace(lanes=min(lanes, THREADS // min(_power_of_two(grid.outputs), WARP)))


def _distinct_entries(view: View) -> int:
    return math.prod(size for size, stride in zip(view.shape, view.strides) if stride)


def _power_of_two(at_least: int) -> int:
    return 1 << (at_least - 1).bit_length()


def separate_reductions(work: list[Work]) -> list[Work]:
    """Cut a merged loop wherever it starts to reduce other axes, since a grid suits only one set."""
    result: list[Work] = []
    for item in work:
        if not isinstance(item, Loop):
            result.append(item)
            continue
        starts, current = [0], None
        for n, store in enumerate(item.stores):
            if is_reduction(store):
                starts += [n] * (current not in (None, _reduced_axes(store)))
                current = _reduced_axes(store)
        for start, end in itertools.pairwise([*starts, len(item.stores)]):
            result.append(replace(item, stores=item.stores[start:end]))
    return result


def split_long_reductions(work: list[Work]) -> list[Work]:
    """Blocks cannot wait for one another, so each of `pieces` gets a partial result, for a second loop."""
    result: list[Work] = []
    for item in work:
        result += _split(item) if isinstance(item, Loop) and not item.is_product else [item]
    return result


def _split(loop: Loop) -> list[Loop]:
    grid = grid_of(loop)
    pieces = min(-(-grid.terms // (grid.lanes * LONG)), -(-MANY_BLOCKS // grid.blocks))
    if pieces == 1:
        return [loop]
    stores, joins = [], []
    for store in loop.stores:
        if is_reduction(store):
            final, dtype = store.target.view.buffer, store.target.dtype
            shape = pieces, final.size
            partial = Buffer(shape, final.dtype)
            target = Entry(View(final, shape, (0, int(final.size > 1))), dtype)
            join = Store(target, Entry(partial.whole(), dtype), store.combine)
            joins.append(Loop(shape, (join,), f"the partial results of {loop.label}"))
            target = Entry(store.target.view._replace(buffer=partial), dtype)
            store = store._replace(target=target, per_chunk=final.size)
        stores.append(store)
    return [replace(loop, stores=tuple(stores), pieces=pieces), *joins]

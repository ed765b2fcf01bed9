"""A pass that runs attention one block of rows at a time, so that its scores never leave the cache.

A block's scores lie in scratch memory with the rows side by side. A vector then holds one key's scores for
several rows, and a sum over the keys adds whole vectors. Loops take the keys a tile at a time.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ...support.dtypes import Array, Shape
from .expressions import Apply, Entry, Expression, identity, number
from .fusion import merge_loops, remove_dead_stores
from .hidden_tiles import Range, numbers, survey
from .nests import Blocks, Loop, Stage, Store, Variant, Window, Work, buffers
from .regions import FEATURE, KEY, ROW, Member, Region, find_region, grouped
from .views import BOOL, INT32, POSITIONS, Buffer, DType, View, row_major

ROWS, KEYS = 64, 64  # in a tile. Two tiles of float32 fit in the first-level cache


def block_attention(work: list[Work], threads: int) -> list[Work]:
    original, replaced = work, set[Work]()
    for seed in original:
        if seed not in replaced and (region := find_region(seed, work)):
            replaced |= region.replaced
            readable = cache(_readable)
            work = [
                part
                for item in grouped(work, region)
                for part in (
                    _Blocker(item, region, threads, readable).work() if isinstance(item, list) else [item]
                )
            ]
    return work if work is original else remove_dead_stores(work)


def _stage_numbers(members: list[Member], region: Region) -> dict[Member, int]:
    """Odd for a loop over tiles. What reads a row's statistic waits until all its tiles have been seen."""
    stages: dict[Member, int] = {}
    ready: dict[Buffer, int] = {}
    for member in members:
        earliest = max((ready.get(buffer, 0) for buffer in buffers(member.loop.reads)), default=0)
        is_tiled, is_score = member.loop.shape[KEY] > 1, member.target.buffer in region.producers
        stages[member] = earliest + is_tiled
        ready[member.target.buffer] = earliest + 2 * (is_tiled and not is_score)
    # Scores are made as late as can be, and so are the results that could not be computed a second time.
    last = max(stage for stage in stages.values() if stage % 2)
    for member in reversed(members):
        uses = [stages[other] for other in members if member.target.buffer in buffers(other.loop.reads)]
        if stages[member] % 2 and (not uses or member.target.buffer in region.producers):
            stages[member] = min(uses, default=last)
    return stages


class _Blocker:
    """Turns one group of a region's loops into `Blocks`, and the loops that must come before and after."""

    def __init__(
        self, members: list[Member], region: Region, threads: int, readable: Callable[[Entry], Expression]
    ) -> None:
        self.members, self.region, self.threads, self.readable = members, region, threads, readable
        self.batch, (self.rows, self.keys) = region.sizes[:-2], region.sizes[-2:]
        self.grid = -(-self.rows // ROWS), -(-self.keys // KEYS)
        matrices = math.prod(self.batch)  # if they are too few to share out evenly, threads share a matrix
        self.parts = threads // math.gcd(threads, matrices) if matrices < 4 * threads else 1
        self.stage_of = _stage_numbers(members, region)
        self.last = max(stage for stage in self.stage_of.values() if stage % 2)
        early = {member for member, stage in self.stage_of.items() if stage < self.last}
        self.tiles = survey(members, region.producers, early, (ROWS, KEYS))
        self.setup: list[Member] = []
        self.stages: list[list[Member]] = [[] for _ in range(self.last + 2)]
        self.before: list[Work] = []
        self.after: list[Work] = []
        self.private: dict[Buffer, Shape] = {}  # each chunk has a row; with which of (block, tile) it moves
        self.scores: dict[Buffer, View] = {}
        self.packed: dict[tuple[Entry, bool], Entry] = {}
        self.small: dict[Window, Buffer] = {}

    def work(self) -> list[Work]:
        for member in self.members:
            self._place(member)
        doubt = self._private(1, INT32)
        for x, limits in self.tiles.assumed.items():
            stage = self.stages[self.last - 1] if x.view.strides[ROW] else self.setup
            stage.append(_check(self.packed.get((x, False), x), limits, doubt))

        loops = [member.loop for stage in (self.setup, *self.stages) for member in stage]
        reads = [x for loop in loops for x in loop.reads if x.view.buffer not in self.private]
        writes = [x for loop in loops for x in loop.writes if x.view.buffer not in self.private]
        blocks = Blocks(
            self.batch,
            self._stage(self.setup),
            [self._stage(stage) for stage in self.stages],
            ~self.tiles.hidden,
            self.tiles.unmasked,
            self._small(View(doubt, (1,) * (len(self.batch) + 3), (0,) * (len(self.batch) + 3))),
            {small: window for window, small in self.small.items()},
            list(dict.fromkeys(reads)),
            list(dict.fromkeys(writes + [Entry(buffer.whole(), buffer.dtype) for buffer in self.private])),
            f"in blocks of {ROWS} rows: {self.members[-1].loop.label}",  # the first may only recompute
            self.parts,
            range(math.prod(self.batch) * self.parts),
        )
        return [*self.before, blocks, *self.after]

    def _private(self, size: int, dtype: DType, moves: Shape = (0, 0)) -> Buffer:
        buffer = Buffer((self.threads, -(-size // 16) * 16), dtype)  # no two threads write to one cache line
        self.private[buffer] = moves
        return buffer

    def _place(self, member: Member) -> None:
        """Put a member in its stage, with its scores in scratch memory."""
        loop, stage = member.loop, self.stage_of[member]
        (store,) = loop.stores
        buffer = member.target.buffer
        if buffer in self.region.producers:  # what no later stage reads needs only one tile
            lasts = any(self.stage_of[m] > stage for m in self.members if buffer in buffers(m.loop.reads))
            scratch = self._private(ROWS * (self.keys if lasts else KEYS), buffer.dtype, (0, lasts))
            self.scores[buffer] = View(scratch, loop.shape, (*[0] * len(self.batch), 1, ROWS, 0))

        def moved(x: Expression) -> Expression:
            if not isinstance(x, Entry):
                return x if self.region.magnifies_small_scores else _as_weight(x)
            if x.view.buffer in self.scores:
                return x._replace(view=self.scores[x.view.buffer]._replace(shape=x.view.shape))
            has_rows, has_keys, has_features = map(bool, x.view.strides[ROW:])
            if loop.is_product and has_features and has_rows != has_keys:
                return self._packed(x, rows_last=has_rows and buffer in self.scores)
            return x if loop.is_product else self.readable(x)

        target = store.target
        if buffer in self.scores:
            target = target._replace(view=self.scores[buffer])
        elif store.combine:
            target = self._started(member, stage)
        self.stages[stage].append(_rewritten(member, moved, target))

    def _packed(self, x: Entry, rows_last: bool) -> Entry:
        """A contiguous copy of a factor: of all its keys, or of the block's rows, perhaps side by side."""
        if (x, rows_last) not in self.packed:
            source, features = self._packed(x, False) if rows_last else x, x.view.shape[FEATURE]
            if x.view.strides[KEY]:
                stage, buffer = self.setup, self._private(self.keys * features, x.dtype, (0, 1))
                strides = 0, features, 1
            else:
                stage, buffer = self.stages[0], self._private(ROWS * features, x.dtype)
                strides = (1, 0, ROWS) if rows_last else (features, 0, 1)
            copy = Entry(View(buffer, x.view.shape, (*[0] * len(self.batch), *strides)), x.dtype)
            self.packed[x, rows_last] = copy
            stage.append(_once(Store(copy, source), "a copy of a factor"))
        return self.packed[x, rows_last]

    def _started(self, member: Member, stage: int) -> Entry:
        """Give a reduction its first value, since every tile adds to it. Returns where the tiles do so."""
        target, _, combine, *_ = member.loop.stores[0]
        start, label = identity(combine or "", target.dtype), f"the start of {member.loop.label}"
        final = buffer = target.view.buffer
        if not (member.is_shared_by_blocks or target.view.strides[KEY]):
            self.stages[stage - 1].append(_once(Store(target, start), label))
            return target
        is_shared = self.parts > 1 or any(n > 1 and not s for n, s in zip(self.batch, target.view.strides))
        if not (is_shared or target.view.strides[ROW]):
            self.setup.append(_once(Store(target, start), label))
            return target
        if is_shared and self.threads > 1:  # each chunk gets a partial result
            buffer = self._private(final.size, final.dtype, (1, 1))
            shape = final.size, self.threads
            partials = Entry(View(buffer, shape, (int(final.size > 1), buffer.shape[1])), target.dtype)
            joined = Entry(View(final, shape, (int(final.size > 1), 0)), target.dtype)
            self.after.append(
                Loop(shape, (Store(joined, partials, combine),), f"the partial results of {label}")
            )
        self.before.append(Loop(buffer.shape, (Store(Entry(buffer.whole(), target.dtype), start),), label))
        return target._replace(view=target.view._replace(buffer=buffer))

    def _small(self, view: View) -> Buffer:
        """The buffer that stands for the part of a view that one tile sees."""
        by_block, by_tile = self.private.get(view.buffer, (1, 1))
        strides = (
            *view.strides[:ROW],
            view.strides[ROW] * ROWS * by_block,
            view.strides[KEY] * KEYS * by_tile,
        )
        starts = View(view.buffer, (*self.batch, *self.grid), strides, view.offset)
        window = Window(starts, view.buffer.shape[1] if view.buffer in self.private else 0)
        return self.small.setdefault(window, Buffer((ROWS, KEYS), view.buffer.dtype))

    def _stage(self, members: list[Member]) -> Stage:
        """The loops for the tiles at the edges, for those that need no mask, and for all others."""
        rows, keys = (
            size % step * any(member.loop.shape[axis] > 1 for member in members)
            for axis, size, step in ((ROW, self.rows, ROWS), (KEY, self.keys, KEYS))
        )
        stage = {
            Variant(bool(r), bool(k)): self._tile(members, r or ROWS, k or KEYS)
            for r in dict.fromkeys((rows, 0))
            for k in dict.fromkeys((keys, 0))
        }
        true = {self.readable(mask): number(True, BOOL) for mask in self.tiles.masks}
        if self.tiles.unmasked.any() and any(
            x in true for m in members if m.loop.shape[KEY] > 1 for x in m.loop.reads
        ):
            unmasked = [_rewritten(member, lambda x: true.get(x, x)) for member in members]
            stage |= {
                Variant(unmasked=True): self._tile(unmasked, ROWS, KEYS),
                Variant(): stage.pop(Variant()),
            }
        return stage

    def _tile(self, members: list[Member], rows: int, keys: int) -> list[Loop]:
        def cut(view: View, order: Shape) -> View:
            small, last = self._small(view), len(view.shape)
            for axis, size in ((ROW, rows), (KEY, keys)):
                view = view.cut(last + axis, 0, min(size, view.shape[axis]))
            return view.take_axes(order)._replace(buffer=small, offset=0)

        merged = merge_loops([m.loop.viewed(lambda view, m=m: cut(view, m.order)) for m in members])  # type: ignore[misc]
        loops = [loop for loop in merged if isinstance(loop, Loop)]
        scores = {self._small(view): self.private[view.buffer][1] for view in self.scores.values()}
        read = {buffer for loop in loops for buffer in buffers(loop.reads)}

        def finished(store: Store) -> Store:
            buffer = store.target.view.buffer
            if buffer in scores:
                return store._replace(kept=bool(scores[buffer]) or buffer in read)
            return store._replace(fresh=not store.combine)

        return [replace(loop, stores=tuple(map(finished, loop.stores))) for loop in loops]


def _once(store: Store, label: str, like: View | None = None) -> Member:
    """A loop that leaves out the rows or keys along which its target, or `like`, only repeats."""
    view = like or store.target.view
    shape = (
        *view.shape[:ROW],
        *(n if stride else 1 for n, stride in zip(view.shape[ROW:], view.strides[ROW:])),
    )
    return Member(
        Loop(view.shape, (store,), label, alone=True).viewed(lambda view: view._replace(shape=shape))
    )


def _check(x: Entry, limits: Range, doubt: Buffer) -> Member:
    """Raise `doubt` unless all of x is within the limits, which NaN is not."""
    above = Apply("greater_equal", (x, number(limits.low, x.dtype)), BOOL)
    below = Apply("less_equal", (x, number(limits.high, x.dtype)), BOOL)
    outside = Apply("logical_not", (Apply("logical_and", (above, below), BOOL),), BOOL)
    flag = Entry(View(doubt, x.view.shape, (0,) * len(x.view.shape)), INT32)
    return _once(Store(flag, outside, "maximum", fresh=False), "may hidden tiles be skipped?", x.view)


def _rewritten(
    member: Member, change: Callable[[Expression], Expression], target: Entry | None = None
) -> Member:
    """The member with each part of its expression changed, from the inside out."""

    def changed(x: Expression) -> Expression:
        return change(x._replace(operands=tuple(map(changed, x.operands))) if isinstance(x, Apply) else x)

    (store,) = member.loop.stores
    store = store._replace(target=target or store.target, value=changed(store.value))
    return member._replace(loop=replace(member.loop, stores=(store,)))


def _as_weight(x: Expression) -> Expression:
    """exp(score - a number for the row) is a softmax's weight, for which there is a quicker function."""
    if isinstance(x, Apply) and x.function == "exp" and x.dtype == np.float32:
        (shifted,) = x.operands
        if isinstance(shifted, Apply) and shifted.function == "subtract":
            shift = shifted.operands[1]
            if isinstance(shift, Entry) and shift.view.strides[ROW] and not shift.view.strides[KEY]:
                return x._replace(function="exp_weight")
    return x


def _readable(x: Entry) -> Expression:
    """A constant in a form that a tile reads quickly, with the rows side by side."""
    view = x.view
    if view.buffer is POSITIONS:  # the position of the row's first entry, plus the key's
        steps = [np.arange(size if stride else 1) * stride for size, stride in zip(view.shape, view.strides)]
        *others, keys, features = np.ix_(*steps)
        halves = sum(others, features + view.offset), keys
        return Apply("add", tuple(_constant(half.astype(x.dtype), x) for half in halves), x.dtype)
    if view.buffer.contents is None or not (view.strides[ROW] and view.strides[KEY]):
        return x
    array = numbers(view)
    if np.array_equal(array[..., 1:, 1:, :], array[..., :-1, :-1, :]):
        # Like a causal mask, it depends only on row - key. So one line of it holds all the numbers.
        line = _constant(
            np.concatenate([array[..., :1, :0:-1, :].swapaxes(ROW, KEY), array[..., :1, :]], ROW), x
        )
        strides = (*line.view.strides[:ROW], 1, -1, 0)
        return x._replace(view=View(line.view.buffer, view.shape, strides, view.shape[KEY] - 1))
    turned = _constant(array.swapaxes(ROW, KEY), x).view
    return x._replace(view=turned._replace(strides=(*turned.strides[:ROW], 1, view.shape[ROW], 0)))


def _constant(array: Array, like: Entry) -> Entry:
    buffer = Buffer(array.shape, array.dtype, "constant", np.ascontiguousarray(array))
    return Entry(View(buffer, like.view.shape, row_major(array.shape)), like.dtype)


def chunks_of_blocks(blocks: Blocks, threads: int) -> list[Blocks]:
    """Each thread's share of the jobs, with the memory that it touches."""
    private = {window.starts.buffer for window in blocks.windows.values() if window.per_chunk}
    count = len(blocks.jobs)
    threads, each = min(threads, count), count // blocks.batch[0]

    def chunk(n: int) -> Blocks:
        jobs = range(count * n // threads, count * (n + 1) // threads)

        def cut(x: Entry) -> Entry:
            ends = (n, n + 1) if x.view.buffer in private else (jobs[0] // each, jobs[-1] // each + 1)
            return x._replace(view=x.view.cut(0, *ends))

        reads, writes = list(map(cut, blocks.reads)), list(map(cut, blocks.writes))
        return replace(blocks, reads=reads, writes=writes, jobs=jobs, chunk=n)

    return [chunk(n) for n in range(threads)]

"""Finds attention among the loops: large matrices of scores that can be computed a few rows at a time.

The loops over such scores are a *region*. Each is rewritten to have the axes (*batch, rows, keys, features),
so that from here on a transpose or a broadcast in the user's code makes no difference.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ...support.dtypes import Shape
from .expressions import Apply, Entry, entries, parts
from .nests import Call, Loop, Work, buffers
from .views import Buffer, View

ROW, KEY, FEATURE = -3, -2, -1  # the last three axes of a region's loops
FEWEST_ROWS, FEWEST_KEYS, FEWEST_SCORES = 64, 128, 1 << 14  # a smaller matrix has too few tiles to gain
_MOST_FEATURES = 256  # a deeper product costs more to compute again than to store


class Member(NamedTuple):
    """A loop with a region's axes."""

    loop: Loop
    order: Shape = (KEY, ROW, FEATURE)  # in which a tile has them. A product's is (rows, columns, inner)

    @property
    def target(self) -> View:
        return self.loop.stores[0].target.view

    @property
    def is_shared_by_blocks(self) -> bool:
        """Do several blocks of rows add to one entry of the target, as they do to a key's gradient?"""
        return any(
            size > 1 and not stride for size, stride in zip(self.loop.shape, self.target.strides[:KEY])
        )


@dataclass
class Region:
    sizes: Shape  # (*batch, rows, keys)
    producers: dict[Buffer, Member] = field(default_factory=dict)  # of the scores, which will not be stored
    consumers: dict[Work, Member] = field(default_factory=dict)  # loops that make something else of scores
    replaced: set[Work] = field(default_factory=set)  # loops whose results only the region reads

    @cached_property
    def magnifies_small_scores(self) -> bool:
        """Does it take their logarithm or root, or divide by them, so that a tiny one differs from 0?"""
        members = [*self.producers.values(), *self.consumers.values()]
        nested = (x for member in members for x in parts(member.loop.stores[0].value) if isinstance(x, Apply))
        operands = (
            x.operands[x.function == "divide"]
            for x in nested
            if x.function in ("log", "log2", "log10", "sqrt", "power", "divide")
        )
        return any(entry.view.buffer in self.producers for x in operands for entry in entries(x))

    def needed(self, member: Member) -> list[Member]:
        """The producers that a member depends on, each after its own, and then the member."""
        found: dict[Member, None] = {}

        def visit(member: Member) -> None:
            for buffer in buffers(member.loop.reads):
                if buffer in self.producers and self.producers[buffer] not in found:
                    visit(self.producers[buffer])
            found[member] = None

        visit(member)
        return list(found)

    def aligned(self, loop: Work, view: View, strides: Shape) -> Member | None:
        """The loop with the region's axes, if its `view` has axes of the region's sizes and these strides."""
        if type(loop) is not Loop or view.offset:
            return None
        (store,) = loop.stores
        if not store.fresh or any(x.index is not None for x in entries(store.target) + entries(store.value)):
            return None
        split = self._split(view, strides, whole=2 * loop.is_product)
        loop, view = loop.viewed(lambda view: view.reshaped(split) or view), view.reshaped(split) or view
        own = list(zip(view.shape, view.strides))
        if any(stride and (size, stride) not in own for size, stride in zip(self.sizes, strides)):
            return None
        axes = [own.index((size, stride)) if stride else None for size, stride in zip(self.sizes, strides)]
        matrix = range(len(own))[-3:] if loop.is_product else ()
        axes.append(next((axis for axis in matrix if axis not in axes), None))
        if any(size > 1 and axis not in axes for axis, size in enumerate(loop.shape)):
            return None
        if loop.is_product and set(axes[ROW:]) != set(matrix):
            return None
        shape = (*self.sizes[:-2], *view.take_axes(axes).shape[ROW:])
        member = Member(loop.viewed(lambda view: view.take_axes(axes).broadcast(shape)))
        return member._replace(order=tuple(axes.index(a) - len(axes) for a in matrix) or member.order)

    def _split(self, view: View, strides: Shape, whole: int) -> Shape:
        """The view's shape, with axes that a reshape has joined apart again. The last `whole` stay."""
        shape: list[int] = []
        for size, stride in list(zip(view.shape, view.strides))[: len(view.shape) - whole]:
            inside = [
                n for s, n in sorted(zip(strides, self.sizes), reverse=True) if stride <= s < stride * size
            ]
            shape += inside if inside and math.prod(inside) == size else [size]
        return (*shape, *view.shape[len(view.shape) - whole :])


def find_region(seed: Work, work: list[Work]) -> Region | None:
    """The region around a product of queries and keys. With a weight as a factor, it is a dense layer."""
    if not (isinstance(seed, Loop) and seed.is_product and math.prod(seed.shape[-3:-1]) >= FEWEST_SCORES):
        return None
    if any(buffer.role == "state" for buffer in buffers(seed.reads)):
        return None
    *batch, height, width, features = seed.shape
    # A reshape may divide the batch more finely than this product does, as into sequences and heads.
    others = [item.shape[: -2 - item.is_product] for item in work if isinstance(item, Loop)]
    batches = [
        [n for n in shape if n > 1] or [1]
        for shape in (batch, *others)
        if math.prod(shape) == math.prod(batch)
    ]
    for sizes, order in itertools.product(dict.fromkeys(map(tuple, batches)), ((-2, -1), (-1, -2))):
        rows, keys = ((height, width)[axis] for axis in order)
        scores = seed.writes[0].view.cut(len(batch) + 2, 0, 1).reshaped((*sizes, height, width))
        if scores and rows >= FEWEST_ROWS and keys >= max(FEWEST_KEYS, 2 * features):
            region = _grown(scores.take_axes([*range(len(sizes)), *order]), work)
            if region and _is_attention(region):
                return region
    return None


def _is_attention(region: Region) -> bool:
    """Are the rows exponentiated, normalised, and then multiplied by something?"""
    by_rows = [
        m.loop for m in region.consumers.values() if not m.is_shared_by_blocks and not m.target.strides[KEY]
    ]
    values = [m.loop.stores[0].value for m in (*region.producers.values(), *region.consumers.values())]
    has_exp = any(isinstance(x, Apply) and x.function == "exp" for value in values for x in parts(value))
    return has_exp and {loop.is_product for loop in by_rows} == {False, True}


def _grown(scores: View, work: list[Work]) -> Region | None:
    """Follow scores to their writers and readers. `None` if some reader needs more than a row at a time."""
    writers: dict[Buffer, list[Work]] = defaultdict(list)
    readers: dict[Buffer, list[tuple[Work, View]]] = defaultdict(list)
    for item in work:
        for x in item.writes:
            writers[x.view.buffer].append(item)
        for x in item.reads:
            readers[x.view.buffer].append((item, x.view))
    region = Region(scores.shape)

    def produce(buffer: Buffer, strides: Shape) -> bool:
        """Take in the loop that writes a buffer, if that holds scores and can be run again."""
        if buffer in region.producers:
            return True
        if buffer.role != "temporary" or len(writers[buffer]) != 1 or not all(strides[-2:]):
            return False
        (writer,) = writers[buffer]
        member = region.aligned(writer, writer.writes[0].view, strides)
        if member is None or member.target.strides[FEATURE] or member.loop.shape[FEATURE] > _MOST_FEATURES:
            return False
        region.producers[buffer] = member
        members.append(member)
        if buffer.size == math.prod(region.sizes):  # and not a mask, say, that all heads share
            region.replaced.add(writer)
            unread.append(buffer)
        return True

    members: list[Member] = []
    unread: list[Buffer] = []
    produce(scores.buffer, scores.strides)
    while members or unread:
        if members:
            for x in members.pop().loop.reads:
                produce(x.view.buffer, x.view.strides[:-1])
            continue
        buffer = unread.pop()
        for reader, view in readers[buffer]:
            member = region.aligned(reader, view, region.producers[buffer].target.strides[:-1])
            if member is None or member.target.buffer.role == "state":
                return None
            if not produce(member.target.buffer, member.target.strides[:-1]):
                region.consumers[reader] = member
                members.append(member)
    reads = [x for m in (*region.producers.values(), *region.consumers.values()) for x in m.loop.reads]
    known = [(x, region.producers[x.view.buffer]) for x in reads if x.view.buffer in region.producers]
    return region if all(_is_same_place(x, producer) for x, producer in known) else None


def _is_same_place(read: Entry, writer: Member) -> bool:
    return (read.view.strides, read.view.offset) == (writer.target.strides, writer.target.offset)


def grouped(work: list[Work], region: Region) -> Iterator[Work | list[Member]]:
    """The same work, with the region's loops gathered in groups that can run one block of rows at a time.

    Each group has the producers that it needs. That is how the backward pass comes to recompute the weights.
    """
    group = _Group(region)
    for item in work:
        if item in region.consumers:
            members = region.needed(region.consumers[item])
            if not group.take(members):
                yield from group.finished()
                group = _Group(region)
                group.take(members)
        elif item in region.replaced or group.take_statistic(item):
            continue
        elif group.members and (isinstance(item, Call) or group.holds_up(item)):
            group.waiting.append(item)
            group.waiting_reads.update(buffers(item.reads))
            group.waiting_writes.update(buffers(item.writes))
        else:
            yield item
    yield from group.finished()


class _Group:
    """Loops that will run together, and the later work that has to wait for them."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.members: dict[Member, None] = {}
        self.reads: set[Buffer] = set()
        self.results: dict[Buffer, Member] = {}
        self.waiting: list[Work] = []
        self.waiting_reads: set[Buffer] = set()
        self.waiting_writes: set[Buffer] = set()

    def _crosses_waiting(self, reads: list[Buffer], writes: list[Buffer]) -> bool:
        return not (self.waiting_writes.isdisjoint(reads + writes) and self.waiting_reads.isdisjoint(writes))

    def holds_up(self, item: Work) -> bool:
        reads, writes = buffers(item.reads), buffers(item.writes)
        is_free = self.results.keys().isdisjoint(reads + writes) and self.reads.isdisjoint(writes)
        return not is_free or self._crosses_waiting(reads, writes)

    def take(self, members: list[Member]) -> bool:
        """They may read the group's results only if those are statistics of the same row, such as its sum."""
        for x in (x for member in members for x in member.loop.reads):
            if (writer := self.results.get(x.view.buffer)) and not (
                _is_statistic(writer) and _is_same_place(x, writer)
            ):
                return False
        stored = [buffer for member in members for buffer in self._stored(member)]
        if self._crosses_waiting(stored, [members[-1].target.buffer]):
            return False
        self.members |= dict.fromkeys(members)
        self.reads.update(stored)
        self.results[members[-1].target.buffer] = members[-1]
        return True

    def _stored(self, member: Member) -> list[Buffer]:
        return [buffer for buffer in buffers(member.loop.reads) if buffer not in self.region.producers]

    def take_statistic(self, item: Work) -> bool:
        """Take in a loop that makes one statistic of a row from another, such as 1 / sum."""
        for x in item.reads:
            if (writer := self.results.get(x.view.buffer)) and _is_statistic(writer):
                member = self.region.aligned(item, x.view, writer.target.strides[:-1])
                is_plain = member and not member.loop.stores[0].combine and not member.is_shared_by_blocks
                if member and is_plain and member.target.buffer.role == "temporary":
                    return self._stored(member) == buffers(member.loop.reads) and self.take([member])
        return False

    def finished(self) -> list[Work | list[Member]]:
        return [list(self.members), *self.waiting] if self.members else []


def _is_statistic(member: Member) -> bool:
    """Does it write one number for each row, and all of a buffer?"""
    is_whole = member.target.buffer.size == math.prod(member.loop.shape[:KEY])
    return is_whole and not (
        member.loop.is_product or member.is_shared_by_blocks or member.target.strides[KEY]
    )

"""A lowered program: loops that store expressions, groups of them that run in blocks, and calls to NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ...ir.program import Step
from ...support.dtypes import Array, Shape
from .expressions import Entry, Expression, cost, entries, viewed, viewed_entry
from .views import POSITIONS, Buffer, View


class Store(NamedTuple):
    """target = value, or target = combine(target, value). A reduction is a target with strides of 0."""

    target: Entry
    value: Expression
    combine: str | None = None  # "add", "multiply", "maximum" or "minimum"
    fresh: bool = True  # the target starts from nothing, and not from what it held
    per_chunk: int = 0  # each chunk has a target of its own, this far from the last chunk's
    kept: bool = True  # if not, only this loop uses the value, and it never reaches memory


@dataclass(frozen=True, eq=False)
class Loop:
    """Do the stores for every index in `shape`, which is also the shape of every view in them.

    A matrix product has the shape (*batch, rows, columns, inner), and one store: target += a * b.
    """

    shape: Shape
    stores: tuple[Store, ...]
    label: str
    is_product: bool = False
    alone: bool = False  # it would be slower if it were merged with another
    axis: int = 0  # a parallel loop is split along this axis,
    pieces: int = 1  # into this many equal pieces, of which each thread's chunk takes some

    @cached_property
    def writes(self) -> list[Entry]:
        return [store.target for store in self.stores if store.kept]

    @cached_property
    def reads(self) -> list[Entry]:
        """What comes from memory, which an entry that this loop has just computed does not."""
        found: dict[Entry, None] = {}
        computed = set()
        for target, value, combine, fresh, *_ in self.stores:
            read = entries(value) + entries(target)[fresh:]
            found |= dict.fromkeys(x for x in read if x not in computed and x.view.buffer is not POSITIONS)
            if combine is None:
                computed.add(target)
        return list(found)

    @property
    def is_matrix_vector(self) -> bool:
        """Is it a product whose result has one row or one column?"""
        return self.is_product and min(self.shape[-3:-1]) == 1

    @property
    def cycles(self) -> int:
        """A guess at the time that it takes."""
        if self.is_matrix_vector and self.shape[-1] > 1:
            return 2 * math.prod(self.shape)  # a matrix-vector product waits for memory at each weight
        if self.is_product:
            return math.prod(self.shape) // 16
        work = sum(cost(store.value) + 4 for store in self.stores) + 4 * len(self.reads)
        return math.prod(self.shape) * work // 16

    def viewed(self, change: Callable[[View], View]) -> Loop:
        stores = tuple(
            store._replace(target=viewed_entry(store.target, change), value=viewed(store.value, change))
            for store in self.stores
        )
        return replace(self, shape=stores[0].target.view.shape, stores=stores)


@dataclass(frozen=True, eq=False)
class Call:
    """A step that runs through its op's NumPy forward, between two segments of compiled code."""

    step: Step
    reads: list[Entry]
    writes: list[Entry]


class Variant(NamedTuple):
    """What sets a tile apart, so that it has loops of its own."""

    last_rows: bool = False  # it is at an edge, and cut short
    last_keys: bool = False
    unmasked: bool = False  # every constant mask is True all over it


Stage = dict[Variant, list[Loop]]  # a tile runs the first variant that describes it


class Window(NamedTuple):
    """Where a small buffer of `Blocks` lies in a real one. Its view has the axes (*batch, blocks, tiles)."""

    starts: View
    per_chunk: int = 0  # each chunk has memory of its own, this far from the last chunk's


@dataclass(frozen=True, eq=False)
class Blocks:
    """Loops that are run for one block of rows at a time, for each matrix of a batch.

    The even `stages` run once for the block, and the odd ones for each of its tiles of keys that is `shown`.
    Checks in `setup` and in the stages may raise `doubt`. From then on, no tile of that matrix is skipped.
    """

    batch: Shape
    setup: Stage  # for each tile, before a matrix's first block
    stages: list[Stage]
    shown: Array  # (blocks, tiles)
    unmasked: Array
    doubt: Buffer
    windows: dict[Buffer, Window]
    reads: list[Entry]  # their first axis is the batch's
    writes: list[Entry]
    label: str
    parts: int  # a matrix's blocks are dealt out to this many jobs,
    jobs: range  # and these are the jobs to be done
    chunk: int = 0


Work = Loop | Call | Blocks


class Lowered(NamedTuple):
    """A buffer for each of the program's inputs and outputs, and the work that fills the outputs."""

    inputs: list[Buffer]
    work: list[Work]
    outputs: list[Buffer]
    fault: Buffer  # not 0 once an index has been found out of range

    def may_fail(self, work: Work) -> bool:
        return isinstance(work, Call) or work.writes[0].view.buffer is self.fault


def buffers(some: list[Entry]) -> list[Buffer]:
    return list(dict.fromkeys(entry.view.buffer for entry in some))

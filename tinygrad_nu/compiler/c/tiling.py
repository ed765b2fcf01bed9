"""Choosing the tile of a convolution, c += a * b: the block of its loop that is computed in registers."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

PANEL = 24 << 10  # bytes of b that are used at a time, and so stay in the first-level cache
_LARGEST_TILE = 64  # multiplications; a larger one takes the C compiler long


class Vectors(NamedTuple):
    real: str  # the C type of their entries
    width: int  # in entries
    size: int  # in bytes
    registers: int


class Axis(NamedTuple):
    """for (counter = start; counter < stop; counter += tile), and the axis's strides in c, a and b."""

    counter: str
    stop: int
    c: int
    a: int
    b: int
    start: int = 0
    tile: int = 1

    @property
    def tiles(self) -> int:
        return -(-(self.stop - self.start) // self.tile)


Nest = tuple[Axis, ...]  # vectors run along the first axis, whose stride in c is 1


class Term(NamedTuple):
    """One multiplication of vectors: how far it is into c, a and b, and how many entries it has."""

    c: int
    a: int
    b: int
    entries: int


def terms(nest: Nest, width: int) -> list[Term]:
    """Those of one tile."""
    x, *others = nest
    found = [(n, n * x.a, n * x.b, min(width, x.tile - n)) for n in range(0, x.tile, width)]
    for x in others:
        found = [(c + n * x.c, a + n * x.a, b + n * x.b, k) for n in range(x.tile) for c, a, b, k in found]
    return list(map(Term._make, found))


def tiled(nest: Nest, vectors: Vectors) -> Nest:
    return min(_candidates(nest, vectors.width), key=lambda candidate: _cycles(candidate, vectors))


def _candidates(nest: Nest, width: int) -> Iterator[Nest]:
    """Some vectors by some rows. Where windows overlap, a tile may take in more, and use one load twice."""
    first, *others = nest
    wide = [{first: min(first.stop, n * width)} for n in range(1, 5) if (n - 1) * width < first.stop]
    rows = [(x, size) for x in others if x.c and not x.b for size in range(2, min(x.stop, 28) + 1)]
    tall = [{x: size} for x, size in rows if x.stop % size == 0 or size in (4, 6, 8, 12)]
    short = [{x: x.stop} for x in others if x.stop <= 7]
    deep = [{x: 4} for x in others if not x.c and x.stop % 4 == 0 and any(y.c and y.a == x.a for y in others)]
    for choices in itertools.product(wide, [{}, *tall], [{}, *short], [{}, *deep]):
        sizes = {x: size for choice in choices for x, size in choice.items()}
        if math.prod(sizes.values()) <= _LARGEST_TILE * min(width, first.stop):
            yield tuple(x._replace(tile=sizes[x]) if x in sizes else x for x in nest)


def _cycles(nest: Nest, vectors: Vectors) -> float:
    """A guess. A core starts two multiplications and two loads in a cycle, and a sum takes four cycles."""
    tile = terms(nest, vectors.width)
    c, a, b, _ = (len(set(places)) for places in zip(*tile))
    if c + b + 2 > vectors.registers:  # one holds an entry of a, and one its product
        return math.inf
    step = max(len(tile) / 2, (a + b) / 2, 4 * len(tile) / c) + (2 * a + b + 2) / 4  # a may miss the cache
    steps = min(math.prod(x.tiles for x in nest if not x.c), PANEL // vectors.size // b)
    return (step + (2 * c + 10) / steps) * math.prod(x.tiles for x in nest)

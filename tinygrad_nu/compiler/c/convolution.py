"""A convolution as C: c += a * b over any number of axes, each of which has a stride in c, a and b.

b is packed into a panel, one slab at a time. a is read where it lies, so it can be a view of windows.
"""

import math
from functools import lru_cache

from ..loops.views import View, axes_for
from .syntax import block
from .tiling import PANEL, Axis, Nest, Term, Vectors, terms, tiled

_BAND = 2048  # rows of a and c that stay in the second-level cache while b goes by


def factors(c: View, *both: View) -> list[View]:
    """a and b. The factor to pack is the one that moves along the vectors, or if both do, the smaller."""

    def claim(view: View) -> tuple[bool, int]:
        return nest_of(c, view, view)[0].a != 0, -math.prod(n for n, s in zip(view.shape, view.strides) if s)

    return sorted(both, key=claim)


def nest_of(c: View, a: View, b: View) -> Nest:
    axes = axes_for(c.shape, [c, a, b])
    nest = [Axis(i, size, c.strides[n], a.strides[n], b.strides[n]) for i, size, n in axes]
    first = max((x for x in nest if x.c == 1), key=lambda x: x.stop, default=Axis("lane", 1, 1, 0, 1))
    return first, *(x for x in nest if x != first)


@lru_cache(maxsize=256)
def lines(nest: Nest, fresh: bool, vectors: Vectors) -> tuple[str, ...]:
    """If c is `fresh`, it starts from nothing."""
    panel = f"vector_{vectors.real} panel[{PANEL // vectors.size}] __attribute__((aligned(64))), *next;"
    return panel, *_with_edges(tiled(nest, vectors), fresh, vectors)


def _with_edges(nest: Nest, fresh: bool, vectors: Vectors) -> list[str]:
    """What whole tiles leave over of an axis gets loops of its own, with a smaller tile."""
    for x in nest:
        if rest := (x.stop - x.start) % x.tile:
            whole, edge = x._replace(stop=x.stop - rest), x._replace(start=x.stop - rest, tile=rest)
            first, second = (tuple(part if y == x else y for y in nest) for part in (whole, edge))
            return _with_edges(first, fresh, vectors) + _with_edges(second, fresh and x.c != 0, vectors)
    return _loops(nest, fresh, vectors)


def _loops(nest: Nest, fresh: bool, vectors: Vectors) -> list[str]:
    """For each band of rows and each slab of b: pack the slab, and use it for each tile of the band."""
    real, tile = vectors.real, terms(nest, vectors.width)
    packed = list(dict.fromkeys((term.b, term.entries) for term in tile))
    sums = list(dict.fromkeys((term.c, term.entries) for term in tile))

    # Each list has its innermost axis first.
    depth = sorted((x for x in nest if not x.c), key=lambda x: abs(x.b))
    rows = sorted((x for x in nest[1:] if x.c and not x.b), key=lambda x: abs(x.a))
    others = [*sorted((x for x in nest[1:] if x.c and x.b), key=lambda x: abs(x.c)), nest[0]]
    slab = _block(depth, PANEL // vectors.size // len(packed))
    band = _block(rows, _BAND // math.prod(x.tile for x in rows))

    def pointer(operand: str) -> str:
        steps = [f" + {stride} * {x.counter}" for x in nest if (stride := getattr(x, operand))]
        return f"{real} *at_{operand} = {operand}{''.join(steps)};"

    pack = [pointer("b"), *(f"*next++ = {_load(f'at_b + {b}', nest[0].b, n, real)};" for b, n in packed)]
    step = [pointer("a"), *(f"vector_{real} b{n} = *next++;" for n in range(len(packed)))]
    loads: dict[str, list[Term]] = {}  # each entry of a is loaded once, and used at once
    for term in sorted(tile, key=lambda term: term.a):
        vector = f"vector_{real} v = {_load(f'at_a + {term.a}', nest[0].a, term.entries, real)};"
        loads.setdefault(vector if nest[0].a else f"{real} v = at_a[{term.a}];", []).append(term)
    for load, uses in loads.items():
        adds = [f"c{sums.index((c, n))} += v * b{packed.index((b, n))};" for c, _, b, n in uses]
        step.append(f"{{ {load} {' '.join(adds)} }}")

    later_slab = " || ".join(f"{x.counter}_first > {x.start}" for x in depth if slab[x] < x.tiles)
    body = [f"vector_{real} {', '.join(f'c{n} = {{0}}' for n in range(len(sums)))};", "next = panel;"]
    body += [*_within(slab, step), pointer("c")]
    for n, (c, entries) in enumerate(sums):  # in turn, since those of `col2im` may overlap
        if later_slab or not fresh:
            body.append(f"if ({later_slab}) " * fresh + f"c{n} += load_{real}(at_c + {c}, {entries});")
        body.append(f"store_{real}(at_c + {c}, c{n}, {entries});")
    body = ["next = panel;", *_within(slab, pack), *_within(band, body)]
    return _across(band, _within({x: x.tiles for x in others}, _across(slab, body)))


def _load(place: str, stride: int, entries: int, real: str) -> str:
    if stride == 1:
        return f"load_{real}({place}, {entries})"
    return f"gather_{real}({place}, {stride}, {entries})"


def _block(axes: list[Axis], most: int) -> dict[Axis, int]:
    """How many tiles of each axis make a block of at most `most`. An axis is cut into about equal blocks."""
    sizes = {}
    for x in axes:
        sizes[x] = math.ceil(x.tiles / math.ceil(x.tiles / max(most, 1)))
        most //= x.tiles
    return sizes


def _across(sizes: dict[Axis, int], body: list[str]) -> list[str]:
    """Loops from block to block."""
    for x, tiles in sizes.items():
        if tiles < x.tiles:
            i = f"{x.counter}_first"
            body = block(f"for (long {i} = {x.start}; {i} < {x.stop}; {i} += {tiles * x.tile})", body)
    return body


def _within(sizes: dict[Axis, int], body: list[str]) -> list[str]:
    """Loops from tile to tile of one block."""
    for x, tiles in sizes.items():
        i, start, stop = x.counter, str(x.start), str(x.stop)
        if tiles < x.tiles:
            start, stop = f"{i}_first", f"{i}_first + {tiles * x.tile}"
            stop = f"LEAST({stop}, {x.stop})" if x.tiles % tiles else stop
        body = block(f"for (long {i} = {start}; {i} < {stop}; {i} += {x.tile})", body)
    return body

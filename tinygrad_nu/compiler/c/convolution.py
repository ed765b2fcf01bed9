"""A convolution as C: c += a * b over any number of axes, each of which has a stride in c, a and b.

b is packed into a panel, one slab at a time. a is read where it lies, so it can be a view of windows.
"""

import math
from collections import defaultdict
from functools import lru_cache

from ..loops.memory_plan import LINE
from ..loops.views import View, axes_for
from .syntax import block
from .tiling import PANEL, Axis, Nest, Term, Vectors, terms, tiled

_BAND = 2048  # rows of a and c that stay in the second-level cache while b goes by
_LEAD = 128 << 10  # bytes by which a prefetch runs ahead

Place = tuple[int, int]  # how far a vector is into its operand, and how many entries it has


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

    pack = [f"*next++ = {load(f'at_b + {b}', nest[0].b, entries, real)};" for b, entries in packed]
    spans = {operand: _span(nest, operand) for operand in "cab"}
    streams, fetches = prefetches(spans, math.prod(x.tiles for x in nest), vectors)
    step = [pointer("a"), *_step(tile, sums, packed, nest[0].a, real), *fetches]
    later_slab = " || ".join(f"{x.counter}_first > {x.start}" for x in depth if slab[x] < x.tiles)
    body = [f"vector_{real} {', '.join(f'c{n} = {{0}}' for n in range(len(sums)))};", "next = panel;"]
    body += [*_within(slab, step), pointer("c")]
    for n, (c, entries) in enumerate(sums):  # in turn, since those of `col2im` may overlap
        if later_slab or not fresh:
            body.append(f"if ({later_slab}) " * fresh + f"c{n} += load_{real}(at_c + {c}, {entries});")
        body.append(f"store_{real}(at_c + {c}, c{n}, {entries});")
    body = ["next = panel;", *_within(slab, [pointer("b"), *pack]), *_within(band, body)]
    body = _across(band, _within({x: x.tiles for x in others}, _across(slab, body)))
    return ["{", *(f"  {line}" for line in streams + body), "}"]


def _step(tile: list[Term], sums: list[Place], packed: list[Place], a_stride: int, real: str) -> list[str]:
    """One step down the depth. Each entry of a is loaded once, for all the sums that need it."""
    uses: dict[str, list[str]] = defaultdict(list)
    for c, a, b, entries in sorted(tile, key=lambda term: term.a):
        vector = f"vector_{real} v = {load(f'at_a + {a}', a_stride, entries, real)};"
        add = f"c{sums.index((c, entries))} += v * b{packed.index((b, entries))};"
        uses[vector if a_stride else f"{real} v = at_a[{a}];"].append(add)
    lines = [f"vector_{real} b{n} = *next++;" for n in range(len(packed))]
    return lines + [f"{{ {read} {' '.join(adds)} }}" for read, adds in uses.items()]


def prefetches(
    spans: dict[str, tuple[int, int]], steps: int, vectors: Vectors
) -> tuple[list[str], list[str]]:
    """Lines for the start and for each step, which fetch large operands at an even pace, ahead of their use.

    The tiles touch new memory in bursts, and would wait for it. A span is a first entry and a length.
    """
    start, step = [], []
    for operand, (first, length) in spans.items():
        size = length * vectors.size // vectors.width
        pace = round(size / steps)  # bytes in a step
        if size > 2 * _LEAD and 0 < pace <= 32 * LINE:
            count = math.ceil(pace / LINE)
            start.append(f"char *ahead_{operand} = (char *)({operand} + {first}) + {_LEAD};")
            step += [f"__builtin_prefetch(ahead_{operand} += {pace // count}, 0, 2);"] * count
    return start, step


def _span(nest: Nest, operand: str) -> tuple[int, int]:
    first = sum(x.start * getattr(x, operand) for x in nest)
    return first, sum((x.stop - x.start - 1) * getattr(x, operand) for x in nest)


def load(place: str, stride: int, entries: int, real: str) -> str:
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

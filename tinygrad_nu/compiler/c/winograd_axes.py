"""Recognises the convolutions that Winograd's algorithm speeds up, from the strides of c += a * b alone."""

import itertools
import math
from typing import NamedTuple

from ..loops.views import Axis, View
from .tiling import Vectors

TILES_AT_ONCE = 12  # so many are transformed at a time, and then stay in the cache
_BLOCK = 256  # bytes of channels at a time, whose filters then stay in the second-level cache
_FEWEST_CHANNELS = 16  # in a block: fewer do not repay the transforms of the images
_FEWEST_TILES = 2 * TILES_AT_ONCE  # nor do fewer of these repay those of the filters
_LEAST_SAVING = 1.5  # in multiplications. It is below 36 / 16 where tiles overhang an odd size


class Channels(NamedTuple):
    axis: Axis
    block: int  # how many are taken at a time


class Roles(NamedTuple):
    """y[batch, positions, outputs], w[outputs, inputs, window] and x[batch, positions + window, inputs].

    Any of the three may be c, which makes the loop a convolution or one of its two gradients.
    """

    operands: dict[str, str]  # which of c, a and b each of x, w and y is
    views: dict[str, View]
    batch: list[Axis]
    positions: list[Axis]  # two of them, and
    window: list[Axis]  # two of these, of size 3
    inputs: Channels
    outputs: Channels
    others: list[Axis]  # groups, say

    @property
    def grid(self) -> list[Axis]:
        """The axes that count the tiles, each of 2 x 2 positions."""
        return [*self.batch, *(axis._replace(size=-(-axis.size // 2)) for axis in self.positions)]

    @property
    def tiles(self) -> int:
        return math.prod(axis.size for axis in self.grid)


def find_roles(views: list[View], vectors: Vectors) -> Roles | None:
    """`views` are c, a and b."""
    for order in itertools.permutations("xwy"):
        roles = _roles(dict(zip(order, "cab")), dict(zip(order, views)), vectors)
        if roles and roles.tiles >= _FEWEST_TILES:
            direct = 9 * math.prod(axis.size for axis in (*roles.batch, *roles.positions))
            return roles if direct >= _LEAST_SAVING * 16 * roles.tiles else None
    return None


def _roles(operands: dict[str, str], views: dict[str, View], vectors: Vectors) -> Roles | None:
    x, w, y = (views[name].strides for name in "xwy")
    axes = [Axis(f"i{n}", size, n) for n, size in enumerate(views["x"].shape) if size > 1]

    def in_only(*names: str) -> list[Axis]:
        return [a for a in axes if {name for name in views if views[name].strides[a.source]} == set(names)]

    # A window slides along an axis of the image if the two have the same stride.
    sliding = {
        x[k.source]: (p, k)
        for p, k in itertools.product(in_only("x", "y"), in_only("x", "w"))
        if k.size == 3 and x[p.source] == x[k.source]
    }
    inputs = _channels([axis for axis in in_only("x", "w") if x[axis.source] == 1], vectors)
    outputs = _channels([axis for axis in in_only("w", "y") if y[axis.source] == 1], vectors)
    if len(sliding) < 2 or not inputs or not outputs:
        return None
    if operands["w"] == "c" and w[outputs.axis.source] != 1:  # results are stored as whole vectors
        return None
    positions, window = map(list, zip(*list(sliding.values())[-2:]))  # a volume's third pair is looped over
    batch = [axis for axis in in_only("x", "y") if axis not in positions]
    others = [axis for axis in axes if axis not in (*batch, *positions, *window, inputs.axis, outputs.axis)]
    return Roles(operands, views, batch, positions, window, inputs, outputs, others)


def _channels(axes: list[Axis], vectors: Vectors) -> Channels | None:
    """An axis that can be cut into equal blocks of whole vectors, with the largest such block."""
    sizes = range(_BLOCK // vectors.size * vectors.width, _FEWEST_CHANNELS - 1, -vectors.width)
    return next((Channels(axis, size) for axis in axes for size in sizes if axis.size % size == 0), None)

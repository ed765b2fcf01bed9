"""NumPy's ways to move, repeat, join and cut tensors, each made of the few ops in `shapes.py`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..support.errors import mistake
from ..support.pytrees import tree_leaves
from ..value import Value, as_value
from .axes import Axes, along, axes_of
from .core import broadcast_to
from .indexing import gather
from .shapes import concatenate, flip, split


def _reordered(a: Any, move: Callable[..., Any], *where: Any) -> Value:
    """NumPy moves the axes of an empty array of shape (0, 1, 2, ...), whose new shape is then their order."""
    x = as_value(a)
    order = move(np.empty(range(x.ndim)), *where).shape
    return x if order == tuple(range(x.ndim)) else x.transpose(order)


def moveaxis(a: Any, source: int | Sequence[int], destination: int | Sequence[int]) -> Value:
    """Move some axes to new places. The others keep their order."""
    return _reordered(a, np.moveaxis, source, destination)


def rollaxis(a: Any, axis: int, start: int = 0) -> Value:
    return _reordered(a, np.rollaxis, axis, start)


def _at_least(expand: Callable[..., Any]) -> Callable[..., Any]:
    def at_least(*arys: Any) -> Any:
        parts = [x.reshape(expand(np.broadcast_to(0, x.shape)).shape) for x in map(as_value, arys)]
        return parts[0] if len(parts) == 1 else tuple(parts)

    return at_least


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (np.atleast_1d, np.atleast_2d, np.atleast_3d))


def broadcast_arrays(*args: Any) -> tuple[Value, ...]:
    shape = np.broadcast_shapes(*map(np.shape, args))
    return tuple(broadcast_to(x, shape=shape) for x in args)


def flipud(m: Any) -> Value:
    return flip(m, axis=0)


def fliplr(m: Any) -> Value:
    return flip(m, axis=1)


def rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Value:
    x = as_value(m)
    first, second = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = flip(x, axis=second).swapaxes(first, second)
    return x


def roll(a: Any, shift: int | Sequence[int], axis: Axes = None) -> Value:
    """Shift the entries along some axes, or of the flattened tensor. Those that fall off enter again."""
    x = as_value(a)
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for places, each in np.broadcast(shift, axis):
        if cut := -operator.index(places) % max(x.shape[normalize_axis_index(each, x.ndim)], 1):
            x = concatenate(split(x, [cut], each)[::-1], int(each))
    return x


def fftshift(x: Value, axes: Axes = None) -> Value:
    return roll(x, [x.shape[a] // 2 for a in axes_of(axes, x.ndim)], axes_of(axes, x.ndim))


def ifftshift(x: Value, axes: Axes = None) -> Value:
    return roll(x, [-(x.shape[a] // 2) for a in axes_of(axes, x.ndim)], axes_of(axes, x.ndim))


def _counts(counts: Any, role: str) -> list[int]:
    """They decide the result's shape, so they are plain numbers."""
    array = np.asarray(counts)
    if array.size and (array.dtype.kind not in "iub" or array.min() < 0):
        raise mistake(f"{role} must be whole numbers, none negative, not {counts}")
    return [int(n) for n in array.ravel()]


def repeat(a: Any, repeats: Any, axis: int | None = None) -> Value:
    """Each entry several times in a row: along an axis, or of the flattened tensor."""
    x, counts = as_value(a), _counts(repeats, "repeats")
    x, axis = (x.ravel(), 0) if axis is None or not x.ndim else (x, normalize_axis_index(axis, x.ndim))
    before, size, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if len(counts) == 1:
        copies = broadcast_to(x.reshape(*before, size, 1, *after), shape=(*before, size, counts[0], *after))
        return copies.reshape(*before, size * counts[0], *after)
    if len(counts) != size:
        raise mistake(f"repeat(a {x.shape}): give one count, or {size} for axis {axis}, not {len(counts)}")
    return gather(x, np.repeat(np.arange(size), counts), axis=axis)


def tile(A: Any, reps: int | Sequence[int]) -> Value:
    """The whole tensor, several times along each of the last axes."""
    x, counts = as_value(A), _counts(reps, "reps")
    pairs = list(zip([1] * (x.ndim - len(counts)) + counts, (1,) * (len(counts) - x.ndim) + x.shape))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    return broadcast_to(spaced, shape=[n for pair in pairs for n in pair]).reshape([*map(math.prod, pairs)])


def vstack(tup: Sequence[Any]) -> Value:
    return concatenate(map(atleast_2d, tup), 0)


def hstack(tup: Sequence[Any]) -> Value:
    parts = [atleast_1d(x) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def block(arrays: Any) -> Value:
    """Nested lists of blocks. The innermost lists are joined along the last axis, and so on outwards."""

    def depth(part: Any) -> int:
        return 1 + depth(part[0]) if isinstance(part, list) and part else 0

    def joined(part: Any, level: int) -> Value:
        if depth(part) != level:
            raise mistake("np.block needs lists that are all nested equally deep, and none of them empty")
        if level:
            return concatenate([joined(inner, level - 1) for inner in part], -level)
        return (x := as_value(part)).reshape((1,) * (ndim - x.ndim) + x.shape)

    ndim = max(depth(arrays), *map(np.ndim, tree_leaves(arrays)))
    return joined(arrays, depth(arrays))


def dstack(tup: Sequence[Any]) -> Value:
    return concatenate(map(atleast_3d, tup), 2)


def column_stack(tup: Sequence[Any]) -> Value:
    return concatenate([x if x.ndim > 1 else x.reshape(x.size, 1) for x in map(as_value, tup)], 1)


def append(arr: Any, values: Any, axis: int | None = None) -> Value:
    return concatenate([arr, values], axis)


def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    """Like `split`, but the parts need not be equal."""
    places = np.array_split(np.arange(np.shape(ary)[axis]), indices_or_sections)
    return [as_value(ary)[along(axis, slice(p[0], p[-1] + 1) if p.size else slice(0))] for p in places]


def vsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return split(ary, indices_or_sections, 0)


def hsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return split(ary, indices_or_sections, 1 if np.ndim(ary) > 1 else 0)


def dsplit(ary: Any, indices_or_sections: Any) -> list[Value]:
    return split(ary, indices_or_sections, 2)


def unstack(x: Any, /, *, axis: int = 0) -> tuple[Value, ...]:
    return tuple(moveaxis(x, axis, 0))


def compress(condition: Any, a: Any, axis: int | None = None) -> Value:
    chosen = np.flatnonzero(condition)
    return gather(as_value(a).ravel(), chosen) if axis is None else gather(a, chosen, axis=axis)

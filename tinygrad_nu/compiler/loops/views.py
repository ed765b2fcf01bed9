"""Memory, and ways of looking at it. Reshaping, transposing, slicing and broadcasting only change a view."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...support.dtypes import Array, Shape

DType = np.dtype[Any]
BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
Role = Literal["temporary", "constant", "argument", "result", "state"]


@dataclass(eq=False)
class Buffer:
    """A block of memory that holds a tensor in row-major order."""

    shape: Shape
    dtype: DType
    role: Role = "temporary"
    contents: Array | None = None  # of a constant
    moved_to: Buffer | None = None  # the output or earlier temporary in whose memory this one is computed

    @property
    def home(self) -> Buffer:
        return self.moved_to or self

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def whole(self) -> View:
        return View(self, self.shape, row_major(self.shape))


POSITIONS = Buffer((), INT64, "constant")  # takes no memory: its entry i is i


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) * (size != 1) for axis, size in enumerate(shape))


@lru_cache(maxsize=1024)
def _reach(shape: Shape, strides: Shape) -> tuple[int, int]:
    """How far a view goes before its first entry, and how far after it."""
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)


class View(NamedTuple):
    """Entry (i, j, ...) is buffer[offset + i * strides[0] + j * strides[1] + ...].

    An axis of size 1 always has stride 0, so that equal views compare equal.
    """

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    def span(self) -> tuple[int, int]:
        """The range of the buffer that the entries lie in."""
        low, high = _reach(self.shape, self.strides)
        return self.offset + low, self.offset + high + 1

    def moved(self, move: Callable[[Array], Array]) -> View:
        """The view that a NumPy function makes of this one, found by showing it an array it never reads."""
        before = as_strided(_BYTE, self.shape, self.strides)
        after = move(before)
        strides = tuple(stride * (size != 1) for size, stride in zip(after.shape, after.strides))
        return View(self.buffer, after.shape, strides, self.offset + after.ctypes.data - before.ctypes.data)

    def broadcast(self, shape: Shape) -> View:
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides)

    def take_axes(self, axes: Sequence[int | None]) -> View:
        """These axes in this order, with a new one of size 1 for each `None`."""
        shape = tuple(1 if axis is None else self.shape[axis] for axis in axes)
        strides = tuple(0 if axis is None else self.strides[axis] for axis in axes)
        return View(self.buffer, shape, strides, self.offset)

    def cut(self, axis: int, start: int, stop: int) -> View:
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        strides = tuple(stride * (size != 1) for size, stride in zip(shape, self.strides))
        return View(self.buffer, shape, strides, self.offset + start * self.strides[axis])

    def reshaped(self, shape: Shape) -> View | None:
        """`None` if no strides can do it."""
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides) if size != 1]
        strides: list[int] = []
        left, stride = 1, 0  # an evenly spaced run of entries, being handed out from the last axis
        for size in reversed(shape):
            while left % size:
                more, next_stride = axes.pop()
                if left == 1:
                    stride = next_stride
                elif next_stride != stride * left:
                    return None
                left *= more
            strides.append(stride * (size != 1))
            left, stride = left // size, stride * size
        return View(self.buffer, shape, tuple(reversed(strides)), self.offset)


_BYTE = np.zeros(1, np.int8)


class Axis(NamedTuple):
    """One `for` of a loop nest. It may stand for several axes of the shape; `source` is the last of them."""

    counter: str
    size: int
    source: int


def axes_for(shape: Shape, views: list[View], in_order: bool = False) -> list[Axis]:
    """Coalesce the axes that every view steps through evenly; if `in_order`, only neighbouring ones."""
    runs: list[tuple[int, int]] = []
    for source, size in enumerate(shape):
        if size == 1:
            continue
        for run in runs[-1:] if in_order or size >= 8 else runs[::-1]:  # a short axis is worth a reordering
            if all(view.strides[run[1]] == size * view.strides[source] for view in views):
                runs.remove(run)
                size *= run[0]
                break
        runs.append((size, source))
    return [Axis(f"i{n}", size, source) for n, (size, source) in enumerate(runs)]

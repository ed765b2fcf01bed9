"""Ops that move entries without changing them. Each rule moves the gradient back the opposite way."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..operation import constant, op
from ..support.dtypes import Array, Shape, promote
from ..support.errors import mistake
from ..value import Value, as_value
from .axes import Axes, along, broadcasts_to
from .core import broadcast_to
from .logic import where


@op
def reshape(x: Array, *, shape: int | Shape) -> Array:
    """The same entries, in row-major order, in another shape. One size may be -1."""
    return x.reshape(shape)


reshape.rule("x")(lambda g, out, x, shape: g.reshape(x.shape))


@op
def squeeze(x: Array, *, axis: Axes = None) -> Array:
    """Drop axes of size 1: (2, 1, 3) gives (2, 3)."""
    return x.squeeze(axis)


squeeze.rule("x")(lambda g, out, x, axis: g.reshape(x.shape))


@op
def expand_dims(x: Array, *, axis: int | tuple[int, ...]) -> Array:
    """Insert axes of size 1: with axis=1, (2, 3) gives (2, 1, 3)."""
    return np.expand_dims(x, axis)


expand_dims.rule("x")(lambda g, out, x, axis: g.reshape(x.shape))


@op
def transpose(x: Array, *, axes: Shape | None = None) -> Array:
    """Reorder the axes; by default, reverse them."""
    return x.transpose(axes)


@transpose.rule("x")
def _(g: Value, out: Value, x: Value, *, axes: Shape | None) -> Value:
    if axes is None:
        return g.T
    order = [axis % x.ndim for axis in np.ravel(axes).tolist()]
    return g.transpose([order.index(axis) for axis in range(x.ndim)])


@op
def swapaxes(x: Array, *, axis1: int, axis2: int) -> Array:
    """Exchange two axes: for 0 and 2, (a, b, c) gives (c, b, a)."""
    return x.swapaxes(axis1, axis2)


swapaxes.rule("x")(lambda g, out, x, axis1, axis2: g.swapaxes(axis1, axis2))


@op
def flip(x: Array, *, axis: Axes = None) -> Array:
    """Reverse the entries along some axes; by default, along all."""
    return np.flip(x, axis)


flip.rule("x")(lambda g, out, x, axis: flip(g, axis=axis))


def filled(number: float, shape: Shape, like: Value) -> Value:
    """One number repeated, which takes no memory, with the dtype and on the device of `like`."""
    return broadcast_to(constant(np.array(number, like.dtype)).to(like.device), shape=shape)


@op
def _concatenate(*parts: Array, axis: int) -> Array:
    return np.concatenate(promote(parts), axis)


@_concatenate.rule("parts")
def _(g: Value, out: Value, *parts: Value, axis: int, position: int) -> Value:
    start = sum(part.shape[axis] for part in parts[:position])
    return g[along(axis, slice(start, start + parts[position].shape[axis]))]


@op
def _stack(*parts: Array, axis: int) -> Array:
    return np.stack(promote(parts), axis)


_stack.rule("parts")(lambda g, out, *parts, axis, position: g[along(axis, position)])


def _some(parts: Iterable[Any], verb: str) -> list[Any]:
    if not (listed := list(parts)):
        raise mistake(f"there is nothing to {verb}: the list of tensors is empty")
    return listed


def concatenate(parts: Iterable[Any], axis: int | None = 0) -> Value:
    """Join tensors along an existing axis; with `axis=None`, flattened."""
    if axis is None:
        parts, axis = [as_value(part).ravel() for part in parts], 0
    return _concatenate(*_some(parts, "concatenate"), axis=axis)


def stack(parts: Iterable[Any], axis: int = 0) -> Value:
    """Join tensors of one shape along a new axis."""
    return _stack(*_some(parts, "stack"), axis=axis)


def split(x: Any, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Value]:
    """Cut x into that many equal parts, or at those indices."""
    x = as_value(x)
    if not -x.ndim <= axis < x.ndim:
        raise mistake(f"split(x {x.shape}): there is no axis {axis}")
    length = x.shape[axis]
    if isinstance(indices_or_sections, int | np.integer):
        count = indices_or_sections
        if count < 1 or length % count:
            raise mistake(f"split(x {x.shape}): the {length} of axis {axis} is not {count} equal parts")
        indices_or_sections = [length // count * part for part in range(1, count)]
    return [x[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *indices_or_sections, length])]


@op
def _pad(x: Array, *, widths: tuple[tuple[int, int], ...], fill: float) -> Array:
    out = np.full_like(x, fill, shape=[a + n + b for n, (a, b) in zip(x.shape, widths)], order="C")
    out[interior(x.shape, widths)] = x
    return out


_pad.rule("x")(lambda g, out, x, widths, fill: g[interior(x.shape, widths)])


def interior(shape: Shape, widths: Sequence[tuple[int, int]]) -> tuple[slice, ...]:
    """Where a tensor of this shape lies in its padded copy."""
    return tuple(slice(before, before + size) for size, (before, _) in zip(shape, widths))


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: float | Value = 0) -> Value:
    """Add `(before, after)` entries to each axis: a constant, or "edge", "reflect", "symmetric" or "wrap"."""
    x = as_value(x)
    if not broadcasts_to(np.shape(pad_width), (x.ndim, 2)):
        raise mistake(f"pad(x {x.shape}): pad_width {pad_width} is not a (before, after) for each axis")
    widths = np.broadcast_to(pad_width, (x.ndim, 2))
    if widths.size and (widths.dtype.kind not in "iu" or widths.min() < 0):
        raise mistake(f"pad(x {x.shape}): pad_width must be whole numbers, none negative, not {pad_width}")
    if np.ndim(constant_values):
        raise mistake(f"pad(x {x.shape}): constant_values is one number, not {constant_values}")
    if mode == "constant" and isinstance(constant_values, Value):
        inside = _pad(np.ones(x.shape, bool), widths=widths.tolist(), fill=False)
        return where(inside, _pad(x, widths=widths.tolist(), fill=0), constant_values.astype(x.dtype))
    if mode == "constant":
        return _pad(x, widths=widths.tolist(), fill=np.asarray(constant_values).item())
    if mode not in ("edge", "reflect", "symmetric", "wrap"):
        raise mistake(f'mode is "constant", "edge", "reflect", "symmetric" or "wrap", not {mode!r}')
    padded: Value = x
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        sources = np.pad(np.arange(x.shape[axis]), widths[axis], mode)  # type: ignore[call-overload]
        padded = padded[along(axis, sources)]
    return padded

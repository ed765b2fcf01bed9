"""Lowering for the ops that choose entries by position: indexing, joining, padding and sliding windows."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...ir.program import Step, Tensor
from ...ops.axes import LONG_SUM, along
from ...ops.subscripts import Key, Slot
from ...support.dtypes import Shape
from .builder import Builder, temporary
from .expressions import Apply, Entry, Expression, cast, number, viewed
from .views import BOOL, INT32, INT64, POSITIONS, DType, View
from .windows import cropped, layout_of, windows_on


def sliced(view: View, key: Key) -> View:
    """`view[key]`, for a key with no arrays. The ellipsis keeps NumPy from reading a lone entry."""
    return view.moved(lambda array: array[key if ... in key else (*key, ...)])


def _position(builder: Builder, index: Tensor, size: int, shape: Shape, wraps: bool) -> Expression:
    """A checked index, broadcast to `shape`. If it `wraps`, a negative one counts from the end."""
    builder.settled(index)
    builder.check(index, -size * wraps, size)
    value = builder.broadcast(index, shape, INT64)
    if index in builder.below:
        return value
    negative = Apply("less", (value, number(0, INT64)), BOOL)
    return Apply("where", (negative, Apply("add", (value, number(size, INT64)), INT64), value), INT64)


def _indexed(builder: Builder, x: Entry, indices: dict[int, Tensor], first: int, wraps: bool = True) -> Entry:
    """x with some axes replaced by index arrays, whose own axes come at `first` among those that remain."""
    block = np.broadcast_shapes(*(index.shape for index in indices.values()))
    others: list[int | None] = [axis for axis in range(len(x.view.shape)) if axis not in indices]
    view = x.view.take_axes([*others[:first], *[None] * len(block), *others[first:]])
    shape = (*view.shape[:first], *block, *view.shape[first + len(block) :])
    placed = [*[None] * first, *range(len(block)), *[None] * (len(others) - first)]

    low, high = x.view._replace(offset=0).take_axes(list(indices)).span()
    distance: Expression = number(-low, INT64)
    for axis, index in indices.items():
        position = _position(builder, index, x.view.shape[axis], block, wraps)
        position = viewed(position, lambda view: view.take_axes(placed).broadcast(shape))
        if len(indices) == 1:
            return Entry(view.broadcast(shape), x.dtype, position, x.view.strides[axis], x.view.shape[axis])
        term = Apply("multiply", (position, number(x.view.strides[axis], INT64)), INT64)
        distance = Apply("add", (distance, term), INT64)
    return Entry(view._replace(offset=view.offset + low).broadcast(shape), x.dtype, distance, 1, high - low)


def _subscripted(builder: Builder, x: Entry, key: Key, arrays: Sequence[Tensor]) -> Entry:
    """`x[key]` by NumPy's rules: the arrays' axes stay in place if the arrays are adjacent, or else lead."""
    if not arrays:
        return Entry(sliced(x.view, key), x.dtype)
    advanced = [n for n, part in enumerate(key) if part is Slot.ARRAY or type(part) is int]
    hidden = len(x.view.shape) - sum(part is not None and part is not ... for part in key)
    axis_of = [n + (hidden - 1) * (... in key[:n]) for n in range(len(key))]
    remaining = iter(arrays)
    indices = {
        axis_of[n]: next(remaining) if key[n] is Slot.ARRAY else Tensor((), INT64, constant=np.array(key[n]))
        for n in advanced
    }
    view = sliced(x.view, tuple(slice(None) if n in advanced else part for n, part in enumerate(key)))
    adjacent = advanced[-1] - advanced[0] < len(advanced)
    return _indexed(builder, Entry(view, x.dtype), indices, axis_of[advanced[0]] if adjacent else 0)


def getitem(builder: Builder, step: Step) -> None:
    x, *arrays = step.inputs
    if any(array.dtype == BOOL for array in arrays):
        return builder.call(step)
    builder.define(step.output, _subscripted(builder, builder.stored(x), step.options["key"], arrays))


def _accumulator(out: Tensor, most_repeats: int) -> DType:
    return np.dtype(np.float64) if out.dtype.kind == "f" and most_repeats > LONG_SUM else out.dtype


def _update_at(builder: Builder, step: Step) -> None:
    x, update, *arrays = step.inputs
    if any(array.dtype == BOOL for array in arrays):
        return builder.call(step)
    repeats = max([math.prod(array.shape) for array in arrays if step.kind == "add_at"], default=1)
    out = temporary(x.shape, _accumulator(x, repeats))
    target = _subscripted(builder, out, step.options["key"], arrays)
    if len(update.shape) > len(target.view.shape) or 0 in target.view.shape:
        return builder.call(step)
    builder.store(out, builder.expression(x))
    combine = "add" if step.kind == "add_at" else None
    builder.store(target, builder.broadcast(update, target.view.shape), combine, fresh=False)
    builder.define(step.output, cast(out, x.dtype))


def _check_ids(builder: Builder, step: Step) -> None:
    builder.expressions[step.output] = builder.settled(step.inputs[0])
    builder.check(step.output, 0, step.options["size"])


def _chosen(builder: Builder, step: Step, x: Entry, shape: Shape) -> Entry:
    """The entries of x, in `shape`, that `gather` or `take_along_axis` reads and its adjoint adds to."""
    index, axis = step.inputs[1], step.options["axis"] % len(x.view.shape)
    if step.kind in ("gather", "scatter_add"):
        return _indexed(builder, x, {axis: index}, axis, wraps=False)
    position = _position(builder, index, x.view.shape[axis], shape, wraps=True)
    view = x.view.cut(axis, 0, 1).broadcast(shape)
    return Entry(view, x.dtype, position, x.view.strides[axis], x.view.shape[axis])


def _gather(builder: Builder, step: Step) -> None:
    builder.define(step.output, _chosen(builder, step, builder.stored(step.inputs[0]), step.output.shape))


def _scatter_add(builder: Builder, step: Step) -> None:
    (x, index), out = step.inputs, step.output
    repeats = math.prod(index.shape) if step.kind == "scatter_add" else x.shape[step.options["axis"]]
    sums = builder.filled(out.shape, _accumulator(out, repeats))
    builder.store(_chosen(builder, step, sums, x.shape), builder.expression(x), "add", fresh=False)
    builder.define(out, cast(sums, out.dtype))


def _add_along_axis(builder: Builder, step: Step) -> None:
    (x, index), out = step.inputs, step.output
    axis = step.options["axis"] % x.ndim
    if x.shape[axis] != 1:
        return _scatter_add(builder, step)
    # Each line has one entry that is not 0, and a comparison finds it.
    strides = tuple(int(n == axis and size > 1) for n, size in enumerate(out.shape))
    wanted = cast(_position(builder, index, out.shape[axis], out.shape, wraps=True), INT32)
    found = Apply("equal", (Entry(View(POSITIONS, out.shape, strides), INT32), wanted), BOOL)
    choices = builder.broadcast(x, out.shape), number(0, out.dtype)
    builder.define(out, Apply("where", (found, *choices), out.dtype))


def _join(builder: Builder, step: Step) -> None:
    channels = builder.channel_axis(*map(builder.expression, step.inputs)) if step.kind != "stack" else None
    builder.expressions[step.output] = out = builder.laid_out(step.output.shape, step.output.dtype, channels)
    axis, start = step.options["axis"] % len(step.output.shape), 0
    for part in step.inputs:
        size = 1 if step.kind == "stack" else part.shape[axis]
        place = along(axis, start if step.kind == "stack" else slice(start, start + size))
        builder.store(Entry(sliced(out.view, place), out.dtype), builder.expression(part))
        start += size


def _pad(builder: Builder, step: Step) -> None:
    (x,) = step.inputs
    channels = builder.channel_axis(builder.expression(x))
    builder.expressions[step.output] = builder.padded(x, **step.options, channels=channels)


def _im2col(builder: Builder, step: Step) -> None:
    (x,), out = step.inputs, step.output
    layout = layout_of(x.shape, step.options)
    channels = builder.channel_axis(builder.expression(x))
    source = builder.stored(x) if layout.padded == x.shape else builder.padded(x, layout.widths, 0, channels)
    seen = windows_on(source, layout)
    builder.expressions[unfolded := Tensor(seen.view.shape, x.dtype)] = seen
    builder.reshape(unfolded, out)


def col2im(builder: Builder, step: Step) -> None:
    (columns,), out = step.inputs, step.output
    layout = layout_of(out.shape, step.options)
    covered = not layout.overlapping and math.prod(layout.padded) == math.prod(columns.shape)
    value = builder.reshaped(columns, (*out.shape[:2], *layout.kernel, *layout.positions))
    sums = builder.laid_out(layout.padded, out.dtype, 1 if builder.channel_axis(value) == 1 else None)
    if not covered:
        builder.store(sums, number(0, out.dtype))
    builder.store(windows_on(sums, layout), value, "add" if layout.overlapping else None, fresh=covered)
    builder.expressions[out] = cropped(sums, layout)


RULES: dict[str, Callable[[Builder, Step], None]] = {
    "add_at": _update_at,
    "set_at": _update_at,
    "check_ids": _check_ids,
    "gather": _gather,
    "scatter_add": _scatter_add,
    "take_along_axis": _gather,
    "add_along_axis": _add_along_axis,
    "concatenate": _join,
    "stack": _join,
    "pad": _pad,
    "im2col": _im2col,
}

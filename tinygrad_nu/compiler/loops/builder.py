"""Keeps an expression for each tensor while a program is lowered, and decides when to store one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...ir.program import Program, Step, Tensor
from ...ops.sliding import Windows
from ...support.dtypes import Shape
from .bounds import known_bounds
from .expressions import (
    Apply,
    Entry,
    Expression,
    Function,
    Number,
    cast,
    cost,
    entries,
    number,
    parts,
    viewed,
)
from .nests import Call, Loop, Store, Work
from .views import BOOL, INT32, INT64, POSITIONS, Buffer, DType, View
from .windows import cropped, layout_of

_LARGEST_EXPRESSION = 64  # parts
_CHEAP = 4  # an expression of this cost is computed again by each step that reads it


_VECTOR = 8  # entries: fewer channels than this are not worth keeping side by side

TRANSPOSES = ("transpose", "swapaxes")

Widths = Sequence[tuple[int, int]]  # of the padding before and after each axis


def temporary(shape: Shape, dtype: DType, order: Sequence[int] = ()) -> Entry:
    """A new buffer, with its axes in this `order` in memory, or else row-major.

    Masks are kept in 32 bits, so that a vector holds as many of them as of floats.
    """
    view = Buffer(tuple(shape[n] for n in order) or shape, INT32 if dtype == BOOL else dtype).whole()
    return Entry(view.take_axes([order.index(n) for n in range(len(order))]) if order else view, dtype)


def transposition(step: Step) -> Shape:
    """For each axis of a transpose's result, the axis that it was."""
    named = View(POSITIONS, (2,) * step.output.ndim, tuple(range(step.output.ndim)))  # strides name the axes
    return named.moved(lambda array: step.op.forward(array, **step.options)).strides


def _with_last(axis: int, ndim: int) -> list[int]:
    return sorted(range(ndim), key=lambda n: n == axis)


class Builder:
    def __init__(
        self, program: Program, functions: Mapping[str, Function], saves_memory: bool = False
    ) -> None:
        self.functions = functions
        self.saves_memory = saves_memory  # by storing no convolution's columns, however few
        self.users = program.users()
        self.producers = {step.output: step for step in program.steps}
        self.outputs = set(program.outputs)
        self.expressions: dict[Tensor, Expression] = {}
        self.work: list[Work] = []
        self.fault = Buffer((), INT32, "result")
        self.below = known_bounds(program)  # indices that are known to lie in [0, n)
        # Reshapes that need a copy, unless the next one undoes them.
        self._regrouped: dict[Tensor, Tensor] = {}
        self.channels_last: set[Buffer] = set()  # the results of convolutions, and what is computed from them
        self._images: dict[tuple[Tensor, Widths], Entry] = {}  # padded for convolutions
        self.label = ""  # of the step being lowered

    def expression(self, tensor: Tensor) -> Expression:
        if tensor not in self.expressions:
            source = self._regrouped.pop(tensor, None)
            self.expressions[tensor] = self.reshaped(source, tensor.shape) if source else _constant(tensor)
        return self.expressions[tensor]

    def define(self, tensor: Tensor, expression: Expression) -> None:
        self.expressions[tensor] = expression
        if isinstance(expression, Apply) or (isinstance(expression, Entry) and expression.index is not None):
            large = len(parts(expression)) > _LARGEST_EXPRESSION
            if large or tensor in self.outputs or (len(self.users[tensor]) > 1 and not _is_cheap(expression)):
                self.stored(tensor)

    def stored(self, tensor: Tensor) -> Entry:
        """The tensor as a view of memory."""
        expression = self.expression(tensor)
        if isinstance(expression, Entry) and expression.index is None:
            return expression
        return self.copied(tensor)

    def copied(self, tensor: Tensor) -> Entry:
        """The tensor in a new buffer, where all later steps will find it."""
        value = self.expression(tensor)
        im2col = next((user for user in self.users[tensor] if user.kind == "im2col"), None)
        if im2col and self.channel_axis(value) == 1:  # leave room for its padding, to save a copy
            layout = layout_of(tensor.shape, im2col.options)
            target = cropped(self.image(tensor, layout), layout)
        else:
            target = self.computed(value, tensor.shape, tensor.dtype)
        self.expressions[tensor] = target
        return target

    def computed(self, value: Expression, shape: Shape, dtype: DType) -> Entry:
        """A new buffer that holds `value`."""
        self.store(target := self.laid_out(shape, dtype, self.channel_axis(value)), value)
        return target

    def channel_axis(self, *values: Expression) -> int | None:
        """The axis that is last in memory, if these read a tensor that has its channels last."""
        for value in values if self.channels_last else ():
            for buffer, shape, strides, _ in (entry.view for entry in entries(value)):
                if buffer in self.channels_last and 1 in strides and shape[strides.index(1)] >= _VECTOR:
                    return strides.index(1)
        return None

    def laid_out(self, shape: Shape, dtype: DType, channels: int | None) -> Entry:
        """A new buffer. It is row-major, except that the axis of its `channels` comes last."""
        if channels is None or shape[channels] == 1 or math.prod(shape[channels + 1 :]) == 1:
            return temporary(shape, dtype)
        entry = temporary(shape, dtype, _with_last(channels, len(shape)))
        self.channels_last.add(entry.view.buffer)
        return entry

    def padded(self, x: Tensor, widths: Widths, fill: Any, channels: int | None) -> Entry:
        """A new buffer that holds x, with `fill` around it."""
        out = self.laid_out(tuple(a + n + b for n, (a, b) in zip(x.shape, widths)), x.dtype, channels)
        inside = out.view
        for axis, (size, (before, after)) in enumerate(zip(x.shape, widths)):
            for start, stop in ((0, before), (before + size, before + size + after)):
                self.store(Entry(inside.cut(axis, start, stop), x.dtype), number(fill, x.dtype))
            inside = inside.cut(axis, before, before + size)
        self.store(Entry(inside, x.dtype), self.expression(x))
        return out

    def image(self, x: Tensor, layout: Windows) -> Entry:
        """x as a convolution reads it: padded, and with its channels last."""
        if (x, layout.widths) not in self._images:
            self._images[x, layout.widths] = self.padded(x, layout.widths, 0, channels=1)
        return self._images[x, layout.widths]

    def settled(self, tensor: Tensor) -> Expression:
        """The tensor as an expression that computes nothing."""
        expression = self.expression(tensor)
        return expression if isinstance(expression, Number) else self.stored(tensor)

    def broadcast(self, tensor: Tensor, shape: Shape, dtype: DType | None = None) -> Expression:
        """The tensor broadcast to `shape`. What would be computed over and over is stored first."""
        repeats = math.prod(tensor.shape) < math.prod(shape)
        expression = self.settled(tensor) if repeats else self.expression(tensor)
        if tensor.shape != shape:
            expression = viewed(expression, lambda view: view.broadcast(shape))
        return cast(expression, dtype or tensor.dtype)

    def reshape(self, tensor: Tensor, output: Tensor) -> None:
        tensor = self._regrouped.get(tensor, tensor)
        if self._can_view(tensor, output.shape):
            self.define(output, self.reshaped(tensor, output.shape))
        else:
            self._regrouped[output] = tensor

    def reshaped(self, tensor: Tensor, shape: Shape) -> Expression:
        tensor = self._regrouped.get(tensor, tensor)
        if not self._can_view(tensor, shape):
            value = self.expression(tensor)
            copy = self.laid_out(tensor.shape, tensor.dtype, self.channel_axis(value))
            if not copy.view.reshaped(shape):
                copy = temporary(tensor.shape, tensor.dtype)
            self.store(copy, value)
            self.expressions[tensor] = copy
        return viewed(self.expression(tensor), lambda view: view.reshaped(shape) or view)

    def _can_view(self, tensor: Tensor, shape: Shape) -> bool:
        return all(entry.view.reshaped(shape) for entry in entries(self.expression(tensor)))

    def store(self, target: Entry, value: Expression, combine: str | None = None, fresh: bool = True) -> None:
        if 0 not in target.view.shape:
            store = Store(target, cast(value, target.dtype), combine, fresh)
            self._append(Loop(target.view.shape, (store,), self.label))

    def _append(self, loop: Loop) -> None:
        """A loop's axes are put in the order of its memory, unless the order of its writes matters."""
        (store,) = loop.stores
        channels = self.channel_axis(store.target, store.value)
        if channels is not None and store.target.index is None:
            loop = loop.viewed(lambda view: view.take_axes(_with_last(channels, len(view.shape))))
        self.work.append(loop)

    def can_apply(self, step: Step) -> bool:
        """Does the target have this step as an elementwise function?"""
        function = self.functions.get(step.kind or "")
        return function is not None and (step.output.dtype.kind == "f" or not function.floats_only)

    def apply(self, function: str, operands: tuple[Expression, ...], dtype: DType) -> Apply:
        return Apply(function, operands, dtype, self.functions[function].cycles)

    def apply_alone(self, function: str, operand: Expression, output: Tensor) -> None:
        """Store the operand first, so that a costly function runs over contiguous memory."""
        source = self.computed(operand, output.shape, operand.dtype)
        target = self.laid_out(output.shape, output.dtype, self.channel_axis(source))
        self.expressions[output] = target
        store = Store(target, self.apply(function, (source,), output.dtype))
        self._append(Loop(output.shape, (store,), self.label, alone=True))

    def filled(self, shape: Shape, dtype: DType, fill: float = 0) -> Entry:
        return self.computed(number(fill, dtype), shape, dtype)

    def check(self, index: Tensor, low: int, high: int) -> None:
        """Raise the fault flag if some entry of `index` is outside [low, high)."""
        if self.below.get(index, high + 1) <= high:
            return
        value = cast(self.expression(index), INT64)
        under = Apply("less", (value, number(low, INT64)), BOOL)
        over = Apply("greater_equal", (value, number(high, INT64)), BOOL)
        flag = Entry(self.fault.whole().broadcast(index.shape), INT32)
        self.store(flag, Apply("logical_or", (under, over), BOOL), "maximum", fresh=False)
        if low == 0:
            self.below[index] = high

    def call(self, step: Step) -> None:
        reads = [self.stored(x) for x in step.inputs]
        self.expressions[step.output] = target = temporary(step.output.shape, step.output.dtype)
        self.work.append(Call(step, reads, [target]))

    def only_user(self, tensor: Tensor) -> Step | None:
        users = self.users[tensor]
        return users[0] if len(users) == 1 and tensor not in self.outputs else None


def _is_cheap(expression: Expression) -> bool:
    """Little arithmetic, and no more reading than a stored copy would need."""
    full = {x for x in entries(expression) if all(s or n == 1 for n, s in zip(x.view.shape, x.view.strides))}
    return cost(expression) <= _CHEAP and len(full) <= 1


def _constant(tensor: Tensor) -> Expression:
    array = tensor.constant
    assert array is not None
    core = array[tuple(slice(None if stride else 1) for stride in array.strides)]  # without its repeats
    if core.size == 1:
        return number(core.flat[0], tensor.dtype)
    contents = np.array(core, INT32 if tensor.dtype == BOOL else None, order="C")
    buffer = Buffer(contents.shape, contents.dtype, "constant", contents)
    return Entry(buffer.whole().broadcast(tensor.shape), tensor.dtype)

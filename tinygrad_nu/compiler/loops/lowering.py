"""Lowering: from ops on tensors to loops over buffers. A step that cannot be lowered calls NumPy."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ...ir.program import Program, Step, Tensor
from ...ops.axes import axes_of, kept_shape
from ...support.dtypes import Shape, float_dtype
from . import convolution, lowering_indices
from .builder import TRANSPOSES, Builder, temporary, transposition
from .expressions import Apply, Entry, Expression, Function, Number, cast, entries, number, viewed
from .fusion import remove_dead_stores
from .lowering_scans import lower_scan
from .nests import Loop, Lowered, Store
from .views import BOOL, INT64, POSITIONS, Buffer, DType, View, axes_for, row_major

_REDUCTIONS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_LONG_SUM = 1 << 16  # entries; a longer sum is kept in float64, or its rounding errors would pile up


def lower(
    program: Program,
    arguments: int,
    results: int,
    replaces: dict[int, int],
    functions: Mapping[str, Function],
    saves_memory: bool = False,
) -> Lowered:
    """The first `arguments` inputs and the first `results` outputs belong to the call. The rest are state.

    `replaces` maps the number of an output to that of the input which it overwrites. `functions` are the
    target's elementwise ones. They include those that indices and reductions need: cast, where, add,
    multiply, maximum, minimum, logical_or and the comparisons.
    """
    builder = Builder(program, functions, saves_memory)
    inputs = [
        Buffer(x.shape, x.dtype, "argument" if n < arguments else "state")
        for n, x in enumerate(program.inputs)
    ]
    builder.expressions |= {x: Entry(buffer.whole(), x.dtype) for x, buffer in zip(program.inputs, inputs)}
    for step in program.steps:
        builder.label = f"{step.op.name} {step.output.type} at {step.place}"
        rule = _RULES.get(step.kind or "", _elementwise)
        if any(0 in x.shape for x in (step.output, *step.inputs)):
            rule = Builder.call
        if step.output not in builder.expressions:  # a product may have done the steps that follow it
            rule(builder, step)

    # All outputs are computed before any is handed over, since the new state may overwrite the old.
    builder.label = "an output"
    for x in program.outputs:
        if any(entry.view.buffer.role == "state" for entry in entries(builder.expression(x))):
            builder.copied(x)
    outputs = [
        inputs[replaces[n]]
        if n in replaces
        else Buffer(x.shape, x.dtype, "result" if n < results else "state")
        for n, x in enumerate(program.outputs)
    ]
    for x, buffer in zip(program.outputs, outputs):
        builder.store(Entry(buffer.whole(), x.dtype), builder.expression(x))
    # The columns of convolutions were lowered like any tensor, but nothing reads them.
    convolves = any(isinstance(loop, convolution.Convolution) for loop in builder.work)
    work = remove_dead_stores(builder.work) if convolves else builder.work
    return Lowered(inputs, work, outputs, builder.fault)


def _elementwise(builder: Builder, step: Step) -> None:
    if step.options or not builder.can_apply(step):
        return builder.call(step)
    out, name = step.output, step.op.name
    operands = tuple(
        builder.broadcast(x, out.shape, dtype) for x, dtype in zip(step.inputs, _operand_dtypes(step))
    )
    expression = builder.apply(name, operands, out.dtype)
    if builder.functions[name].polynomial and _has_short_rows(expression, out.shape):
        return builder.apply_alone(name, operands[0], out)
    builder.define(out, expression)


def _operand_dtypes(step: Step) -> list[DType]:
    """Operands take the result's dtype, except those of a predicate such as `less`, which are promoted."""
    name, dtype = step.op.name, step.output.dtype
    if name == "where":
        return [BOOL, dtype, dtype]
    if dtype == BOOL and not name.startswith("logical_"):
        dtype = float_dtype(step.inputs) or np.result_type(*(x.dtype for x in step.inputs))
    return [dtype] * len(step.inputs)


def _has_short_rows(expression: Expression, shape: Shape) -> bool:
    """Would a long loop over this leave much of each vector empty, as a bias on rows of 12 does?"""
    axes = axes_for(shape, [entry.view for entry in entries(expression)])
    return len(axes) > 1 and axes[-1].size < 16 and math.prod(shape) >= 1024


def _power(builder: Builder, step: Step) -> None:
    out = step.output
    if not builder.can_apply(step):
        return builder.call(step)
    base, exponent = (builder.broadcast(x, out.shape, out.dtype) for x in step.inputs)
    expression: Expression = builder.apply("power", (base, exponent), out.dtype)
    n = float(exponent.text) if isinstance(exponent, Number) else None
    if n in (1, 2, 3, 4):
        expression = base
        for _ in range(int(n) - 1):
            expression = Apply("multiply", (expression, base), out.dtype)
    elif n == 0.5:
        expression = builder.apply("sqrt", (base,), out.dtype)
    elif n == -1:
        expression = builder.apply("divide", (number(1, out.dtype), base), out.dtype)
    builder.define(out, expression)


def _copy(builder: Builder, step: Step) -> None:
    builder.define(step.output, builder.broadcast(step.inputs[0], step.output.shape, step.output.dtype))


def _uniform(builder: Builder, step: Step) -> None:
    out, (key,) = step.output, step.inputs
    if key.dtype != INT64 or not builder.can_apply(step):
        return builder.call(step)
    each, axes = out.shape[key.ndim :], [*range(key.ndim), *[None] * (out.ndim - key.ndim)]
    keys = viewed(builder.settled(key), lambda view: view.take_axes(axes).broadcast(out.shape))
    position = Entry(View(POSITIONS, each, row_major(each)).broadcast(out.shape), np.dtype(np.uint32))
    builder.define(out, builder.apply("uniform", (keys, position), out.dtype))


def _reshape(builder: Builder, step: Step) -> None:
    (x,) = step.inputs
    builder.reshape(x, step.output)
    if x in builder.below:
        builder.below[step.output] = builder.below[x]


def _moved(view: View, step: Step) -> View:
    """What a step that only moves entries makes of a view."""
    if step.kind == "getitem":
        return lowering_indices.sliced(view, step.options["key"])
    return view.moved(lambda array: step.op.forward(array, **step.options))


def _move(builder: Builder, step: Step) -> None:
    """The input is computed in its own order, where neighbouring entries are neighbours in memory."""
    if not step.inputs[0].shape:
        return _copy(builder, step)
    builder.define(step.output, viewed(builder.settled(step.inputs[0]), lambda view: _moved(view, step)))


def _reduced(target: Entry, shape: Shape, step: Step) -> View:
    """A reduction's output, seen from each entry of its input."""
    view = target.view.reshaped(kept_shape(shape, step.options["axis"]))
    assert view is not None
    return view.broadcast(shape)


def _reduce(builder: Builder, step: Step) -> None:
    out, (x,) = step.output, step.inputs
    value, shape, kept = builder.expression(x), x.shape, kept_shape(x.shape, step.options["axis"])
    channels = builder.channel_axis(value)

    def reduced(value: Expression, shape: Shape, kept: Shape, result: Shape) -> Expression:
        long = step.kind == "sum" and out.dtype.kind == "f" and math.prod(shape) > _LONG_SUM * math.prod(kept)
        dtype = np.dtype(np.float64) if long else out.dtype
        target = builder.laid_out(kept, dtype, channels)
        if target.view.buffer not in builder.channels_last:
            target = temporary(result, dtype)
        seen = (target.view.reshaped(kept) or target.view).broadcast(shape)
        builder.store(Entry(seen, dtype), value, _REDUCTIONS[step.op.name])
        return cast(Entry(target.view.reshaped(result) or target.view, dtype), out.dtype)

    # With its channels last, a batch would be one long sum for each channel. Sample by sample rounds better.
    if channels and kept[0] < shape[0] < math.prod(shape) // math.prod(kept):
        samples = shape[0], *kept[1:]
        value, shape = reduced(value, shape, samples, samples), samples
    builder.define(out, reduced(value, shape, kept, out.shape))


def _matmul(builder: Builder, step: Step) -> None:
    out, (a, b) = step.output, step.inputs
    if out.dtype == BOOL:
        return builder.call(step)
    if convolution.from_windows(builder, step):
        return None
    left, right = _operand(builder, a, out), _operand(builder, b, out)
    result = _product_target(builder, step)
    # See all three as (*batch, rows, columns, inner), where a vector is one row or one column.
    has_rows, has_columns, ndim = len(a.shape) > 1, len(b.shape) > 1, len(out.shape)
    batch = ndim - has_rows - has_columns
    row, column = batch if has_rows else None, ndim - 1 if has_columns else None
    result = result.take_axes([*range(batch), row, column, None])
    left = left.take_axes([*range(len(a.shape) - 2), -2 if has_rows else None, None, -1])
    right = right.take_axes([*range(len(b.shape) - 2), None, *((-1, -2) if has_columns else (None, -1))])
    shape = (*result.shape[:-1], a.shape[-1])
    target, *factors = (Entry(view.broadcast(shape), out.dtype) for view in (result, left, right))
    store = Store(target, Apply("multiply", tuple(factors), out.dtype), "add")
    builder.work.append(Loop(shape, (store,), builder.label, is_product=True))


def _operand(builder: Builder, x: Tensor, out: Tensor) -> View:
    if x.dtype == out.dtype:
        return builder.stored(x).view
    return builder.computed(builder.expression(x), x.shape, out.dtype).view


def _product_target(builder: Builder, step: Step) -> View:
    """A product can write in any order and add as it goes, so it also does a sum or transposes after it."""
    out = step.output
    user = builder.only_user(out)
    if user and user.kind == "sum" and min(len(x.shape) for x in step.inputs) > 1:
        batch = len(out.shape) - 2
        if all(axis < batch for axis in axes_of(user.options["axis"], len(out.shape))):
            builder.expressions[user.output] = target = temporary(user.output.shape, out.dtype)
            return _reduced(target, out.shape, user)
    order = tuple(range(out.ndim))
    while user and user.kind in TRANSPOSES:
        order, user = tuple(order[n] for n in transposition(user)), builder.only_user(user.output)
    if not order or order[-1] < len(order) - 2 or math.prod(out.shape) == 1:
        order = ()
    view = temporary(out.shape, out.dtype, order).view
    builder.expressions[out] = Entry(view, out.dtype)
    return view


def _col2im(builder: Builder, step: Step) -> None:
    if not convolution.into_windows(builder, step):
        lowering_indices.col2im(builder, step)


def _getitem(builder: Builder, step: Step) -> None:
    if len(step.inputs) > 1:
        return lowering_indices.getitem(builder, step)
    if math.prod(step.output.shape) == math.prod(step.inputs[0].shape) and all(
        not isinstance(part, slice) or part.step is None for part in step.options["key"]
    ):
        return _reshape(builder, step)
    _move(builder, step)


# Any other op is elementwise if the target has a function of its name, and otherwise a call to NumPy.
_RULES: dict[str, Callable[[Builder, Step], None]] = {
    **dict.fromkeys(("identity", "detach", "astype", "broadcast_to"), _copy),
    **dict.fromkeys(("reshape", "squeeze", "expand_dims"), _reshape),
    **dict.fromkeys((*TRANSPOSES, "flip"), _move),
    **dict.fromkeys(_REDUCTIONS, _reduce),
    "power": _power,
    "uniform": _uniform,
    "matmul": _matmul,
    "col2im": _col2im,
    "getitem": _getitem,
    "scan": lower_scan,
    **lowering_indices.RULES,
}

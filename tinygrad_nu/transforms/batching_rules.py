"""How each op takes a batch axis, which always comes first.

Most built-in ops need no rule of their own. As in NumPy, they treat leading axes as batch axes, so it is
enough to count their `axis` from the end. The others have a row in `RULES`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..operation import Op
from ..ops import indexing, shapes, subscripts
from ..ops.composition import Composite
from ..ops.subscripts import Key, Slot
from ..support.dtypes import Shape
from ..support.errors import here
from ..support.placeholders import computed
from ..value import Value, as_value
from . import batching


class BatchedCall(NamedTuple):
    """`op(*examples, **options)` gave `out`. Of the `inputs`, those that vary have the batch axis."""

    op: Op
    inputs: Sequence[Value]
    varies: tuple[bool, ...]
    options: dict[str, Any]
    examples: Sequence[Value]
    out: Value
    size: int

    def again(self, *inputs: Value, **changed: Any) -> Value:
        return self.op.apply(inputs, self.options | changed)

    def batch(self, position: int, ndim: int = 0) -> Value:
        """An input with the batch axis, and with axes of size 1 after it until an example has `ndim`."""
        x, shape = self.inputs[position], self.examples[position].shape
        wanted = (self.size, *[1] * (ndim - len(shape)), *shape)
        return _reshaped(x, wanted) if self.varies[position] else ops.broadcast_to(x, shape=wanted)

    def aligned(self, position: int, ndim: int) -> Value:
        """An input in a shape that broadcasts against a batch of examples with `ndim` axes."""
        return self.batch(position, ndim) if self.varies[position] else self.inputs[position]

    def numbering(self, ndim: int) -> Value:
        """0, 1, 2... along the batch axis, for examples with `ndim` axes."""
        return as_value(np.arange(self.size).reshape(self.size, *[1] * ndim))


def apply(call: BatchedCall) -> Value:
    """The op's results for all examples."""
    batch = _reshaped(_rule_for(call.op)(call), (call.size, *call.out.shape))
    return batch.astype(call.out.dtype)  # a float64 scalar does not widen float32, but a batch of them does


def _rule_for(op: Op) -> Callable[[BatchedCall], Value]:
    if op in RULES:
        return RULES[op]
    if hasattr(op, "batched"):
        return op.batched  # type: ignore[no-any-return]
    if op.composition and not _declared_rules(op):
        return _through_definition
    return _leading_axes if op.built_in else _with_its_rules if op.composition else _one_by_one


def _reshaped(x: Value, shape: Shape) -> Value:
    return x if x.shape == shape else x.reshape(shape)


def _transposed(x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == sorted(order) else x.transpose(order)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.ndim))
    order.insert(destination % x.ndim, order.pop(source))
    return _transposed(x, order)


def _from_the_end(axis: Any, ndim: int) -> Any:
    if axis is None or not ndim:
        return tuple(range(-ndim, 0))
    return tuple(a % ndim - ndim for a in axis) if isinstance(axis, tuple) else axis % ndim - ndim


def _leading_axes(call: BatchedCall) -> Value:
    ndim, positions = max(x.ndim for x in call.examples), range(len(call.inputs))
    if call.op.broadcasts and (call.varies[0] or not call.op.composition):
        inputs = [call.aligned(n, ndim) for n in positions]
    else:
        inputs = [call.batch(n, ndim) for n in positions]
    if "axis" not in call.options:
        return call.again(*inputs)
    if len(inputs) == 1 and (call.options["axis"] is None or not ndim):
        return call.again(_reshaped(inputs[0], (call.size, call.examples[0].size)), axis=-1)
    return call.again(*inputs, axis=_from_the_end(call.options["axis"], ndim))


# Ops that are not built in


def _one_by_one(call: BatchedCall) -> Value:
    """Nothing is known of a user's primitive, so it runs in a loop."""
    if not call.size:
        return ops.broadcast_to(ops.zeros_like(call.out), shape=(0, *call.out.shape))
    rows = [unstack(x) if varies else [x] * call.size for x, varies in zip(call.inputs, call.varies)]
    return ops.stack([call.again(*example) for example in zip(*rows)])


def unstack(x: Value) -> list[Value]:
    """x[0], x[1], ... The gradient of each has x's size, so a long x is halved first: T log T, not T^2."""
    half = len(x) // 2
    return list(x) if half <= 8 or not x.requires_grad else unstack(x[:half]) + unstack(x[half:])


def _declared_rules(op: Op) -> list[str]:
    return [name for name, rule in op.rules.items() if not isinstance(rule, functools.partial)]


def _through_definition(call: BatchedCall) -> Value:
    assert call.op.composition
    definition = functools.partial(call.op.composition, **call.options)
    batch: Value = batching.over_batch(definition, call.inputs, call.varies)
    return batch


def _with_its_rules(call: BatchedCall) -> Value:
    """A rule may say more than its definition does, as a straight-through estimator's does. It is kept."""
    op, varies, first_of_rest = call.op, call.varies, len(call.op.signature.inputs)

    def definition(*inputs: Value, **options: Any) -> Value:
        assert op.composition
        batch: Value = batching.over_batch(functools.partial(op.composition, **options), inputs, varies)
        return batch

    def batched_rule(name: str, g: Value, out: Value, /, *inputs: Value, **options: Any) -> Value:
        rest = name == op.signature.rest
        n = first_of_rest + options["position"] if rest else op.signature.inputs.index(name)

        def rule(*example: Value) -> Value:
            return ops.sum_to(op.rules[name](*example, **options), example[2 + n].shape)

        each: Value = batching.over_batch(rule, (g, out, *inputs), (True, True, *varies))
        return each if varies[n] else each.sum(0)

    definition.__name__ = op.name
    batched = Composite(definition)
    batched.signature = op.signature
    batched.rules = {
        name: functools.partial(batched._differentiate, n) for n, name in enumerate(op.signature.input_names)
    }
    for name in _declared_rules(op):
        batched.rule(name)(lambda *values, name=name, **options: batched_rule(name, *values, **options))
    return batched.apply(tuple(call.inputs), call.options)


# Shapes and products


def _transpose(call: BatchedCall) -> Value:
    ndim, axes = call.out.ndim, call.options["axes"]
    order = range(ndim)[::-1] if axes is None else np.ravel(axes).tolist()
    return call.again(*call.inputs, axes=(0, *(1 + axis % ndim for axis in order)))


def _swapaxes(call: BatchedCall) -> Value:
    return call.again(*call.inputs, **{k: _from_the_end(a, call.out.ndim) for k, a in call.options.items()})


def _stack(call: BatchedCall) -> Value:
    parts = map(call.batch, range(len(call.inputs)))
    return call.again(*parts, axis=_from_the_end(call.options["axis"], call.out.ndim))


def _matmul(call: BatchedCall) -> Value:
    (a, b), (left, right) = call.inputs, call.examples
    if not call.varies[1] and right.ndim <= 2:  # the batch only gives a more rows
        return a @ b
    if not call.varies[0] and left.ndim <= 2 and right.ndim == 1:
        return b @ a.T
    ndim = max(left.ndim, right.ndim, 2)
    b = b[..., None] if right.ndim == 1 else b
    if call.varies[1]:
        b = _reshaped(b, (call.size, *[1] * (ndim + 1 - b.ndim), *b.shape[1:]))
    return call.aligned(0, ndim) @ b


def _windows(call: BatchedCall) -> Value:
    """The batch joins the one that the op already has."""
    (x,), count = call.inputs, call.size * len(call.out)
    shape = {"shape": (count, *call.out.shape[1:])} if "shape" in call.options else {}
    return call.again(x.reshape(count, *x.shape[2:]), **shape)


# Indices


def _joined_ids(call: BatchedCall, size: int) -> Value:
    """The ids for an axis along which the examples, of `size` entries each, lie end to end."""
    return ops.check_ids(call.inputs[1], size=size) + call.numbering(call.examples[1].ndim) * size


def _gather(call: BatchedCall) -> Value:
    (x, ids), shape = call.inputs, call.examples[0].shape
    axis = call.options["axis"] % len(shape)
    if not call.varies[1]:
        return call.again(x, ids, axis=axis + 1)
    if call.varies[0]:
        x = move_axis(x, 0, axis).reshape(*shape[:axis], call.size * shape[axis], *shape[axis + 1 :])
        ids = _joined_ids(call, shape[axis])
    return move_axis(call.again(x, ids, axis=axis), axis, 0)


def _scatter_add(call: BatchedCall) -> Value:
    shape, size = call.out.shape, call.options["size"]
    axis = call.options["axis"] % len(shape)
    if not call.varies[1]:
        return call.again(*call.inputs, axis=axis + 1)
    x = move_axis(call.batch(0), 0, axis)
    joined = call.again(x, _joined_ids(call, size), size=call.size * size, axis=axis)
    return move_axis(joined.reshape(*shape[:axis], call.size, *shape[axis:]), axis, 0)


def _subscript(call: BatchedCall, start: int, x_varies: bool) -> tuple[Key, list[Value], list[int], Shape]:
    """For the index arrays from `start` on: a subscript for the batch, the transposition that gives what it
    selects the batch axis and then an example's axes, and the shape that it selects in an example.

    NumPy puts the arrays' own axes where the arrays stand if they are adjacent, and otherwise first.
    """
    key, x, arrays = call.options["key"], call.examples[0], call.examples[start:]
    if any(index.dtype == bool and varies for index, varies in zip(arrays, call.varies[start:])):
        raise batching.NotBatchable(
            f"{here()}: the shape of x[mask] depends on the mask, which under tn.vmap differs from one "
            "example to the next. Write tn.where(mask, x, 0) instead"
        )
    indices = [computed(index._array) if index.dtype == bool else index._array for index in arrays]
    selected = x._array[subscripts.join(key, tuple(indices))].shape
    inputs, axes = list(call.inputs[start:]), list(range(len(selected) + 1))
    if not arrays:
        return (slice(None), *key), inputs, axes, selected
    block = max(1 if index.dtype == bool else index.ndim for index in arrays)
    advanced = [n for n, part in enumerate(key) if part is Slot.ARRAY or type(part) is int]
    adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    before, after = key[: advanced[0]], key[advanced[-1] + 1 :]
    first = 0 if not adjacent else len(selected) - block - len(after) if ... in before else len(before)
    if not any(call.varies[start:]):
        axes.insert(0, axes.pop(0 if adjacent else block))
        return (slice(None), *key), inputs, axes, selected
    inputs = [call.aligned(n, block) for n in range(start, len(call.inputs))]
    if not x_varies:
        axes.insert(0, axes.pop(first))
        return key, inputs, axes, selected
    order = [0, *axes[1 + block : 1 + block + first], *axes[1 : 1 + block], *axes[1 + block + first :]]
    return (Slot.ARRAY, *key), [call.numbering(block), *inputs], order, selected


def _getitem(call: BatchedCall) -> Value:
    key, arrays, order, _ = _subscript(call, 1, call.varies[0])
    return _transposed(call.again(call.inputs[0], *arrays, key=key), order)


def _update_at(call: BatchedCall) -> Value:
    key, arrays, order, selected = _subscript(call, 2, x_varies=True)
    update, shape = call.inputs[1], call.examples[1].shape
    shape = (1,) * len(selected) + shape  # which may have more leading 1s than `selected` has axes
    rows = call.size if call.varies[1] else 1
    update = _reshaped(update, (rows, *shape[len(shape) - len(selected) :]))
    return call.again(call.batch(0), _transposed(update, np.argsort(order).tolist()), *arrays, key=key)


RULES: dict[Op, Callable[[BatchedCall], Value]] = {
    **dict.fromkeys((ops.reshape, ops.squeeze, ops.expand_dims), lambda call: call.inputs[0]),  # see `apply`
    ops.broadcast_to: lambda call: call.again(
        call.batch(0, call.out.ndim), shape=(call.size, *call.out.shape)
    ),
    ops.transpose: _transpose,
    ops.swapaxes: _swapaxes,
    shapes._stack: _stack,
    shapes._pad: lambda call: call.again(*call.inputs, widths=((0, 0), *call.options["widths"])),
    ops.matmul: _matmul,
    **dict.fromkeys((ops.im2col, ops.col2im), _windows),
    indexing.gather: _gather,
    indexing.scatter_add: _scatter_add,
    subscripts._getitem: _getitem,
    **dict.fromkeys((subscripts.add_at, subscripts.set_at), _update_at),
}

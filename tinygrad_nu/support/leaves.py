"""How data enters the graph: numbers, arrays and lists become constants, and leaves take new numbers."""

from __future__ import annotations

import weakref
from typing import Any

from numpy import ndarray
from numpy.typing import DTypeLike

from .. import operation, ops
from ..value import Value, as_value
from . import errors, lost_gradients, provenance
from .devices import move
from .dtypes import FLOATS, SCALARS, Array, copy_in, scalar_beside
from .modes import state
from .placeholders import computed


def array_of(data: Any, dtype: DTypeLike | None = None) -> Array:
    try:
        return copy_in(computed(data), dtype)
    except (TypeError, ValueError) as error:  # text, `None`, or rows of different lengths
        raise errors.mistake(str(error), TypeError if isinstance(error, TypeError) else ValueError) from None


def unpack(op: operation.Op, operands: tuple[Any, ...]) -> tuple[tuple[Value, ...], list[Array], bool]:
    """An op's operands as `Value`s on one device, their arrays, and whether any requires a gradient."""
    arrays, requires_grad, on_gpu = [], False, False
    for x in operands:
        if not isinstance(x, Value):
            return unpack(op, _with_constants(operands, SCALARS if op.broadcasts else FLOATS))
        arrays.append(array := x._array)
        requires_grad = requires_grad or x.requires_grad
        on_gpu = on_gpu or type(array) is not ndarray
    if on_gpu and len({x.device for x in operands}) > 1:
        return unpack(op, _on_the_gpu(op, operands))
    return operands, arrays, requires_grad


def _with_constants(operands: tuple[Any, ...], weak: tuple[type, ...]) -> tuple[Value, ...]:
    """A number of a `weak` type takes the dtype of the tensors beside it. Another may be an index."""
    values, arrays, numbers = list(operands), [], []
    for position, operand in enumerate(operands):
        if isinstance(operand, Value):
            arrays.append(operand._array)
        elif isinstance(operand, weak) and type(operand) is not bool:
            numbers.append(position)
        else:
            values[position] = value = as_value(operand)
            arrays.append(value._array)
    for position in numbers:
        values[position] = operation.constant(scalar_beside(operands[position], arrays))
    return tuple(values)


def _on_the_gpu(op: operation.Op, inputs: tuple[Value, ...]) -> tuple[Value, ...]:
    """Constants, scalars, ids and masks follow a tensor to the GPU. Other floats must be there."""
    for x in inputs:
        if x.device == "cpu" and x.op is not operation.CONSTANT and x.ndim and x.dtype.kind == "f":
            raise errors.mixed_devices(op, inputs)
    return tuple([x.to("cuda") for x in inputs])


def moved(x: Value, device: str) -> Value:
    """x on another device. A constant stays one."""
    if x.op is not operation.CONSTANT:
        return ops.to_device(x, device=device)
    # A bare number is part of an expression, so observers see no op for it.
    copy = ops.to_device(x, device=device) if x.ndim else Value._wrap(move(x._array, device))
    copy.op, copy.name = x.op, x.name
    return copy


def like(x: Value, data: Any, role: str) -> Value:
    """`data` as a `Value` with the shape, dtype and device of x."""
    value = data if isinstance(data, Value) else as_value(data)
    given, own = value._array, x._array
    if given.shape != own.shape:
        raise errors.mistake(
            f"{x.name or 'a Value'} of shape {own.shape} cannot take {role} of shape {given.shape}"
        )
    value = value if given.dtype == own.dtype else value.astype(own.dtype)
    return value if type(given) is type(own) else value.to(x.device)


def locate(node: Value) -> None:
    """Note where a node that has just been recorded was computed."""
    if origin := state.origin:  # a rule made it, so it belongs with its forward node
        node.scope, node._site, node.origin = origin[0].scope, origin[0]._site, origin
        node._layer_site = origin[0]._layer_site
        return
    node.scope = state.scope
    node._site, node._layer_site = provenance.sites(ours=2)
    if state.conversions:
        lost_gradients.mark_if_tainted(node)


def data_of(x: Value) -> Value:
    """`x.data`. It remembers x, so that `nn.init` can fill a weight through it."""
    data = x.detach()
    vars(data)["_owner"] = weakref.ref(x)
    return data


def owner_of(data: Value) -> Value | None:
    """The Value whose `.data` this is, if it is one's."""
    owner: Value | None = getattr(data, "_owner", lambda: None)()  # `vars` would slow a Parameter down
    return owner


def assign(leaf: Value, data: Any) -> None:
    """`leaf.data = data`. No gradient flows through it, which `grad` points out where that matters."""
    if leaf.inputs:
        raise errors.mistake(f"only a leaf can be updated, not the result of {leaf.op.name}", RuntimeError)
    new = like(leaf, data, "data")
    if new.requires_grad and state.assignments is not None:
        state.assignments.append((leaf, new, provenance.user_site()))
    leaf._assign(new)


def copy_into(leaf: Value, source: Value, listed: bool) -> None:
    """`Value(x)` is a way out of the graph. `Value([a, b])` is more often meant as `stack([a, b])`."""
    if listed:
        lost_gradients.note_conversion(source)
    assign(leaf, source)


def update(x: Value, op: operation.Op, other: Any) -> Value:
    """`x -= step` updates a leaf that requires a gradient. On anything else it is `x = x - step`."""
    if x.inputs or not x.requires_grad:
        return op(x, other)
    if state.recording:
        raise errors.mistake(
            f"this would change {x.name or 'a leaf'}, which requires a gradient. Do a training update "
            "under `with tn.no_grad():`. For a new node, write `x = x + y` instead of `x += y`",
            RuntimeError,
        )
    x.data = op(x, other)
    return x


def as_it_was(leaf: Value, array: Array) -> Value:
    """Stands for a leaf that was updated after an op read it: the old numbers, and the same gradient."""
    value = Value._wrap(array)
    value.op, value.inputs, value._read = ops.identity, (leaf,), (array,)
    value.name, value.requires_grad = leaf.name, leaf.requires_grad
    return value


def stood_for(value: Value) -> Value | None:
    """The leaf behind a result of `as_it_was`. Unlike that, a recorded op has a site."""
    return value.inputs[0] if value.op is ops.identity and value._site is None else None

"""`detect_nans`: stop at the op that makes a NaN or an infinity, and not at the loss that it spoils."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..operation import Op
from ..ops.axes import broadcasts_to
from ..support import errors
from ..support.devices import to_host
from ..support.dtypes import Array
from ..support.modes import Observer, observing, setting, state
from ..support.provenance import Scope
from ..value import Value

_SHOWN = 3  # entries in a message

_LOGARITHM = (
    "A logarithm needs an input above 0. Use log_softmax or cross_entropy in place of log(softmax(x)), "
    "or add a small number, as in log(x + 1e-12)"
)
_TOO_FEW = "There are too few entries to average over: look for an empty batch or selection"
_FIXES = {
    "log": _LOGARITHM,
    "log1p": "log1p needs an input above -1: clip it",
    "sqrt": "A square root needs an input of 0 or more: clip it, as in sqrt(maximum(x, 1e-12))",
    "divide": "The divisor is 0, or nearly: add a small number to it, as in a / (b + 1e-8)",
    "remainder": "The divisor is 0",
    "floor_divide": "The divisor is 0",
    "power": "A negative number has no fractional power, 0 has no negative one, and a large one overflows",
    "exp": "exp overflows. Subtract the maximum first, or use softmax, logsumexp, sigmoid or softplus",
    "layernorm": "A row has no spread and eps is 0, or the row is so large that its square overflows",
    **dict.fromkeys(["mean", "var", "std"], f"{_TOO_FEW}. If there are enough, their sum overflows"),
}
_OVERFLOW = (
    "The numbers are too large for {dtype}. If they grew during training, lower the learning rate, "
    "clip the gradients or normalise the inputs"
)
_DOMAIN = "The input is outside the op's domain, or the op overflows: clip the input, or add a small number"
_STEEP = (
    "The slope of {op} is infinite or undefined there. A `where` or a mask after the op does not help, since "
    "it sends back 0, and 0 times infinity is NaN. Keep the op's input away from that point: add a small "
    "number, or guard the input too, as in where(ok, f(where(ok, x, 1)), 0)"
)
_INFINITE = (
    "An input is infinite, and inf - inf, 0 * inf and inf / inf are NaN. To mask, use masked_softmax or "
    "where(mask, x, -inf) as the last step before the softmax, and do not multiply by the mask"
)
_INHERITED = "This op only passed it on: the NaN is in the data, or was computed before detect_nans() began"


@contextmanager
def detect_nans() -> Iterator[None]:
    """Raise `FloatingPointError` at the first op, forward or backward, that makes a NaN or an infinity.

    An infinity that you put there, such as a mask of -inf, may pass through any op until it turns into NaN.

    >>> import tinygrad_nu as tn
    >>> with detect_nans():  # doctest: +ELLIPSIS
    ...     tn.log(Value([1.0, 0.0], name="p"))
    Traceback (most recent call last):
    FloatingPointError: ...: log(p (2,)) gave infinity in 1 of 2 entries...
    """
    with observing(_Watch()), np.errstate(all="ignore"):  # NumPy's own warning would only come first
        yield


class _Watch(Observer):
    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        if out.dtype.kind != "f" or np.isfinite(out._array).all():
            return
        if op.composition and not op.built_in:  # look inside, where the user's own line can be named
            with setting(observers=(self,), recording=True):
                op.composition(*inputs, **options)
            return
        result, arrays = to_host(out._array), [to_host(value._array) for value in inputs]
        if (made := _made_here(op, arrays, options, result)).any():
            fix = _fix(op, arrays, result)
        elif not (made := np.isnan(result)).any():
            return
        elif not any(np.isnan(array).any() for array in arrays):
            fix = _INFINITE
        elif state.origin or any(value.requires_grad for value in inputs):
            fix = _INHERITED
        else:  # data with gaps, perhaps on its way to being cleaned
            return
        raise FloatingPointError(_message(op, inputs, result, made, fix))


def _made_here(op: Op, arrays: Sequence[Array], options: dict[str, Any], result: Array) -> Array:
    """The entries of the result that would be NaN or infinite even if the op were given finite numbers."""
    tame = [np.where(np.isfinite(array), array, array.dtype.type(1)) for array in arrays]
    options = {k: 1.0 if isinstance(v, float) and not np.isfinite(v) else v for k, v in options.items()}
    signals: list[str] = []
    try:
        with np.errstate(all="call", under="ignore", call=lambda kind, _: signals.append(kind)):
            again = op.compute(tame, options)
    except Exception:  # the stand-ins are outside the op's domain
        return np.zeros(result.shape, bool)
    if again.shape != result.shape:
        return np.zeros(result.shape, bool)
    made = ~np.isfinite(result) & ~np.isfinite(again)
    # A forward that gives -inf without dividing by 0 or overflowing wrote it there, as a mask.
    masks = not signals and op.name not in ("matmul", "einsum")  # BLAS may keep a signal to itself
    return np.asarray(made & (result != -np.inf) if masks else made)


def _fix(op: Op, arrays: Sequence[Array], result: Array) -> str:
    largest = max(
        (np.abs(a[np.isfinite(a)]).max(initial=0) for a in arrays if a.dtype.kind == "f"), default=0
    )
    if largest > np.finfo(result.dtype).max ** 0.4 and op.name not in ("log", "log1p", "sqrt", "exp"):
        return _OVERFLOW.format(dtype=result.dtype)
    if state.origin:
        return _STEEP.format(op=state.origin[0].op.name)
    return _FIXES.get(op.name, _DOMAIN)


def _message(op: Op, inputs: Sequence[Value], result: Array, made: Array, fix: str) -> str:
    scope, operands = state.scope, [value._array for value in inputs]
    call = errors.describe_call(op, inputs, scope)
    named = _named(op, inputs, operands, scope)
    if state.origin:  # the user knows the forward op's inputs, and not the rule's intermediates
        node = state.origin[0]
        call = f"the backward pass of {errors.describe_call(node.op, node.inputs, node.scope)}"
        named = _named(node.op, node.inputs, node._read, node.scope)
    kinds = [word for word, test in [("NaN", np.isnan), ("infinity", np.isinf)] if test(result[made]).any()]
    lines = [f"{errors.here()}: {call} gave {' and '.join(kinds)} in {made.sum()} of {made.size} entries"]
    for index in np.argwhere(made)[:_SHOWN]:
        at = tuple(map(int, index))
        causes = ", ".join(_operand_at(name, array, result, at) for name, array in named if array.size)
        lines.append(f"{f'at {list(at)}: ' if at else ''}{result[at]}{f', where {causes}' if causes else ''}")
    return "\n  ".join([*lines, f"{fix}."])


def _named(
    op: Op, inputs: Sequence[Value], arrays: Sequence[Array], scope: Scope | None
) -> list[tuple[str, Array]]:
    names = (errors.operand_name(x, scope) or op.signature.input_name(at) for at, x in enumerate(inputs))
    return list(zip(names, map(to_host, arrays)))[:4]


def _operand_at(name: str, array: Array, result: Array, at: tuple[int, ...]) -> str:
    """The operand's entry at the same index, or its range if it has none."""
    if broadcasts_to(array.shape, result.shape):
        return f"{name} = {np.broadcast_to(array, result.shape)[at]:.6g}"
    if np.isnan(array).any():
        return f"{name} holds NaN"
    return f"{name} is from {array.min():.6g} to {array.max():.6g}"

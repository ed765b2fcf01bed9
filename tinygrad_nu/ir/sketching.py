"""Tracing without large results. A compiled function never reads numbers, so its trace needs only types.

A large result becomes a placeholder, and so does whatever is computed from one, from a large array, or by a
loop. An op that is not listed here may look at its operands' values, so it is given the real ones.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..operation import Op
from ..ops.axes import axes_of
from ..ops.sliding import require_columns, windows
from ..support.dtypes import Array, Shape
from ..support.modes import setting, state
from ..support.placeholders import computed, is_placeholder, placeholder
from .program import Program, Tensor

LARGE = 1 << 18  # entries

Options = dict[str, Any]
Type = tuple[Shape, np.dtype[Any]]


def _corners(arrays: Sequence[Array]) -> list[Array]:
    """One entry of each, which is enough for an op to check their dtypes and to choose its own."""
    return [array[(slice(1),) * array.ndim] if array.ndim else array for array in arrays]


def _elementwise(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    return np.broadcast_shapes(*(x.shape for x in arrays)), op.compute(_corners(arrays), options).dtype


def _reduction(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    (x,), corner = arrays, op.compute(_corners(arrays), options)
    axes = axes_of(options["axis"], x.ndim)
    shape = [
        1 if a in axes else size for a, size in enumerate(x.shape) if options["keepdims"] or a not in axes
    ]
    return tuple(shape), corner.dtype


def _matmul(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    a, b = arrays
    if a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError
    batch, columns = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), b.shape[-1:] if b.ndim > 1 else ()
    return (*batch, *a.shape[-2:-1], *columns), op.compute(_corners(arrays), options).dtype


def _windows(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    (x,), window = arrays, [options[name] for name in ("kernel", "stride", "padding", "dilation")]
    if op.name == "im2col":
        return windows(x.shape, *window).columns, x.dtype
    require_columns(x, options["shape"], *window)
    return tuple(options["shape"]), x.dtype


def _lines(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    shape = list(arrays[0].shape)
    shape[options["axis"]] = options["size"]
    return tuple(shape), arrays[0].dtype


def _uniform(op: Op, arrays: Sequence[Array], options: Options) -> Type:
    return arrays[0].shape + np.broadcast_shapes(options["shape"]), np.dtype(np.float32)


_RULES: dict[str, Callable[[Op, Sequence[Array], Options], Type]] = {
    **{name: _elementwise for name, f in vars(np).items() if isinstance(f, np.ufunc) and not f.signature},
    **dict.fromkeys(("where", "astype", "round", "erf", "erfc", "gammaln", "polygamma"), _elementwise),
    **dict.fromkeys(("sum", "prod", "max", "min", "argmax", "argmin"), _reduction),
    **dict.fromkeys(("im2col", "col2im"), _windows),
    "matmul": _matmul,
    "add_along_axis": _lines,
    "uniform": _uniform,
    "scan": lambda op, arrays, options: ((), np.dtype(np.float64)),
    "scan_result": lambda op, arrays, options: (options["shape"], options["dtype"]),
}

_VIEWS = {"identity", "detach", "broadcast_to", "reshape", "squeeze", "expand_dims", "transpose", "swapaxes"}

# These run on the placeholders themselves. A result that is no view is dropped at once.
_BLIND = _VIEWS | {
    "flip", "concatenate", "stack", "pad", "cumsum", "argsort", "check_ids", "gather", "scatter_add",
    "take_along_axis", "getitem", "set_at", "add_at",
}  # fmt: skip


class Sketch:
    """What computes each op's result in a `with sketching():` block."""

    def __init__(self) -> None:
        # A user's op must see real numbers, and the backward pass of a composite compares them with its own.
        self.has_met_users_op = False

    def __call__(self, op: Op, arrays: Sequence[Array], options: Options) -> Array:
        if op.name == "remat" and op.composition:  # it only replays ops, each of which comes here
            replayed: Array = op.forward(*arrays)
            return replayed
        self.has_met_users_op |= not op.built_in
        is_costly = op.name == "scan" or any(x.size >= LARGE or is_placeholder(x) for x in arrays)
        state.shortcut = None  # a forward may use ops of its own
        try:
            if (
                (is_costly or _may_be_large(op, arrays))
                and not self.has_met_users_op
                and all(map(_is_usual, arrays))
            ):
                # An error is left to the real operands, which may not give it, and will word it better.
                with suppress(ValueError, TypeError, IndexError), np.errstate(all="ignore"):
                    found = self._type(op, arrays, options)
                    if found and (is_costly or math.prod(found[0]) >= LARGE):
                        return placeholder(*found, partial(op.compute, options=options), arrays)
            return op.compute(list(map(computed, arrays)), options)
        finally:
            state.shortcut = self

    def _type(self, op: Op, arrays: Sequence[Array], options: Options) -> Type | None:
        """`None` if the result has to be computed, or is only another view of real numbers."""
        if op.composition:
            with setting(shortcut=self):
                result = op.plain_forward(*arrays, **options)
            return (result.shape, result.dtype) if is_placeholder(result) else None
        if op.name in _RULES:
            return _RULES[op.name](op, arrays, options)
        if op.name not in _BLIND or any(x.dtype == bool and is_placeholder(x) for x in arrays[1:]):
            return None  # the shape of x[mask] depends on the mask
        result = op.compute(arrays, options)
        is_free = np.may_share_memory(result, arrays[0]) and not any(map(is_placeholder, arrays))
        return None if is_free else (result.shape, result.dtype)


def _may_be_large(op: Op, arrays: Sequence[Array]) -> bool:
    """A quick test, which spares small ops the rules."""
    sizes = [x.size for x in arrays]
    most = math.prod(sizes) if op.name in _RULES else sum(sizes)  # at worst, an outer product
    return most >= LARGE or op.name in ("uniform", "im2col", "gather")


def _is_usual(array: Array) -> bool:
    """The rules do not cover the GPU, empty axes, or the widening of float16."""
    return type(array) is np.ndarray and array.size > 0 and array.dtype != np.float16


def never_computed(program: Program) -> set[Tensor]:
    """The tensors that take no memory in a sketch of this program, however large they are."""
    known = _RULES.keys() | _BLIND
    if any(step.kind not in known or step.output.dtype == np.float16 for step in program.steps):
        return set()  # that step needs its real operands
    free = _RULES.keys() | _VIEWS
    return {*program.inputs, *(step.output for step in program.steps if step.kind in free)}


def sketching() -> setting:
    return setting(shortcut=Sketch())

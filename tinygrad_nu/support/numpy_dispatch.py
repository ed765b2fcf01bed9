"""What a NumPy function does when it is given a `Value`."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from .. import ops
from ..value import Value
from .devices import to_host
from .dtypes import read_only
from .errors import mistake
from .modes import state
from .pytrees import tree_leaves, tree_map

_REDUCTIONS = ("sum", "mean", "prod", "var", "std", "max", "min", "amax", "amin", "cumsum", "any", "all")
_WRITERS = ("at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask")


def _reduce(name: str, *arguments: Any, **options: Any) -> Any:
    """Between the options that our reductions take, NumPy's have `dtype` and `out`."""
    named = inspect.signature(getattr(np, name)).bind(*arguments, **options).arguments
    _refuse_out(named)
    x, dtype = named.pop("a"), named.pop("dtype", None)
    op = getattr(ops, {"amax": "max", "amin": "min"}.get(name, name))
    return op(x if dtype is None else x.astype(dtype), **named)


def _refuse_out(options: dict[str, Any]) -> None:
    if options.pop("out", None) is not None:
        raise mistake("a Value cannot be written into an ndarray. Write `a = a + x`, not `a += x`", TypeError)


@cache
def _ours() -> dict[Any, Callable[..., Any]]:
    """The op that stands behind each NumPy function."""
    return {
        **{getattr(np, name): getattr(ops, name) for name in ops.__all__ if hasattr(np, name)},
        **{getattr(np, name): partial(_reduce, name) for name in _REDUCTIONS},
        np.bitwise_and: ops.logical_and,
        np.bitwise_or: ops.logical_or,
        np.invert: ops.logical_not,
        np.clip: lambda x, a_min=None, a_max=None, **bounds: ops.clip(
            x, **{"min": a_min, "max": a_max} | bounds
        ),
        np.where: lambda mask, *choices: ops.where(mask, *choices) if choices else np.nonzero(mask),
        np.copy: ops.identity,
        np.positive: ops.identity,
        np.matrix_transpose: lambda x: x.mT,
        np.ravel: lambda x: x.ravel(),
        np.take: ops.take,
        np.shape: lambda x: x.shape,
        np.ndim: lambda x: x.ndim,
        np.size: lambda x, axis=None: np.size(x._array, axis),
    }


def _numbers(how: str, x: Any) -> Any:
    return read_only(to_host(x._escape(how))) if isinstance(x, Value) else x


def call_numpy(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Use our op where there is one. Otherwise NumPy may do the work, unless that would drop a gradient."""
    _refuse_out(options)
    for observer in state.observers:
        if (result := observer.on_numpy(function, arguments, options)) is not None:
            return result
    if function in _ours():
        return _ours()[function](*arguments, **options)

    given = (tuple(arguments), options)
    tracked = state.recording and any(isinstance(x, Value) and x.requires_grad for x in tree_leaves(given))
    if not (tracked and function.__name__ in _WRITERS):
        plain, plain_options = tree_map(partial(_numbers, f"np.{function.__name__}"), given)
        result = function(*plain, **plain_options)
        if not (tracked and any(np.asarray(part).dtype.kind in "fc" for part in tree_leaves(result))):
            return result
    raise mistake(
        f"NumPy's {function.__name__} has no op behind it, and would lose the gradient. "
        "Build it from ops, declare it with @tn.op, or call it on x.numpy() if you want no gradient",
        TypeError,
    )

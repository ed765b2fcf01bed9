"""What a NumPy function does when it is given a `Value`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from . import errors, ops
from .modes import state
from .trees import tree_leaves, tree_map
from .value import Value


@cache
def _ours() -> dict[Any, Callable[..., Any]]:
    """The op that stands behind each NumPy function."""
    return {
        **{getattr(np, name): getattr(ops, name) for name in ops.__all__ if hasattr(np, name)},
        np.amax: ops.max,
        np.amin: ops.min,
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


def call_numpy(function: Any, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """Use our op where there is one. Otherwise NumPy may do the work, unless that would drop a gradient."""
    if options.pop("out", None) is not None:
        raise TypeError(
            f"{errors.here()}: a Value cannot be written into an ndarray. Write `a = a + x`, not `a += x`"
        )
    if function in _ours():
        return _ours()[function](*arguments, **options)

    given = (tuple(arguments), options)
    plain_arguments, plain_options = tree_map(lambda x: x.numpy() if isinstance(x, Value) else x, given)
    result = function(*plain_arguments, **plain_options)
    tracked = state.recording and any(isinstance(x, Value) and x.requires_grad for x in tree_leaves(given))
    if tracked and any(np.asarray(part).dtype.kind in "fc" for part in tree_leaves(result)):
        raise TypeError(
            f"{errors.here()}: NumPy's {function.__name__} has no op behind it, and would lose the gradient. "
            "Build it from ops, declare it with @tn.op, or call it on x.numpy() if you want no gradient"
        )
    return result

"""Running an op's forward on bare arrays: `op.forward(*arrays, **options)`, with care for dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import half_precision
from .devices import device_of
from .dtypes import Array, promote
from .modes import state

if TYPE_CHECKING:
    from ..operation import Op


def compute(op: Op, arrays: Sequence[Array], options: dict[str, Any]) -> Array:
    """The forward's result, as an array. An op that broadcasts gets its inputs in one float dtype."""
    if state.shortcut:  # while `jit` traces, it skips large results
        return state.shortcut(op, arrays, options)
    may_be_half = op.built_in and (arrays[0].itemsize == 2 or arrays[-1].itemsize == 2)
    if may_be_half and half_precision.applies(op, arrays):
        return half_precision.compute(op, arrays, options)
    arrays = promote(arrays) if op.broadcasts else arrays
    result: Array = op.forward(*arrays, **options) if options else op.forward(*arrays)
    if type(result) is not np.ndarray and device_of(result) == "cpu":
        return np.asarray(result)  # NumPy gives a scalar in place of a 0-d array
    return result

"""float16 is for storing numbers. A built-in op computes in float32, and rounds only its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from . import errors
from .dtypes import Array, float_dtype
from .modes import state

if TYPE_CHECKING:
    from ..operation import Op


def applies(op: Op, arrays: Sequence[Any]) -> bool:
    if not op.built_in or (arrays[0].dtype.itemsize != 2 and arrays[-1].dtype.itemsize != 2):
        return False
    return op.name != "astype" and float_dtype(arrays) == np.float16


def compute(op: Op, arrays: Sequence[Array], options: dict[str, Any]) -> Array:
    wide = op.compute([x.astype(np.float32) if x.dtype.kind == "f" else x for x in arrays], options)
    if wide.dtype.kind != "f":
        return wide
    with np.errstate(over="ignore"):
        result = wide.astype(np.float16)
    overflows = np.isinf(result).sum() > np.isinf(wide).sum()
    if overflows or (state.origin and wide.any() and not result.any()):  # a whole gradient has vanished
        trouble = "overflows float16, which ends at 65504" if overflows else "underflows to 0 in float16"
        errors.warn(f"the result of {op.name} {trouble}. Convert to float32 with .astype(np.float32)")
    return result

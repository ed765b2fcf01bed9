"""How data enters the graph, and which dtype a mixture of operands computes in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
SCALARS = (float, int, np.floating, np.integer)


def copy_in(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A private copy of `data`, so that later changes to the original cannot reach the graph."""
    array = np.array(data, dtype=dtype, order="C")
    if array.dtype.kind not in "fiub":
        raise TypeError(
            f"a Value holds floats, integers or booleans, but this {type(data).__name__} has dtype {array.dtype}"
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def float_dtype(arrays: Sequence[Any]) -> np.dtype[Any] | None:
    """The widest float dtype among `arrays`, where a 0-d array has a say only if all the floats are 0-d."""
    floats = [array for array in arrays if array.dtype.kind == "f"]
    deciding = [array for array in floats if array.ndim] or floats
    return max((array.dtype for array in deciding), default=None)


def promote(arrays: Sequence[Array]) -> Sequence[Array]:
    """Cast numbers to one float dtype, so that scalars and integers never widen a float tensor."""
    first = arrays[0].dtype
    for array in arrays:
        if array.dtype != first and array.dtype.kind != "b":
            break
    else:
        return arrays
    dtype = float_dtype(arrays)
    if dtype is None:
        return arrays
    return [array if array.dtype.kind == "b" else array.astype(dtype, copy=False) for array in arrays]


def scalar_beside(number: Any, arrays: Sequence[Array]) -> Array:
    """A bare number as a 0-d array, in the dtype of the tensors that it is combined with."""
    if len(arrays) == 1 and arrays[0].dtype.kind == "f":
        return np.array(number, arrays[0].dtype)
    return np.array(number, float_dtype(arrays) or np.result_type(number, *(a.dtype for a in arrays)))

"""How data enters the graph, and which dtype a mixture of operands computes in."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .devices import device_of

Array = NDArray[Any]
Shape = tuple[int, ...]
Result = Array | Any  # of NumPy's arithmetic, which gives a scalar in place of a 0-d array
FLOATS = (float, np.floating)
SCALARS = (*FLOATS, int, np.integer)
_HOLDS = {("f", float), ("f", int), ("d", float), ("d", int), ("l", int)}  # a dtype, and what plainly fits it


def copy_in(data: Any, dtype: DTypeLike | None = None) -> Array:
    """A private copy of `data`, so that later changes to the original cannot reach the graph."""
    if device_of(data) == "cuda":
        array: Array = data.astype(dtype or data.dtype, order="C")
    else:  # a PyTorch tensor warns if it is asked for a copy directly
        array = np.array(np.asarray(data) if hasattr(data, "__array__") else data, dtype=dtype, order="C")
    if array.dtype.kind not in "fiub":
        given = f"this {type(data).__name__} has dtype {array.dtype}"
        if data is None:
            given = "this is None: a `return` may be missing, or a `.grad` is not yet filled"
        raise TypeError(f"a Value holds floats, integers or booleans, but {given}")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def read_only(array: Array) -> Array:
    """The same numbers, in a form through which `array` cannot be changed."""
    if device_of(array) == "cuda":
        return array.copy()  # CuPy has no read-only arrays
    view = array.view()
    view.flags.writeable = False
    return view


def isolated(forward: Callable[..., Any]) -> Callable[..., Array]:
    """A user's forward sees read-only arrays, and its result is copied: the graph shares nothing writable."""

    @functools.wraps(forward)
    def on_copies(*arrays: Array, **options: Any) -> Array:
        result = forward(*map(read_only, arrays), **options)
        if not isinstance(result, (np.ndarray, np.generic, int, float)) and device_of(result) == "cpu":
            fix = f". For several, use @tn.op(outputs={len(result)})" if isinstance(result, tuple) else ""
            raise TypeError(f"a forward must return one NumPy array, not {type(result).__name__}{fix}")
        return copy_in(result)

    return on_copies


def float_dtype(arrays: Sequence[Any]) -> np.dtype[Any] | None:
    """The widest float dtype among `arrays`, where a 0-d array counts only if all the floats are 0-d."""
    widest, best = None, (False, 0)
    for array in arrays:
        if array.dtype.kind == "f" and (rank := (array.ndim > 0, array.dtype.itemsize)) > best:
            widest, best = array.dtype, rank
    return widest


def promote(arrays: Sequence[Array]) -> Sequence[Array]:
    """Cast numbers to one float dtype, so that scalars and integers never widen a float tensor."""
    last = arrays[-1].dtype
    for array in arrays:
        if array.dtype is not last and array.dtype.kind != "b":
            break
    else:
        return arrays
    dtype = float_dtype(arrays)
    if dtype is None:
        return arrays
    return [array if array.dtype.kind == "b" else array.astype(dtype, copy=False) for array in arrays]


def scalar_beside(number: Any, arrays: Sequence[Array]) -> Array:
    """A bare number as a 0-d array, in the dtype of the tensors that it is combined with."""
    try:
        if len(arrays) == 1 and (arrays[0].dtype.char, type(number)) in _HOLDS:
            return np.array(number, arrays[0].dtype)
        dtype = float_dtype(arrays) or np.result_type(number, *[a.dtype for a in arrays])
        if dtype == np.float16 and (0 < abs(number) < 6e-5 or 65504 < abs(number) < np.inf):
            dtype = np.dtype(np.float32)  # a count or an epsilon that float16 would spoil
        return np.array(number, dtype)
    except OverflowError:  # as when uint8 ids are compared with -100
        return copy_in(number)

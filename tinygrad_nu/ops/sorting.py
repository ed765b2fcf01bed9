"""Sorting. The order has no gradient, and each entry's gradient goes back to where the entry came from."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result
from ..value import Value, as_value
from .axes import along
from .indexing import take_along_axis


@op(differentiable=False)
def _argsort(x: Array, *, axis: int) -> Result:
    return np.argsort(x, axis, kind="stable")


def argsort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    """The indices that sort a, ascending, with NaN last. Equal entries keep their order, whatever `kind`."""
    return _argsort(as_value(a).ravel(), axis=-1) if axis is None else _argsort(a, axis=axis)


def sort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Value:
    """A sorted copy: along an axis, or with `axis=None` flattened."""
    x, axis = (as_value(a).ravel(), -1) if axis is None else (as_value(a), axis)
    return take_along_axis(x, argsort(x, axis), axis=axis)


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Value:
    """NumPy leaves the order on each side of `kth` open, so a sorted copy will do."""
    np.partition(np.empty(np.size(a, axis)), kth)  # raises if there is no such entry
    return sort(a, axis)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Value:
    return argsort(a, axis)


def require_enough(x: Array, k: int, axis: int) -> None:
    size = x.shape[np.lib.array_utils.normalize_axis_index(axis, x.ndim)]
    if not 0 <= k <= size:
        raise ValueError(f"k must be from 0 to the {size} entries of axis {axis}, not {k}")


@op(differentiable=False)
def argtopk(x: Array, *, k: int, axis: int) -> Result:
    """The indices of the k largest entries. The two flips put the first of equal entries first."""
    require_enough(x, k, axis)
    ascending = x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, kind="stable")
    return np.flip(ascending, axis)[along(axis, slice(k))]


class TopK(NamedTuple):
    values: Value
    indices: Value


def topk(x: Any, k: int, axis: int = -1) -> TopK:
    """The k largest entries along an axis, descending, and their indices. NaN counts as the largest."""
    indices = argtopk(x, k=operator.index(k), axis=axis)
    return TopK(take_along_axis(x, indices, axis=axis), indices)

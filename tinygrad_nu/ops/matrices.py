"""The diagonals and triangles of matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from ..support.errors import mistake
from ..value import Value, as_value
from .logic import where
from .rearranging import moveaxis
from .shapes import pad


def _masked(mask: Any, x: Value) -> Value:
    return where(mask, x, np.zeros((), x.dtype))


def _below(x: Value, k: int) -> Any:
    """True on and below diagonal k."""
    if not x.ndim:
        raise mistake("a Value of shape () has no triangles: give a matrix")
    return np.tri(x.shape[-2:][0], x.shape[-1], operator.index(k), bool)


def tril(m: Any, k: int = 0) -> Value:
    """Each matrix with zeros above its diagonal k. That of 0 is the main one, and 1 the one above it."""
    return _masked(_below(x := as_value(m), k), x)


def triu(m: Any, k: int = 0) -> Value:
    """Each matrix with zeros below its diagonal k."""
    return _masked(~_below(x := as_value(m), k - 1), x)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """A diagonal of the matrices in two axes, as a new last axis."""
    x, k = as_value(a), operator.index(offset)
    if x.ndim < 2:
        raise mistake(f"a Value of shape {x.shape} has no diagonal: give a matrix")
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    if k:
        x = x[..., k:] if k > 0 else x[..., -k:, :]
    *batch, rows, columns = x.shape
    return x.reshape(*batch, rows * columns)[..., : min(rows, columns) * (columns + 1) : columns + 1]


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum along a diagonal: of a[i, i + offset] over i. The two axes are dropped."""
    return diagonal(a, offset, axis1, axis2).sum(-1)


def diag(v: Any, k: int = 0) -> Value:
    """Of a matrix, its diagonal k. Of a vector, the matrix that has it there."""
    x, k = as_value(v), operator.index(k)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise mistake(f"diag takes a vector or a matrix, not shape {x.shape}. For a batch, use np.diagonal")
    square = _masked(np.eye(len(x), dtype=bool), x)
    return pad(square, ((0, k), (k, 0)) if k > 0 else ((-k, 0), (0, -k))) if k else square

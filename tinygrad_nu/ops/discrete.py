"""Ops whose results are whole numbers or masks, and so have no gradient."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..operation import op
from ..support.dtypes import Array
from ..value import Value, as_value
from .elementary import abs
from .indexing import check_ids


@op(differentiable=False)
def ceil(x: Array) -> Array:
    """The nearest whole number at or above x."""
    return np.ceil(x)


@op(differentiable=False)
def trunc(x: Array) -> Array:
    """x without its fraction."""
    return np.trunc(x)


@op(differentiable=False)
def rint(x: Array) -> Array:
    """The nearest whole number. A half goes to the even one."""
    return np.rint(x)


def round(a: Any, decimals: int = 0) -> Value:
    """The nearest number with that many decimals. A half goes to the even one."""
    x, places = as_value(a), operator.index(decimals)
    if places < 0:
        return (rint(x / 10.0**-places) * 10.0**-places).astype(x.dtype)
    if x.dtype.kind != "f":
        return x
    return rint(x * 10.0**places) / 10.0**places if places else rint(x)


def isnan(x: Any) -> Value:
    """Is each entry NaN?"""
    return (value := as_value(x)) != value


def isinf(x: Any) -> Value:
    """Is each entry inf or -inf?"""
    return abs(x) == np.inf


def isfinite(x: Any) -> Value:
    """Is each entry neither NaN nor infinite?"""
    return abs(x) < np.inf


def one_hot(ids: Any, num_classes: int, dtype: DTypeLike = np.float32) -> Value:
    """A new last axis of `num_classes` zeros, with a 1 at each id."""
    size = operator.index(num_classes)
    return (check_ids(ids, size=size, role="class")[..., None] == np.arange(size)).astype(dtype)

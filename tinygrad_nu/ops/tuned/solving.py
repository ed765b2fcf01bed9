"""Cholesky's factor and triangular systems, through SciPy's LAPACK and BLAS where that is installed."""

import importlib.util
from functools import cache
from typing import Any

import numpy as np

from ...support.dtypes import Array
from ..solving import _cholesky, _solve_triangular
from .tuning import tunes


@cache
def _routine(name: str, dtype: np.dtype[Any]) -> Any:
    if dtype.char not in "fd" or importlib.util.find_spec("scipy") is None:
        return None
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    return (get_blas_funcs if name == "trsm" else get_lapack_funcs)(name, dtype=dtype)


@tunes(_cholesky)
def _(a: Array) -> Any:
    is_square = type(a) is np.ndarray and a.ndim == 2 and a.shape[0] == a.shape[1] > 0
    if is_square and (potrf := _routine("potrf", a.dtype)):
        root, failed = potrf(a, lower=True)
        if not failed:
            return root
    return _cholesky.plain_forward(a)


@tunes(_solve_triangular)
def _(a: Array, b: Array, *, lower: bool, unit_diagonal: bool) -> Any:
    is_system = type(a) is np.ndarray and a.ndim > 1 < b.ndim and a.shape[-2] == a.shape[-1] == b.shape[-2]
    is_worth_it = is_system and a.size and b.size and (a.ndim == b.ndim == 2 or a.shape[-1] >= 16)
    if not (is_worth_it and a.dtype == b.dtype and _routine("trsm", a.dtype) and a.diagonal(0, -2, -1).all()):
        return _solve_triangular.plain_forward(a, b, lower=lower, unit_diagonal=unit_diagonal)
    if a.ndim == b.ndim == 2:
        return _substitute(a, b, lower, unit_diagonal)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return np.reshape([_substitute(a[i], b[i], lower, unit_diagonal) for i in np.ndindex(batch)], b.shape)


def _substitute(a: Array, b: Array, lower: bool, unit_diagonal: bool) -> Any:
    """BLAS reads columns, so it is given x^T a^T = b^T. That is also the quicker of its two sides."""
    trsm, by_rows = _routine("trsm", a.dtype), not a.flags.f_contiguous
    # The options are the side, whether the triangle is lower, whether to transpose it, and the diagonal.
    return trsm(1.0, a.T if by_rows else a, b.T, 1, lower != by_rows, not by_rows, unit_diagonal).T

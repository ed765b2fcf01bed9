"""Eigenvalues of symmetric matrices, and singular values, with their vectors. Leading axes are a batch."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, overload

import numpy as np

from ..operation import op
from ..support import errors
from ..support.dtypes import Array
from ..value import Value
from .copies import as_floats
from .elementary import abs, sqrt
from .logic import where
from .reductions import any
from .shapes import split
from .tuples import matrix_op

Parts = tuple[Value, ...]


def symmetric(a: Value, triangle: str) -> Value:
    """The symmetric matrix that the lower ("L") or upper ("U") triangle of a stands for."""
    lower = np.tri(a.shape[-1], dtype=bool)
    return as_floats(where(lower if triangle == "L" else lower.T, a, a.mT))


def folded(g: Value, triangle: str) -> Value:
    """The adjoint of `symmetric`: each entry of the triangle also gets the gradient of its mirror image."""
    half = (np.tri(g.shape[-1]) - np.eye(g.shape[-1]) / 2).astype(g.dtype)
    return (g + g.mT) * (half if triangle == "L" else half.T)


def require_none(undefined: Array) -> None:
    if undefined.any():
        errors.warn(
            "the gradient is NaN, since it passes through an eigenvector or singular vector that is not "
            "unique: its value is repeated, or full_matrices=True added it. Use only the values, and "
            "the vectors of distinct ones"
        )


@op(differentiable=False)
def check_unique(undefined: Array) -> Array:
    """The same mask, of the vectors that are used but not unique."""
    require_none(undefined)
    return undefined


def _rounding(values: Value) -> Value:
    """How far apart two equal values of a sorted spectrum may come out."""
    return 8 * float(np.finfo(values.dtype).eps) * (abs(values[..., :1]) + abs(values[..., -1:]))


def _in_eigenbasis(values: Value, g: Value, coupling: Value, used: Value, null: Any = False) -> Value:
    """A gradient in the basis of the vectors: g on the diagonal, and coupling_ij / (w_j - w_i) beside it.

    The vectors of a repeated or `null` value are not unique. That does no harm unless they are `used`.
    """
    gaps = values[..., None, :] - values[..., None]
    tied = abs(gaps) <= _rounding(values)[..., None]
    ambiguous = (tied.sum(-1) > 1) | null
    # This is 0, with an infinite slope: a second derivative would need the limit of 0 / 0 at the tie.
    cusp = where(ambiguous, sqrt(where(ambiguous, g - g.detach(), 1)), 0)
    g = where(check_unique(ambiguous & used), np.nan, g + cusp)
    eye = np.eye(values.shape[-1], dtype=bool)
    return where(eye, g[..., None], where(tied, 0, coupling / where(tied, 1, gaps)))


class EighResult(NamedTuple):
    eigenvalues: Value
    eigenvectors: Value


@matrix_op(outputs=2)
def _eigh(a: Array, *, UPLO: Any = "L") -> Any:
    return np.linalg.eigh(a, UPLO)


@_eigh.rule("a")
def _(g: Parts, out: Parts, a: Value, *, UPLO: str) -> Value:
    (gw, gv), (w, v) = g, out
    return folded(v @ _in_eigenbasis(w, gw, v.mT @ gv, used=any(gv, -2)) @ v.mT, UPLO)


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """A symmetric matrix's eigenvalues, ascending, and its eigenvectors as columns. One triangle is read."""
    return EighResult(*_eigh(a, UPLO=UPLO.upper()))


def eigvalsh(a: Any, UPLO: str = "L") -> Value:
    """A symmetric matrix's eigenvalues, ascending: (..., n, n) to (..., n)."""
    return eigh(a, UPLO).eigenvalues


class SVDResult(NamedTuple):
    U: Value
    S: Value
    Vh: Value


@matrix_op(outputs=3)
def _svd(a: Array, *, full_matrices: bool = True) -> Any:
    return np.linalg.svd(a, full_matrices)


@_svd.rule("a")
def _(g: Parts, out: Parts, a: Value, *, full_matrices: bool) -> Value:
    (gu, gs, gvh), (u, s, vh) = g, out
    if a.shape[-2] < a.shape[-1]:
        return _tall_gradient(gvh.mT, gs, gu, vh.mT, s, u).mT
    return _tall_gradient(gu, gs, gvh.mT, u, s, vh.mT)


def _tall_gradient(gu: Value, gs: Value, gv: Value, u: Value, s: Value, v: Value) -> Value:
    """For a = u diag(s) v^T with at least as many rows as columns."""
    n = s.shape[-1]
    (u, extra), (gu, g_extra) = (
        split(u, [n], -1),
        split(gu, [n], -1),
    )  # `full_matrices` adds the extra columns
    used = any(gu, -2) | any(gv, -2)
    left, right, si, sj = u.mT @ gu, v.mT @ gv, s[..., None], s[..., None, :]
    coupling = ((left - left.mT) * sj + si * (right - right.mT)) / where(si + sj == 0, 1, si + sj)
    if u.shape[-2] == n:
        return u @ _in_eigenbasis(s, gs, coupling, used) @ v.mT
    null, outside = s <= _rounding(s), gu - u @ left  # u also turns out of its own span
    if extra.size:  # they turn with it. How they turn among themselves is arbitrary, so that must not matter
        outside, spin = outside - extra @ (g_extra.mT @ u), extra.mT @ g_extra
        noise = 100 * float(np.finfo(s.dtype).eps) * abs(g_extra).sum(-2).max(-1)
        matters = (abs(spin - spin.mT).max((-2, -1)) > noise) | (any(null, -1) & (noise > 0))
        gs = where(check_unique(matters)[..., None], np.nan, gs)
    return (
        u @ _in_eigenbasis(s, gs, coupling, used, null) + outside / where(null, 1, s)[..., None, :]
    ) @ v.mT


@overload
def svd(a: Any, full_matrices: bool = ..., compute_uv: Literal[True] = ...) -> SVDResult: ...
@overload
def svd(a: Any, full_matrices: bool = ..., *, compute_uv: Literal[False]) -> Value: ...
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Value:
    """U, S and Vh with a = U diag(S) Vh and S descending; without `compute_uv`, only S."""
    return SVDResult(*_svd(a, full_matrices=bool(full_matrices))) if compute_uv else svdvals(a)


def svdvals(x: Any, /) -> Value:
    """The singular values, descending: (..., m, n) to (..., min(m, n))."""
    return SVDResult(*_svd(x, full_matrices=False)).S

"""Linear systems, inverses and determinants. The last two axes are a matrix, and any before them a batch."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..operation import op
from ..support.dtypes import Array, Result
from ..support.errors import mistake
from ..value import Value, as_value
from .copies import as_floats
from .logic import where
from .matrices import diagonal, tril, triu
from .reductions import prod
from .spectral import folded, svd, symmetric
from .tuples import matrix_op


def require_system(a: Array, b: Array) -> None:
    if a.ndim < 2 or b.ndim < 2 or not a.shape[-2] == a.shape[-1] == b.shape[-2]:
        raise np.linalg.LinAlgError(
            "a must be square, (..., n, n), and b one vector, (n,), or matrices, (..., n, k). "
            "For a batch of vectors, solve for b[..., None]"
        )


def _diagonal_mask(a: Array) -> Result:
    places = np.arange(a.shape[-1], like=a)
    return places == places[:, None]


def _for_vectors_too(solver: Any, a: Any, b: Any, **options: Any) -> Value:
    b = as_value(b)
    x: Value = solver(a, b[:, None], **options)[..., 0] if b.ndim == 1 else solver(a, b, **options)
    return x


@op(broadcasts=True)
def _solve(a: Array, b: Array) -> Array:
    require_system(a, b)
    return np.linalg.solve(a, b)


_solve.rule("a")(lambda g, out, a, b: -_solve(a.mT, g) @ out.mT)
_solve.rule("b")(lambda g, out, a, b: _solve(a.mT, g))


def solve(a: Any, b: Any) -> Value:
    """The x with a @ x = b, for a (..., n, n) and b (n,) or (..., n, k)."""
    return _for_vectors_too(_solve, a, b)


@op(broadcasts=True)
def _solve_triangular(a: Array, b: Array, *, lower: bool, unit_diagonal: bool = False) -> Array:
    """Solve a @ x = b, reading only one triangle of a."""
    require_system(a, b)
    triangle = np.tril(a) if lower else np.triu(a)
    if unit_diagonal:
        triangle = np.where(_diagonal_mask(a), 1, triangle)
    if lower:  # in reverse order the system is upper triangular, so elimination exchanges no rows
        return np.linalg.solve(triangle[..., ::-1, ::-1], b[..., ::-1, :])[..., ::-1, :]
    return np.linalg.solve(triangle, b)


@_solve_triangular.rule("a")
def _(g: Value, out: Value, a: Value, b: Value, *, lower: bool, unit_diagonal: bool) -> Value:
    whole = -_solve_triangular(a.mT, g, lower=not lower, unit_diagonal=unit_diagonal) @ out.mT
    return tril(whole, -unit_diagonal) if lower else triu(whole, unit_diagonal)


@_solve_triangular.rule("b")
def _(g: Value, out: Value, a: Value, b: Value, *, lower: bool, unit_diagonal: bool) -> Value:
    return _solve_triangular(a.mT, g, lower=not lower, unit_diagonal=unit_diagonal)


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Value:
    """SciPy's: solve a @ x = b, or with `trans` a.mT @ x = b. Its last two options change nothing here."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise mistake(f'trans is 0 or "N" for a, and 1 or "T" for its transpose, not {trans!r}')
    if trans not in (0, "N"):
        a, lower = as_value(a).mT, not lower
    return _for_vectors_too(_solve_triangular, a, b, lower=bool(lower), unit_diagonal=bool(unit_diagonal))


@op
def _cholesky(a: Array) -> Array:
    return np.linalg.cholesky(a)


@_cholesky.rule("a")
def _(g: Value, out: Value, a: Value) -> Value:
    # From A = L L^T: the gradient is L^-T P L^-1, where P is the lower half of L^T g.
    half = (np.tri(a.shape[-1]) - np.eye(a.shape[-1]) / 2).astype(out.dtype)
    left = _solve_triangular(out.mT, (out.mT @ g) * half, lower=False)
    return folded(_solve_triangular(out.mT, left.mT, lower=False), "L")


def cholesky(a: Any, /, *, upper: bool = False) -> Value:
    """The lower triangular L with L @ L.mT = a, or with `upper` L.mT. Only that triangle of a is read."""
    return _cholesky(as_value(a).mT).mT if upper else _cholesky(a)


@op
def inv(a: Array) -> Array:
    """The inverse. `solve(a, b)` is quicker and more accurate than `inv(a) @ b`."""
    return np.linalg.inv(a)


inv.rule("a")(lambda g, out, a: -out.mT @ g @ out.mT)


@op
def _pinv(a: Array, *, rcond: float) -> Array:
    return np.linalg.pinv(a, rcond)


@_pinv.rule("a")
def _(g: Value, out: Value, a: Value, *, rcond: float) -> Value:
    # The inverse's rule, and then a term for what lies outside the columns of a, and one for its rows.
    tall, wide = g.mT @ out @ out.mT, out.mT @ out @ g.mT
    return -out.mT @ g @ out.mT + (tall - a @ (out @ tall)) + (wide - (wide @ out) @ a)


def pinv(a: Any, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = None) -> Value:
    """The pseudo-inverse. Singular values up to `rcond` or `rtol` times the largest count as 0."""
    a = symmetric(as_value(a), "L") if hermitian else as_floats(as_value(a))
    cutoff = float(next(c for c in (rcond, rtol, 1e-15) if c is not None))
    if cutoff <= 1000 * np.finfo(a.dtype).eps:
        return _pinv(a, rcond=cutoff)
    u, s, vh = svd(a, full_matrices=False)  # what is cut off is more than rounding, which that rule assumes
    kept = s > cutoff * s[..., :1]
    return (vh.mT * where(kept, 1 / where(kept, s, 1), 0)[..., None, :]) @ u.mT


@op
def det(a: Array) -> Result:
    """The determinant of each matrix: (..., n, n) to (...)."""
    return np.linalg.det(a)


@op
def cofactors(a: Array) -> Result:
    """The slopes of the determinant: det(a) inv(a).mT, or at a singular matrix the limit of that."""
    determinant = np.linalg.det(a)
    if determinant.all():
        return determinant[..., None, None] * np.linalg.inv(a).swapaxes(-1, -2)
    u, s, vh = np.linalg.svd(a)
    others = np.where(_diagonal_mask(a), 1, s[..., None, :]).prod(-1)
    return np.linalg.det(u @ vh)[..., None, None] * (u * others[..., None, :]) @ vh


det.rule("a")(lambda g, out, a: g[..., None, None] * cofactors(a))


@cofactors.rule("a")
def _(g: Value, out: Value, a: Value) -> Value:
    # The determinant's second derivative at diag(s), which needs no division, rotated by u and vh.
    u, s, vh = svd(a)
    h, eye = u.mT @ g @ vh.mT, np.eye(a.shape[-1], dtype=bool)
    others = prod(where(eye | eye[:, None], 1, s[..., None, None, :]), axis=-1)  # without s_i and s_j
    others = where(eye, 0, others)
    middle = where(eye, others @ diagonal(h, 0, -2, -1)[..., None], -others * h.mT)
    return det((u @ vh).detach())[..., None, None] * u @ middle @ vh


class SlogdetResult(NamedTuple):
    sign: Value
    logabsdet: Value


@matrix_op(outputs=2)
def _slogdet(a: Array) -> Any:
    return np.linalg.slogdet(a)


_slogdet.rule("a")(lambda g, out, a: g[1][..., None, None] * inv(a).mT)


def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size, which does not overflow."""
    return SlogdetResult(*_slogdet(a))


def matrix_power(a: Any, n: int) -> Value:
    """a @ a @ ..., by repeated squaring."""
    x = as_value(a)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise mistake(f"matrix_power(a {x.shape}): a must be square", np.linalg.LinAlgError)
    if n < 0:
        return matrix_power(inv(x), -n)
    if n == 0:
        return where(np.zeros(x.shape, bool), x, np.eye(x.shape[-1], dtype=x.dtype))
    if n == 1:
        return x
    return matrix_power(x @ x, n // 2) @ x if n % 2 else matrix_power(x @ x, n // 2)

"""Norms of vectors and matrices. Where a norm is 0, so is its gradient."""

from __future__ import annotations

from typing import Any

from ..support.errors import mistake
from ..value import Value, as_value
from .axes import Axes, axes_of, kept_shape
from .composition import composite
from .copies import as_floats
from .core import sum, unreduced
from .elementary import abs, sqrt
from .logic import where
from .rearranging import moveaxis
from .spectral import svdvals

INF = float("inf")


@composite
def _norm(x: Value, *, axis: Axes = None, keepdims: bool = False) -> Value:
    """The Euclidean length."""
    return sqrt(sum(x * x, axis=axis, keepdims=keepdims))


@_norm.rule("x")
def _(g: Value, out: Value, x: Value, *, axis: Axes, keepdims: bool) -> Value:
    return unreduced(where(out == 0, 0, g) / where(out == 0, 1, out), x, axis) * x


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Value:
    """sum(|x| ** ord) ** (1 / ord) over some axes; by default, over all."""
    v = as_floats(as_value(x))
    if isinstance(ord, str):
        raise mistake(f"the ord of a vector norm is a number, not {ord!r}")
    if ord == 2:
        return _norm(v, axis=axis, keepdims=keepdims)
    if ord in (INF, -INF):
        return abs(v).max(axis, keepdims) if ord > 0 else abs(v).min(axis, keepdims)
    if ord in (0, 1):
        return (abs(v) if ord == 1 else (v != 0).astype(v.dtype)).sum(axis, keepdims)
    powers = (
        where(v == 0, 0 if ord > 0 else INF, abs(where(v == 0, 1, v)) ** ord) if ord < 2 else abs(v) ** ord
    )
    total = powers.sum(axis, keepdims)
    return where(total == 0, 0, where(total == 0, 1, total) ** (1 / ord))


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: float | str = "fro") -> Value:
    """A norm of each matrix in the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


def norm(x: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Value:
    """NumPy's: a vector norm over one axis, a matrix norm over two, and by default the Euclidean length."""
    a = as_floats(as_value(x))
    axes = axes_of(axis, a.ndim)
    if ord is None or (ord in ("fro", "f") and len(axes) == 2):
        return _norm(a, axis=axis, keepdims=keepdims)
    if len(axes) == 1:
        return vector_norm(a, axis=axis, keepdims=keepdims, ord=ord)  # type: ignore[arg-type]
    if len(axes) != 2:
        raise mistake(f"norm(x {a.shape}): with ord={ord!r}, give one axis for vectors or two for matrices")
    matrices = a if axis is None else moveaxis(a, axis, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svdvals(matrices)
    elif ord in (1, -1, INF, -INF):
        sizes = abs(matrices).sum(-2 if ord in (1, -1) else -1)
    else:
        raise mistake(f'the ord of a matrix norm is "fro", "nuc", 1, 2, inf or their negatives, not {ord!r}')
    result = sizes.sum(-1) if isinstance(ord, str) else sizes.max(-1) if ord > 0 else sizes.min(-1)
    return result.reshape(kept_shape(a.shape, axes)) if keepdims else result

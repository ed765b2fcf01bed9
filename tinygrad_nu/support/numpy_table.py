"""The op that stands behind each of NumPy's functions. The tables are built on first use, once ops exist."""

import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from types import ModuleType
from typing import Any

import numpy as np

from .. import ops
from .errors import mistake

Table = dict[Any, Callable[..., Any]]

_REDUCTIONS = "sum mean prod var std max min amax amin cumsum any all"
_NAMESAKES = """
    add subtract multiply divide floor_divide remainder negative power maximum minimum abs sign floor
    exp expm1 log log1p sqrt square sin cos tanh equal not_equal less less_equal greater greater_equal
    logical_and logical_or logical_not matmul dot outer einsum argmax argmin astype full_like ones_like
    zeros_like broadcast_to concatenate expand_dims flip pad reshape split squeeze stack swapaxes transpose
    take take_along_axis
"""

# Their answers have no gradient, and steer Python as often as they feed ops. Only a trace needs their ops.
QUESTIONS = {np.isnan, np.isinf, np.isfinite, np.argsort, np.argpartition}


def refuse_out(options: dict[str, Any]) -> None:
    if options.pop("out", None) is not None:
        raise mistake("a Value cannot be written into an ndarray. Write `a = a + x`, not `a += x`", TypeError)


def _reduce(name: str, *arguments: Any, **options: Any) -> Any:
    """Between the options that our reductions take, NumPy's have `dtype` and `out`."""
    named = inspect.signature(getattr(np, name)).bind(*arguments, **options).arguments
    refuse_out(named)
    x, dtype = named.pop("a"), named.pop("dtype", None)
    op = getattr(ops, {"amax": "max", "amin": "min"}.get(name, name))
    return op(x if dtype is None else x.astype(dtype), **named)


def _from(ours: ModuleType, names: str, theirs: ModuleType = np) -> Table:
    """An older NumPy may lack some."""
    return {getattr(theirs, name): getattr(ours, name) for name in names.split() if hasattr(theirs, name)}


@cache
def always() -> Table:
    """Given any Value, these give a Value."""
    return {
        **_from(ops, _NAMESAKES),
        **{getattr(np, name): partial(_reduce, name) for name in _REDUCTIONS.split()},
        np.bitwise_and: ops.logical_and,
        np.bitwise_or: ops.logical_or,
        np.invert: ops.logical_not,
        np.clip: lambda x, a_min=None, a_max=None, **bounds: ops.clip(
            x, **{"min": a_min, "max": a_max} | bounds
        ),
        np.where: lambda mask, *choices: ops.where(mask, *choices) if choices else np.nonzero(mask),
        np.copy: ops.identity,
        np.positive: ops.identity,
        np.matrix_transpose: lambda x: x.mT,
        np.ravel: lambda x: x.ravel(),
        np.shape: lambda x: x.shape,
        np.ndim: lambda x: x.ndim,
        np.size: lambda x, axis=None: np.size(x._array, axis),
    }


@cache
def where_needed() -> Table:
    """These give a Value where a gradient or a trace needs one, and otherwise NumPy's own result.

    So `np.linalg.norm(w.grad)` is a number to log. A name in `ops.__all__` that NumPy has needs no row.
    """
    from .. import linalg

    return {
        **_from(ops, " ".join(ops.__all__)),
        **_from(linalg, " ".join(linalg.__all__), np.linalg),
        **_from(ops.solving, "matrix_power", np.linalg),
        **_from(ops.contraction, "cross inner kron vdot vecdot"),
        **_from(ops.discrete, "rint round trunc"),
        **_from(ops.formulas, "angle cbrt deg2rad exp2 fabs fmax fmin logaddexp2 nan_to_num rad2deg"),
        **_from(ops.formulas, "reciprocal select sinc"),
        **_from(ops.grids, "gradient linspace"),
        **_from(ops.rearranging, "append array_split atleast_1d atleast_2d atleast_3d broadcast_arrays"),
        **_from(ops.rearranging, "block column_stack compress dsplit dstack fliplr flipud hsplit hstack"),
        **_from(ops.rearranging, "rollaxis rot90 unstack vsplit vstack"),
        **_from(ops.rearranging, "fftshift ifftshift", np.fft),
        **_from(ops.sorting, "argpartition partition"),
        np.around: ops.round,
        np.fix: ops.discrete.trunc,
        np.radians: ops.formulas.deg2rad,
        np.degrees: ops.formulas.rad2deg,
        np.conjugate: ops.identity,
        np.real: lambda val: val,
        np.real_if_close: lambda a, tol=100: a,
        np.imag: lambda val: ops.zeros_like(val),
        np.ptp: lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims) - a.min(axis, keepdims),
        np.full: lambda shape, fill_value, dtype=None: ops.broadcast_to(
            fill_value.astype(dtype or fill_value.dtype), shape
        ),
        np.linalg.multi_dot: lambda arrays: reduce(ops.matmul, arrays),
        np.linalg.matmul: ops.matmul,
        np.linalg.outer: ops.outer,
        np.linalg.tensordot: ops.tensordot,
        np.linalg.vecdot: ops.contraction.vecdot,
        np.linalg.cross: ops.contraction.cross,
        np.linalg.matrix_transpose: lambda x: x.mT,
        np.linalg.diagonal: lambda x, *, offset=0: ops.diagonal(x, offset, -2, -1),
        np.linalg.trace: lambda x, *, offset=0: ops.trace(x, offset, -2, -1),
    }


@cache
def special() -> Table:
    """The same for the ufuncs of `scipy.special`, by their names."""
    names = "betaln erf erfc erfinv expit gamma gammaln log_expit logit ndtr xlog1py xlogy"
    ours = {name: getattr(ops.special, name) for name in names.split()}
    return ours | {"psi": ops.digamma, "log1p": ops.log1p, "expm1": ops.expm1}

"""Forwards for the GPU, where CuPy's function would give another answer than NumPy's, or miss an error."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from ...operation import Forward, Op
from ...support.devices import device_of, move, to_host
from ...support.dtypes import Array, Result
from ..arithmetic import floor_divide, remainder
from ..solving import _cholesky, _solve, _solve_triangular, inv, require_system
from .tuning import tunes


def on_gpu(op: Op) -> Callable[[Forward], Forward]:
    """On the CPU the op keeps the forward that it has."""
    on_cpu = op.forward

    def install(forward: Forward) -> Forward:
        @tunes(op)
        def either(*arrays: Array, **options: Any) -> Result:
            return (forward if device_of(arrays[0]) == "cuda" else on_cpu)(*arrays, **options)

        return forward

    return install


def _exact_rest(a: Array, b: Array) -> tuple[Array, Array]:
    """fmod, which does not round as CuPy's floor(a / b) does, and where its sign is not that of b."""
    rest = np.fmod(a, b)
    return rest, (rest != 0) & ((rest < 0) != (b < 0))


@on_gpu(remainder)
def _(a: Array, b: Array) -> Result:
    if "f" not in (a.dtype.kind, b.dtype.kind):
        return a % b
    rest, is_opposite = _exact_rest(a, b)
    return np.copysign(np.where(is_opposite, rest + b, rest), b.astype(rest.dtype))


@on_gpu(floor_divide)
def _(a: Array, b: Array) -> Result:
    if "f" not in (a.dtype.kind, b.dtype.kind):
        return a // b
    rest, is_opposite = _exact_rest(a, b)
    return np.where(b == 0, a / b, np.copysign(np.rint((a - rest) / b) - is_opposite, a / b))


def _checked(op: Op, *arrays: Array, **options: Any) -> Result:
    """CuPy lets a singular matrix pass unless it is asked not to. NumPy then words the error."""
    try:
        with import_module("cupyx").errstate(linalg="raise"):
            return op.plain_forward(*arrays, **options)
    except np.linalg.LinAlgError:
        return move(op.plain_forward(*map(to_host, arrays), **options), "cuda")


def _solved(op: Op, a: Array, b: Array, **options: Any) -> Result:
    """CuPy's `solve` does not broadcast."""
    require_system(a, b)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _checked(op, *(np.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)), **options)


on_gpu(inv)(partial(_checked, inv))
on_gpu(_cholesky)(partial(_checked, _cholesky))
on_gpu(_solve)(partial(_solved, _solve))
on_gpu(_solve_triangular)(partial(_solved, _solve_triangular))

"""The largest few of many entries, without sorting them all."""

import numpy as np

from ...support.dtypes import Array, Result
from ..sorting import argtopk
from .tuning import tunes


@tunes(argtopk)
def _(x: Array, *, k: int, axis: int) -> Result:
    if type(x) is np.ndarray and x.ndim and axis in (-1, x.ndim - 1) and 0 < 8 * k <= x.shape[-1]:
        chosen = x >= np.partition(x, -k)[..., -k, None]
        if (chosen.sum(-1) == k).all() and not (x != x).any():  # no tie for the last place
            indices = np.nonzero(chosen)[-1].reshape(*x.shape[:-1], k)
            order = argtopk.plain_forward(np.take_along_axis(x, indices, -1), k=k, axis=-1)
            return np.take_along_axis(indices, order, -1)
    return argtopk.plain_forward(x, k=k, axis=axis)

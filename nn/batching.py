"""Cutting a data set into batches."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..support.devices import device_of
from ..support.dtypes import Array
from ..support.randomness import generator
from .checks import require, require_sizes


def batches(
    *arrays: Any,
    batch_size: int,
    shuffle: bool = True,
    drop_last: bool = False,
    rng: np.random.Generator | None = None,
) -> Iterator[tuple[Array, ...]]:
    """One epoch: the same rows of every array, `batch_size` at a time. The order follows `rng` or `tn.seed`.

    >>> [y.tolist() for _, y in batches(np.eye(3), [7, 8, 9], batch_size=2, shuffle=False)]
    [[7, 8], [9]]
    """
    data = [array if device_of(array) == "cuda" else np.asarray(array) for array in arrays]
    lengths = [len(array) for array in data]
    require_sizes(batch_size=batch_size)
    require(len(set(lengths)) == 1, f"batches needs arrays of one length, but got lengths {lengths}")
    rows = lengths[0]
    order = (rng or generator()).permutation(rows) if shuffle else np.arange(rows)
    starts = range(0, rows - rows % batch_size if drop_last else rows, batch_size)
    return (tuple(array[order[start : start + batch_size]] for array in data) for start in starts)

"""A yardstick, not a peer: only a workload's matrix products, in NumPy's BLAS."""

import numpy as np

from ...support.dtypes import Array
from .forward_only import Generation, Product
from .networks import Weights
from .workloads import Entry


def enter(workload: Generation | Product, weights: Weights) -> Entry:
    return _product(workload, weights) if isinstance(workload, Product) else _generation(workload)


def _product(workload: Product, weights: Weights) -> Entry:
    out = np.empty((workload.rows, workload.columns), np.float32)
    return Entry(lambda x, _: np.matmul(x, weights["weight"].T, out=out)[0, 0], np.asarray)


def _generation(workload: Generation) -> Entry:
    """A token multiplies each matrix by a vector. That includes the embedding, which is also the head."""
    parameters = workload.model().named_parameters()
    matrices = [p.numpy() for name, p in parameters if p.ndim == 2 and not name.startswith("positions")]
    products = [(np.ascontiguousarray(matrix), np.ones(matrix.shape[1], np.float32)) for matrix in matrices]

    def step(prompt: Array, _: Array) -> None:
        for matrix, vector in products * workload.tokens:
            matrix @ vector

    return Entry(step, np.asarray, read=lambda nothing: None)

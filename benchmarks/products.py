"""Large float32 matrix products, compiled by the "c" back end and in NumPy's BLAS, on one thread.

python benchmarks/products.py
"""

import os
import timeit

os.environ |= dict.fromkeys(["TINYGRAD_NU_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")

import numpy as np

import tinygrad_nu as tn

SIZES = [(64, 768, 3072), (1024, 1024, 1024), (4096, 384, 1536), (2048, 2048, 2048)]


def gflops(rows: int, depth: int, columns: int) -> tuple[float, float]:
    """Of x @ weight.T, as in a linear layer: ours and BLAS's, each the best of 15 turns."""
    x, weight = tn.randn(rows, depth), tn.randn(columns, depth)
    out = np.empty((rows, columns), np.float32)
    ours = tn.jit(lambda: (x @ weight.T)[0], backend="c")  # all is computed, and one row is copied out
    contestants = ours, lambda: np.matmul(x.numpy(), weight.numpy().T, out=out)
    best = np.min([[timeit.timeit(each, number=1) for each in contestants] for _ in range(15)], axis=0)
    np.testing.assert_allclose(ours().numpy(), out[0], atol=1e-3)
    return tuple(2e-9 * rows * depth * columns / best)


if __name__ == "__main__":
    for size in SIZES:
        print("{} x {} x {}: ours {:.0f} GFLOP/s, BLAS {:.0f}".format(*size, *gflops(*size)))

"""Linear algebra, with NumPy's names and signatures. Axes before the last two are a batch."""

from .ops.norms import matrix_norm, norm, vector_norm
from .ops.solving import cholesky, det, inv, pinv, slogdet, solve, solve_triangular
from .ops.spectral import eigh, eigvalsh, svd, svdvals

__all__ = [
    "cholesky", "det", "eigh", "eigvalsh", "inv", "matrix_norm", "norm", "pinv", "slogdet", "solve",
    "solve_triangular", "svd", "svdvals", "vector_norm",
]  # fmt: skip

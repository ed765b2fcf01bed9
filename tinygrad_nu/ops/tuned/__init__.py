"""Quicker NumPy forwards for some ops. Each computes what its op's definition does, and is tested against it.

One takes the usual case, and leaves bad input and odd cases to the op's `plain_forward`. Those that add at
indices also serve CuPy, whose `add.at` is narrower than NumPy's, and `gpu.py` makes up for other differences.
"""

from . import arithmetic, indexing, normalization, reductions, sliding, solving, sorting, updates  # noqa: F401

# isort: split
from . import gpu  # noqa: F401  (last, since it keeps the others' forwards for the CPU)

__all__: list[str] = []

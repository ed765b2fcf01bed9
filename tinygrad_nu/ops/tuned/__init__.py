"""Quicker NumPy forwards for some ops. Each computes what its op's definition does, and is tested against it.

One takes the usual case, and leaves bad input and odd cases to the op's `plain_forward`. Those that add at
indices also serve CuPy, whose `add.at` is narrower than NumPy's.
"""

from . import arithmetic, indexing, normalization, reductions, sliding, solving, sorting, updates  # noqa: F401

__all__: list[str] = []

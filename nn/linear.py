"""Dense layers and lookup tables."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..value import Value, as_value
from . import init
from .checks import cast_like, for_product, mistake, require_sizes
from .module import Module


def linear(x: Any, weight: Any, bias: Any = None) -> Value:
    """x @ weight.T + bias, with weight (out, in)."""
    rows, matrix = as_value(x), as_value(weight).T
    given, taken = rows.shape, matrix.shape
    if not given or len(taken) not in (1, 2):
        raise mistake(f"x {given} must be (..., in), and weight {taken[::-1]} must be (out, in)")
    if given[-1] != taken[0]:
        raise mistake(f"x {given} @ weight {taken}: {given[-1]} != {taken[0]}")
    rows = for_product(rows, matrix)
    y: Value = rows @ matrix if bias is None else rows @ matrix + bias
    return y


class Linear(Module):
    """y = x @ weight.T + bias, from (..., in) to (..., out). Both start uniform in +-1 / sqrt(in)."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, dtype: DTypeLike = np.float32
    ) -> None:
        require_sizes(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.weight = init.fan_in_parameter((out_features, in_features), in_features, dtype)
        self.bias = init.fan_in_parameter((out_features,), in_features, dtype) if bias else None

    def forward(self, x: Any) -> Value:
        return linear(cast_like(x, self.weight), self.weight, self.bias)


def _row_number(padding_idx: int, rows: int) -> int:
    if not (isinstance(padding_idx, int | np.integer) and -rows <= padding_idx < rows):
        raise mistake(f"padding_idx={padding_idx!r} is not one of the table's {rows} rows")
    return int(padding_idx) % rows


def embedding(ids: Any, weight: Any, padding_idx: int | None = None) -> Value:
    """The rows of `weight` at `ids`. The row `padding_idx` gets no gradient."""
    rows = ops.gather(weight, ids)
    if padding_idx is None:
        return rows
    is_padding = as_value(ids) == _row_number(padding_idx, len(weight))
    return ops.where(is_padding[(..., *[None] * (rows.ndim - is_padding.ndim))], rows.detach(), rows)


class Embedding(Module):
    """Ids (...) to the rows (..., embedding_dim) of a table that starts standard normal.

    The row `padding_idx` starts as zeros, and gets no gradient.
    """

    padding_idx: int | None = None

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        dtype: DTypeLike | int | None = np.float32,
        *,
        padding_idx: int | None = None,
    ) -> None:
        require_sizes(num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if dtype is None or isinstance(dtype, int | np.integer):  # PyTorch has padding_idx in this place
            padding_idx, dtype = padding_idx if dtype is None else int(dtype), np.float32
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.weight = init.normal_(init.blank((num_embeddings, embedding_dim), dtype))
        if padding_idx is not None:
            self.padding_idx = _row_number(padding_idx, num_embeddings)
            self.weight.data = self.weight.data.at[self.padding_idx].set(0)

    def forward(self, ids: Any) -> Value:
        return embedding(ids, self.weight, self.padding_idx)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`; by default, all but the batch."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Value:
        x = as_value(x)
        start, end = (axis + x.ndim * (axis < 0) for axis in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < x.ndim:
            raise mistake(f"x {x.shape} has no axes {self.start_dim} to {self.end_dim}")
        return ops.reshape(x, (*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))

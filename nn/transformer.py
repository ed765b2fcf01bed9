"""Attention, positions and the Pre-LN transformer block."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..value import Value, as_value
from . import init
from .activations import Dropout, activation_named, dropout
from .checks import cast_like, mistake, require, require_sizes
from .linear import Linear
from .module import Module, Parameter
from .normalization import LayerNorm


def attention(
    q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False, dropout_p: float = 0.0
) -> Value:
    """softmax(q k^T / sqrt(d)) v, for q (..., Tq, d), k (..., Tk, d) and v (..., Tk, dv).

    `mask` is boolean and broadcasts to (..., Tq, Tk); True lets a query see a key. With `causal`, a query
    sees no later key, and the queries are the last Tq of the Tk positions.
    """
    q, k = as_value(q), as_value(k)
    scores = (q @ k.mT) * (1 / math.sqrt(q.shape[-1]))
    if causal:
        queries, keys = scores.shape[-2:]
        earlier = np.tri(queries, keys, keys - queries, dtype=bool)
        mask = earlier if mask is None else ops.logical_and(mask, earlier)
    weights = ops.softmax(scores) if mask is None else ops.masked_softmax(scores, mask)
    return dropout(weights.named("attention_weights"), dropout_p) @ v


class SelfAttention(Module):
    """Multi-head attention of a sequence (..., T, d_model) to itself. Its parts are four `Linear` layers.

    A `mask` is (..., T, T), or (..., 1, T) to hide keys such as padding, and holds for every head. One with
    an axis more than x is (..., heads, T, T).
    """

    def __init__(
        self,
        d_model: int,
        heads: int,
        causal: bool = False,
        *,
        dropout: float = 0.0,
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        require_sizes(d_model=d_model, heads=heads)
        require(d_model % heads == 0, f"the width d_model={d_model} must divide by heads={heads}")
        self.d_model, self.heads, self.causal, self.dropout = d_model, heads, causal, dropout
        self.query = Linear(d_model, d_model, bias, dtype)
        self.key = Linear(d_model, d_model, bias, dtype)
        self.value = Linear(d_model, d_model, bias, dtype)
        self.output = Linear(d_model, d_model, bias, dtype)

    def forward(self, x: Any, mask: Any = None) -> Value:
        x = as_value(x)
        if x.ndim < 2:
            raise mistake(f"x {x.shape} must be a sequence (..., T, {self.d_model})")
        q, k, v = self._split(self.query(x)), self._split(self.key(x)), self._split(self.value(x))
        if mask is not None and 2 < (mask := as_value(mask)).ndim <= x.ndim:
            mask = ops.expand_dims(mask, -3)  # the same for every head
        y = attention(q, k, v, mask, self.causal, self.dropout if self.training else 0.0)
        return self.output(y.swapaxes(-3, -2).reshape(x.shape))  # (..., heads, T, d_k) to (..., T, d_model)

    def _split(self, x: Value) -> Value:
        """(..., T, d_model) to (..., heads, T, d_k)"""
        return x.reshape(*x.shape[:-1], self.heads, self.d_model // self.heads).swapaxes(-3, -2)


class FeedForward(Module):
    """down(activation(up(x))), at each position by itself."""

    def __init__(
        self,
        d_model: int,
        d_ff: int,
        activation: str = "relu",
        bias: bool = True,
        dtype: DTypeLike = np.float32,
    ) -> None:
        activation_named(activation)
        self.activation = activation
        self.up = Linear(d_model, d_ff, bias, dtype)
        self.down = Linear(d_ff, d_model, bias, dtype)

    def forward(self, x: Any) -> Value:
        return self.down(activation_named(self.activation)(self.up(x)))


class TransformerBlock(Module):
    """The Pre-LN block on (..., T, d_model): each half reads a normalised x and adds its result to x."""

    def __init__(
        self,
        d_model: int,
        heads: int,
        d_ff: int,
        *,
        causal: bool = True,
        activation: str = "relu",
        dropout: float = 0.0,
        bias: bool = True,
        eps: float = 1e-5,
        dtype: DTypeLike = np.float32,
    ) -> None:
        self.attention_norm = LayerNorm(d_model, eps, bias=bias, dtype=dtype)
        self.attention = SelfAttention(d_model, heads, causal, dropout=dropout, bias=bias, dtype=dtype)
        self.feed_forward_norm = LayerNorm(d_model, eps, bias=bias, dtype=dtype)
        self.feed_forward = FeedForward(d_model, d_ff, activation, bias, dtype)
        self.dropout = Dropout(dropout)

    def forward(self, x: Any, mask: Any = None) -> Value:
        x = cast_like(x, self.attention.query.weight)
        x = x + self.dropout(self.attention(self.attention_norm(x), mask=mask))
        return x + self.dropout(self.feed_forward(self.feed_forward_norm(x)))


class PositionalEmbedding(Module):
    """Adds a vector for each position to (..., T, d_model).

    A learned table starts N(0, 0.02^2). The fixed one has sin(t / 10000^(2i / d_model)) in column 2i, and
    the cosine in column 2i + 1.
    """

    def __init__(
        self, seq_len: int, d_model: int, learned: bool = False, dtype: DTypeLike = np.float32
    ) -> None:
        require_sizes(seq_len=seq_len, d_model=d_model)
        self.seq_len, self.d_model, self.learned = seq_len, d_model, learned
        if learned:
            self.weight = init.normal_(Parameter(np.zeros((seq_len, d_model), dtype)), std=0.02)
        else:  # kept in float64, so that a model converted to float64 has it in full precision
            column = np.arange(d_model)
            angles = np.arange(seq_len)[:, None] / 10000 ** (column // 2 * 2 / d_model)
            self._table = np.where(column % 2 == 0, np.sin(angles), np.cos(angles))

    def forward(self, x: Any, start: int = 0) -> Value:
        """`start` is the position of x's first row."""
        x = as_value(x)
        if x.ndim < 2 or start + x.shape[-2] > self.seq_len:
            raise mistake(
                f"x {x.shape} must be (..., T, {self.d_model}) with T at most {self.seq_len - start}"
            )
        rows = slice(start, start + x.shape[-2])
        if self.learned:
            return cast_like(x, self.weight) + self.weight[rows]
        return x + Value(
            self._table[rows], name="positions", dtype=x.dtype if x.dtype.kind == "f" else np.float32
        )

"""Attention, positions and the Pre-LN transformer block."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..operation import constant
from ..ops.axes import broadcasts_to
from ..support.devices import to_host
from ..support.dtypes import Array, Shape, read_only
from ..support.modes import consult
from ..value import Value, as_value
from . import init
from .activations import Dropout, activation_named, dropout
from .checks import (
    cast_like,
    for_product,
    mistake,
    require,
    require_probability,
    require_sizes,
    warn,
    widened,
)
from .linear import Linear
from .module import Module
from .normalization import LayerNorm
from .replaced import call_with_mask, cast_for


def attention(
    q: Any, k: Any, v: Any, mask: Any = None, causal: bool = False, dropout_p: float = 0.0
) -> Value:
    """softmax(q k^T / sqrt(d)) v, for q (..., Tq, d), k (..., Tk, d) and v (..., Tk, dv).

    `mask` is boolean and broadcasts to (..., Tq, Tk); True lets a query see a key. With `causal`, a query
    sees no later key, and the queries are the last Tq of the Tk positions.
    """
    q, k, v = as_value(q), as_value(k), as_value(v)
    _require_sequences(q.shape, k.shape, v.shape)
    if dropout_p is True or 0 < (causal or 0) < 1:
        raise mistake("causal comes before dropout_p, unlike in PyTorch: pass them by name", TypeError)
    if mask is not None:
        batch = np.broadcast_shapes(q.shape[:-2], k.shape[:-2])
        mask = _checked_mask(mask, (*batch, q.shape[-2], k.shape[-2]))
    return _attend(q, k, v, mask, causal, dropout_p)


def _attend(q: Value, k: Value, v: Value, mask: Value | None, causal: bool, dropout_p: float) -> Value:
    half = q.dtype == v.dtype == np.float16
    scores = ((widened(q) if half else for_product(q, k)) @ k.mT) * (1 / math.sqrt(q.shape[-1]))
    if causal and q.shape[-2] > 1:  # a lone query is the last position, and sees every key
        earlier = constant(_causal_mask(*scores.shape[-2:])).named("causal")
        mask = earlier if mask is None else ops.logical_and(mask, earlier)
    weights = ops.softmax(scores) if mask is None else ops.masked_softmax(scores, mask)
    y = ops.matmul(dropout(weights.named("attention_weights"), dropout_p), v)
    return y.astype(np.float16) if half else y


def _require_sequences(q: Shape, k: Shape, v: Shape) -> None:
    if min(len(q), len(k), len(v)) < 2:
        raise mistake(f"q {q}, k {k} and v {v} must be sequences (..., T, d)")
    if q[-1] != k[-1]:
        raise mistake(f"q {q} and k {k} must have one width: {q[-1]} != {k[-1]}")
    if k[-2] != v[-2]:
        raise mistake(f"k {k} and v {v} must have one length: {k[-2]} != {v[-2]}")


def _checked_mask(data: Any, scores: Shape) -> Value:
    mask = as_value(data)
    if mask.dtype != bool:
        raise mistake(
            f"the mask must be boolean, with True for a key that is seen, not {mask.dtype}", TypeError
        )
    if not broadcasts_to(mask.shape, scores):
        raise mistake(f"mask {mask.shape} does not broadcast to {scores}, which is (..., queries, keys)")
    if 1 < mask.ndim < len(scores) and mask.shape[0] == scores[0] > 1 and not _is_causal(mask):
        axis = "query" if mask.ndim == 2 else "head"
        warn(
            f"mask {mask.shape} is ambiguous for {scores}, which is (batch, ..., queries, keys). Its first "
            f"axis is as long as the batch, but broadcasts as one entry for each {axis}. For one entry for "
            f"each sequence, as with padding, pass mask[:{', None' * (len(scores) - mask.ndim)}]. "
            f"To keep this reading, pass mask[{', '.join(['None'] * (len(scores) - mask.ndim))}]"
        )
    return mask


def _is_causal(mask: Value) -> bool:
    """A large triangle is no padding mask: the sequences would have lengths 1, 2, 3 and so on, in order."""
    return mask.ndim == 2 and len(mask) >= 8 and np.array_equal(to_host(mask._array), np.tri(len(mask)))


@lru_cache(maxsize=8)
def _causal_mask(queries: int, keys: int) -> Array:
    return read_only(np.tri(queries, keys, keys - queries, dtype=bool))


class KeyValueCache:
    """The keys and values, each (..., heads, T, d_k), that one attention layer has computed so far.

    Pass it as `cache=` with each new piece of a sequence, and the earlier pieces are not computed again.
    """

    def __init__(self) -> None:
        self.keys: Value | None = None
        self.values: Value | None = None

    @property
    def length(self) -> int:
        """How many positions it holds."""
        return 0 if self.keys is None else self.keys.shape[-2]

    def extend(self, k: Value, v: Value) -> tuple[Value, Value]:
        """Append these positions, and return the keys and values of all."""
        consult(vars(self))
        if self.keys is not None:
            k, v = ops.concatenate([self.keys, k], axis=-2), ops.concatenate([self.values, v], axis=-2)
        self.keys, self.values = k, v
        return k, v

    def select(self, rows: Any) -> None:
        """Keep these sequences of the batch, in this order and with repeats, as a beam search does."""
        if self.keys is not None:
            self.keys, self.values = ops.gather(self.keys, rows), ops.gather(self.values, rows)


class SelfAttention(Module):
    """Multi-head attention of a sequence (..., T, d_model) to itself. It has four `Linear` projections.

    A `mask` is (..., T, T), or (..., 1, T) to hide keys such as padding, and holds for every head. One with
    an axis more than x is (..., heads, T, T). With a `cache`, x continues the sequence that is in it, and
    the mask's last axis covers the whole.
    """

    _takes_mask = True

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
        require_probability(dropout)
        self.d_model, self.heads, self.causal, self.dropout = d_model, heads, causal, dropout
        self.query = Linear(d_model, d_model, bias, dtype)
        self.key = Linear(d_model, d_model, bias, dtype)
        self.value = Linear(d_model, d_model, bias, dtype)
        self.output = Linear(d_model, d_model, bias, dtype)

    def forward(self, x: Any, mask: Any = None, cache: KeyValueCache | None = None) -> Value:
        x = cast_for(x, self, self.query)
        if x.ndim < 2 or x.shape[-1] != self.d_model:
            raise mistake(f"x {x.shape} must be a sequence (..., T, {self.d_model})")
        if mask is not None:  # checked before the cache is extended
            mask = self._mask_per_head(as_value(mask), x.shape, 0 if cache is None else cache.length)
        q, k, v = self._split(self.query(x)), self._split(self.key(x)), self._split(self.value(x))
        if cache is not None:
            k, v = cache.extend(k, v)
        y = _attend(q, k, v, mask, self.causal, self.dropout if self.training else 0.0)
        return self.output(y.swapaxes(-3, -2).reshape(x.shape))  # (..., heads, T, d_k) to (..., T, d_model)

    def _mask_per_head(self, mask: Value, x: Shape, cached: int) -> Value:
        *batch, queries, _ = x
        if mask.ndim > len(x):
            return _checked_mask(mask, (*batch, self.heads, queries, cached + queries))
        mask = _checked_mask(mask, (*batch, queries, cached + queries))
        return ops.expand_dims(mask, -3) if mask.ndim > 2 else mask  # the same for every head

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
        self.activation: str | Callable[[Value], Value] = activation
        self.up = Linear(d_model, d_ff, bias, dtype)
        self.down = Linear(d_ff, d_model, bias, dtype)

    def forward(self, x: Any) -> Value:
        activation = self.activation if callable(self.activation) else activation_named(self.activation)
        return self.down(activation(self.up(x)))


class TransformerBlock(Module):
    """The Pre-LN block on (..., T, d_model): each half reads a normalised x and adds its result to x."""

    _takes_mask = True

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

    def forward(self, x: Any, mask: Any = None, cache: KeyValueCache | None = None) -> Value:
        h = cast_for(x, self, getattr(self.attention, "query", None))
        h = h + self.dropout(call_with_mask(self.attention, self.attention_norm(h), mask, cache))
        return h + self.dropout(self.feed_forward(self.feed_forward_norm(h)))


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
            self.weight = init.normal_(init.blank((seq_len, d_model), dtype), std=0.02)

    def forward(self, x: Any, start: int = 0) -> Value:
        """`start` is the position of x's first row."""
        x = cast_like(x, self.weight) if self.learned else as_value(x)
        if x.ndim < 2 or x.shape[-1] != self.d_model or not 0 <= start <= self.seq_len - x.shape[-2]:
            raise mistake(
                f"x {x.shape}, from position {start}, must be (..., T, {self.d_model}) "
                f"and end within seq_len={self.seq_len}"
            )
        stop = start + x.shape[-2]
        if self.learned:
            rows = self.weight if x.shape[-2] == self.seq_len else self.weight[start:stop]
            return ops.add(x, rows)
        dtype = x.dtype if x.dtype.kind == "f" else np.dtype(np.float32)
        return ops.add(x, constant(_sinusoids(start, stop, self.d_model, dtype)).named("positions"))


@lru_cache(maxsize=8)
def _sinusoids(start: int, stop: int, d_model: int, dtype: np.dtype[Any]) -> Array:
    column = np.arange(d_model)
    angles = np.arange(start, stop)[:, None] / 10000 ** (column // 2 * 2 / d_model)
    return read_only(np.where(column % 2 == 0, np.sin(angles), np.cos(angles)).astype(dtype))

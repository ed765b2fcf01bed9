"""Multi-head attention, positions and the Pre-LN transformer block."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..operation import constant
from ..ops.axes import broadcasts_to
from ..support.dtypes import Array, Shape, read_only
from ..value import Value, as_value
from . import init
from .activations import Dropout, activation_named
from .attention import attend, checked_mask, rotate
from .attention import attention as attention  # released pickles look for it and the cache in this module
from .checks import cast_like, mistake, require, require_probability, require_sizes
from .key_value_cache import KeyValueCache as KeyValueCache
from .linear import Linear
from .module import Module
from .normalization import LayerNorm
from .replaced import call_with_mask, cast_for


class SelfAttention(Module):
    """Multi-head attention of a sequence (..., T, d_model) to itself. It has four `Linear` projections.

    A `mask` is (..., T, T), or (..., 1, T) to hide keys such as padding, and holds for every head. One with
    an axis more than x is (..., heads, T, T). With a `cache`, x continues the sequence that is in it, and
    the mask's last axis covers the whole. With a `memory` (..., S, kdim), the keys and values come from that
    instead of x (cross-attention), and the mask's last axis is S.

    `kv_heads` below `heads` is grouped-query attention. `rotary` is the base of rotary positions, usually
    10000. `scale` multiplies the scores, in place of 1 / sqrt(d_k).
    """

    _takes_mask = True
    rotary: float | None = None
    scale: float | None = None

    def __init__(
        self,
        d_model: int,
        heads: int,
        causal: bool = False,
        *,
        dropout: float = 0.0,
        bias: bool = True,
        kv_heads: int | None = None,
        kdim: int | None = None,
        rotary: float | None = None,
        scale: float | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        kv_heads, kdim = heads if kv_heads is None else kv_heads, d_model if kdim is None else kdim
        require_sizes(d_model=d_model, heads=heads, kv_heads=kv_heads, kdim=kdim)
        require(d_model % heads == 0, f"the width d_model={d_model} must divide by heads={heads}")
        require(heads % kv_heads == 0, f"heads={heads} must divide by kv_heads={kv_heads}")
        require_probability(dropout)
        d_k = d_model // heads
        if rotary is not None:
            require(1 < rotary < np.inf, f"rotary is the base of the angles, such as 10000, not {rotary!r}")
            require(d_k % 2 == 0, f"rotary positions turn pairs, so d_model / heads must be even, not {d_k}")
        self.d_model, self.heads, self.causal, self.dropout = d_model, heads, causal, dropout
        self.rotary, self.scale = rotary, scale
        self.query = Linear(d_model, d_model, bias, dtype)
        self.key = Linear(kdim, kv_heads * d_k, bias, dtype)
        self.value = Linear(kdim, kv_heads * d_k, bias, dtype)
        self.output = Linear(d_model, d_model, bias, dtype)

    def forward(
        self, x: Any, mask: Any = None, cache: KeyValueCache | None = None, *, memory: Any = None
    ) -> Value:
        x = cast_for(x, self, self.query)
        if x.ndim < 2 or x.shape[-1] != self.d_model:
            raise mistake(f"x {x.shape} must be a sequence (..., T, {self.d_model})")
        source = x if memory is None else self._checked_memory(memory, x.shape, cache)
        if mask is not None:  # checked before the cache is extended
            keys = source.shape[-2] if cache is None else cache._keys_with(x.shape[-2])
            mask = self._mask_per_head(as_value(mask), x.shape, keys)
        q, k, v = self._split(self.query(x)), self._split(self.key(source)), self._split(self.value(source))
        if self.rotary is not None:
            start = 0 if cache is None else cache.length
            q, k = rotate(q, start, self.rotary), rotate(k, start, self.rotary)
        dropout_p, grouped = self.dropout if self.training else 0.0, k.shape[-3] != self.heads
        q, k, v = q.named("q"), k.named("k"), v.named("v")
        y = attend(q, k, v, mask, self.causal, dropout_p, self.scale, grouped, cache).named("heads")
        return self.output(y.swapaxes(-3, -2).reshape(x.shape))  # (..., heads, T, d_k) to (..., T, d_model)

    def _checked_memory(self, data: Any, x: Shape, cache: KeyValueCache | None) -> Value:
        if self.causal or self.rotary is not None or cache is not None:
            raise mistake(
                "a memory's positions are not those of x, so cross-attention takes no causal, rotary or cache"
            )
        memory = cast_for(data, self, self.key)
        if memory.ndim < 2 or not broadcasts_to(memory.shape[:-2], x[:-2]):
            raise mistake(f"memory {memory.shape} must be a sequence (..., S, kdim) with the batch of x {x}")
        return memory

    def _mask_per_head(self, mask: Value, x: Shape, keys: int) -> Value:
        *batch, queries, _ = x
        if mask.ndim > len(x):
            return checked_mask(mask, (*batch, self.heads, queries, keys))
        mask = checked_mask(mask, (*batch, queries, keys))
        return ops.expand_dims(mask, -3) if mask.ndim > 2 else mask  # the same for every head

    def _split(self, x: Value) -> Value:
        """(..., T, heads * d_k) to (..., heads, T, d_k)"""
        d_k = self.d_model // self.heads
        return x.reshape(*x.shape[:-1], x.shape[-1] // d_k, d_k).swapaxes(-3, -2)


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
    """The Pre-LN block on (..., T, d_model): each half reads a normalised x and adds its result to x.

    `cross_attention` makes it a decoder's block, with attention to a `memory` (..., S, d_model) between the
    halves. `kv_heads`, `rotary` and `scale` are those of `SelfAttention`.
    """

    _takes_mask = True
    cross_attention: SelfAttention | None = None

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
        cross_attention: bool = False,
        kv_heads: int | None = None,
        rotary: float | None = None,
        scale: float | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        shared: dict[str, Any] = {"dropout": dropout, "bias": bias, "kv_heads": kv_heads, "scale": scale}
        self.attention_norm = LayerNorm(d_model, eps, bias=bias, dtype=dtype)
        self.attention = SelfAttention(d_model, heads, causal, rotary=rotary, dtype=dtype, **shared)
        if cross_attention:
            self.cross_attention_norm = LayerNorm(d_model, eps, bias=bias, dtype=dtype)
            self.cross_attention = SelfAttention(d_model, heads, dtype=dtype, **shared)
        self.feed_forward_norm = LayerNorm(d_model, eps, bias=bias, dtype=dtype)
        self.feed_forward = FeedForward(d_model, d_ff, activation, bias, dtype)
        self.dropout = Dropout(dropout)

    def forward(
        self,
        x: Any,
        mask: Any = None,
        cache: KeyValueCache | None = None,
        *,
        memory: Any = None,
        memory_mask: Any = None,
    ) -> Value:
        if self.cross_attention is None and (memory is not None or memory_mask is not None):
            raise mistake("only a block that was made with cross_attention=True takes a memory")
        if self.cross_attention is not None and memory is None:
            raise mistake("this block has cross-attention: pass memory=, such as an encoder's output")
        h = cast_for(x, self, getattr(self.attention, "query", None))
        h = h + self.dropout(call_with_mask(self.attention, self.attention_norm(h), mask, cache))
        if self.cross_attention is not None:
            h = h + self.dropout(
                self.cross_attention(self.cross_attention_norm(h), memory_mask, memory=memory)
            )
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

    def forward(self, x: Any, start: int | Value = 0) -> Value:
        """`start` is the position of x's first row, such as a cache's `length`."""
        x = cast_like(x, self.weight) if self.learned else as_value(x)
        first = 0 if isinstance(start, Value) else start  # `gather` checks a Value
        if x.ndim < 2 or x.shape[-1] != self.d_model or not 0 <= first <= self.seq_len - x.shape[-2]:
            raise mistake(
                f"x {x.shape}, from position {first}, must be (..., T, {self.d_model}) "
                f"and end within seq_len={self.seq_len}"
            )
        dtype = x.dtype if x.dtype.kind == "f" else np.dtype(np.float32)
        if isinstance(start, Value):
            table = self.weight if self.learned else _sinusoids(0, self.seq_len, self.d_model, dtype)
            return ops.add(x, ops.gather(table, start + np.arange(x.shape[-2])).to(x.device))
        stop = start + x.shape[-2]
        if self.learned:
            rows = self.weight if x.shape[-2] == self.seq_len else self.weight[start:stop]
            return ops.add(x, rows)
        return ops.add(x, constant(_sinusoids(start, stop, self.d_model, dtype)).named("positions"))


@lru_cache(maxsize=8)
def _sinusoids(start: int, stop: int, d_model: int, dtype: np.dtype[Any]) -> Array:
    column = np.arange(d_model)
    angles = np.arange(start, stop)[:, None] / 10000 ** (column // 2 * 2 / d_model)
    return read_only(np.where(column % 2 == 0, np.sin(angles), np.cos(angles)).astype(dtype))

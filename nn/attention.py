"""Scaled dot-product attention as a function, with its masks, shared heads and rotary positions."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from .. import ops
from ..operation import constant
from ..ops.axes import broadcasts_to
from ..support.devices import to_host
from ..support.dtypes import Array, Shape, read_only
from ..value import Value, as_value
from .activations import dropout
from .checks import for_product, mistake, warn, widened
from .key_value_cache import KeyValueCache


def attention(
    q: Any,
    k: Any,
    v: Any,
    mask: Any = None,
    causal: bool = False,
    dropout_p: float = 0.0,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    cache: KeyValueCache | None = None,
) -> Value:
    """softmax(scale q k^T) v, for q (..., Tq, d), k (..., Tk, d) and v (..., Tk, dv). `scale` is 1 / sqrt(d).

    `mask` is boolean and broadcasts to (..., Tq, Tk); True lets a query see a key. With `causal`, a query
    sees no later key, and the queries are the last Tq of the Tk positions. With `enable_gqa` (grouped-query
    attention), k and v may have fewer heads than q (..., heads, Tq, d): each serves a run of q's. With a
    `cache`, k and v continue those that are in it.
    """
    q, k, v = as_value(q), as_value(k), as_value(v)
    _require_sequences(q.shape, k.shape, v.shape)
    if dropout_p is True or 0 < (causal or 0) < 1:
        raise mistake("causal comes before dropout_p, unlike in PyTorch: pass them by name", TypeError)
    _require_heads(q.shape, k.shape, v.shape, enable_gqa)
    if mask is not None:
        batch = np.broadcast_shapes(q.shape[:-2], (*k.shape[:-3], 1) if enable_gqa else k.shape[:-2])
        keys = k.shape[-2] if cache is None else cache._keys_with(k.shape[-2])
        mask = checked_mask(mask, (*batch, q.shape[-2], keys))
    return attend(q, k, v, mask, causal, dropout_p, scale, enable_gqa, cache)


def attend(
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    causal: bool,
    dropout_p: float,
    scale: float | None,
    grouped: bool,
    cache: KeyValueCache | None,
) -> Value:
    """`attention`, for arguments that have been checked."""
    seen = None
    if cache is not None and cache.capacity is not None:
        k, v = cache._write(k, v)  # all of its rows, of which the first `length` are filled
        later = np.arange(q.shape[-2])[::-1, None] if causal else 0  # the queries that follow each query
        seen = ops.less(np.arange(cache.capacity) + later, cache.length).named("filled")
    elif cache is not None:
        k, v = cache.extend(k, v)
    if causal and seen is None and q.shape[-2] > 1:  # a lone query is the last position, and sees every key
        seen = constant(_causal_mask(q.shape[-2], k.shape[-2])).named("causal")
    if seen is not None:
        mask = seen if mask is None else ops.logical_and(mask, seen)

    half, product = q.dtype == v.dtype == np.float16, _grouped_product if grouped else ops.matmul
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    scores = product(widened(q) if half else for_product(q, k), k.mT) * scale
    scores = scores.named("scores")
    weights = ops.softmax(scores) if mask is None else ops.masked_softmax(scores, mask)
    y = product(dropout(weights.named("attention_weights"), dropout_p), v)
    return y.astype(np.float16) if half else y


def _grouped_product(a: Value, b: Value) -> Value:
    """a (..., heads, T, n) @ b (..., groups, n, m). Head h meets b's matrix h // (heads / groups)."""
    *batch, heads, rows, inner = a.shape
    groups = b.shape[-3]
    y = a.reshape(*batch, groups, heads // groups, rows, inner) @ ops.expand_dims(b, -3)  # b is not repeated
    return y.reshape(*y.shape[:-4], heads, *y.shape[-2:])


def rotate(x: Value, start: int | Value, base: float) -> Value:
    """Rotary positions for x (..., T, d), whose first row is at position `start`.

    At position t, the pair of entries i and i + d/2 turns by the angle t / base^(2i / d), as in Llama.
    """
    length, half = x.shape[-2], x.shape[-1] // 2
    angles = ops.add(np.arange(length)[:, None], start) * base ** (-np.arange(half) / half)  # (T, d/2)
    cos, sin = (turn(angles).astype(x.dtype).to(x.device) for turn in (ops.cos, ops.sin))
    a, b = x[..., :half], x[..., half:]
    return ops.concatenate([a * cos - b * sin, a * sin + b * cos], axis=-1)


def _require_heads(q: Shape, k: Shape, v: Shape, grouped: bool) -> None:
    has_heads = min(len(q), len(k), len(v)) > 2
    divides = has_heads and all(x[-3] and q[-3] % x[-3] == 0 for x in (k, v))
    if grouped and not divides:
        raise mistake(
            f"with enable_gqa, q {q}, k {k} and v {v} must be (..., heads, T, d), where the heads of k and "
            "of v divide those of q"
        )
    if divides and not grouped and 1 < k[-3] < q[-3]:
        raise mistake(f"q {q} has {q[-3]} heads and k {k} has {k[-3]}: to share them, pass enable_gqa=True")


def _require_sequences(q: Shape, k: Shape, v: Shape) -> None:
    if min(len(q), len(k), len(v)) < 2:
        raise mistake(f"q {q}, k {k} and v {v} must be sequences (..., T, d)")
    if q[-1] != k[-1]:
        raise mistake(f"q {q} and k {k} must have one width: {q[-1]} != {k[-1]}")
    if k[-2] != v[-2]:
        raise mistake(f"k {k} and v {v} must have one length: {k[-2]} != {v[-2]}")


def checked_mask(data: Any, scores: Shape) -> Value:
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

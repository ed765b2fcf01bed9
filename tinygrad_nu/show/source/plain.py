"""The forwards of the ops that NumPy lacks, as in a textbook. `to_source` copies the ones that it needs.

Each has its op's name, options and defaults, and uses nothing but `np` and the others. The ops' own forwards
are tuned for speed, and lean on the rest of the library.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ...ops.axes import Axes
from ...support.dtypes import Shape


def leaky_relu(x: Any, negative_slope: float = 0.01) -> Any:
    return np.where(x > 0, x, x * float(negative_slope))


def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x)), without overflow."""
    return np.exp(-np.logaddexp(0, -x))


def softplus(x: Any) -> Any:
    return np.logaddexp(0, x)


def normal_cdf(x: Any) -> Any:
    """Phi(x) = 1/2 + pdf(x) (x + x^3/3 + x^5/(3 5) + ...), which is 0 or 1 to rounding beyond 9."""
    z = np.clip(x, -9, 9).astype(np.float64)
    total = term = z
    for odd in range(3, 241, 2):
        term = term * z * z / odd
        total = total + term
    phi = 0.5 + np.exp(-z * z / 2) / np.sqrt(2 * np.pi) * total
    return np.where(np.abs(z) == 9, z > 0, phi).astype(np.result_type(x, 0.5))


def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x * normal_cdf(x)


def peak(x: Any, axis: Axes) -> Any:
    """Each row's largest entry, or 0 if that is infinite. Subtracting it keeps exp from overflowing."""
    largest = np.max(x * 1.0, axis, keepdims=True, initial=-np.inf)
    return np.where(np.isinf(largest), 0, largest)


def logsumexp(x: Any, axis: Axes = None, keepdims: bool = False) -> Any:
    shift = peak(x, axis)
    with np.errstate(divide="ignore"):
        out = shift + np.log(np.sum(np.exp(x - shift), axis, keepdims=True))
    return out if keepdims else np.squeeze(out, axis)


def softmax(x: Any, axis: Axes = -1) -> Any:
    weights = np.exp(x - peak(x, axis))
    total = np.sum(weights, axis, keepdims=True)
    return weights / np.where(total == 0, 1, total)


def masked_softmax(x: Any, mask: Any, axis: Axes = -1) -> Any:
    return np.where(mask, softmax(np.where(mask, x, -np.inf), axis), 0)


def log_softmax(x: Any, axis: Axes = -1) -> Any:
    shifted = x - peak(x, axis)
    total = np.sum(np.exp(shifted), axis, keepdims=True)
    return shifted - np.log(np.where(total == 0, 1, total))


def layernorm(x: Any, weight: Any, bias: Any, eps: float = 1e-5) -> Any:
    centred = x - np.mean(x, -1, keepdims=True)
    return centred / np.sqrt(np.var(x, -1, keepdims=True) + float(eps)) * weight + bias


def check_ids(ids: Any, size: int, role: str = "index") -> Any:
    if np.any((ids < 0) | (ids >= size)):
        raise IndexError(f"some {role} is outside [0, {size})")
    return ids


def add_at(x: Any, update: Any, key: Any) -> Any:
    """A copy of x with update added at key, once for each time that a place is named."""
    out = np.array(x)
    np.add.at(out, key, update)
    return out


def set_at(x: Any, update: Any, key: Any) -> Any:
    out = np.array(x)
    out[key] = update
    return out


def scatter_add(x: Any, index: Any, size: int, axis: int = 0) -> Any:
    """The adjoint of np.take: sum the slices of x into size places along an axis."""
    axis %= x.ndim - index.ndim + 1
    zeros = np.zeros((*x.shape[:axis], size, *x.shape[axis + index.ndim :]), x.dtype)
    return add_at(zeros, x, (*[slice(None)] * axis, index))


def add_along_axis(x: Any, indices: Any, size: int, axis: int) -> Any:
    """The adjoint of np.take_along_axis: sum each line of x into a line of size zeros."""
    shape, places = list(x.shape), list(np.indices(x.shape, sparse=True))
    shape[axis], places[axis] = size, indices
    return add_at(np.zeros(shape, x.dtype), x, tuple(places))


def window_places(space: Shape, kernel: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    """(kernel entries, windows): the flat place that each reads. Padding is one place past the end."""
    kernel, stride, padding, dilation = (
        np.broadcast_to(sizes, len(space)) for sizes in (kernel, stride, padding, dilation)
    )
    size = int(np.prod(space))
    places = np.pad(np.arange(size).reshape(space), padding[:, None], constant_values=size)
    windows = np.lib.stride_tricks.sliding_window_view(places, dilation * (kernel - 1) + 1)
    windows = windows[tuple(slice(None, None, step) for step in (*stride, *dilation))]
    return windows.reshape(-1, np.prod(kernel)).T


def im2col(x: Any, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1) -> Any:
    """(N, C, *space) to (N, C * kernel entries, windows): one column for each window."""
    places = window_places(x.shape[2:], kernel, stride, padding, dilation)
    flat = np.pad(x.reshape(*x.shape[:2], np.prod(x.shape[2:])), [(0, 0), (0, 0), (0, 1)])
    return flat[:, :, places].reshape(len(x), x.shape[1] * len(places), places.shape[1])


def col2im(
    columns: Any, shape: Shape, kernel: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1
) -> Any:
    """The adjoint of im2col: sum each column back into its window."""
    places = window_places(shape[2:], kernel, stride, padding, dilation)
    flat = scatter_add(
        columns.reshape(*shape[:2], *places.shape), places, int(np.prod(shape[2:])) + 1, axis=2
    )
    return flat[:, :, :-1].reshape(shape)


def scramble(bits: Any) -> Any:
    """MurmurHash3's finaliser, on uint32."""
    for shift, factor in [(16, 2246822507), (13, 3266489909), (16, 1)]:
        bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return bits


def uniform(key: Any, shape: Shape) -> Any:
    """float32 numbers in [0, 1): entry i is a hash of the key and i."""
    high, low = (np.reshape(key, (1, 1)) >> [[32], [0]]).astype(np.uint32)
    first = scramble(low ^ scramble(high))
    counter = np.arange(np.prod(shape), dtype=np.uint32)
    bits = scramble(scramble(counter + first) ^ scramble(first + high + 1))
    return ((bits >> 8).astype(np.float32) / 2**24).reshape(shape)

"""The five named ops in plain NumPy, each above its backward pass.

`f_backward(dy, ...)` takes the gradient of the loss for f's output, then f's own arguments, and returns the
gradients for those arguments. The course's lessons lead to these derivations.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """An entry that broadcasting used many times gets the sum of the gradients of its uses."""
    added = gradient.ndim - len(shape)
    gradient = gradient.sum(axis=tuple(range(added)))
    broadcast = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(gradient.sum(axis=broadcast, keepdims=True))


def matmul(a: Array, b: Array) -> Array:
    """y[i, j] = sum over k of a[i, k] b[k, j]. Leading axes are batches."""
    return a @ b


def matmul_backward(dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
    da = dy @ b.swapaxes(-1, -2)  # (i, j) @ (j, k)
    db = a.swapaxes(-1, -2) @ dy  # (k, i) @ (i, j)
    return unbroadcast(da, a.shape), unbroadcast(db, b.shape)


def window_starts(space: Shape, kernel: Shape, stride: int, padding: int, dilation: int) -> list[range]:
    """Along each spatial axis of the padded input, the indices where a window begins."""
    return [range(0, size + 2 * padding - dilation * (k - 1), stride) for size, k in zip(space, kernel)]


def _windows(space: Shape, kernel: Shape, stride: int, padding: int, dilation: int) -> list[tuple[Any, ...]]:
    """The subscript of each window in the padded input."""
    corners = itertools.product(*window_starts(space, kernel, stride, padding, dilation))
    return [
        (..., *(slice(start, start + dilation * k, dilation) for start, k in zip(corner, kernel)))
        for corner in corners
    ]


def _pad(x: Array, padding: int) -> Array:
    return np.pad(x, [(0, 0), (0, 0)] + [(padding, padding)] * (x.ndim - 2))


def im2col(x: Array, kernel: Shape, stride: int = 1, padding: int = 0, dilation: int = 1) -> Array:
    """(N, C, *space) to (N, C * prod(kernel), positions): each window, flattened into a column."""
    padded = _pad(x, padding)
    windows = _windows(x.shape[2:], kernel, stride, padding, dilation)
    return np.stack([padded[window].reshape(len(x), -1) for window in windows], axis=-1)


def im2col_backward(
    dy: Array, x: Array, kernel: Shape, stride: int = 1, padding: int = 0, dilation: int = 1
) -> Array:
    """Each column's gradient returns to its window, and adds up where windows overlap."""
    dpadded = _pad(np.zeros_like(x), padding)
    for position, window in enumerate(_windows(x.shape[2:], kernel, stride, padding, dilation)):
        dpadded[window] += dy[:, :, position].reshape(*x.shape[:2], *kernel)
    inside: tuple[Any, ...] = (..., *(slice(padding, padding + size) for size in x.shape[2:]))
    return np.asarray(dpadded[inside])


def gather(x: Array, index: Array) -> Array:
    """The rows of x that `index` names."""
    return x[index]


def gather_backward(dy: Array, x: Array, index: Array) -> Array:
    """A row that was read several times collects the gradient of each reading."""
    dx = np.zeros_like(x)
    for position, row in np.ndenumerate(index):
        dx[row] += dy[position]
    return dx


def masked_softmax(x: Array, mask: Array) -> Array:
    """exp(x) / sum(exp(x)) over the entries of each row that the mask keeps, and 0 for the others."""
    row_max = x.max(axis=-1, keepdims=True, where=mask, initial=-np.inf)  # a shift that avoids overflow
    weights = np.exp(np.where(mask, x - row_max, -np.inf))
    row_sum = weights.sum(axis=-1, keepdims=True)
    probabilities: Array = weights / np.where(row_sum > 0, row_sum, 1)  # a fully masked row stays 0
    return probabilities


def masked_softmax_backward(dy: Array, x: Array, mask: Array) -> Array:
    """dx = p (dy - sum(dy p)). A masked entry has p = 0, so it needs no case of its own."""
    p = masked_softmax(x, mask)
    dx: Array = p * (dy - (dy * p).sum(axis=-1, keepdims=True))
    return dx


def _standardize(x: Array, eps: float) -> tuple[Array, Array]:
    sigma = np.sqrt(x.var(axis=-1, keepdims=True) + eps)
    return (x - x.mean(axis=-1, keepdims=True)) / sigma, sigma


def layernorm(x: Array, weight: Array, bias: Array, eps: float = 1e-5) -> Array:
    """(x - mean) / sigma * weight + bias, over the last axis."""
    normal, _ = _standardize(x, eps)
    y: Array = normal * weight + bias
    return y


def layernorm_backward(
    dy: Array, x: Array, weight: Array, bias: Array, eps: float = 1e-5
) -> tuple[Array, Array, Array]:
    """x reaches the output three ways: directly, through the mean, and through sigma."""
    normal, sigma = _standardize(x, eps)
    dnormal = dy * weight
    through_mean = dnormal.mean(axis=-1, keepdims=True)
    through_sigma = normal * (dnormal * normal).mean(axis=-1, keepdims=True)
    dx = (dnormal - through_mean - through_sigma) / sigma
    return dx, unbroadcast(dy * normal, weight.shape), unbroadcast(dy, bias.shape)

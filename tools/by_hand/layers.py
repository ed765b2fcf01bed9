"""Layers and losses in plain NumPy. Each backward pass reverses its forward pass, last step first."""

import math
from collections.abc import Callable

import numpy as np

from . import ops
from .ops import Array, Shape

# Each activation y = f(x), and its derivative f'(x) in terms of y.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "linear": (lambda x: x, np.ones_like),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda y: y * (1 - y)),
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "relu": (lambda x: np.maximum(x, 0), lambda y: np.where(y > 0, 1.0, 0.0)),
    "leaky_relu": (lambda x: np.where(x > 0, x, 0.01 * x), lambda y: np.where(y > 0, 1.0, 0.01)),
}


def activation(x: Array, name: str) -> Array:
    function, _ = ACTIVATIONS[name]
    return function(x)


def activation_backward(dy: Array, x: Array, name: str) -> Array:
    function, derivative = ACTIVATIONS[name]
    return dy * derivative(function(x))


def linear(x: Array, weight: Array, bias: Array) -> Array:
    """(..., in) to (..., out), with weight (out, in)."""
    return ops.matmul(x, weight.T) + bias


def linear_backward(dy: Array, x: Array, weight: Array, bias: Array) -> tuple[Array, Array, Array]:
    dx, dweight_transposed = ops.matmul_backward(dy, x, weight.T)
    return dx, dweight_transposed.T, ops.unbroadcast(dy, bias.shape)


def convolution(
    x: Array, weight: Array, bias: Array, stride: int = 1, padding: int = 0, dilation: int = 1
) -> Array:
    """(N, in, *space) to (N, out, *positions), with weight (out, in, *kernel)."""
    window = weight.shape[2:], stride, padding, dilation
    filters = weight.reshape(len(weight), -1)
    y = ops.matmul(filters, ops.im2col(x, *window)) + bias[:, None]  # (out, in * K) @ (N, in * K, P)
    return y.reshape(*y.shape[:2], *map(len, ops.window_starts(x.shape[2:], *window)))


def convolution_backward(
    dy: Array, x: Array, weight: Array, bias: Array, stride: int = 1, padding: int = 0, dilation: int = 1
) -> tuple[Array, Array, Array]:
    window = weight.shape[2:], stride, padding, dilation
    filters = weight.reshape(len(weight), -1)
    dy = dy.reshape(*dy.shape[:2], -1)  # (N, out, P)
    dfilters, dcolumns = ops.matmul_backward(dy, filters, ops.im2col(x, *window))
    return ops.im2col_backward(dcolumns, x, *window), dfilters.reshape(weight.shape), dy.sum(axis=(0, 2))


def _tiles(x: Array, size: int) -> tuple[Array, Shape]:
    """The windows that tile x, as (N, C, K, P), and the shape of a result with one number for each."""
    kernel = (size,) * (x.ndim - 2)
    tiles = ops.im2col(x, kernel, stride=size).reshape(*x.shape[:2], math.prod(kernel), -1)
    return tiles, (*x.shape[:2], *(length // size for length in x.shape[2:]))


def _tiles_backward(dtiles: Array, x: Array, size: int) -> Array:
    dcolumns = dtiles.reshape(len(x), -1, dtiles.shape[-1])
    return ops.im2col_backward(dcolumns, x, (size,) * (x.ndim - 2), stride=size)


def max_pool(x: Array, size: int) -> Array:
    """The largest entry of each window. Windows do not overlap, and a remainder is dropped."""
    tiles, shape = _tiles(x, size)
    return np.reshape(tiles.max(axis=2), shape)


def max_pool_backward(dy: Array, x: Array, size: int) -> Array:
    """The winner takes the whole gradient; in a tie, the first does."""
    tiles, _ = _tiles(x, size)
    won = np.arange(tiles.shape[2])[:, None] == tiles.argmax(axis=2, keepdims=True)
    return _tiles_backward(won * dy.reshape(*x.shape[:2], 1, -1), x, size)


def average_pool(x: Array, size: int) -> Array:
    tiles, shape = _tiles(x, size)
    return np.reshape(tiles.mean(axis=2), shape)


def average_pool_backward(dy: Array, x: Array, size: int) -> Array:
    """Each of a window's K entries takes 1 / K of the gradient."""
    tiles, _ = _tiles(x, size)
    weights = np.full_like(tiles, 1 / tiles.shape[2])
    return _tiles_backward(weights * dy.reshape(*x.shape[:2], 1, -1), x, size)


def _scores(q: Array, k: Array, causal: bool) -> tuple[Array, Array]:
    """How well each query matches each key, and which keys each query may see."""
    scores = ops.matmul(q, k.swapaxes(-1, -2)) / math.sqrt(q.shape[-1])
    everything = np.ones(scores.shape[-2:], dtype=bool)
    return scores, np.tril(everything) if causal else everything


def attention(q: Array, k: Array, v: Array, causal: bool) -> Array:
    """softmax(q k^T / sqrt(d)) v, for q, k and v of shape (..., T, d)."""
    return ops.matmul(ops.masked_softmax(*_scores(q, k, causal)), v)


def attention_backward(dy: Array, q: Array, k: Array, v: Array, causal: bool) -> tuple[Array, Array, Array]:
    scores, mask = _scores(q, k, causal)
    dweights, dv = ops.matmul_backward(dy, ops.masked_softmax(scores, mask), v)
    dscores = ops.masked_softmax_backward(dweights, scores, mask)
    dq, dk_transposed = ops.matmul_backward(dscores / math.sqrt(q.shape[-1]), q, k.swapaxes(-1, -2))
    return dq, dk_transposed.swapaxes(-1, -2), dv


def _log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    log_p: Array = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return log_p


def cross_entropy(logits: Array, target: Array) -> Array:
    """The mean over tokens of -log softmax(logits)[target]."""
    return np.asarray(-np.take_along_axis(_log_softmax(logits), target[..., None], axis=-1).mean())


def cross_entropy_backward(dy: Array, logits: Array, target: Array) -> Array:
    """(probabilities - one_hot) / tokens"""
    one_hot = np.eye(logits.shape[-1])[target]
    dlogits: Array = dy * (np.exp(_log_softmax(logits)) - one_hot) / target.size
    return dlogits


def mean_squared_error(prediction: Array, target: Array) -> Array:
    return np.asarray(((prediction - target) ** 2).mean())


def mean_squared_error_backward(dy: Array, prediction: Array, target: Array) -> Array:
    dprediction: Array = dy * 2 * (prediction - target) / prediction.size
    return dprediction

"""Seeded random graphs of convolutions, written from `im2col`, `col2im` and products as a user might."""

import math

import numpy as np

import tinygrad_nu as tn
from tests.compiler.graphs import with_gradients
from tinygrad_nu.ops.sliding import windows


def _grouped(x, w, groups, window):
    columns = tn.im2col(x, **window)
    samples, _, count = columns.shape
    if groups == 1:
        return w @ columns
    y = w.reshape(groups, len(w) // groups, -1) @ columns.reshape(samples, groups, -1, count)
    return y.reshape(samples, -1, count)


def _by_rows(x, w, groups, window):
    """One window in each row of a tall matrix."""
    rows = tn.im2col(x, **window).transpose(0, 2, 1).reshape(-1, w.shape[1])
    return (rows @ w.T).reshape(len(x), -1, len(w)).mT


def _by_einsum(x, w, groups, window):
    return tn.einsum("ok,nkp->nop", w, tn.im2col(x, **window))


def _gated(x, w, groups, window):
    """Two products read the same columns."""
    columns = tn.im2col(x, **window)
    return (w @ columns) * tn.sigmoid(tn.flip(w, axis=0) @ columns)


def _transposed(y, w, groups, window, shape):
    columns = w.reshape(groups, len(w) // groups, -1).mT @ y.reshape(len(y), groups, len(w) // groups, -1)
    return tn.col2im(columns.reshape(len(y), -1, columns.shape[-1]), shape=shape, **window)


def _pooled(y):
    columns = tn.im2col(y, kernel=2, stride=1, padding=1)
    return tn.logsumexp(columns.reshape(*y.shape[:2], 2 ** (y.ndim - 2), -1), axis=2)


# What reads a convolution's result, whose channels are last in memory.
_AFTER = [
    lambda y: tn.tanh(y - y.mean((0, *range(2, y.ndim)), keepdims=True)),
    lambda y: tn.softmax(y, axis=1),
    lambda y: tn.concatenate([y, tn.sin(y)], axis=1).reshape(len(y), -1),
    lambda y: tn.pad(y, 1) * 2,
    lambda y: tn.cumsum(y, axis=-1),
    lambda y: y.at[:, [0, 0]].add(y[:, [-1, 0]]),
    lambda y: y * y.mT.sum(-2, keepdims=True).mT + y.max(),
    _pooled,
]


def _layer(shape, rng):
    """A function that convolves a tensor of this shape, its settings, and the shapes of weight and result."""
    samples, channels, *space = shape
    write = [_grouped, _grouped, _grouped, _by_rows, _by_einsum, _gated][rng.integers(6)]
    divisors = [n for n in range(1, channels + 1) if channels % n == 0]
    groups = int(rng.choice([1, channels, rng.choice(divisors)])) if write is _grouped else 1
    filters = groups * int(rng.choice([1, 3, 8, 16, 20, 70] if groups < 3 else [1, 1, 2, 5]))
    stride, padding, dilation = (rng.choice(n, len(space)) for n in ([1, 1, 2, 3], [0, 1, 2], [1, 1, 2]))
    kernel = rng.integers(1, np.minimum((space + 2 * padding - 1) // dilation + 1, 6 - len(space)) + 1)
    sizes = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    window = {name: tuple(each.tolist()) for name, each in sizes.items()}
    result = (samples, filters, *windows(shape, *window.values()).positions)
    return write, (groups, window), (filters, channels // groups * math.prod(window["kernel"])), result


def window_graph(seed, dtype, special=False):
    """Two convolutions, and the second one's transpose. If `special`, each input has a NaN or an infinity."""
    rng = np.random.default_rng(seed)
    axes = seed % 3 + 1
    space = rng.integers(1, (70, 19, 8)[axes - 1], axes).tolist()
    shape = (int(rng.choice([1, 2, 5])), int(rng.choice([1, 3, 8, 16, 18])), *space)
    first, settings, weight, middle = _layer(shape, rng)
    second, next_settings, next_weight, last = _layer(middle, rng)
    after = _AFTER[seed % len(_AFTER)]

    def function(x, w, v):
        y = first(x, w, *settings).reshape(middle)
        hidden = y if special else y * y + y
        z = second(hidden, v, *next_settings).reshape(last)
        outputs = {"first": y if special else after(y), "second": z}
        outputs["transposed"] = _transposed(z, v, *next_settings, middle) + hidden
        return {f"{name} of graph {seed}": value for name, value in outputs.items()}

    arrays = [rng.normal(size=shape), *(rng.normal(size=n) / n[1] ** 0.5 for n in (weight, next_weight))]
    if special:
        array = arrays[rng.integers(3)]
        array.flat[rng.choice([0, rng.integers(array.size)])] = rng.choice([np.nan, np.inf])
    return with_gradients(function), [array.astype(dtype) for array in arrays]

"""One table of cases over every op. A row here gets the checks of the engine and of all the graph's readers.

`op_case.py` says how to write a row. NumPy's further functions have theirs in `op_table_numpy.py`.
"""

import math

import numpy as np

import tinygrad_nu as tn
from tests.op_case import Case, called, like_numpy
from tests.op_table_numpy import NUMPY
from tinygrad_nu import ops
from tinygrad_nu.ops import updates

# References for the ops that NumPy lacks, in plain formulas and loops.


def _cdf(x):
    return np.vectorize(lambda t: math.erfc(-t / math.sqrt(2)) / 2, otypes=[x.dtype])(x)


def _softmax(xp, x, axis=-1, mask=True):
    weights = xp.exp(x) * mask
    total = weights.sum(axis, keepdims=True)
    return weights / (total + (total == 0))


def _layernorm(xp, x, eps=1e-5):
    return (x - x.mean(-1, keepdims=True)) / xp.sqrt(x.var(-1, keepdims=True) + eps)


def _layernorm_backward(xp, g, x):
    normal, sigma = _layernorm(xp, x), xp.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (g - g.mean(-1, keepdims=True) - normal * (g * normal).mean(-1, keepdims=True)) / sigma


def _added(x, subscript, update):
    out = x.copy()
    np.add.at(out, subscript, update)
    return out


def _written(x, subscript, update):
    out = x.copy()
    out[subscript] = update
    return out


def _taps(space, kernel, stride=1, padding=0, dilation=1):
    """For each entry of the kernel and each window, the place that it reads, or None in the padding."""
    kernel, stride, padding, dilation = (
        np.broadcast_to(n, len(space)) for n in (kernel, stride, padding, dilation)
    )
    counts = (np.array(space) + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
    places = [
        [stride * window + dilation * tap - padding for window in np.ndindex(*counts)]
        for tap in np.ndindex(*kernel)
    ]
    return [[tuple(p) if ((p >= 0) & (p < space)).all() else None for p in row] for row in places]


def _im2col(x, **window):
    taps = _taps(x.shape[2:], **window)
    out = np.zeros((*x.shape[:2], len(taps), len(taps[0])), x.dtype)
    for k, t in np.ndindex(out.shape[2:]):
        if taps[k][t] is not None:
            out[:, :, k, t] = x[..., *taps[k][t]]
    return out.reshape(len(x), x.shape[1] * len(taps), len(taps[0]))


def _col2im(columns, space, **window):
    taps = _taps(space, **window)
    out = np.zeros((len(columns), columns.shape[1] // len(taps), *space), columns.dtype)
    for row, t in np.ndindex(columns.shape[1:]):
        channel, k = divmod(row, len(taps))
        if taps[k][t] is not None:
            out[:, channel, *taps[k][t]] += columns[:, row, t]
    return out


def _uniform(key, count):
    def scramble(bits):
        for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
            bits = (bits % 2**32 ^ bits % 2**32 >> shift) * factor
        return bits

    high, low = divmod(int(key), 2**32)
    first = scramble(low ^ scramble(high))
    second = scramble(first + high + 1)
    return np.float32([(scramble(scramble(i + first) ^ second) >> 8) / 2**24 for i in range(count)])


def unfolded(name, pattern, **window):
    return Case(
        f"im2col-{name}", lambda x: tn.im2col(x, **window), lambda xp, x: _im2col(x, **window), pattern
    )


def folded(name, pattern, channels, space, **window):
    def function(columns):
        return tn.col2im(columns, shape=(len(columns), channels, *space), **window)

    return Case(f"col2im-{name}", function, lambda xp, columns: _col2im(columns, space, **window), pattern)


_BROADCASTS = {"": "ab ab", "-row": "abc c", "-both": "a1 b", "-0d": "- ab"}
_AXES = {
    "": {},
    "-first": {"axis": 0},
    "-last": {"axis": -1, "keepdims": True},
    "-middle": {"axis": 1},
    "-two": {"axis": (2, 0)},
}

ELEMENTWISE = [
    *(
        called(name, "ab")
        for name in ["negative", "exp", "expm1", "square", "sin", "cos", "tanh", "abs", "sign", "floor"]
    ),
    *(called(name, "ab:positive") for name in ["log", "log1p", "sqrt"]),
    *(
        called(name, pattern, suffix)
        for name in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
        for suffix, pattern in _BROADCASTS.items()
    ),
    called("remainder", "ab b:divisor"),
    called("floor_divide", "ab b:divisor"),
    called("power", "ab:positive b"),
    like_numpy("power-square", "ab", lambda xp, x: x**2),
    like_numpy("power-cube", "ab", lambda xp, x: x**3),
    like_numpy("power-root", "ab:positive", lambda xp, x: x**-0.5),
    like_numpy("power-of-number", "ab", lambda xp, x: 2.0**x),
    like_numpy("arithmetic-with-numbers", "ab", lambda xp, x: (1 - x) * 0.5 + 3 / x),
    like_numpy("multiply-by-itself", "ab", lambda xp, x: x * x),
    like_numpy("multiply-by-mask", "ab b:mask", lambda xp, x, mask: x * mask),
    called("clip", "ab b a1"),
    like_numpy("clip-numbers", "ab", lambda xp, x: xp.clip(x, -1.0, 1.0)),
    like_numpy("clip-one-side", "ab", lambda xp, x: xp.clip(x, None, 1.0)),
    called("where", "ab:mask ab b"),
    like_numpy("where-number", "ab", lambda xp, x: xp.where(x > 0, x, 0.5)),
    *(called(name, "ab b") for name in ["less", "less_equal", "greater", "greater_equal"]),
    *(called(name, "ab:id<2 b:id<2") for name in ["equal", "not_equal"]),
    *(called(name, "ab:mask b:mask") for name in ["logical_and", "logical_or"]),
    called("logical_not", "ab:mask"),
    Case("identity", ops.identity, lambda xp, x: x, "ab"),
    Case("detach", lambda x: x.detach(), lambda xp, x: x, "ab"),
    like_numpy("astype", "ab", lambda xp, x: x.astype("float64")),
    like_numpy("astype-mask", "ab ab:mask", lambda xp, x, mask: x * mask.astype(x.dtype)),
    like_numpy("astype-integer", "ab", lambda xp, x: x.astype("int64")),
    Case("relu", tn.relu, lambda xp, x: x * (x > 0), "ab"),
    Case("leaky_relu", lambda x: tn.leaky_relu(x, 0.2), lambda xp, x: xp.maximum(x, 0.2 * x), "ab"),
    Case("sigmoid", tn.sigmoid, lambda xp, x: 1 / (1 + xp.exp(-x)), "ab"),
    Case("softplus", tn.softplus, lambda xp, x: xp.log(1 + xp.exp(x)), "ab"),
    Case("normal_cdf", ops.activations.normal_cdf, lambda xp, x: _cdf(x), "ab"),
    Case("gelu", tn.gelu, lambda xp, x: x * _cdf(x), "ab"),
    Case(
        "gelu-tanh",
        lambda x: tn.gelu(x, approximate="tanh"),
        lambda xp, x: x / 2 * (1 + xp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
        "ab",
    ),
    Case(
        "uniform", lambda k: ops.uniform(k, shape=(2, 3)), lambda xp, k: _uniform(k, 6).reshape(2, 3), "-:key"
    ),
    Case(
        "uniform-keys",
        lambda keys: ops.uniform(keys, shape=(3,)),
        lambda xp, keys: np.float32([_uniform(k, 3) for k in keys.ravel()]).reshape(*keys.shape, 3),
        "a:key",
    ),
]

REDUCTIONS = [
    *(
        called(name, "abc", suffix, **options)
        for name in ["sum", "mean", "max", "min", "var", "std", "prod"]
        for suffix, options in _AXES.items()
    ),
    *(called(name, "a5", "-ddof", axis=1, ddof=1) for name in ["var", "std"]),
    *(
        called(name, "abc", end, **_AXES[end])
        for name in ["argmax", "argmin"]
        for end in ["", "-middle", "-last"]
    ),
    *(called("cumsum", "abc", end, **_AXES[end]) for end in ["", "-first", "-middle"]),
    *(called(name, "ab:mask", axis=1) for name in ["any", "all"]),
    called("sum", "ab:mask", "-mask", axis=0),
    Case("logsumexp", tn.logsumexp, lambda xp, x: xp.log(xp.exp(x).sum()), "ab"),
    Case("logsumexp-first", lambda x: tn.logsumexp(x, 0), lambda xp, x: xp.log(xp.exp(x).sum(0)), "abc"),
    Case("softmax", tn.softmax, _softmax, "abc"),
    Case("softmax-first", lambda x: tn.softmax(x, axis=0), lambda xp, x: _softmax(xp, x, 0), "ab"),
    Case("softmax-two", lambda x: tn.softmax(x, (0, 2)), lambda xp, x: _softmax(xp, x, (0, 2)), "abc"),
    Case("log_softmax", tn.log_softmax, lambda xp, x: xp.log(_softmax(xp, x)), "abc"),
    Case("log_softmax-first", lambda x: tn.log_softmax(x, 0), lambda xp, x: xp.log(_softmax(xp, x, 0)), "ab"),
    Case("masked_softmax", tn.masked_softmax, lambda xp, x, m: _softmax(xp, x, -1, m), "ab5 b5:mask"),
    Case(
        "masked_softmax-first",
        lambda x, mask: tn.masked_softmax(x, mask, axis=0),
        lambda xp, x, mask: _softmax(xp, x, 0, mask),
        "5b 5b:mask",
    ),
    Case("layernorm", tn.layernorm, lambda xp, x, w, b: _layernorm(xp, x) * w + b, "ab5 5 5"),
    Case("layernorm-plain", lambda x: tn.layernorm(x, eps=0.1), lambda xp, x: _layernorm(xp, x, 0.1), "ab"),
    Case("layernorm-no-bias", tn.layernorm, lambda xp, x, w: _layernorm(xp, x) * w, "5 5"),
    Case(
        "layernorm_backward",
        lambda g, x: ops.normalization.layernorm_backward(g, x, eps=1e-5),
        _layernorm_backward,
        "a5 a5",
    ),
]

_PRODUCTS = {
    "": "ab bc",
    "-square": "aa aa",
    "-matrix-vector": "ab b",
    "-vector-matrix": "a ab",
    "-vectors": "a a",
    "-batch-matrix": "abc cd",
    "-matrix-batch": "bc acd",
    "-batches": "abc acd",
    "-stretched": "a1bc 2cd",
    "-batch-vector": "abc c",
    "-vector-batch": "b abc",
}
_EINSUMS = {
    "product": ("ij,jk->ik", "ab bc"),
    "batched": ("bij,bkj->kbi", "abc adc"),
    "implicit": ("...j,ji", "abc cd"),
    "trace": ("ii", "aa"),
    "diagonal": ("iij->ji", "aab"),
    "three": ("i,ij,j->", "a ab b"),
}

PRODUCTS = [
    *(called("matmul", pattern, suffix) for suffix, pattern in _PRODUCTS.items()),
    like_numpy("matmul-transposed", "ba cb", lambda xp, a, b: a.T @ b.T),
    called("dot", "ab 2bc"),
    called("outer", "a b"),
    *(
        like_numpy(f"einsum-{name}", pattern, lambda xp, *xs, s=subscripts: xp.einsum(s, *xs))
        for name, (subscripts, pattern) in _EINSUMS.items()
    ),
]

SHAPES = [
    like_numpy("reshape", "a4", lambda xp, x: x.reshape(2, -1)),
    like_numpy("reshape-transposed", "abc", lambda xp, x: x.T.reshape(-1)),
    called("squeeze", "1a1b"),
    called("squeeze", "1a1", "-one", axis=-1),
    called("expand_dims", "ab", axis=(0, -1)),
    called("transpose", "abc"),
    called("transpose", "abc", "-axes", axes=(1, -1, 0)),
    like_numpy("transpose-vector", "a", lambda xp, x: x.transpose(0)),
    called("swapaxes", "abc", axis1=0, axis2=-1),
    called("flip", "ab"),
    called("flip", "abc", "-middle", axis=1),
    like_numpy("broadcast_to", "a1", lambda xp, x: xp.broadcast_to(x, (2, len(x), 3))),
    like_numpy("concatenate", "ac bc 1c", lambda xp, *xs: xp.concatenate(xs)),
    like_numpy("concatenate-last", "ab ac", lambda xp, a, b: xp.concatenate([a, b, a], axis=-1)),
    like_numpy("stack", "ab ab", lambda xp, *xs: xp.stack(xs)),
    like_numpy("stack-last", "ab ab", lambda xp, a, b: xp.stack([a, b, a], axis=-1)),
    like_numpy("split", "a6", lambda xp, x: xp.multiply(*xp.split(x, 2, axis=1))),
    called("pad", "ab", pad_width=((1, 2), (0, 1)), constant_values=0.5),
    *(called("pad", "a3", f"-{mode}", pad_width=((0, 0), (2, 1)), mode=mode) for mode in ["reflect", "edge"]),
]

INDEXING = [
    Case("gather", tn.gather, lambda xp, x, ids: x[ids], "ab 23:id<a"),
    Case("gather-middle", lambda x, ids: tn.gather(x, ids, 1), lambda xp, x, ids: x[:, ids], "abc 5:id<b"),
    Case("gather-last", lambda x, ids: tn.gather(x, ids, -1), lambda xp, x, ids: x[:, ids], "ab 23:id<b"),
    Case("gather-0d", tn.gather, lambda xp, x, i: x[i], "ab -:id<a"),
    Case(
        "scatter_add",
        lambda x, ids: tn.scatter_add(x, ids, size=3),
        lambda xp, x, ids: _added(np.zeros((3, x.shape[2]), x.dtype), ids, x),
        "a2b a2:id<3",
    ),
    Case(
        "scatter_add-last",
        lambda x, ids: tn.scatter_add(x, ids, size=3, axis=-1),
        lambda xp, x, ids: _added(np.zeros((len(x), 3), x.dtype), (..., ids), x),
        "a5 5:id<3",
    ),
    Case("check_ids", lambda ids: ops.check_ids(ids, size=3), lambda xp, ids: ids, "ab:id<3"),
    called("take_along_axis", "ab a5:index<b", axis=-1),
    called("take_along_axis", "abc a1c:id<b", "-one", axis=1),
    called("take_along_axis", "ab 51:index<a", "-stretched-indices", axis=0),
    called("take_along_axis", "1b a5:index<b", "-stretched-x", axis=1),
    Case(
        "add_along_axis",
        lambda x, indices: ops.indexing.add_along_axis(x, indices, size=3, axis=1),
        lambda xp, x, i: _added(np.zeros((len(x), 3), x.dtype), (np.arange(len(x))[:, None], i), x),
        "a5 a5:index<3",
    ),
    like_numpy("getitem-slices", "a5", lambda xp, x: x[1:, ::2]),
    like_numpy("getitem-reversed", "a5", lambda xp, x: x[:, 3:0:-1]),
    like_numpy("getitem-number", "ab3", lambda xp, x: x[None, ..., -2]),
    like_numpy("getitem-repeats", "ab 5:index<a", lambda xp, x, i: x[i]),
    like_numpy("getitem-pairs", "abc 5:index<a 21:index<c", lambda xp, x, i, j: x[i, :, j]),
    like_numpy("getitem-mask", "3b", lambda xp, x: x[[True, False, True]]),
    Case("add_at", lambda x, u, i: x.at[i].add(u), lambda xp, x, u, i: _added(x, i, u), "ab 5b 5:index<a"),
    Case("add_at-slice", lambda x, u: x.at[1:].add(u), lambda xp, x, u: _added(x, slice(1, None), u), "ab b"),
    Case("set_at", lambda x, u, i: x.at[i].set(u), lambda xp, x, u, i: _written(x, i, u), "6b 5b 5:index<6"),
    Case("set_at-slice", lambda x, u: x.at[::2].set(u), lambda xp, x, u: _written(x, np.s_[::2], u), "ab b"),
]

WINDOWS = [
    unfolded("1d", "ab6", kernel=3),
    unfolded("1d-options", "ab7", kernel=3, stride=2, padding=2, dilation=2),
    unfolded("1d-remainder", "ab7", kernel=2, stride=2),
    unfolded("2d", "2a34", kernel=2),
    unfolded("2d-options", "a245", kernel=(2, 3), stride=(1, 2), padding=(0, 1), dilation=(2, 1)),
    folded("1d", "a64", 2, (6,), kernel=3),
    folded("1d-options", "a64", 2, (7,), kernel=3, stride=2, padding=2, dilation=2),
    folded("1d-remainder", "a43", 2, (7,), kernel=2, stride=2),
    folded("2d", "a86", 2, (3, 4), kernel=2),
    folded("2d-options", "a66", 1, (4, 5), kernel=(2, 3), stride=(1, 2), padding=(0, 1), dilation=(2, 1)),
]


def _adam(xp, w, m, v, t, lr):
    return w - lr * (m / (1 - 0.9**t)) / (xp.sqrt(v / (1 - 0.99**t)) + 0.1)


UPDATES = [
    Case("descend", updates.descend, lambda xp, w, g, lr: w - lr * g, "ab ab -"),
    Case("count", updates.count, lambda xp, t: t + 1, "-"),
    Case("average", lambda m, g: updates.average(m, g, 0.75), lambda xp, m, g: (3 * m + g) / 4, "ab ab"),
    Case(
        "average_square",
        lambda v, g: updates.average_square(v, g, 0.75),
        lambda xp, v, g: (3 * v + g**2) / 4,
        "ab ab",
    ),
    Case(
        "adam_step",
        lambda *tensors: updates.adam_step(*tensors, betas=(0.9, 0.99), eps=0.1),
        _adam,
        "ab ab ab:positive -:positive -",
    ),
]

CASES = ELEMENTWISE + REDUCTIONS + PRODUCTS + SHAPES + INDEXING + WINDOWS + UPDATES + NUMPY

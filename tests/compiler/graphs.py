"""Seeded random graphs, and the comparison of a compiled function with the same function run eagerly."""

import math

import numpy as np

import tinygrad_nu as tn
from tests.op_table import CASES


def assert_close(got, expected, context=""):
    got, expected = got.numpy(), expected.numpy()
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), context
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, err_msg=context)
        return
    tolerance = 2e-4 if expected.dtype == np.float32 else 1e-10
    scale = max(np.abs(expected[np.isfinite(expected)]).max(initial=0), 1)
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance * scale, err_msg=context)


def assert_agrees(function, arrays, backend):
    """`function` returns a dict of Values."""
    expected = function(*map(tn.Value, arrays))
    got = tn.jit(function, backend=backend)(*arrays)
    assert list(got) == list(expected)
    for name in expected:
        assert_close(got[name], expected[name], name)


def with_gradients(function):
    """Also return the gradient of a weighted sum of the outputs, for each float input."""

    def differentiated(*values):
        values = [x.detach().requires_grad_() if x.dtype.kind == "f" else x for x in values]
        outputs = function(*values)
        terms = [(y * _weights(y)).sum() for y in outputs.values() if y.requires_grad]
        floats = [x for x in values if x.requires_grad]
        gradients = tn.gradients(sum(terms), floats) if terms else []
        return outputs | {f"gradient {n} of {list(outputs)}": g for n, g in enumerate(gradients)}

    return differentiated


def _weights(y):
    return np.cos(np.arange(y.size)).reshape(y.shape).astype(y.dtype)


def table_graph(cases, rng, dtype, sizes=(2, 3, 4), linked=False):
    """These rows of the op table as one function. If `linked`, earlier outputs nudge later inputs."""
    arguments = [case.arguments(rng, dtype, sizes) for case in cases]
    seed = rng.integers(2**32)

    def function(*values):
        choices, values, outputs = np.random.default_rng(seed), iter(values), {}
        for case, arrays in zip(cases, arguments):
            inputs = [next(values) for _ in arrays]
            earlier = [y for y in outputs.values() if y.dtype == dtype and y.size]
            if linked and earlier:
                inputs = [_nudged(x, earlier[choices.integers(len(earlier))]) for x in inputs]
            outputs[case.name] = case.function(*inputs)
        return outputs

    return with_gradients(function), [array for arrays in arguments for array in arrays]


def _nudged(x, y):
    """By so little that no entry crosses a kink or another entry."""
    if x.dtype.kind != "f":
        return x
    y = tn.tanh(y) * (1e-3 / max(x.size, 1))
    if y.size < x.size:
        y = tn.broadcast_to(y.reshape(-1), (math.ceil(x.size / y.size), y.size))
    return x + y.reshape(-1)[: x.size].reshape(x.shape)


def every_op(seed, dtype, per_graph=12):
    """Random graphs that between them hold each row of the table once."""
    rng = np.random.default_rng(seed)
    cases = [CASES[n] for n in rng.permutation(len(CASES))]
    for start in range(0, len(cases), per_graph):
        yield table_graph(cases[start : start + per_graph], rng, dtype, (1, 2, 3, 5, 9, 17), linked=True)


def _axis(x, rng):
    return int(rng.integers(x.ndim))


def _alike(x, others, rng):
    """An earlier tensor that broadcasts to x."""
    fitting = [
        y
        for y in others
        if y.ndim <= x.ndim and all(m in (1, n) for m, n in zip(y.shape[::-1], x.shape[::-1]))
    ]
    return fitting[rng.integers(len(fitting))]


def _product(x, others, rng):
    fitting = [y for y in others if y.shape[:-2] in ((), x.shape[:-2]) and x.shape[-1] in y.shape[-2:]]
    y = fitting[rng.integers(len(fitting))]
    return x @ (y if y.shape[-2] == x.shape[-1] else y.mT) / x.shape[-1]


_MOVES = [
    lambda x, others, rng: x + _alike(x, others, rng),
    lambda x, others, rng: tn.tanh(x * _alike(x, others, rng)),
    lambda x, others, rng: tn.gelu(x) - tn.sigmoid(_alike(x, others, rng)),
    lambda x, others, rng: x.transpose(rng.permutation(x.ndim).tolist()),
    lambda x, others, rng: tn.flip(x, axis=_axis(x, rng)),
    lambda x, others, rng: x.reshape(rng.permutation(x.shape).tolist()),
    lambda x, others, rng: x.reshape(-1, x.shape[-1]),
    lambda x, others, rng: x[..., x.shape[-1] // 3 :: int(rng.integers(1, 3))],
    lambda x, others, rng: x.mean(axis=_axis(x, rng), keepdims=True),
    lambda x, others, rng: x - tn.logsumexp(x, axis=_axis(x, rng), keepdims=True),
    lambda x, others, rng: tn.softmax(x, axis=_axis(x, rng)),
    lambda x, others, rng: tn.layernorm(x, eps=0.1),
    lambda x, others, rng: tn.concatenate([x, tn.sin(x)], axis=int(np.argmin(x.shape))),
    lambda x, others, rng: tn.gather(x, rng.integers(len(x), size=len(x) + 1)),
    lambda x, others, rng: x.at[rng.integers(len(x), size=3)].add(x[0]),
    lambda x, others, rng: tn.pad(x, 1)[1:],
    *[_product] * 4,
]


def tangled_graph(seed, dtype, steps=20):
    """Smooth ops that feed each other through views, at sizes that fit vectors and tiles or overhang them."""
    rng = np.random.default_rng(seed)
    a, b, c = (int(rng.choice(sizes)) for sizes in ((1, 2, 3, 7), (5, 8, 16, 37), (3, 16, 33, 70)))
    arrays = [rng.normal(size=shape).astype(dtype) for shape in ((a, b, c), (a, b, c), (c, b), (1, c))]

    def function(*values):
        choices, tensors = np.random.default_rng(seed), list(values)
        for _ in range(steps):
            x = tensors[-min(int(choices.geometric(0.4)), len(tensors))]
            y = _MOVES[choices.integers(len(_MOVES))](x, tensors, choices)
            tensors.append(y if y.size < 30_000 else x)
        return {f"tensor {n} of graph {seed}": tensors[n] for n in (-1, -2, -5, -11)}

    return with_gradients(function), arrays

"""Closed gates, long sums and float16 give the right number, eager and compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tests.ops.test_composites import BACKENDS
from tinygrad_nu import Value, nn

modes = pytest.mark.parametrize("mode", ["eager", *BACKENDS])


def run(f, mode):
    return f if mode == "eager" else tn.jit(f, mode)


# Each is 0 at a closed gate, where the square root after it sends back infinity.
GATES = {
    "relu": (tn.relu, [-2, 4], [0, 0.25]),
    "large relu": (tn.relu, [-2, 4] * 600, [0, 0.25] * 600),
    "leaky_relu": (lambda x: tn.leaky_relu(x, 0), [-2, 4], [0, 0.25]),
    "maximum": (lambda x: tn.maximum(x, 0), [-2, 4], [0, 0.25]),
    "clip": (lambda x: tn.clip(x, 0, None), [-2, 4], [0, 0.25]),
    "abs": (abs, [0, -4], [0, -0.25]),
    "max": (lambda x: x.max() - 4, [-2, 4], [0, np.inf]),
    "min": (lambda x: x.min() + 2, [-2, 4], [np.inf, 0]),
    "power 0": (lambda x: x**0 - 1, [3], [0]),
    "std": (tn.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "dropout": (lambda x: nn.functional.dropout(x, 1.0), [4], [0]),
}


@modes
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("root", [tn.sqrt, lambda x: x**0.5], ids=["sqrt", "power"])
@pytest.mark.parametrize("name", GATES)
def test_a_closed_gate_passes_zero(name, root, mode):
    gate, x, expected = GATES[name]
    assert_array_equal(run(tn.grad(lambda x: root(gate(x)).sum()), mode)(np.float32(x)).numpy(), expected)


@modes
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_numbers_have_no_spread(dtype, mode):
    x = np.repeat(np.array([[0.1], [1 / 3], [1e7 + 0.7]], dtype), 7, axis=1)
    value, gradient = run(tn.value_and_grad(lambda x: x.std(1).sum() + x.T.var(0).sum()), mode)(x)
    assert value.item() == 0 and not gradient.numpy().any()


N = 200_000
FIRST = np.zeros(N, int)
SUMS = {
    "down the columns": lambda x: x.sum(0),
    "mean": lambda x: x.mean(0) * N,
    "transposed": lambda x: x.T.sum(-1),
    "cumsum": lambda x: x.cumsum(0)[-1],
    "einsum": lambda x: tn.einsum("ij->j", x),
    "softmax": lambda x: x[0] / tn.softmax(x, axis=0)[0],
    "a bias's gradient": lambda x: tn.grad(lambda b: ((x + b) * x).sum())(x[0]),
    "scatter_add": lambda x: tn.scatter_add(x, FIRST, size=1),
    "a repeated index's gradient": lambda x: tn.grad(lambda t: (t[FIRST] * x).sum())(x[:1]),
    "take_along_axis's": lambda x: tn.grad(lambda t: (tn.take_along_axis(t, FIRST[:, None], 0) * x).sum())(
        x[:1]
    ),
}


@modes
@pytest.mark.parametrize("name", SUMS)
def test_a_long_float32_sum_is_accurate(name, mode):
    total = run(SUMS[name], mode)(Value(np.full((N, 2), 0.3, np.float32)))
    assert total.dtype == np.float32
    assert_allclose(total.numpy(), 0.3 * N, rtol=2e-6)


HALVES = {
    "mean": tn.mean,
    "column means": lambda x: x.reshape(-1, 2).mean(0).sum(),
    "var": lambda x: tn.var(x * 200),
    "std": lambda x: tn.std(x * 1000),
    "logsumexp": tn.logsumexp,
    "layernorm": lambda x: tn.layernorm((x * 500).reshape(-1, 7))[0, 0],
    "divided by a count": lambda x: (x / x.size).sum(),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("mode", ["eager", "numpy"])
@pytest.mark.parametrize("name", HALVES)
def test_float16_follows_float64(name, mode, rng):
    x = rng.uniform(0.5, 1.5, 70_000).astype(np.float16)
    for got, expected in zip(*(run(tn.value_and_grad(HALVES[name]), mode)(x.astype(t)) for t in "ed")):
        assert got.dtype == np.float16
        assert_allclose(got.numpy(), expected.numpy(), atol=0.01 * np.abs(expected.numpy()).max())


@pytest.mark.parametrize(
    ("f", "words"),
    [(lambda x: (x * 3000).sum(), "sum overflows"), (lambda x: (x * 1e-5).mean() / 99, "underflows")],
)
def test_what_float16_cannot_hold_is_pointed_out(f, words):
    with pytest.warns(RuntimeWarning, match=rf"test_accuracy.py:\d+.*{words}.*astype\(np.float32\)"):
        tn.grad(f)(np.ones(100, np.float16))

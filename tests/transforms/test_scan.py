"""`scan` against a Python loop, eager and compiled as a loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value, nn


def test_against_numpy(rng):
    xs, w = rng.normal(size=(6, 3)), rng.normal(size=(3, 3))

    def f(carry, x):
        h = tn.tanh(carry["h"] @ w + x[0])
        return {"n": carry["n"] + 1, "h": h}, (h * x[1], None)

    last, (ys, nothing) = tn.scan(f, {"h": np.zeros(3), "n": 0}, (xs, np.arange(6)), reverse=True)
    h, wanted = np.zeros(3), np.zeros((6, 3))
    for t in reversed(range(6)):
        h = np.tanh(h @ w + xs[t])
        wanted[t] = h * t
    assert_allclose(ys.numpy(), wanted)
    assert_allclose(last["h"].numpy(), h)
    assert (last["n"].item(), nothing) == (6, None)


def test_derivatives_for_what_the_function_closes_over():
    def seventh_power(a):
        return tn.scan(lambda x, _: (a * x, None), 1.0, length=7)[0]

    second = tn.grad(tn.grad(seventh_power))
    assert [f(2.0).item() for f in (seventh_power, second, tn.grad(second))] == [128, 42 * 32, 210 * 16]


def test_a_bare_number_takes_the_dtype_of_the_tensors():
    assert tn.scan(lambda total, x: (total + x, None), 0.0, np.ones(3, np.float32))[0].dtype == np.float32


def test_each_time_step_can_be_shown():
    out, _ = nn.RNN(2, 3)(np.ones((7, 2)))
    assert sum("tanh" in line for line in tn.draw(out.sum(), depth=None, fold=False).source.splitlines()) >= 7


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda c, x: c, {"length": 2}, r"the pair \(carry, y\)"),
        (lambda c, x: ((c, c), None), {"length": 2}, "was given the carry tensor, but returned"),
        (lambda c, x: (c, None), {}, "one number of steps"),
        (lambda c, x: (c, None), {"xs": (np.ones(2), np.ones(3))}, r"shapes \(\(2,\), \(3,\)\)"),
        (lambda c, x: (c, None), {"xs": np.ones(2), "length": 3}, "length=3"),
        (lambda c, x: (c, None), {"xs": np.ones(0)}, "at least one step"),
        (lambda c, x: (c[None], c), {"length": 2}, r"one is \(\) and one \(1,\)"),
    ],
)
def test_mistakes(f, options, message):
    with pytest.raises((TypeError, ValueError), match=f"test_scan.py.*{message}"):
        tn.scan(f, Value(1.0), **options)

"""Users declare ops just as the library does."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value


@tn.op(broadcasts=True)
def soft_maximum(a, b, *, sharpness=1.0):
    return np.logaddexp(sharpness * a, sharpness * b) / sharpness


soft_maximum.rule("a")(lambda g, out, a, b, sharpness: g * tn.sigmoid(sharpness * (a - b)))
soft_maximum.rule("b")(lambda g, out, a, b, sharpness: g * tn.sigmoid(sharpness * (b - a)))


def leaf(data):
    return Value(data, requires_grad=True, dtype=float)


def with_rule(rule):
    @tn.op
    def double(x):
        return 2 * x

    double.rule("x")(rule)
    return double


def test_options_broadcasting_and_second_order(device):
    a, b = Value([[1.0], [1.0]]).to(device).requires_grad_(), leaf(1)
    y = soft_maximum(a, b, sharpness=4.0)
    assert_allclose(y, np.full((2, 1), 1 + np.log(2) / 4))
    for_a, for_b = tn.gradients(y.sum(), [a, b])
    assert (for_a.tolist(), for_b.item()) == ([[0.5], [0.5]], 1)
    assert tn.gradients(for_b, [a])[0].tolist() == [[-1], [-1]]


def test_inputs_by_name_and_options_by_position():
    expected = np.logaddexp(2, 4) / 2
    assert soft_maximum(1.0, 2.0, 2.0).item() == soft_maximum(b=2.0, a=1.0, sharpness=2.0).item() == expected
    with pytest.raises(TypeError, match="needs a tensor for b"):
        soft_maximum(1.0)
    with pytest.raises(TypeError, match="sharpness is an option"):
        soft_maximum(1.0, 2.0, sharpness=leaf(2))
    with pytest.raises(ValueError, match="its inputs are a, b"):
        soft_maximum.rule("sharpness")


def test_any_number_of_inputs():
    @tn.op
    def polynomial(x, *coefficients):
        return sum(c * x**n for n, c in enumerate(coefficients))

    polynomial.rule("coefficients")(lambda g, out, x, *coefficients, position: g * x**position)
    coefficients = [leaf(1), leaf(1), leaf(1)]
    assert [g.item() for g in tn.gradients(polynomial(3.0, *coefficients), coefficients)] == [1, 3, 9]


def test_an_op_that_is_not_differentiable_is_a_constant():
    @tn.op(differentiable=False)
    def rounded(x):
        return np.round(x)

    assert tn.grad(lambda x: x * rounded(x))(2.6).item() == 3


def test_a_forward_shares_no_memory_with_the_graph():
    scratch = np.zeros(2)

    @tn.op
    def reusing(x):
        return np.multiply(x, 2, out=scratch)

    @tn.op
    def overwriting(x):
        x += 1
        return x

    x = Value([1.0, 2.0])
    first = reusing(x)
    reusing(x * 0)
    with pytest.raises(ValueError, match=r"overwriting\(x \(2,\)\).*read-only"):
        overwriting(x)
    assert (first.tolist(), x.tolist()) == ([2, 4], [1, 2])


def test_a_forward_returns_one_array():
    with pytest.raises(TypeError, match="one NumPy array, not tuple"):
        tn.op(lambda x: (x, x))(1.0)


def test_a_missing_rule_names_the_op_the_input_and_the_line():
    @tn.op
    def cube(x):
        return x**3

    y = cube(leaf(2))
    with pytest.raises(NotImplementedError, match=rf'py:{y.source.line}: .*@cube.rule\("x"\)'):
        y.backward()


@pytest.mark.parametrize(
    ("rule", "kind", "words"),
    [
        (lambda g, out, x: 2 * g.numpy(), TypeError, "returned ndarray, not a Value"),
        (lambda g, out, x: None, TypeError, "returned NoneType"),
        (lambda g, out, x: 2 * g.T, ValueError, r"returned shape \(3, 2\), but x has shape \(2, 3\)"),
        (lambda g, out, x: 2 * g[None], ValueError, "broadcasts=True"),
        (lambda g, out, x: g @ g, ValueError, "3 != 2"),
    ],
)
def test_a_faulty_rule_is_named(rule, kind, words):
    with pytest.raises(kind, match=f"double's rule for x.*{words}"):
        with_rule(rule)(leaf(np.ones((2, 3)))).sum().backward()
    assert (leaf(1) * 2).origin is None  # the walk has left no mode behind


def test_an_op_is_copied_and_pickled_by_name():
    assert copy.deepcopy(soft_maximum) is soft_maximum
    assert pickle.loads(pickle.dumps(tn.tanh)) is tn.tanh

"""`grad` and its kin, against derivatives worked out by hand."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value


def test_any_order():
    derivative = lambda x: tn.sin(2 * x)  # noqa: E731
    for order in range(1, 6):
        derivative = tn.grad(derivative)
        assert derivative(0.3).item() == pytest.approx(2**order * np.sin(0.6 + order * np.pi / 2))


def test_a_polynomial_runs_out_of_derivatives():
    derivative, found = lambda x: x**2, []
    for _ in range(4):
        derivative = tn.grad(derivative)
        found.append(derivative(0.0).item())
    assert found == [0, 2, 0, 0]


def test_nested_derivatives_are_not_confused():
    assert tn.grad(lambda x: x * tn.grad(lambda y: x + y)(x))(1.0).item() == 1
    assert tn.grad(lambda x: x * tn.grad(lambda y: x * y)(x))(3.0).item() == 6


def test_one_value_given_twice_is_two_arguments():
    x = Value(3.0, requires_grad=True)
    assert [g.item() for g in tn.grad(lambda a, b: a * b**2, argnums=(0, 1))(x, x)] == [9, 18]
    assert x.grad is None


def test_it_records_under_no_grad_and_keeps_a_graph_only_for_an_outer_leaf():
    w = Value(2.0, requires_grad=True)
    slope = tn.grad(lambda x: w * w * x)
    with tn.no_grad():
        assert slope(1.0).item() == 4 and not slope(1.0).requires_grad
    slope(1.0).backward()
    assert w.grad.item() == 4
    assert not any(part.requires_grad for part in tn.value_and_grad(tn.tanh)(1.0))


def test_gradients_are_nested_like_the_argument():
    class Layer(NamedTuple):
        weight: object
        bias: object

    def loss(tree, *, scale):
        return scale * ((tree["layer"].weight ** 2).sum() + 3 * tree["layer"].bias + tree["rest"][1].sum())

    tree = {"layer": Layer([1.0, 2.0], 0.5), "rest": [np.ones(1), np.float32([4, 5])]}
    found = tn.grad(loss)(tree, scale=2)
    assert (found["layer"].weight.tolist(), found["layer"].bias.item()) == ([4, 8], 6)
    assert [(g.tolist(), g.dtype) for g in found["rest"]] == [([0], "f8"), ([2, 2], "f4")]


def test_auxiliary_results():
    def f(x):
        return x**2, {"double": 2 * x, "note": "text"}

    (value, aux), gradient = tn.value_and_grad(f, has_aux=True)(3.0)
    assert (value.item(), gradient.item(), aux["double"].item(), aux["note"]) == (9, 6, 6, "text")
    assert tn.grad(f, has_aux=True)(3.0)[1]["note"] == "text"


def test_a_constant_function_has_a_gradient_of_zero():
    assert tn.grad(lambda x: 1.0)(np.ones(2)).tolist() == [0, 0]
    assert tn.jvp(lambda x: tn.floor(x), (1.5,), (1.0,))[1].item() == 0


def test_jacobian_vjp_and_jvp_of_a_layer(rng, device):
    w, x, v, t = (rng.standard_normal(shape) for shape in [(2, 3), 3, 2, 3])
    slopes = 1 - np.tanh(w @ x) ** 2
    primals = Value(w).to(device), Value(x).to(device)

    def layer(w, x):
        return tn.tanh(w @ x)

    for_w, for_x = tn.jacobian(layer, argnums=(0, 1))(*primals)
    assert_allclose(for_x, slopes[:, None] * w)
    assert_allclose(for_w, np.diag(slopes)[:, :, None] * x)
    y, pull_back = tn.vjp(layer, *primals)
    assert_allclose(y, np.tanh(w @ x))
    for scale in (1, 2):
        assert_allclose(pull_back(scale * v)[1], scale * (v * slopes) @ w)
    assert_allclose(tn.jvp(layer, primals, (w, t))[1], slopes * (w @ x + w @ t))


def test_hessian_and_its_products(rng):
    x, v = rng.standard_normal((2, 4))
    p = np.exp(x) / np.exp(x).sum()
    expected = np.diag(p) - np.outer(p, p)
    assert_allclose(tn.hessian(tn.logsumexp)(x), expected)
    assert_allclose(tn.jvp(tn.grad(tn.logsumexp), (x,), (v,))[1], expected @ v)
    assert_allclose(tn.grad(lambda x: tn.jvp(tn.logsumexp, (x,), (v,))[1])(x), expected @ v)


def test_hessian_in_two_arguments():
    blocks = tn.hessian(lambda a, b: a**2 * b**3, argnums=(0, 1))(2.0, 3.0)
    assert [[block.item() for block in row] for row in blocks] == [[54, 108], [108, 72]]


def test_jvp_of_jvp():
    def slope(x):
        return tn.jvp(lambda y: y**4, (x,), (1.0,))[1]

    assert tn.jvp(slope, (2.0,), (1.0,))[1].item() == 48


def test_jacobians_of_empty_tensors():
    assert tn.jacobian(lambda x: x[:0])(np.ones(3)).shape == (0, 3)
    assert tn.jacobian(lambda x: x.sum() + np.ones(2))(np.ones(0)).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tn.grad(tn.exp)(2), TypeError, "write 2.0 for 2"),
        (lambda: tn.grad(tn.exp)([1.0, 2.0]), ValueError, r"shape \(2,\)"),
        (lambda: tn.grad(tn.exp, argnums=1)(1.0), TypeError, "argnums=1"),
        (lambda: tn.grad(lambda x: (x, x))(1.0), TypeError, "one tensor, not tuple"),
        (lambda: tn.grad(lambda x: None)(1.0), TypeError, "one tensor, not NoneType"),
        (lambda: tn.grad(lambda x: x * x, has_aux=True)([1.0, 2.0]), TypeError, "pair"),
        (lambda: tn.jvp(tn.exp, np.ones(2), np.ones(2)), TypeError, "as tuples"),
        (lambda: tn.jvp(tn.exp, (np.ones(2),), (np.ones(3),)), ValueError, r"\(3,\).*\(2,\)"),
        (lambda: tn.vjp(tn.exp, np.ones(2))[1](np.ones(3)), ValueError, r"\(2,\).*\(3,\)"),
    ],
)
def test_misuse(call, kind, words):
    with pytest.raises(kind, match=words):
        call()


@pytest.mark.filterwarnings("error")
def test_the_derivative_for_a_module_needs_functional_call():
    model, x = tn.nn.Linear(2, 1), np.array([3.0, 4.0])
    weights = dict(model.named_parameters())
    assert tn.grad(lambda w: tn.nn.functional_call(model, w, (x,)).sum())(weights)["bias"].item() == 1
    assert tn.grad(lambda b: model(x).sum() * b.sum())(model.bias).item() == model(x).item()
    assert tn.grad(lambda w: x.sum())(weights)["bias"].item() == 0
    with pytest.warns(RuntimeWarning, match="test_derivatives.py.*module's own parameters.*functional_call"):
        tn.grad(lambda w: model(x).sum())(weights)
    with pytest.raises(TypeError, match=r"test_derivatives.py.*not for a Linear.*functional_call"):
        tn.grad(lambda m: m(x).sum())(model)


def test_vjp_of_several_results():
    _, pull_back = tn.vjp(lambda x, y: (x * y, {"a": x**2, "b": y}), 2.0, 3.0)
    assert [g.item() for g in pull_back((1.0, {"b": 100.0, "a": 10.0}))] == [43, 102]

"""A user's composite is one node, and every reader of the graph takes it as it takes a built-in op."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.show.source.test_source import assert_like_engine, imports, run_clean, weighted
from tinygrad_nu import Value, backward, nn
from tinygrad_nu.compiler.c.toolchain import find_compiler

BACKENDS = ["numpy", pytest.param("c", marks=pytest.mark.skipif(not find_compiler(), reason="no C compiler"))]


@tn.composite
def rms_norm(x, weight, *, eps=1e-6):
    """x over its root mean square."""
    scale = 1 / tn.sqrt(tn.mean(x * x, axis=-1, keepdims=True) + eps)
    return x * scale * weight


@tn.composite
def gated(*parts, axis=-1):
    softmax = tn.softmax(rms_norm(tn.concatenate(parts, axis), 2.0), axis=axis)
    return softmax * tn.grad(lambda t: tn.sin(t).sum())(softmax)


@pytest.fixture
def x_and_w(rng):
    return rng.normal(size=(3, 4)), rng.normal(size=4)


def test_it_is_one_node_with_the_gradient_derived_by_hand(x_and_w, device):
    x, w = (Value(array).to(device).requires_grad_() for array in x_and_w)
    y = rms_norm(x, w, eps=0.5)
    assert (y.op, y.inputs, y.options) == (rms_norm, (x, w), {"eps": 0.5})
    y.sum().backward()
    a, b = x_and_w
    r = np.sqrt((a * a).mean(-1, keepdims=True) + 0.5)
    assert_allclose(y.numpy(), a / r * b)
    assert_allclose(w.grad.numpy(), (a / r).sum(0))
    assert_allclose(x.grad.numpy(), b / r - a * (a * b).mean(-1, keepdims=True) / r**3)


def test_a_picture_and_the_steps_show_only_that_node(x_and_w):
    x, w = (Value(array, requires_grad=True) for array in x_and_w)
    loss = rms_norm(x, w).sum()
    source = tn.draw(loss).source
    assert "rms_norm(x, w)" in source and "sqrt" not in source
    assert [step.node.op.name for step in tn.steps(loss)] == ["sum", "rms_norm", "rms_norm"]


@pytest.mark.parametrize("f", [rms_norm, lambda x, w: rms_norm(x * w, x), lambda x, w: gated(x, x * w, x)])
def test_second_order_and_source(f, x_and_w, rng):
    assert tn.gradcheck(f, *x_and_w, order=2)
    source, others = tn.to_source(weighted(f), *x_and_w), [rng.normal(size=a.shape) for a in x_and_w]
    assert imports(source) == ["import numpy as np"] and "def rms_norm(x, weight):" in source
    assert_like_engine(run_clean([(source, others)])[0], weighted(f), others)


@pytest.mark.filterwarnings("ignore:.*Python state")
@pytest.mark.parametrize("backend", BACKENDS)
def test_it_compiles_without_a_call_back_to_python(backend, x_and_w):
    calls = []

    @tn.composite
    def counted(x, w):
        calls.append(None)
        return gated(x, rms_norm(x, w))

    f = tn.value_and_grad(weighted(counted), (0, 1))
    step = tn.jit(f, backend)
    step(*x_and_w), step(*x_and_w)  # the second call is checked by another trace
    others, before = [array + 1 for array in x_and_w], len(calls)
    value, gradients = step(*others)
    assert len(calls) == before and "in NumPy" not in step.source()
    expected, wanted = f(*others)
    for ours, theirs in zip([value, *gradients], [expected, *wanted]):
        assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-10)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_array_that_it_closes_over_may_be_a_compiled_functions_argument(backend):
    step = tn.jit(lambda x, scale: tn.composite(lambda t: t * scale)(x), backend)
    assert [step(np.ones(1), np.full(1, n)).item() for n in (2.0, 3.0)] == [2, 3]


def test_a_mask_inside_it_is_refused_by_jit():
    with pytest.raises(RuntimeError, match=r"shape of x\[mask\]"):
        tn.jit(tn.composite(lambda x: x[x > 0].sum()))(np.array([1.0, -1.0]))


def test_a_declared_rule_takes_the_place_of_the_derived_one():
    @tn.composite(broadcasts=True)
    def rounded(x, step):
        return tn.floor(x / step) * step

    rounded.rule("x")(lambda g, out, x, step: g)
    assert [g.tolist() for g in tn.grad(lambda x, s: rounded(x, s).sum(), (0, 1))(7.0, [2.0, 3.0])] == [
        2,
        [3, 2],
    ]


def test_a_long_chain_is_searched_once(monkeypatch):
    visited, search = [], backward.topological_order
    monkeypatch.setattr(backward, "topological_order", lambda y: visited.extend(order := search(y)) or order)
    double = tn.composite(lambda t: t + t)
    x = y = Value(1.0, requires_grad=True)
    for _ in range(50):
        y = double(y)
    assert tn.gradients(y, [x])[0].item() == 2**50
    assert len(visited) == 51 + 50 * 2


WEIGHT, BUFFER = nn.Parameter([1.0, 2.0], name="w"), nn.Buffer([1.0, 2.0])
IMPURE = {
    "uses w of shape (2,), which it was not given": lambda x: x * WEIGHT,
    "uses a Value of shape (2,)": lambda x: x * BUFFER,
    "uses w of shape": lambda x: WEIGHT,
    "uses random numbers": lambda x: nn.functional.dropout(x),
    "it was not given": lambda x: setattr(BUFFER, "data", x) or x,
    "reads a Value's numbers": lambda x: x if x.sum() > 0 else -x,
    "must return one Value, not tuple": lambda x: (x, x),
    "so these shapes do not broadcast": lambda x: x + np.ones(3),
}


@pytest.mark.parametrize("words", IMPURE)
def test_mistakes_name_the_line_and_the_cause(words):
    with pytest.raises((RuntimeError, TypeError, ValueError), match=r"test_composites.py:\d+") as caught:
        tn.composite(IMPURE[words])(Value([1.0, 2.0], requires_grad=True))
    assert words in str(caught.value)


def test_a_change_before_the_backward_pass_is_an_error(rng):
    x, scale = Value([1.0, 2.0], requires_grad=True), np.ones(2)
    outputs = [tn.composite(lambda t: t * scale)(x), tn.composite(lambda t: t * rng.random(2))(x)]
    scale += 1
    for y in outputs:
        with pytest.raises(RuntimeError, match="another result than in the forward pass"):
            y.sum().backward()


def test_an_option_may_be_called_position_and_an_input_may_be_added_to():
    @tn.composite
    def f(x, y, *, position=0):
        x += position
        return x * y * y

    assert [g.item() for g in tn.grad(lambda x, y: f(x, y, position=1), (0, 1))(2.0, 3.0)] == [9, 18]
    assert tn.gradcheck(f, 2.0, 3.0, order=2)


def test_detect_nans_names_the_op_inside():
    with pytest.raises(FloatingPointError, match=r"divide|/ "), tn.detect_nans():
        rms_norm(np.zeros(3), 1.0, eps=0.0)


def test_it_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(rms_norm)) is rms_norm

"""`remat` changes what is kept, and nothing else."""

import copy
import pickle
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.backward import topological_order


def block():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.5))


def trained(wrap, compile):
    tn.seed(0)
    model = nn.Sequential(wrap(block()), wrap(block()))
    optimizer = nn.optim.SGD(model.parameters(), lr=0.1)

    def step(x):
        optimizer.zero_grad()
        (model(x) ** 2).mean().backward()
        optimizer.step()

    step = compile(step)
    for x in np.random.default_rng(0).normal(size=(3, 6, 4)):
        step(x)
    return {name: np.asarray(x) for name, x in model.state_dict().items()} | {"next": tn.rand(1).numpy()}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "compile", [lambda f: f, tn.jit(backend="numpy"), tn.jit], ids=["eager", "numpy", "c"]
)
def test_same_masks_statistics_and_names(compile):
    plain, checkpointed = trained(lambda m: m, lambda f: f), trained(tn.remat, compile)
    assert list(plain) == list(checkpointed)
    for name, array in plain.items():
        assert_allclose(checkpointed[name], array, atol=1e-5, err_msg=name)


def test_inner_results_are_let_go():
    inner = []

    def f(x):
        inner.append(weakref.ref(h := tn.tanh(x)))
        return tn.sin(h)

    x = Value([0.3, 0.6], requires_grad=True)
    y = tn.remat(f)(x)
    assert inner[0]() is None
    assert topological_order(y) == [x, y]
    y.sum().backward()
    assert len(inner) == 1
    assert_allclose(x.grad.numpy(), np.cos(np.tanh([0.3, 0.6])) / np.cosh([0.3, 0.6]) ** 2)


def test_jit_computes_them_again():
    step = tn.jit(tn.grad(lambda x: tn.remat(lambda x: tn.tanh(tn.exp(x)))(x).sum() ** 2), backend="numpy")
    step(np.ones(3))
    assert [s.op.name for s in step.program().steps].count("exp") == 2


def test_python_state_and_weights_that_change_before_the_backward_pass():
    w, x = Value(2.0, requires_grad=True), Value(1.0, requires_grad=True)
    y = x
    for n in (2, 3):
        y = tn.remat(lambda y: (w * y) ** n)(y)  # noqa: B023
    w.data = 0.0
    assert [g.item() for g in tn.gradients(y, [x, w])] == [2**9 * 6, 9 * 2**8]  # y = w^9 x^6


def test_several_results_and_other_arguments():
    def f(x, *, times):
        return {"a": x * times, "b": (x.argmax(), x, "text"), "c": x**2}

    x = Value([1.0, 2.0], requires_grad=True)
    out = tn.remat(f)(x, times=3)
    assert (out["b"][0].item(), out["b"][1] is x, out["b"][2]) == (1, True, "text")
    assert tn.gradients((out["a"] + out["c"]).sum(), [x])[0].tolist() == [5, 7]


@pytest.mark.parametrize(
    "around", [lambda f: tn.grad(lambda x: tn.vmap(f)(x).sum()), lambda f: tn.vmap(tn.grad(f))]
)
def test_masks_under_vmap(around):
    def gradient(wrap):
        tn.seed(0)
        return around(wrap(lambda x: (nn.functional.dropout(x, 0.5) ** 2).sum()))(np.ones((3, 20))).numpy()

    assert_array_equal(gradient(tn.remat), gradient(lambda f: f))


def test_a_jacobian_keeps_the_one_mask():
    tn.seed(0)
    y, pull_back = tn.vjp(tn.remat(lambda x: nn.functional.dropout(x, 0.5)), np.ones(20))
    assert_array_equal(tn.vmap(pull_back)(np.eye(20))[0].numpy(), np.diag(y.numpy()))


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_module_is_still_one(copied):
    plain = block()
    model = tn.remat(plain).eval()
    assert isinstance(model, nn.Sequential) and not plain.training
    twin = copied(model)
    assert twin(np.ones((2, 4))).op.name == "remat"
    assert_array_equal(twin(np.ones((2, 4))).numpy(), plain(np.ones((2, 4))).numpy())
    assert not set(twin.parameters()) & set(plain.parameters())


def test_the_other_readers():
    def f(x, w):
        return tn.remat(lambda x: tn.tanh(x @ w) * 2)(x).sum()

    x, w = (Value(np.random.default_rng(0).normal(size=(2, 2)), requires_grad=True) for _ in range(2))
    assert tn.gradcheck(f, x, w)
    assert "remat" in "".join(map(str, tn.steps(f(x, w)))) and "remat" in tn.draw(f(x, w)).source
    assert "np.tanh" in tn.to_source(f, x, w)


def test_a_detached_weight_gets_no_gradient():
    w, x = Value(2.0, requires_grad=True), Value(1.0, requires_grad=True)
    tn.remat(lambda x: x * w.detach())(x).backward()
    assert (x.grad.item(), w.grad) == (2, None)


def test_an_upstream_gradient_that_changes_between_two_passes():
    a, b, v = Value(1.0, requires_grad=True), Value(1.0, requires_grad=True), Value(1.0)
    y = tn.remat(tn.multiply)(a, b)
    tn.gradients(y, [a], v)
    v.data = 5.0
    assert tn.gradients(y, [b], v)[0].item() == 5

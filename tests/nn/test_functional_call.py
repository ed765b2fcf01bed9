"""`nn.functional_call` runs a module on other parameters, and leaves it alone."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_nu as tn
from tests.nn.layer_table import CASES, scalar
from tinygrad_nu import Value, nn

pytestmark = pytest.mark.filterwarnings("error")


class Cube(nn.Module):
    """w^3 x, where w is reached through a list, a bound method and a closure."""

    def __init__(self):
        self.w = nn.Parameter(2.0)
        self.tied = [self.w]
        self.steps = nn.Sequential(partial(self.scale, 1), lambda x: x * self.w)

    def scale(self, factor, x):
        return factor * x * self.tied[0]

    def forward(self, x, pause=lambda: None):
        pause()
        return self.steps(x) * self.parameters()[0]


@pytest.mark.parametrize("name", ["w", "tied.0"])
def test_gradients_of_every_order_reach_a_tied_parameter(name):
    module, f, found = Cube(), lambda w: nn.functional_call(module, {name: w}, (2.0,)), []
    for _ in range(4):
        found.append(f(3.0).item())
        f = tn.grad(f)
    assert found == [54, 54, 36, 12]
    assert (module(1.0).item(), module.w.grad) == (8, None)


def test_every_layer_gives_what_it_would_with_those_weights():
    for case in CASES:
        layer, other, inputs = case.build(), case.build(), tuple(case.inputs())
        for parameter in layer.parameters():
            nn.init.zeros_(parameter)
        given = dict(other.named_parameters())
        tn.seed(0)
        found = scalar(nn.functional_call(layer, given, inputs))
        tn.seed(0)
        expected = scalar(other(*inputs))
        assert found.item() == expected.item(), case.name
        for a, b in zip(*(tn.gradients(y, other.parameters()) for y in (found, expected) if given)):
            assert_allclose(a.numpy(), b.numpy(), atol=1e-12, err_msg=case.name)
        assert not any(parameter.numpy().any() for parameter in layer.parameters())


def test_the_parameters_that_are_left_out_are_the_module_s_own():
    layer, weight = nn.Linear(2, 1), Value([[1, 2]])
    y = nn.functional_call(layer, {"weight": weight}, np.array([0.5, 0.25]))
    y.backward()
    assert (y.item(), layer.bias.grad.item()) == pytest.approx((1 + layer.bias.item(), 1))
    assert layer.weight.grad is None


def test_a_buffer_that_is_given_takes_the_update():
    norm, mean = nn.BatchNorm1d(1, momentum=0.5), Value(np.zeros(1))
    nn.functional_call(norm, {"running_mean": mean}, ([[2.0], [6.0]],))
    assert (mean.item(), norm.running_mean.item()) == (2, 0)


@pytest.mark.parametrize(
    ("parameters", "x", "words"),
    [
        ({"w": 1.0, "v": 1.0}, 1.0, "Cube has no v"),
        ({"w": [1.0]}, 1.0, r"w has shape \(1,\), but the module's has \(\)"),
        ({"w": 1.0, "tied.0": 5.0}, 1.0, "w and tied.0 are one tied parameter"),
        ({"w": 1.0}, "text", "a Value holds floats"),
    ],
)
def test_a_failure_is_named_and_changes_nothing(parameters, x, words):
    module = Cube()
    before = dict(vars(module))
    with pytest.raises((TypeError, ValueError), match=words):
        nn.functional_call(module, parameters, (x,))
    assert vars(module).keys() == before.keys() and all(vars(module)[k] is before[k] for k in before)
    assert module(1.0).item() == 8


def test_a_parameter_that_is_reached_from_outside_is_refused():
    class Outside:
        pass

    module, outside = nn.Sequential(nn.Linear(1, 1), lambda x: x * outside.bias), Outside()
    outside.bias = module[0].bias
    with pytest.raises(RuntimeError, match=r"module's own 0\.bias"):
        nn.functional_call(module, {"0.bias": [1.0]}, ([1.0],))


def test_threads_that_share_the_module_each_see_their_own_parameters():
    module, barrier = Cube(), Barrier(3, timeout=30)

    def call(w):
        if w is None:
            return module(1.0, barrier.wait).item()
        return nn.functional_call(module, {"w": w}, (1.0,), {"pause": barrier.wait}).item()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(call, [3.0, None, 4.0])) == [27, 8, 64]


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
def test_a_compiled_call_is_traced_once_and_follows_the_module(backend, rng):
    net, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Dropout(1.0), Cube()).eval(), rng.random((2, 3))

    def loss(given):
        return nn.functional_call(net, {name: 2 * w for name, w in given.items()}, (x,)).sum()

    compiled, programs = tn.jit(tn.grad(loss), backend=backend), []
    for step in range(6):
        net.train(step >= 4)
        net[0].bias.data = rng.random(3)
        given = {"0.weight": rng.random((3, 3)), "3.w": rng.random(())}
        for name, g in compiled(given).items():
            assert_allclose(g.numpy(), tn.grad(loss)(given)[name].numpy(), rtol=1e-5)
        programs.append(compiled.program())
    assert len(set(map(id, programs))) == 2


@pytest.mark.peers
def test_a_step_of_meta_learning_agrees_with_pytorch(rng):
    import torch

    def build(nn):
        net = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Linear(3, 3))
        net[3].weight = net[0].weight
        return net

    def meta_gradients(net, call, gradients, x):
        inner = {name: w for name, w in net.named_parameters() if "weight" in name}
        steps = gradients((call(net, inner, (x,)) ** 2).sum(), list(inner.values()))
        adapted = {name: w - 0.1 * g for (name, w), g in zip(inner.items(), steps)}
        return gradients((call(net, adapted, (x,)) ** 3).sum(), list(net.parameters()))

    ours, theirs, x = build(nn).astype(np.float64), build(torch.nn).double(), rng.standard_normal((5, 3))
    ours.load_state_dict(theirs.state_dict())
    their_gradients = partial(torch.autograd.grad, create_graph=True)
    expected = meta_gradients(theirs, torch.func.functional_call, their_gradients, torch.tensor(x))
    for g, twin in zip(meta_gradients(ours, nn.functional_call, tn.gradients, x), expected, strict=True):
        assert_allclose(g.numpy(), twin.detach(), atol=1e-9)
    assert_equal(list(ours.state_dict()), list(theirs.state_dict()))
    for name, array in ours.state_dict().items():
        assert_allclose(array, theirs.state_dict()[name], atol=1e-9)

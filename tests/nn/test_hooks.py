"""Forward hooks run as PyTorch's do, and `jit` follows them."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import nn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("library", ["ours", pytest.param("torch", marks=pytest.mark.peers)])
def test_order_arguments_and_removal(library):
    class Join((nn if library == "ours" else pytest.importorskip("torch").nn).Module):
        def forward(self, text, end="."):
            return text + end

    module, seen = Join(), []
    first = module.register_forward_hook(lambda m, args, out: out + "a")
    module.register_forward_hook(lambda m, args, out: out + "b", prepend=True)
    module.register_forward_hook(lambda *given: seen.append(given), with_kwargs=True)
    module.register_forward_pre_hook(lambda m, args: args[0] + "c")
    with module.register_forward_pre_hook(lambda m, args, kwargs: (args, {"end": "!"}), with_kwargs=True):
        assert module("x") == "xc!ba"
    assert seen == [(module, ("xc",), {"end": "!"}, "xc!ba")]
    first.remove(), first.remove()
    once = module.register_forward_hook(lambda m, args, out: once.remove() or out + "d")
    assert [module("x"), module("x"), module.forward("x")] == ["xc.bd", "xc.b", "x."]


def test_a_hook_is_no_part_of_the_model_and_leaves_no_trace():
    layer, probe = nn.Linear(2, 2), nn.Linear(2, 2)
    probe.forward = lambda module, args, output: 0 * output
    before = dict(vars(layer)), repr(layer)
    with layer.register_forward_hook(probe):
        twin = copy.deepcopy(layer)
        assert list(layer.state_dict()) == ["weight", "bias"]
    assert (vars(layer).keys(), repr(layer)) == (before[0].keys(), before[1])
    assert layer([1, 2]).numpy().any() and not twin([1, 2]).numpy().any()


def test_gradients_pass_through_a_hook_also_in_a_functional_call():
    layer = nn.Linear(1, 1)
    layer.register_forward_hook(lambda module, args, output: output * module.bias)
    gradient = tn.grad(lambda b: nn.functional_call(layer, {"bias": b}, ([0.0],)).sum())(np.array([3.0]))
    assert gradient.item() == 6


def test_a_sequence_in_the_place_of_attention_keeps_its_hooks():
    block, shapes = nn.TransformerBlock(4, 2, 4), []
    block.attention = nn.Sequential(block.attention, nn.Tanh())
    block.attention.register_forward_hook(lambda module, args, output: shapes.append(output.shape))
    block(np.ones((3, 4)), np.ones((3, 3), bool))
    assert shapes == [(3, 4)]


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)])
@pytest.mark.parametrize("functional", [False, True])
def test_jit_notices_hooks_come_and_go(backend, functional):
    net, x = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Tanh())), np.ones(2, np.float32)
    compiled = tn.jit((lambda x: nn.functional_call(net, {}, x)) if functional else net, backend=backend)
    results = []

    def compare():
        results.append(compiled(x).numpy())
        assert_allclose(results[-1], net(x).numpy(), rtol=1e-5)

    compare()
    with net[1][0].register_forward_hook(lambda module, args, output: 2 * output):
        compare()
        with net[1][0].register_forward_pre_hook(lambda module, args: -args[0]):
            compare()
    with net[1][0].register_forward_hook(lambda module, args, output: 3 * output):
        compare()
    compare()
    assert_allclose(np.array(results)[:, 0] / results[0][0], [1, 2, -2, 3, 1], rtol=1e-5)

"""Every reader of a graph on the GPU says what it says of the same graph on the CPU."""

import numpy as np
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.show import graphs
from tinygrad_nu import Value, nn


def test_readers_on_cuda(cuda):
    def read(device):
        w = Value(np.arange(12.0).reshape(3, 4) / 8, name="w").to(device).requires_grad_().named("w")
        loss = (tn.relu(w * 2 - 1).named("h") ** 2).sum()
        loss.backward()
        pictures = [tn.draw(loss, backward=backward).source for backward in (False, True)]
        tensors = set(map(str, graphs.described(tn.explore(loss))["tensors"]))
        return pictures, [str(step) for step in tn.steps(loss)], tensors

    assert read(cuda) == read("cpu")


def test_source_and_plots_on_cuda(cuda, rng):
    layer, x = nn.SelfAttention(4, 2, causal=True, dtype=np.float64).to(cuda), rng.normal(size=(3, 4))
    module = {}
    exec(tn.to_source(lambda x: (layer(x) ** 2).sum(), Value(x).to(cuda)), module)
    value, _ = module["value_and_grad"](x)
    loss = (layer(Value(x).to(cuda)) ** 2).sum()
    loss.backward()
    assert_allclose(value, loss.item())
    assert_allclose(module["grads"]["query.weight"], layer.query.weight.grad.numpy())
    assert_allclose(tn.plots.attention(loss).axes[0].images[0].get_array().sum(1), 1)
    assert len(tn.plots.layers(loss).axes[0].get_yticklabels()) == 4

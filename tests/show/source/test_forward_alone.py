"""`to_source(..., grad=False)`"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import nn


def printed(f, *examples):
    module = {}
    exec(tn.to_source(f, *examples, grad=False), module)
    return module


def test_a_model_with_many_outputs(rng):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU()).eval()
    module, x = printed(model, np.zeros((5, 3), np.float32)), rng.normal(size=(5, 3)).astype(np.float32)
    assert_allclose(module["forward"](x), model(x).numpy(), atol=1e-6)
    assert "0.weight" in module["parameters"] and not {"grads", "value_and_grad"} & set(module)


def test_nested_results(rng):
    forward = printed(lambda x: {"best": x.argmax(1), "rest": (x, None, tn.Value(2.0))}, np.ones((2, 3)))[
        "forward"
    ]
    result = forward(x := rng.normal(size=(2, 3)))
    assert np.array_equal(result["best"], x.argmax(1))
    assert result["rest"][0] is x and result["rest"][1:] == (None, 2)


def test_refusals():
    with pytest.raises(TypeError, match="must return Values, not int"):
        printed(lambda x: (x, 3), np.ones(2))
    with pytest.raises(ValueError, match="grad=False"):
        tn.to_source(lambda x: x * 2, np.ones(2))

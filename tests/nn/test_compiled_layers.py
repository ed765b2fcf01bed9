"""Every layer gives the same outputs, gradients and buffers under `jit` as it does eagerly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.nn.layer_table import CASES, outputs, scalar

pytestmark = pytest.mark.slow


def two_steps(case, compile):
    layer = case.build(np.float32)

    @compile
    def step(*arrays):
        inputs = [tn.Value(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        result = layer(*inputs)
        wanted = [x for x in inputs + layer.parameters() if x.requires_grad]
        return [value.detach() for value in outputs(result) + tn.gradients(scalar(result), wanted)]

    tn.seed(0)
    found = [value.numpy() for seed in (0, 1) for value in step(*case.inputs(np.float32, seed))]
    return [*found, *layer.state_dict().values()]


@pytest.mark.parametrize("backend", ["numpy", "c"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_compiled_layer_agrees(case, backend):
    compiled = two_steps(case, lambda step: tn.jit(step, backend=backend))
    for ours, eager in zip(compiled, two_steps(case, lambda step: step), strict=True):
        assert_allclose(ours, eager, rtol=1e-4, atol=2e-5, strict=True)

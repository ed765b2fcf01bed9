"""What every row of the layer table must satisfy, with no other framework at hand."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.nn.layer_table import CASES, generated, leaves, outputs, scalar
from tinygrad_nu import nn

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def run(layer, inputs):
    tn.seed(0)  # the same dropout masks every time
    return layer(*inputs)


def assert_slope(measure, values, rng):
    """The gradient of `measure()` gives its central difference along a random direction."""
    gradients = tn.gradients(measure(), values)
    starts, steps = [v.numpy() for v in values], [1e-6 * rng.standard_normal(v.shape) for v in values]
    ends = []
    for sign in (1, -1, 0):
        for value, start, step in zip(values, starts, steps):
            value.data = start + sign * step
        ends.append(sign and measure().item())
    predicted = sum((gradient.numpy() * step).sum() for gradient, step in zip(gradients, steps))
    assert_allclose(predicted, (ends[0] - ends[1]) / 2, rtol=1e-5, atol=1e-11)


def assert_right_to_second_order(case, device, rng):
    layer, inputs = case.build().to(device), leaves(case.inputs(), device)
    values = [value for value in inputs + layer.parameters() if value.requires_grad]

    def first():
        return tn.sin(scalar(run(layer, inputs)) / 10)

    if not case.has_true_gradient:
        (gradient,) = tn.gradients(first(), values)
        assert not gradient.numpy()[layer.padding_idx].any()
        return
    assert_slope(first, values, rng)
    assert_slope(lambda: scalar(tuple(tn.gradients(first(), values))), values, rng)


def test_every_layer_has_a_case():
    layers = {
        name
        for name in nn.__all__
        if isinstance(kind := getattr(nn, name), type) and issubclass(kind, nn.Module)
    }
    assert layers - {case.layer for case in CASES} == {"Module", "ModuleDict", "ModuleList", "Sequential"}


@every_case
def test_gradients_to_second_order(case, costly_device, rng):
    assert_right_to_second_order(case, costly_device, rng)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_generated_shapes_to_second_order(seed, device, rng):
    for case in generated(seed):
        assert_right_to_second_order(case, device, rng)


@every_case
def test_float32_on_either_device_agrees_with_float64(case, device):
    layer, inputs = case.build(np.float32).to(device), leaves(case.inputs(np.float32), device)
    result = run(layer, inputs)
    for y, expected in zip(outputs(result), outputs(run(case.build(), case.inputs())), strict=True):
        assert (y.dtype, y.device) == (np.float32, device)
        assert_allclose(y.numpy(), expected.numpy(), atol=1e-5)
    scalar(result).backward()
    assert all((p.grad.dtype, p.grad.device) == (np.float32, device) for p in layer.parameters())


def test_a_layer_casts_bare_float64_input_to_its_own_dtype_and_device(device):
    for case in CASES:
        if (layer := case.build(np.float32).to(device)).state_dict() and "Loss" not in case.layer:
            made = {(y.dtype.name, y.device) for y in outputs(layer(*case.inputs(np.float64)))}
            assert made == {("float32", device)}, case.name


def test_layers_can_be_copied_and_pickled():
    for case in CASES:
        layer = case.build()
        twins = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), layer]
        assert len({scalar(run(twin, case.inputs())).item() for twin in twins}) == 1, case.name


@pytest.mark.parametrize(
    ("layer", "given", "made"),
    [
        (nn.Linear(3, 2), (0, 4, 3), (0, 4, 2)),
        (nn.Flatten(), (0, 4, 3), (0, 12)),
        (nn.Conv1d(2, 3, 2), (0, 2, 5), (0, 3, 4)),
        (nn.Conv2d(2, 3, 2, padding=1), (0, 2, 3, 3), (0, 3, 4, 4)),
        (nn.ConvTranspose1d(2, 3, 2), (0, 2, 5), (0, 3, 6)),
        (nn.MaxPool1d(2), (0, 2, 5), (0, 2, 2)),
        (nn.AvgPool2d(2), (0, 2, 4, 4), (0, 2, 2, 2)),
        (nn.Conv1d(2, 4, 2, groups=2), (0, 2, 5), (0, 4, 4)),
        (nn.GroupNorm(2, 4), (0, 4, 3), (0, 4, 3)),
        (nn.AdaptiveAvgPool2d(2), (0, 2, 4, 5), (0, 2, 2, 2)),
        (nn.Upsample(3, mode="linear"), (0, 2, 2), (0, 2, 3)),
        (nn.LayerNorm(3), (0, 3), (0, 3)),
        (nn.BatchNorm1d(3).eval(), (0, 3), (0, 3)),
        (nn.Dropout(), (0, 3), (0, 3)),
        (nn.TransformerBlock(4, 2, 4), (0, 3, 4), (0, 3, 4)),
        (nn.TransformerBlock(4, 2, 4), (2, 0, 4), (2, 0, 4)),
        (nn.LSTM(3, 2, bidirectional=True), (4, 0, 3), (4, 0, 4)),
    ],
    ids=lambda item: type(item).__name__ if isinstance(item, nn.Module) else str(item),
)
def test_an_empty_batch(layer, given, made):
    (x,) = leaves([np.ones(given, np.float32)])
    y = outputs(layer(x))[0]
    gradients = tn.gradients(y.sum(), [x, *layer.parameters()])
    assert (y.shape, gradients[0].shape) == (made, given)
    assert not any(gradient.numpy().any() for gradient in gradients)

"""Every layer and loss against PyTorch: outputs, gradients, buffers, `state_dict` and initial weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.nn.layer_table import CASES, Case, generated, leaves, outputs, scalar, upstream
from tinygrad_nu import nn

pytestmark = [
    pytest.mark.peers,
    pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:reduction. 'mean'"),
]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def twin(case):
    from tests.nn import torch_twins

    return torch_twins.twin(case)


def assert_agree(ours, theirs, what=""):
    theirs = theirs.detach().numpy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), what
    assert_allclose(np.asarray(ours), theirs, rtol=1e-8, atol=1e-9, err_msg=what)


def compare(torch, case, call=lambda layer, inputs: layer(*inputs)):
    layer, other = case.build(), twin(case)
    other.load_state_dict({name: torch.tensor(array) for name, array in layer.state_dict().items()})
    inputs = leaves(case.inputs())
    tensors = [torch.tensor(x.numpy(), requires_grad=x.requires_grad) for x in inputs]

    result, expected = call(layer, inputs), call(other, tensors)
    for y, tensor in zip(outputs(result), outputs(expected), strict=True):
        assert_agree(y, tensor, case.name)
    scalar(result).backward()
    sum((y * torch.tensor(upstream(y.shape))).sum() for y in outputs(expected)).backward()
    for x, tensor in zip(inputs + layer.parameters(), tensors + list(other.parameters()), strict=True):
        if x.requires_grad:
            assert_agree(x.grad, tensor.grad, case.name)
    assert list(layer.state_dict()) == list(other.state_dict())
    for name, tensor in other.state_dict().items():
        assert_agree(layer.state_dict()[name], tensor, f"{case.name} {name}")


@pytest.mark.parametrize("case", [case for case in CASES if not case.random], ids=lambda case: case.name)
def test_table(torch, case):
    compare(torch, case)


@pytest.mark.parametrize("seed", range(30))
def test_generated_shapes(torch, seed):
    for case in generated(seed):
        compare(torch, case)


@pytest.mark.parametrize("batch", [(), (3,)])
def test_lstm_with_an_initial_state(torch, batch):
    state = (4, *batch, 2)
    settings = {"num_layers": 2, "batch_first": True, "bidirectional": True}
    case = Case("LSTM", (*batch, 5, 3), state, state, input_size=3, hidden_size=2, **settings)
    compare(torch, case, lambda layer, inputs: layer(inputs[0], tuple(inputs[1:])))


@pytest.mark.parametrize("layer", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("training", [False, True])
def test_recurrent_dropout_acts_between_layers(torch, layer, training):
    """With p = 1 no randomness is left, so the places where it acts can be compared."""
    compare(
        torch,
        Case(layer, (4, 2, 3), input_size=3, hidden_size=2, num_layers=3, dropout=1.0, training=training),
    )


@pytest.mark.parametrize("case", generated(0), ids=lambda case: case.name)
def test_pytorch_weights_load(torch, case):
    layer, other = case.build(), twin(case)
    layer.load_state_dict(other.state_dict())
    inputs = case.inputs()
    for y, tensor in zip(outputs(layer(*inputs)), outputs(other(*map(torch.tensor, inputs)))):
        assert_agree(y, tensor)


def test_sequential_has_the_same_keys(torch):
    def network(nn):
        return nn.Sequential(nn.Conv1d(1, 2, 3), nn.BatchNorm1d(2), nn.ReLU(), nn.Sequential(nn.Linear(4, 2)))

    assert list(network(nn).state_dict()) == list(network(torch.nn).state_dict())


def assert_same_distribution(ours, theirs):
    quantiles = [0.02, 0.25, 0.5, 0.75, 0.98]
    theirs = theirs.detach().numpy()
    assert ours.dtype == theirs.dtype
    assert_allclose(
        np.quantile(np.asarray(ours), quantiles),
        np.quantile(theirs, quantiles),
        atol=0.2 * theirs.std() + 1e-7,
    )


@pytest.mark.parametrize(
    ("layer", "sizes"),
    [
        ("Linear", (5, 2000)), ("Embedding", (200, 100)), ("Conv1d", (3, 2000, 5)),
        ("Conv2d", (2, 2000, (2, 3))), ("Conv1d", (8, 2000, 3, 1, 0, 1, 4)),
        ("ConvTranspose1d", (8, 2000, 3, 1, 0, 0, 4)),
        ("ConvTranspose1d", (3, 2000, 5)), ("ConvTranspose2d", (2, 2000, 2)), ("LayerNorm", (4,)),
        ("RMSNorm", (4,)), ("GroupNorm", (2, 4)), ("Embedding", (2, 4000, 1)),
        ("BatchNorm1d", (4,)), ("RNN", (3, 1000)), ("GRU", (3, 500)), ("LSTM", (3, 400)),
    ],
)  # fmt: skip
def test_layers_start_as_in_pytorch(torch, layer, sizes):
    tn.seed(0), torch.manual_seed(0)
    theirs = getattr(torch.nn, layer)(*sizes).state_dict()
    for name, array in getattr(nn, layer)(*sizes).state_dict().items():
        assert_same_distribution(array, theirs[name])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zeros_", {}), ("ones_", {}), ("constant_", {"val": 0.3}), ("uniform_", {}),
        ("uniform_", {"a": -2, "b": 5}), ("kaiming_normal_", {}),
        ("normal_", {"mean": 1, "std": 3}), ("xavier_uniform_", {}), ("xavier_normal_", {"gain": 2.0}),
        ("kaiming_uniform_", {}), ("kaiming_uniform_", {"a": 2.0, "mode": "fan_out"}),
        ("kaiming_normal_", {"nonlinearity": "tanh"}), ("kaiming_normal_", {"nonlinearity": "linear"}),
    ],
)  # fmt: skip
@pytest.mark.parametrize("shape", [(400, 50), (20, 100, 3, 3)])
def test_init(torch, name, options, shape):
    tn.seed(0), torch.manual_seed(0)
    ours = getattr(nn.init, name)(nn.Parameter(np.full(shape, 9, np.float32)), **options)
    assert_same_distribution(ours, getattr(torch.nn.init, name)(torch.empty(shape), **options))


@pytest.mark.parametrize(
    "arguments",
    [("linear",), ("conv2d",), ("sigmoid",), ("tanh",), ("relu",), ("leaky_relu",), ("leaky_relu", 0.3)],
)
def test_gains(torch, arguments):
    assert nn.init.calculate_gain(*arguments) == pytest.approx(torch.nn.init.calculate_gain(*arguments))


@pytest.mark.parametrize("p", [0.0, 1e-60, 1e-5, 1.0])
@pytest.mark.parametrize("target", [0.0, 0.3, 1.0])
def test_binary_cross_entropy_is_bounded_alike(torch, p, target):
    expected = torch.nn.functional.binary_cross_entropy(*torch.tensor([p, target], dtype=torch.float64))
    assert_agree(nn.functional.binary_cross_entropy(p, target), expected)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_interpolation_picks_the_same_entries_at_every_size(torch, mode):
    options = [{"size": size} for size in range(1, 50)] + [{"scale_factor": k / 10} for k in range(5, 40)]
    for x in (np.arange(n, dtype=np.float32)[None, None] for n in range(2, 40)):
        for option in options:
            expected = torch.nn.functional.interpolate(torch.tensor(x), mode=mode, **option)
            found = nn.functional.interpolate(x, mode=mode, **option).numpy()
            assert_allclose(found, expected, atol=1e-4, err_msg=f"{x.shape} {option}")

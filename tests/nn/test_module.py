"""Finding, freezing, converting and loading a module's parts; initial weights; batches."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn


class Network(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(2, 3), nn.Linear(3, 2)]
        self.heads = {"tied": self.layers[0], "pair": (nn.Dropout(), Value([1.0], requires_grad=True))}
        self.count, self.plain, self.itself = nn.Buffer(0), Value([1.0]), self

    def forward(self, x):
        self.hidden = self.layers[0](x)
        return self.layers[1](self.hidden)


LAYERS = [f"layers.{n}.{name}" for n in (0, 1) for name in ("weight", "bias")]


def test_parameters_are_found_in_lists_dicts_and_tuples_each_once():
    network = Network()
    network([1, 2])  # the node that this keeps is not a parameter
    assert [name for name, _ in network.named_parameters()] == [*LAYERS, "heads.pair.1"]
    assert [name for name, _ in network.named_modules()] == ["", "layers.0", "layers.1", "heads.pair.0"]
    assert list(network.state_dict()) == [
        *LAYERS,
        "heads.tied.weight",
        "heads.tied.bias",
        "heads.pair.1",
        "count",
    ]


def test_train_and_eval_reach_every_part():
    network = Network().eval()
    assert not any(part.training for part in network.modules())
    assert all(part.training for part in network.train().modules()) and Network().training


def test_frozen_parameters_stay_parameters_and_get_no_gradient():
    network = Network()
    network.layers[0].requires_grad_(False)
    network([1, 2]).sum().backward()
    assert [p.grad is None for p in network.parameters()] == [True, True, False, False, True]
    network.zero_grad()
    assert all(p.grad is None for p in network.parameters())


def test_a_plain_leaf_is_not_lost_by_freezing():
    network = Network()
    keys = list(network.state_dict())
    assert list(network.requires_grad_(False).state_dict()) == keys
    assert [p.requires_grad for p in network.requires_grad_().parameters()] == [True] * 5


def test_astype_converts_floats_in_place():
    network = Network()
    weight = network.layers[0].weight
    network.astype(np.float64)
    assert (weight.dtype, network([1, 2]).dtype, network.count.dtype) == ("f8", "f8", "i8")


def test_a_state_dict_is_a_snapshot_that_loads_back():
    network = Network()
    saved, before = network.state_dict(), network([1, 2]).tolist()
    nn.init.zeros_(network.layers[0].weight)
    assert network([1, 2]).tolist() != before
    network.load_state_dict({name: array for name, array in saved.items() if "tied" not in name})
    assert network([1, 2]).tolist() == before


def test_a_misfit_names_every_fault_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 1), nn.Linear(1, 1, bias=False))
    before = model[0].bias.tolist()
    with pytest.raises(ValueError) as caught:
        model.load_state_dict({"0.bias": [9], "0.weight": np.ones((2, 1)), "extra": [1]})
    assert str(caught.value).splitlines()[1:] == [
        "  0.weight has shape (2, 1), but the model's has (1, 2)",
        "  1.weight is missing",
        "  extra is not in the model",
    ]
    assert model[0].bias.tolist() == before
    model.load_state_dict({"0.bias": [9], "extra": [1]}, strict=False)
    assert model[0].bias.tolist() == [9]


def test_sequential():
    model = nn.Sequential(nn.Linear(2, 3), tn.tanh).append(lambda x: x.sum())
    assert (len(model), len(model[:2]), model[1]) == (3, 2, tn.tanh)
    assert model([1, 2]).item() == pytest.approx(np.tanh(model[0]([1, 2]).numpy()).sum())
    assert repr(model).splitlines() == [
        "Sequential() with 9 parameters",
        "  0: Linear(in_features=2, out_features=3) with 9 parameters",
    ]
    with pytest.raises(TypeError, match=r"\*layers"):
        nn.Sequential([nn.ReLU()])
    with pytest.raises(NotImplementedError, match="forward"):
        nn.Module()(1)


def test_a_node_knows_its_module():
    network = Network()
    assert (network([1, 2]).scope.path, network.hidden.scope.path) == ("layers.1", "layers.0")


@pytest.mark.parametrize(
    ("name", "options", "variance"),
    [
        ("xavier_uniform_", {}, 2 / 450),
        ("xavier_normal_", {"gain": 2}, 8 / 450),
        ("kaiming_uniform_", {}, 2 / 150),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "linear"}, 1 / 300),
    ],
)
def test_initial_variance(name, options, variance):
    tn.seed(0)
    weight = getattr(nn.init, name)(nn.Conv1d(50, 100, 3).weight, **options)
    assert weight.dtype == np.float32 and weight.requires_grad
    assert (weight**2).mean().item() == pytest.approx(variance, rel=0.05)


def test_batches_cover_every_row_once_and_keep_rows_together(rng):
    rows = np.arange(10)
    epoch = list(nn.batches(rows, -rows, batch_size=4, rng=rng))
    seen = np.concatenate([x for x, _ in epoch]).tolist()
    assert [len(x) for x, _ in epoch] == [4, 4, 2] and sorted(seen) == rows.tolist() != seen
    assert all((x == -y).all() for x, y in epoch)
    assert [x.tolist() for (x,) in nn.batches(rows, batch_size=6, shuffle=False, drop_last=True)] == [
        [*range(6)]
    ]
    with pytest.raises(ValueError, match=r"\[10, 9\]"):
        nn.batches(rows, rows[1:], batch_size=4)


def test_an_update_that_takes_state_out_of_the_model_is_warned_of():
    norm = nn.BatchNorm1d(2)
    with pytest.warns(UserWarning, match="BatchNorm1d.running_mean was a Buffer.*running_mean.data"):
        norm.running_mean += 1
    with pytest.warns(UserWarning, match="weight was a Parameter"), tn.no_grad():
        norm.weight = norm.weight / 2
    assert not {"running_mean", "weight"} & set(norm.state_dict())


@pytest.mark.filterwarnings("error")
def test_a_weight_may_be_replaced_on_purpose():
    layer, source = nn.Linear(2, 2), Value(np.ones((2, 2)), requires_grad=True)
    layer.weight = nn.Parameter(np.eye(2), requires_grad=False)
    layer.weight, layer.bias = 2 * source, None
    layer(np.ones(2)).sum().backward()
    assert source.grad.tolist() == [[2, 2], [2, 2]]

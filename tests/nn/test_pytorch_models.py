"""Models and training loops written for PyTorch, which run here with only their imports changed."""

import pickle
from collections import OrderedDict

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn

pytestmark = pytest.mark.filterwarnings("error")


def mobile_net(torch, nn, F):
    class Block(nn.Module):
        def __init__(self, channels):
            super().__init__()
            self.body = nn.Sequential(
                OrderedDict(
                    depthwise=nn.Conv2d(channels, channels, 3, 1, 1, 1, channels, False),
                    norm=nn.BatchNorm2d(channels),
                    activation=nn.ReLU(inplace=True),
                )
            )
            self.body.add_module("pointwise", nn.Conv2d(channels, channels, kernel_size=1))
            self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, channels, 1), nn.Sigmoid())
            self.skip = nn.Identity(channels)

        def forward(self, x):
            out = self.body(x)
            out = out * self.gate(out)
            out += self.skip(x)
            return F.relu(out, inplace=True)

    model = nn.Sequential(nn.Conv2d(2, 4, 3), Block(4), nn.AdaptiveAvgPool2d((2, 2)), nn.Flatten())
    model.extend([nn.Dropout(0.0, inplace=True), nn.Linear(16, 3), nn.LogSoftmax(dim=1)])
    return (
        model,
        nn.NLLLoss(torch.tensor([1.0, 2.0, 0.5])),
        np.sin(np.arange(294)).reshape(3, 2, 7, 7),
        [0, 2, 1],
    )


def u_net(torch, nn, F):
    class UNet(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.up = nn.ModuleList(), nn.ModuleList()
            for a, b in [(2, 4), (4, 6)]:
                self.down += [nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.GroupNorm(2, b), nn.SiLU(True))]
                self.up.insert(0, nn.Sequential(nn.Conv2d(2 * b, a, 3, padding="same"), nn.ELU()))
            self.register_buffer("mean", torch.tensor([0.5]), persistent=False)

        def forward(self, x):
            x, skips = x - self.mean, []
            for block in self.down:
                skips.append(block(x))
                x = F.max_pool2d(skips[-1], 2)
            for block, skip in zip(self.up, reversed(skips)):
                x = F.interpolate(x, size=skip.shape[2:], mode="bilinear", align_corners=False)
                x = block(torch.concatenate([x, skip], axis=1))
            return x

    x = np.sin(np.arange(168)).reshape(2, 2, 7, 6)
    return UNet(), nn.SmoothL1Loss(), x, 2 * x


def text_model(torch, nn, F):
    class Text(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"embedding": nn.Embedding(5, 4, 0), "norm": nn.RMSNorm(4, 1e-6)})
            self.parts["gru"] = nn.GRU(4, 4, batch_first=True)
            self.register_parameter("gain", nn.Parameter(torch.tensor([1.0] * 4)))
            self.register_buffer("temperature", torch.tensor(2.0))
            self.head = nn.Linear(4, 5, bias=False)
            self.head.weight = self.parts.embedding.weight

        def forward(self, ids):
            states, _ = self.parts["gru"](self.parts.norm(self.parts.embedding(ids)))
            weights = F.softmax(states / self.temperature, dim=1)
            pooled = F.layer_norm((weights * states).sum(1), self.gain.shape, self.gain)
            return F.log_softmax(self.head(F.silu(pooled)), dim=-1)

    return Text(), nn.KLDivLoss(reduction="batchmean"), [[1, 4, 0], [2, 0, 0]], np.eye(5)[[1, 3]]


def train(library, model, criterion, x, y, compile=lambda step: step):
    optimizer = library.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)
    schedule = library.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)

    @compile
    def step():
        optimizer.zero_grad(set_to_none=True)
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        schedule.step()
        return loss.detach()

    return [step().item() for _ in range(4)]


class Ours:
    tensor, concatenate = staticmethod(tn.Value), staticmethod(tn.concatenate)


def ours(build):
    tn.seed(0)
    model, criterion, x, y = build(Ours, tn.nn, tn.nn.functional)
    return model.astype(np.float64), criterion, np.array(x), np.array(y)


@pytest.mark.peers
@pytest.mark.parametrize("backend", [None, "numpy", "c"])
@pytest.mark.parametrize("build", [mobile_net, u_net, text_model])
def test_training_agrees_with_pytorch(build, backend):
    import torch

    (model, criterion, x, y), (other, their_criterion, *_) = (
        ours(build),
        build(torch, torch.nn, torch.nn.functional),
    )
    assert model.load_state_dict(other.double().state_dict()) == ([], [])
    for listing in ("named_children", "named_modules", "named_parameters", "named_buffers"):
        assert sorted(dict(getattr(model, listing)())) == sorted(dict(getattr(other, listing)()))
    found = train(tn.nn.optim, model, criterion, x, y, lambda f: tn.jit(f, backend=backend) if backend else f)
    assert_allclose(
        found, train(torch.optim, other, their_criterion.double(), torch.tensor(x), torch.tensor(y))
    )
    for name, array in model.state_dict().items():
        assert_allclose(array, other.state_dict()[name], atol=1e-9, err_msg=name)


@pytest.mark.parametrize("build", [mobile_net, u_net, text_model])
def test_they_learn(build):
    losses = train(tn.nn.optim, *ours(build))
    assert losses[-1] < losses[0]


@pytest.fixture(params=["ours", pytest.param("torch", marks=pytest.mark.peers)])
def nn(request):
    return tn.nn if request.param == "ours" else pytest.importorskip("torch").nn


def test_apply_visits_children_first(nn):
    model, seen = nn.Sequential(nn.ModuleDict({"a": nn.ReLU()}), nn.ModuleList([nn.Tanh(), nn.ELU()])), []
    assert model.apply(lambda module: seen.append(type(module).__name__)) is model
    assert seen == ["ReLU", "ModuleDict", "Tanh", "ELU", "ModuleList", "Sequential"]


def test_lists_and_dicts_of_modules(nn):
    a, b, c = (nn.Linear(1, n, bias=False) for n in (1, 2, 3))
    layers = nn.ModuleList(layer for layer in (a, b))
    layers.insert(1, c)
    assert list(layers[1:] + layers[:1]) == [c, b, a] and layers.pop(0) is a and layers[-1] is b
    table = nn.ModuleDict([("x", a), ("y", layers)])
    table.update({"z": c})
    assert table.pop("x") is a and "x" not in table and "training" not in table.eval()
    assert list(table.keys()) == ["y", "z"] and len({table, table}) == 1
    assert list(pickle.loads(pickle.dumps(table)).state_dict()) == ["y.0.weight", "y.1.weight", "z.weight"]


def test_loading_a_part_reports_the_rest(nn):
    source = nn.ModuleDict({"body": nn.Linear(2, 2), "old": nn.Linear(2, 1, bias=False)})
    model = nn.ModuleDict({"body": nn.Linear(2, 2), "head": nn.Linear(2, 3)})
    result = model.load_state_dict(source.state_dict(), strict=False)
    assert (result.missing_keys, result.unexpected_keys) == (["head.weight", "head.bias"], ["old.weight"])
    assert model.body.weight.tolist() == source.body.weight.tolist()


def test_gradients_can_be_zeroed_and_kept():
    layer = tn.nn.Linear(1, 1)
    for owner in (layer, tn.nn.optim.SGD(layer.parameters())):
        (layer.weight**2).sum().backward()
        owner.zero_grad(set_to_none=False)
        assert (layer.weight.grad.tolist(), layer.bias.grad) == ([[0]], None)


def test_a_buffer_that_is_not_saved_still_moves(device):
    model = ours(u_net)[0].astype(np.float32).to(device)
    assert (model.mean.dtype, model.mean.device) == (np.float32, device) and "mean" not in model.state_dict()


def test_parts_of_a_sequence(nn):
    first, relu, last = nn.Linear(1, 1, bias=False), nn.ReLU(), nn.Linear(1, 2, bias=False)
    model = nn.Sequential(OrderedDict(first=first, relu=relu, last=last))
    assert list(nn.Sequential(*list(model.children())[:-1])) == [first, relu]
    assert list(model[1:].append(first).state_dict()) == ["last.weight", "2.weight"]
    assert next(model.parameters()) is first.weight and next(relu.parameters(), None) is None
    assert nn.Embedding(2, 2, None).padding_idx is None


def test_the_children_of_a_sequence_include_its_functions():
    layers = [tn.tanh, tn.nn.ReLU(), tn.sin]
    assert list(tn.nn.Sequential(*layers).children()) == layers


def test_the_parameters_are_still_a_list_to_the_transforms():
    parameters = tn.nn.Linear(1, 1).parameters()
    gradients = tn.jit(tn.grad(lambda given: sum(3 * p.sum() for p in given)), backend="numpy")(parameters)
    assert [gradient.item() for gradient in gradients] == [3, 3]


@pytest.mark.parametrize(
    ("module", "name", "words"),
    [
        (tn.nn, "utils", "use nn.clip_grad_norm"),
        (tn.nn.functional, "pad", "use tn.pad"),
        (tn.nn.optim.lr_scheduler, "ExponentialLR", "use StepLR"),
        (tn.nn.optim, "Adem", "no attribute 'Adem'$"),
    ],
)
def test_a_name_that_is_missing_says_what_to_write(module, name, words):
    with pytest.raises(AttributeError, match=words):
        getattr(module, name)

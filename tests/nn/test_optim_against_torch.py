"""Optimizers, schedules and clipping follow PyTorch's step by step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_nu import nn

pytestmark = pytest.mark.peers
SHAPES = [(3, 4), (4,), (), (2, 1, 3)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


class Twins:
    """The same parameters in both libraries."""

    def __init__(self, torch, dtype=np.float64):
        self.torch, self.rng = torch, np.random.default_rng(0)
        self.ours = [nn.Parameter(self.rng.standard_normal(shape), dtype=dtype) for shape in SHAPES]
        self.theirs = [torch.tensor(p.numpy(), requires_grad=True) for p in self.ours]

    def new_gradients(self, missing=None):
        for number, (p, tensor) in enumerate(zip(self.ours, self.theirs)):
            p.grad = None if number == missing else self.rng.standard_normal(p.shape)
            tensor.grad = None if number == missing else self.torch.tensor(p.grad.numpy())


OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1}),
    ("RMSprop", {}),
    ("RMSprop", {"lr": 0.05, "alpha": 0.8, "eps": 0.01, "weight_decay": 0.1, "momentum": 0.5}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.01, "weight_decay": 0.2}),
    ("Adam", {"betas": (0.0, 0.0)}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "betas": (0.8, 0.99), "eps": 0.1, "weight_decay": 0.3}),
]


@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 2e-6)])
def test_optimizer_with_groups_a_changed_rate_and_missing_gradients(torch, name, settings, dtype, tolerance):
    twins = Twins(torch, dtype)
    optimizers = [
        getattr(library, name)(
            [{"params": p[:2]}, {"params": p[2:], "lr": 0.02, "weight_decay": 0.05}], **settings
        )
        for library, p in ((nn.optim, twins.ours), (torch.optim, twins.theirs))
    ]
    for step in range(12):
        twins.new_gradients(missing=step % 6)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.param_groups[0]["lr"] *= 0.9
        for p, tensor in zip(twins.ours, twins.theirs):
            assert p.dtype == dtype
            assert_allclose(p.numpy(), tensor.detach().numpy(), rtol=tolerance, atol=tolerance)


def warm_up_then_cosine(schedules, optimizer):
    parts = [schedules.LinearLR(optimizer, 1 / 4, total_iters=3), schedules.CosineAnnealingLR(optimizer, 7)]
    return schedules.SequentialLR(optimizer, parts, [3])


@pytest.mark.filterwarnings("ignore:The epoch parameter")
@pytest.mark.parametrize(
    ("name", "arguments", "theirs"),
    [
        ("LinearLR", (), None),
        ("LinearLR", (0.9, 0.1, 7), None),
        ("CosineAnnealingLR", (10,), None),
        ("CosineAnnealingLR", (10, 0.01), None),
        ("WarmupCosineLR", (3, 10), warm_up_then_cosine),
    ],
)
def test_schedule(torch, name, arguments, theirs):
    twins, schedules = Twins(torch), torch.optim.lr_scheduler
    optimizer, other = (
        library.SGD([{"params": p[:2]}, {"params": p[2:], "lr": 0.5}], lr=0.1)
        for library, p in ((nn.optim, twins.ours), (torch.optim, twins.theirs))
    )
    schedule = getattr(nn.optim, name)(optimizer, *arguments)
    expected = theirs(schedules, other) if theirs else getattr(schedules, name)(other, *arguments)
    for _ in range(11):
        assert schedule.get_last_lr() == pytest.approx(expected.get_last_lr(), abs=1e-12)
        other.step(), expected.step(), schedule.step()


@pytest.mark.parametrize("name", ["clip_grad_norm", "clip_grad_value"])
@pytest.mark.parametrize("limit", [0.01, 1.0, 100.0])
def test_clipping(torch, name, limit):
    twins = Twins(torch)
    twins.new_gradients(missing=0)
    norm, expected = (
        getattr(nn, name)(twins.ours, limit),
        getattr(torch.nn.utils, name + "_")(twins.theirs, limit),
    )
    assert norm is None if expected is None else norm.item() == pytest.approx(expected.item())
    assert twins.ours[0].grad is None
    for p, tensor in zip(twins.ours[1:], twins.theirs[1:]):
        assert_allclose(p.grad.numpy(), tensor.grad.numpy(), rtol=1e-12)

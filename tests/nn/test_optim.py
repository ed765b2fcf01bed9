"""Optimizers, schedules and clipping, against steps worked out by hand."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import optim
from tinygrad_nu.support.modes import Observer, observing

METHODS = [
    lambda params: optim.SGD(params, 0.1, 0.9, weight_decay=0.1, nesterov=True),
    lambda params: optim.RMSprop(params, momentum=0.5),
    optim.Adam,
    optim.AdamW,
]


def descend(optimizer, w, gradients):
    for gradient in gradients:
        w.grad = gradient
        optimizer.step()
    return w.tolist()


@pytest.mark.parametrize(
    ("name", "settings", "gradients", "expected"),
    [
        ("SGD", {}, [2, 1], 0.7),
        ("SGD", {"weight_decay": 0.5}, [2], 0.75),
        ("SGD", {"momentum": 0.5}, [2, 1], 0.6),
        ("SGD", {"momentum": 0.5, "nesterov": True}, [2, 1], 0.5),
        ("RMSprop", {"alpha": 0.75}, [2, 1], 0.7),
        ("RMSprop", {"alpha": 0.75, "momentum": 0.5}, [2, 1], 0.6),
        ("Adam", {}, [2], 0.9),
        ("Adam", {}, [0], 1),
        ("Adam", {"betas": (0.5, 0.5)}, [2, 1], 0.9 - 0.1 * (4 / 3) / math.sqrt(2)),
        ("Adam", {"weight_decay": 3}, [-2], 0.9),
        ("AdamW", {"weight_decay": 3}, [-2], 0.8),
    ],
    ids=str,
)
def test_steps_from_a_weight_of_1_at_a_rate_of_a_tenth(name, settings, gradients, expected, device):
    w = nn.Parameter(Value(1.0).to(device), dtype=np.float32)
    assert descend(getattr(optim, name)([w], lr=0.1, **settings), w, gradients) == pytest.approx(expected)
    assert (w.dtype, w.device, w.is_leaf) == (np.float32, device, True)


@pytest.mark.parametrize("method", METHODS)
def test_each_fused_update_equals_its_formula_and_reads_no_data(method, rng):
    calls = []

    class Fused(Observer):
        def on_op(self, op, inputs, options, out):
            if op.composition:
                calls.append((op, [Value._wrap(x._array) for x in inputs], options, out))

        def on_escape(self, value, how):
            raise AssertionError("an update read data")

    w = nn.Parameter(rng.standard_normal(5), dtype=np.float32)
    optimizer = method([w])
    with observing(Fused()):
        for gradient in rng.standard_normal((3, 5)):
            w.grad = gradient
            optimizer.step()
    assert calls
    for op, inputs, options, out in calls:
        assert_allclose(out.numpy(), op.composition(*inputs, **options).numpy(), rtol=1e-5, strict=True)


def test_groups_rates_and_what_is_left_alone():
    a, b, frozen, unused = (nn.Parameter(1.0) for _ in range(4))
    optimizer = optim.SGD([{"params": [a, frozen, unused]}, {"params": b, "lr": 0.5}], lr=0.25)
    a.grad = b.grad = frozen.grad = 1
    frozen.requires_grad_(False)
    optimizer.step()
    assert [p.item() for p in (a, b, frozen, unused)] == [0.75, 0.5, 1, 1]
    optimizer.lr = 1
    optimizer.step()
    optimizer.zero_grad()
    optimizer.step()
    assert (a.item(), b.item(), a.grad, optimizer.lr) == (-0.25, -0.5, None, 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_state_dict_resumes_exactly(method, rng):
    gradients, w = rng.standard_normal((6, 3)), nn.Parameter(np.ones(3))
    optimizer = method([w])
    optimizer.lr = 0.03
    resumed = nn.Parameter(descend(optimizer, w, gradients[:3]))
    saved = optimizer.state_dict()
    expected = descend(optimizer, w, gradients[3:])
    (other := method([resumed])).load_state_dict(saved)
    assert descend(other, resumed, gradients[3:]) == expected


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda w: optim.SGD([]), "no parameters"),
        (lambda w: optim.SGD([w, w]), "twice"),
        (lambda w: optim.SGD([w * 2]), "leaf"),
        (lambda w: optim.SGD(nn.Linear(1, 1)), r"model.parameters\(\)"),
        (lambda w: optim.SGD([w], lr=-1), "lr must be"),
        (lambda w: optim.SGD([w], lr=math.nan), "lr must be"),
        (lambda w: optim.SGD([w], nesterov=True), "momentum"),
        (lambda w: optim.SGD([{"params": [w], "rate": 1}]), "no setting called rate"),
        (lambda w: optim.Adam([w], betas=(0.9, 1)), r"\[0, 1\)"),
        (lambda w: optim.Adam([w]).load_state_dict(optim.SGD([w]).state_dict()), "Adam keeps"),
        (lambda w: optim.WarmupCosineLR(optim.SGD([w]), 5, 4), "warmup_steps=5"),
        (lambda w: nn.clip_grad_norm([w], 0), "above 0"),
    ],
)
def test_misuse(make, words):
    with pytest.raises(ValueError, match=words):
        make(nn.Parameter(1.0))


@pytest.mark.parametrize(
    ("name", "arguments", "factors"),
    [
        ("LinearLR", (0.25, 1, 3), [0.25, 0.5, 0.75, 1, 1]),
        ("CosineAnnealingLR", (3,), [1, 0.75, 0.25, 0, 0]),
        ("WarmupCosineLR", (1, 3, 0.2), [0.5, 1, 0.6, 0.2, 0.2]),
    ],
)
def test_schedules_scale_each_group_and_resume(name, arguments, factors):
    def fresh():
        groups = [{"params": nn.Parameter(1.0), "lr": lr} for lr in (1, 2)]
        return getattr(optim, name)(optim.SGD(groups), *arguments)

    schedule = fresh()
    for factor in factors:
        (resumed := fresh()).load_state_dict(schedule.state_dict())
        assert resumed.get_last_lr() == schedule.get_last_lr() == pytest.approx([factor, 2 * factor])
        schedule.step()


def test_clipping():
    a, b, unused = nn.Parameter([0.0]), nn.Parameter(0.0), nn.Parameter(0.0)
    a.grad, b.grad = [3], -4
    assert nn.clip_grad_norm([a, b, unused], 10).item() == 5 and b.grad.item() == -4
    assert nn.clip_grad_norm(iter([a, b, a]), 1).item() == 5
    assert (a.grad.item(), b.grad.item()) == pytest.approx((0.6, -0.8))
    nn.clip_grad_value([a, b, unused], 0.7)
    assert (a.grad.item(), b.grad.item()) == pytest.approx((0.6, -0.7))


def test_a_network_learns_xor():
    tn.seed(0)
    model, x, y = (
        nn.Sequential(nn.Linear(2, 8), tn.tanh, nn.Linear(8, 2)),
        list(np.ndindex(2, 2)),
        [0, 1, 1, 0],
    )
    optimizer = optim.Adam(model.parameters(), 0.1)
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
    assert model(x).argmax(-1).tolist() == y

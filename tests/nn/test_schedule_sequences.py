"""Schedules compose with each other and with changes to the optimizer."""

import copy
import json
import math
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tinygrad_nu import nn
from tinygrad_nu.nn import optim

pytestmark = pytest.mark.filterwarnings("error:.*encountered in")  # such as a division by zero


class Halving(optim.Schedule):
    def rate(self, base_lr, t):
        return base_lr * 0.5**t


@pytest.fixture(params=["eager", "numpy", pytest.param("c", marks=pytest.mark.slow)])
def compile(request):
    return lambda f: f if request.param == "eager" else tn.jit(f, backend=request.param)


def sgd(lr):
    return optim.SGD([nn.Parameter(1.0)], lr)


def test_a_warm_up_and_then_a_cosine_that_were_built_together(compile):
    o = sgd(0.5)
    warm_up, cosine = compile(optim.LinearLR(o, 0.01, total_iters=3).step), optim.CosineAnnealingLR(o, 10)
    for _ in range(3):
        warm_up()
    compile(cosine.step)()
    assert o.lr == pytest.approx(0.5 * (1 + math.cos(math.pi / 10)) / 2)


def test_a_warm_up_from_zero_under_a_decay(compile):
    o = sgd(1.0)
    schedules = optim.LinearLR(o, 0, total_iters=2), optim.CosineAnnealingLR(o, 3)
    step, found = compile(lambda: [schedule.step() for schedule in schedules]), []
    for _ in range(4):
        step()
        found.append(o.lr)
    assert found == pytest.approx([0.5 * 0.75, 0.25, 0, 0])


def test_a_schedule_of_one_s_own_follows_edits_and_new_groups(compile):
    schedule = Halving(o := sgd(8))
    (step := compile(schedule.step))()
    o.lr = 40
    o.add_param_group({"params": nn.Parameter(1.0), "lr": 12})
    step(), step()
    assert schedule.get_last_lr() == pytest.approx([10, 3])


def test_a_changed_base_or_length_moves_the_rate_to_the_new_curve(compile):
    schedule = optim.CosineAnnealingLR(o := sgd(1), 1)
    (step := compile(schedule.step))()
    schedule.T_max, schedule.base_lrs[0] = 4, 3.0
    step()
    assert o.lr == pytest.approx(1.5)
    (longer := optim.CosineAnnealingLR(sgd(1), 6)).load_state_dict(schedule.state_dict())
    assert longer.get_last_lr() == pytest.approx([2.25])


def test_a_compiled_schedule_is_traced_once():
    schedule = optim.WarmupCosineLR(o := sgd(1), 2, 9)
    (step := tn.jit(schedule.step, backend="numpy"))()
    program = step.program()
    o.lr = 0.1
    step(), step()
    assert step.program() is program


def test_cleared_state_starts_afresh(compile):
    o = optim.SGD([w := nn.Parameter(0.0)], 1, momentum=0.5)
    w.grad, step = 1, compile(o.step)
    step(), step()
    o.state.clear()
    step(), step()
    assert w.item() == -5


OPTIMIZERS = [("SGD", {"momentum": 0.8}), ("RMSprop", {"momentum": 0.5}), ("Adam", {}), ("AdamW", {})]


class Run:
    """Parameters, an optimizer and its schedules, in either library."""

    def __init__(self, torch, optimizer, compile=lambda f: f):
        self.torch, self.kind, self.compile, self.recipes, self.schedules = torch, optimizer, compile, [], []
        self.steps = {}
        self.optimizer = self.make_optimizer([{"params": [self.leaf([1.0, -2.0])]}])

    def leaf(self, data):
        return self.torch.tensor(np.array(data), requires_grad=True) if self.torch else nn.Parameter(data)

    def make_optimizer(self, groups):
        return getattr(self.torch.optim if self.torch else optim, self.kind[0])(groups, 0.1, **self.kind[1])

    def parameters(self):
        return [p for group in self.optimizer.param_groups for p in group["params"]]

    def call(self, method):
        self.steps.setdefault(method, self.compile(method))()

    def step(self, seed):
        for n, p in enumerate(self.parameters()):
            g = np.random.default_rng([seed, n]).standard_normal(2)
            p.grad = None if (seed + n) % 5 == 0 else self.torch.tensor(g) if self.torch else g
        self.call(self.optimizer.step)

    def chain(self, name, *arguments):
        self.recipes.append((name, *arguments))
        kind = getattr(self.torch.optim.lr_scheduler if self.torch else optim, name)
        self.schedules.append(kind(self.optimizer, *arguments))

    def advance(self, number):
        self.call(self.schedules[number].step)

    def edit(self, number, key, setting):
        self.optimizer.param_groups[number % len(self.optimizer.param_groups)][key] = setting

    def add_group(self, lr):
        self.optimizer.add_param_group({"params": [self.leaf([0.5, 3.0])], "lr": lr})

    def drop_group(self, number):
        if len(groups := self.optimizer.param_groups) > 1:
            groups.pop(number % len(groups))

    def add_parameter(self):
        self.optimizer.param_groups[0]["params"].append(self.leaf([2.0, 1.0]))

    def resume(self, way):
        """PyTorch's run goes on uninterrupted, and ours must keep up with it."""
        if self.torch:
            return
        self.steps = {}
        if way != "state_dict":
            duplicate = copy.deepcopy if way == "deepcopy" else lambda x: pickle.loads(pickle.dumps(x))
            self.optimizer, self.schedules = duplicate((self.optimizer, self.schedules))
            return
        saved = self.optimizer.state_dict()
        states = json.loads(json.dumps([schedule.state_dict() for schedule in self.schedules]))
        groups = [
            {"params": [self.leaf(p) for p in group["params"]]} for group in self.optimizer.param_groups
        ]
        self.optimizer, recipes, self.recipes, self.schedules = (
            self.make_optimizer(groups),
            self.recipes,
            [],
            [],
        )
        for recipe in recipes:
            self.chain(*recipe)
        self.optimizer.load_state_dict(saved)
        for schedule, state in zip(self.schedules, states):
            schedule.load_state_dict(state)


def actions(dice, count):
    room = []  # the steps that each schedule may still take: after T_max, PyTorch's cosine rises again
    for _ in range(count):
        linear = "LinearLR", dice.uniform(0.1, 1), dice.choice([0, 0.3, 1]), dice.randint(1, 5)
        cosine = "CosineAnnealingLR", dice.randint(1, 8), dice.choice([0, 0.01, 0.1])
        choices = [
            *[("step", dice.randrange(1000))] * 3,
            *[("advance", number) for number, steps in enumerate(room) if steps] * 3,
            *[("chain", *linear), ("chain", *cosine)] * (len(room) < 3),
            ("edit", dice.randrange(9), "lr", dice.choice([0, 0.05, 0.3])),
            ("edit", dice.randrange(9), "weight_decay", dice.choice([0, 0.1])),
            dice.choice([("add_group", dice.choice([0, 0.2])), ("drop_group", dice.randrange(9))]),
            ("add_parameter",),
            ("resume", dice.choice(["state_dict", "state_dict", "pickle", "deepcopy"])),
        ]
        action = dice.choice(choices)
        if action[0] == "chain":
            room.append(math.inf if action[1] == "LinearLR" else action[2])
        elif action[0] == "advance":
            room[action[1]] -= 1
        yield action


@pytest.mark.peers
@pytest.mark.filterwarnings("ignore:Detected call of", "ignore:.*has been compiled 10 times")
@pytest.mark.parametrize(("backend", "seeds"), [(None, 300), ("numpy", 60), ("c", 4)])
def test_generated_sequences_agree_with_pytorch(backend, seeds):
    import torch

    for seed in range(seeds):
        kind, history = OPTIMIZERS[seed % 4], []
        ours = Run(None, kind, lambda f: tn.jit(f, backend=backend) if backend else f)
        theirs = Run(torch, kind)
        for name, *arguments in actions(random.Random(seed), 40):
            history.append((name, *arguments))
            found = []
            for run in (ours, theirs):
                getattr(run, name)(*arguments)
                lrs = [group["lr"] for group in run.optimizer.param_groups]
                found.append(lrs + [x for p in run.parameters() for x in p.tolist()])
            assert_allclose(*found, rtol=1e-9, atol=1e-12, err_msg=f"{seed}: {history}")

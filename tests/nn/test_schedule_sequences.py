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

    def call(self, method, *arguments):
        self.steps.setdefault(method, self.compile(method))(*arguments)

    def step(self, seed):
        for n, p in enumerate(self.parameters()):
            g = np.random.default_rng([seed, n]).standard_normal(2)
            p.grad = None if (seed + n) % 5 == 0 else self.torch.tensor(g) if self.torch else g
        self.call(self.optimizer.step)

    def chain(self, name, *arguments):
        self.recipes.append((name, *arguments))
        self.schedules.append(self.make_schedule(name, *arguments))

    def make_schedule(self, name, *arguments):
        if name == "SequentialLR":
            arguments = [self.make_schedule(*recipe) for recipe in arguments[0]], arguments[1]
        return getattr((self.torch.optim if self.torch else optim).lr_scheduler, name)(
            self.optimizer, *arguments
        )

    def advance(self, number, metric):
        name, step = self.recipes[number][0], self.schedules[number].step
        if name == "ReduceLROnPlateau":
            self.call(step, np.array(metric))
        elif "LambdaLR" in str(self.recipes[number]):
            step()
        else:
            self.call(step)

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


def wave(t):
    return 1 / (1 + t) if t % 3 else 0.8


def formula(dice, cosine_steps):
    return dice.choice(
        [
            ("LinearLR", dice.uniform(0.1, 1), dice.choice([0, 0.3, 1]), dice.randint(1, 5)),
            ("CosineAnnealingLR", cosine_steps, dice.choice([0, 0.01, 0.1])),
            ("StepLR", dice.randint(1, 3), dice.choice([0.5, 0.9, 1.5])),
        ]
    )


def recipe(dice, with_fixed_groups):
    modes = dice.choice(["min", "max"]), 0.5, dice.randint(0, 1), 0.2, dice.choice(["rel", "abs"])
    choices = [formula(dice, dice.randint(1, 8))] * 3
    choices += [("ReduceLROnPlateau", *modes, dice.randint(0, 2), dice.choice([0, 0.04]))]
    if with_fixed_groups:
        parts = [
            dice.choice([formula(dice, 50)] * 4 + [("LambdaLR", wave)]) for _ in range(dice.randint(2, 3))
        ]
        choices += [("LambdaLR", wave)] + [
            ("SequentialLR", parts, sorted(dice.sample(range(1, 6), len(parts) - 1)))
        ] * 3
    return dice.choice(choices)


def actions(dice, count):
    fixed = dice.random() < 0.5  # PyTorch's LambdaLR and SequentialLR fail if the groups change
    if fixed:
        yield "add_group", dice.choice([0, 0.2])
    room = []  # the steps that each schedule may still take: after T_max, PyTorch's cosine rises again
    for _ in range(count):
        choices = [
            *[("step", dice.randrange(1000))] * 3,
            *[("advance", number, dice.uniform(-1, 2)) for number, steps in enumerate(room) if steps] * 3,
            *[("chain", *recipe(dice, fixed))] * 2 * (len(room) < 3),
            ("edit", dice.randrange(9), "lr", dice.choice([0, 0.05, 0.3])),
            ("edit", dice.randrange(9), "weight_decay", dice.choice([0, 0.1])),
            *[dice.choice([("add_group", dice.choice([0, 0.2])), ("drop_group", dice.randrange(9))])]
            * (not fixed),
            ("add_parameter",),
            ("resume", dice.choice(["state_dict", "state_dict", "pickle", "deepcopy"])),
        ]
        action = dice.choice(choices)
        if action[0] == "chain":
            room.append(action[2] if action[1] == "CosineAnnealingLR" else math.inf)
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


def test_a_sequence_of_schedules_starts_each_from_the_initial_rate(compile):
    o = sgd(8)
    halving, warm_up = Halving(o), optim.LinearLR(o, 0.25, total_iters=3)
    inner = optim.SequentialLR(o, [halving, optim.StepLR(o, 2, 0.25)], [2])
    step, found = compile(optim.SequentialLR(o, [warm_up, inner], [2]).step), [o.lr]
    for _ in range(6):
        step()
        found.append(o.lr)
    assert found == pytest.approx([2, 4, 8, 4, 8, 8, 2])


def test_a_function_is_asked_only_about_its_own_steps():
    o = optim.SGD([{"params": nn.Parameter(1.0)} for _ in range(2)], 2)
    table = optim.LambdaLR(o, [lambda t: [0.5, 0.25][t], lambda t: t])
    schedule, found = optim.SequentialLR(o, [optim.StepLR(o, 9), table, Halving(o)], [1, 3]), []
    for _ in range(4):
        schedule.step()
        found.append(schedule.get_last_lr())
    assert found == [[1, 0], [0.5, 2], [2, 2], [1, 1]]


def test_a_function_of_the_step_count_is_not_frozen_by_jit():
    schedule = optim.LambdaLR(sgd(1), lambda t: 0.1 if t in {2, 3} else 1)
    with pytest.raises(RuntimeError, match=r"LambdaLR .* step\(\) outside"):
        tn.jit(schedule.step, backend="numpy")()


SAVED = {
    "StepLR": lambda o: optim.StepLR(o, 2),
    "LambdaLR": lambda o: optim.LambdaLR(o, lambda t: 0.9**t),
    "SequentialLR": lambda o: optim.SequentialLR(o, [optim.LinearLR(o), Halving(o)], [4]),
    "ReduceLROnPlateau": lambda o: optim.ReduceLROnPlateau(o, patience=1, cooldown=1),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("saved_at", [0, 3])
def test_a_checkpoint_resumes_the_schedule(name, saved_at, tmp_path):
    def run(steps, resume):
        model, rates = nn.Linear(1, 1), []
        schedule = SAVED[name](o := optim.SGD(model.parameters(), 1))
        if resume:
            nn.load(tmp_path / "run.safetensors", model, o, schedule=schedule)
        for t in steps:
            if t == saved_at and not resume:
                nn.save(tmp_path / "run.safetensors", model, o, schedule=schedule)
            schedule.step(*[1.0] * (name == "ReduceLROnPlateau"))
            rates.append(o.lr)
        return rates

    whole = run(range(9), resume=False)
    assert whole[-1] < 0.5 and run(range(saved_at, 9), resume=True) == whole[saved_at:]

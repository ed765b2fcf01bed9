"""Wherever the user's code keeps a number, a compiled function notices when it changes."""

import copy
import dataclasses
import types

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import nn

X = np.ones(1)
scale = step = 2.0


def set_global(number):
    globals()["scale"] = number


def scaled(x):
    return x * scale


class Scaled(nn.Module):
    def forward(self, x):
        return x * scale


class Tempered(nn.Module):
    def __init__(self, config):
        self.config = config

    def forward(self, x):
        return x * self.config.factor


class Trainer:
    factor = 2.0

    def step(self, x):
        return self.loss(x)

    def loss(self, x):
        return x * self.weight

    @property
    def weight(self):
        return self.factor


@dataclasses.dataclass(slots=True)
class Slotted:
    factor: float = 2.0


def attribute(holder, function):
    return function, lambda number: setattr(holder, "factor", number)


def times_factor(x, config):
    return x * config.factor


def places():
    """Each is a function that doubles, and a way to make it multiply by another number."""
    config, slotted, trainer, kind = (
        types.SimpleNamespace(factor=2.0),
        Slotted(),
        Trainer(),
        type("K", (), {"factor": 2.0}),
    )
    terms, table = [2.0], {"w0": tn.Value(2.0)}
    return {
        "global": (scaled, set_global),
        "under a decorator": (tn.no_grad()(scaled), set_global),
        "under grad": (tn.grad(lambda x: scaled(x).sum()), set_global),
        "under jit": (tn.jit(scaled, backend="numpy"), set_global),
        "in a nested layer": (nn.Sequential(nn.Identity(), Scaled()), set_global),
        "a layer's config": attribute(config, Tempered(config)),
        "given to a helper": attribute(config, lambda x: times_factor(x, config)),
        "slot": attribute(slotted, lambda x: x * slotted.factor),
        "class": attribute(kind, lambda x: x * kind.factor),
        "behind methods": attribute(trainer, trainer.step),
        "growing list": (lambda x: x * sum(terms), lambda number: terms.append(number - 2)),
        "dict": (lambda x: x * next(iter(table.values())), lambda number: table.update(w0=tn.Value(number))),
    }


@pytest.mark.parametrize("place", places())
def test_a_change_is_noticed(place):
    set_global(2.0)
    function, change = places()[place]
    compiled = tn.jit(function, backend="numpy")
    assert compiled(X).item() == 2
    change(5.0)
    assert compiled(X).item() == 5


def test_a_global_that_shares_a_name_with_a_method_is_no_reason_to_trace_again(monkeypatch):
    trainer = Trainer()
    compiled = tn.jit(lambda x: trainer.step(x), backend="numpy")
    compiled(X)
    program = compiled.program()
    monkeypatch.setitem(globals(), "step", 3)
    compiled(X)
    assert compiled.program() is program


def test_a_parameter_that_is_also_an_argument_gets_its_gradient():
    w = tn.Value([3.0], requires_grad=True)
    assert tn.jit(lambda p: tn.gradients((w * w).sum(), [p])[0], backend="numpy")(w).item() == 6
    assert tn.jit(lambda a, b: tn.gradients((a * b).sum(), [a])[0], backend="numpy")(w, w).item() == 6


def test_what_cannot_be_repeated_is_refused():
    with pytest.raises(RuntimeError, match="copy"):
        tn.jit(copy.copy, backend="numpy")(X)
    with pytest.raises(RuntimeError, match="changes a list or dict"):
        tn.jit(lambda table: table.update(w=table["w"] * 2), backend="numpy")({"w": X})

"""The catalogue of mistakes: one entry serves both checkers."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value
from tinygrad_nu.check import mistakes
from tinygrad_nu.check.report import Diagnosis

IDS = np.array([2, 0, 2, 1])


def diagnoses(forward, right, wrong, x):
    """What each checker says of a wrong rule, and what `compare_gradients` says from one op further down."""
    op = tn.op(forward)
    op.rule("x")(wrong)
    x = Value(x, requires_grad=True)
    upstream = np.random.default_rng(1).normal(size=op(x).shape)
    reports = [tn.gradcheck(op, x)]
    for function in (op, lambda x: op(tn.tanh(x))):
        out = function(x)
        op.rule("x")(wrong)
        (mine,) = tn.gradients(out, [x], upstream)
        op.rule("x")(right)
        reports.append(tn.compare_gradients(out, {x: mine}, upstream))
    return [fault for report in reports for fault in report.faults]


@pytest.mark.parametrize(
    ("cause", "forward", "right", "wrong"),
    [
        ("upstream", lambda x: np.sin(x), lambda g, out, x: g * tn.cos(x), lambda g, out, x: tn.cos(x)),
        (
            "transpose",
            lambda x: np.roll(x, 1),
            lambda g, out, x: g[[1, 2, 0]],
            lambda g, out, x: g[[2, 0, 1]],
        ),
        ("broadcast", lambda x: x + np.ones((3, 3)), lambda g, out, x: g.sum(0), lambda g, out, x: g[0]),
        ("broadcast", lambda x: x + np.ones((3, 3)), lambda g, out, x: g.sum(0), lambda g, out, x: g.sum(1)),
        (
            "overwrite",
            lambda x: x[IDS],
            lambda g, out, x: tn.zeros_like(x).at[IDS].add(g),
            lambda g, out, x: tn.zeros_like(x).at[IDS].set(g),
        ),
    ],
)
def test_both_checkers_name_a_mistake_alike(cause, forward, right, wrong):
    assert [fault.cause for fault in diagnoses(forward, right, wrong, [0.3, -0.8, 1.1])] == [cause] * 3


def test_a_new_mistake_is_one_entry(monkeypatch):
    monkeypatch.setattr(mistakes, "CATALOGUE", list(mistakes.CATALOGUE))

    @mistakes.mistake
    def reversed_upstream(wrong: mistakes.WrongEdge):
        if wrong.is_right_for(wrong.upstream[::-1]):
            yield Diagnosis("unknown", "it reverses the upstream gradient")

    right, wrong = (lambda g, out, x: g * out), (lambda g, out, x: g[::-1] * out)
    faults = diagnoses(lambda x: np.exp(x), right, wrong, [0.3, -0.8, 1.1])
    assert [fault.hint.endswith("it reverses the upstream gradient") for fault in faults] == [True] * 3

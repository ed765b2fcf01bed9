"""The checkers read a graph on the GPU by copying its numbers to the CPU."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, nn


def test_gradcheck_on_cuda(cuda, monkeypatch):
    model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Dropout(0.2)).to(cuda)
    x = Value(np.float32([[1, 2], [0, -1]]))
    assert tn.gradcheck(lambda x: model(x.to(cuda)), x, order=2)
    report = tn.gradcheck(lambda x: (h := model(x)) + h.detach(), x.to(cuda))
    assert [fault.cause for fault in report.faults] == ["branch"]
    monkeypatch.setitem(tn.tanh.rules, "x", lambda g, out, x: g * (out**2 - 1))
    assert [(fault.op, fault.cause) for fault in tn.gradcheck(model, x.to(cuda)).faults] == [("tanh", "sign")]


def test_compare_gradients_on_cuda(cuda):
    x = Value([1.0, 2.0]).to(cuda).requires_grad_()
    loss = (x * x).mean()
    assert tn.compare_gradients(loss, {x: x.detach()})
    assert [fault.factor for fault in tn.compare_gradients(loss, {x: [2.0, 4.0]}).faults] == [2]


def test_detect_nans_on_cuda(cuda):
    x = Value([0.0, 4.0]).to(cuda).requires_grad_().named("x")
    with pytest.raises(FloatingPointError, match=r"at \[0\]: inf, where x = 0"), tn.detect_nans():
        tn.softmax(tn.where(x > 0, x, -np.inf)).sum().backward()
        tn.sqrt(x).sum().backward()

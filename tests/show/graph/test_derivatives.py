"""Pictures of forward mode, and of the graphs that the transforms return."""

import numpy as np

import tinygrad_nu as tn
from tests.show.graph.seen import Seen
from tinygrad_nu import Value, nn


def test_forward_mode_shows_each_tangent_beside_its_value():
    x, w = Value(2.0, requires_grad=True), Value(5.0, requires_grad=True)
    h = tn.sin(x)
    (h * w).backward()
    seen = Seen(tn.draw(h * x + w, tangents={x: 3.0}))
    assert seen.node("x") == ["value", "2", "ẋ", "3"]
    assert seen.node("h = sin(x)")[2:] == ["ḣ", f"{3 * np.cos(2):.3g}"]
    assert seen.node("w")[-1] == "no tangent"
    assert seen.node("v1 = h * x")[-1] == "+  2 tangents add up"
    assert seen.node("out = v1 + w")[-2:] == ["tangent", f"{3 * (2 * np.cos(2) + np.sin(2)):.3g}"]
    assert ["ẋ * cos(x)", f"{3 * np.cos(2):.3g}"] in seen.edges
    assert not any("grad" in word or "∇" in word for words in seen.nodes + seen.edges for word in words)


def f(x):
    h = tn.sin(x)
    return (h * x).sum()


def test_the_results_of_transforms_are_named_for_what_they_are():
    x = Value([2.0, 1.0], requires_grad=True)
    forward = Seen(tn.draw(tn.jvp(f, (x,), (np.array([1.0, 0.0]),))[1]))
    assert {name for name in forward.names if name[0] != "v"} == {"x", "ẋ", "h", "ḣ", "tangent"}
    reverse = Seen(tn.draw(tn.grad(f)(x)))
    assert {name for name in reverse.names if name[0] != "v"} == {"x", "h", "∇h", "∇x", "constant"}


def test_a_jacobian_that_a_module_takes_lies_inside_it():
    class Penalty(nn.Module):
        def __init__(self):
            self.net = nn.Sequential(nn.Linear(2, 2), nn.Tanh())

        def forward(self, x):
            return (tn.jacobian(self.net)(x) ** 2).sum()

    x = Value([1.0, 2.0], requires_grad=True, dtype=np.float32)
    seen = Seen(tn.draw(Penalty()(x), depth=0))
    assert ({words[0] for words in seen.nodes}, len(seen.edges)) == ({"x", "loss = Penalty(…)"}, 1)

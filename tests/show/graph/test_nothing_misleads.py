"""Names agree between text and pictures, a mask is no fault, and a skip leaves from the layer's input."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show.graph.seen import Seen
from tinygrad_nu import Value, nn
from tinygrad_nu.show import latex
from tinygrad_nu.show.explorer.description import Description
from tinygrad_nu.show.graph import nodes
from tinygrad_nu.show.graph.grouping import grouped
from tinygrad_nu.show.graph.masks import masked_nodes
from tinygrad_nu.show.graph.outline import Outline


def loop(count):
    w, h, states = Value([0.5], requires_grad=True), Value([1.0]), []
    for x in Value(np.arange(count)[:, None] / count):
        h = tn.tanh(x * w + h * w)
        states.append((x, h))
    return h.sum(), states


@pytest.mark.parametrize("count", [3, 12])
def test_text_pictures_and_pages_number_a_loops_names_alike(count):
    loss, states = loop(count)
    steps = {step.node: step for step in tn.steps(loss)}
    on_the_page = Description(grouped(Outline([loss])), None, None).names
    formulas = {step.forward.partition(" = ")[2]: node for node, step in steps.items()}
    for t, (x, h) in enumerate(states, start=1):
        assert steps[h].name == on_the_page[h] == f"h_{t}"
        assert formulas[f"x_{t} * w"].inputs[0] is x and f"h_{t - 1} * w" in formulas
    assert f"h_{count}" in Seen(tn.draw(loss)).names


def test_a_result_keeps_its_name_beside_gates_of_that_name():
    o = tn.tanh(nn.LSTM(2, 2)(tn.randn((3, 1, 2)))[0])
    assert next(tn.steps(o.sum())).input_name == "o"


def test_latex_has_primes_and_no_casts():
    assert latex.symbol("h_3′") == "h_{3}'"
    w = Value([1.0], requires_grad=True, dtype=np.float32)
    steps = tn.steps((w * Value([2.0], dtype=np.float64)).sum())
    assert "astype" in repr(steps) and "astype" not in steps.latex()


MASK = np.array([0, -np.inf, 0])


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (lambda s: tn.softmax((s + MASK) / 2), 3),
        (lambda s: tn.softmax(tn.where(MASK < 0, -np.inf, s)), 1),
        (lambda s: tn.log_softmax(s + MASK)[0], 3),
        (lambda s: (s + MASK).sum(), 0),  # it reaches the output
        (lambda s: (s + MASK) * 0, 0),  # it becomes a NaN
        (lambda s: tn.softmax(tn.log(s)), 0),  # an op made it
        (lambda s: tn.softmax(tn.log(s) + MASK), 0),
        (lambda s: tn.tanh(s - MASK), 0),
    ],
)
def test_only_a_constants_minus_infinity_that_does_no_harm_is_a_mask(make, count):
    with np.errstate(all="ignore"):
        out = make(Value([0.0, 1.0, 2.0], requires_grad=True))
    assert len(masked_nodes(Outline([out]))) == count
    page = Description(Outline([out]), None, None).whole()
    assert (
        any(tensor["trouble"] for tensor in page["tensors"])
        == (nodes.ALARM in tn.draw(out).source)
        == (not count)
    )


class Residual(nn.Module):
    def __init__(self, **options):
        super().__init__()
        self.conv = nn.Conv2d(1, 1, 3, **options)

    def forward(self, x, skip):
        return (self.conv(x) + skip).named("y")


@pytest.mark.parametrize("options", [{"padding": 1}, {"padding": "same", "dilation": 2}])
def test_a_residual_block_on_data_has_one_input(options):
    block, x, other = Residual(**options), *(tn.randn((1, 1, 4, 4)).named(name) for name in ("x", "other"))
    assert sorted(Seen(tn.draw(block(x, x), depth=1)).readers("x")) == ["conv", "y"]
    assert "columns" not in Seen(tn.draw(block(x, x), backward=True)).names
    apart = Seen(tn.draw(block(x, other), depth=1))
    assert apart.readers("other") == ["y"] and "im2col of conv's input" in apart.node("columns")


def test_a_connector_is_not_called_as_a_node_is():
    x = Value(np.ones((4, 4)), requires_grad=True, name="A")
    for name in "BCDEFGHI":
        x = (x @ x).named(name)
    source = tn.draw(x, backward=True).source
    connectors = [line for line in source.splitlines() if "shape=circle" in line]
    assert connectors and all("<B>J</B>" in line or "<B>K</B>" in line for line in connectors)


def test_a_frames_title_stands_clear_of_a_skip_that_enters_it():
    x, block = tn.randn((1, 1, 4, 4)).requires_grad_(), Residual(padding=1)
    assert "labeljust=r" not in tn.draw(block.conv(x), depth=1).source
    assert "labeljust=r" in tn.draw(block(x, x), depth=1).source

"""Loops, identical blocks and runs of reshapes are found in the graph alone."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn
from tinygrad_nu.show.graph.captions import Captions
from tinygrad_nu.show.graph.folding import Folding
from tinygrad_nu.show.graph.grouping import grouped
from tinygrad_nu.show.graph.numbering import numbered_labels
from tinygrad_nu.show.graph.outline import Outline


def random(*shape, requires_grad=True):
    return Value(np.random.default_rng(0).normal(size=shape), requires_grad, dtype=np.float32)


def rnn(steps):
    W_xh, W_hh, h = random(3, 5), random(5, 5), random(2, 5, requires_grad=False)
    for x in random(steps, 2, 3, requires_grad=False):
        h = tn.tanh(x @ W_xh + h @ W_hh)
    return h.sum()


def two_layers_of_one_function():
    def cell(x, h, w):
        return tn.tanh((x + h) @ w)

    weights, low, high = [random(3, 3), random(3, 3)], random(3), random(3)
    for x in random(7, 3):
        low = cell(x, low, weights[0])
        high = cell(low, high, weights[1])
    return high


def odd_one_out():
    h = random(3)
    for t in range(12):
        h = tn.tanh(h * 2 + 1 if t == 5 else h * 3)
    return h


def nested():
    h = random(3)
    for _ in range(3):
        for _ in range(4):
            h = tn.tanh(h)
        h = h / 2
    return h


def side_by_side():
    x = random(3)
    return tn.stack([tn.tanh(x * n) for n in range(6)])


def layers(*widths):
    pairs = [(nn.Linear(a, b), nn.ReLU()) for a, b in zip(widths, widths[1:])]  # noqa: RUF007
    return nn.Sequential(*[layer for pair in pairs for layer in pair])(random(widths[0]))


def repetitions(outline):
    return [box for box in outline.page.inwards() if box.role == "repetition"]


LOOPS = {
    "rnn": (lambda: rnn(40), ["40 steps"]),
    "two steps": (lambda: rnn(2), []),
    "two layers": (two_layers_of_one_function, ["7 steps"]),
    "odd one out": (odd_one_out, ["5 steps", "6 steps"]),
    "nested": (nested, ["3 steps"] + ["4 steps"] * 3),
    "side by side": (side_by_side, ["6 steps"]),
    "scan": (lambda: tn.scan(lambda h, x: (tn.tanh(h + x),) * 2, random(3), random(20, 3))[1], ["20 steps"]),
    "LSTM": (lambda: nn.LSTM(3, 2)(random(40, 3))[0], ["40 steps"]),
    "deep GRU": (lambda: nn.GRU(3, 2, 2, bidirectional=True)(random(5, 3))[0], ["5 steps"] * 4),
    "a cell is no loop": (lambda: nn.LSTMCell(3, 2)(random(3))[0], []),
    "blocks": (lambda: models.MiniTransformer(3, 2, 2, 1, 2, layers=5)([0, 1]), ["5 × TransformerBlock"]),
    "equal layers": (lambda: layers(2, 3, 3, 3, 3, 3), ["4 steps"]),
    "unequal layers": (lambda: layers(2, 3, 4, 5, 6, 7), []),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_are_found_and_every_box_can_be_laid_out(name):
    build, titles = LOOPS[name]
    outline = grouped(Outline([build()]))
    assert [box.title for box in repetitions(outline)] == titles
    assert not any(box.steps_differ for box in repetitions(outline))
    boxes, captions = list(outline.page.inwards()), Captions(outline)
    held = [id(item) for box in boxes for item in box.members if isinstance(item, Value)]
    assert sorted(held) == sorted(map(id, outline.nodes))
    assert all(Folding(outline, box).can_be_laid_out and captions.of(box).title for box in boxes)


def test_a_step_holds_its_own_input_but_neither_the_weights_nor_the_first_state():
    outline = grouped(Outline([rnn(40)]))
    [repetition], captions = repetitions(outline), Captions(outline)
    assert [box.title for box in repetition.members] == ["step 1", "× 38", "step 40"]
    assert {captions.name(x) for x in repetition.shared} == {"W_xh", "W_hh"}
    for number, step in enumerate(repetition.each_step(), start=1):
        assert [x.op.name for x in step.nodes] == ["leaf", "matmul", "matmul", "add", "tanh"]
        assert [captions.short_name(step.nodes[n]) for n in (0, -1)] == [f"x_{number}", f"h_{number}"]


def test_leaves_are_called_as_in_the_source_that_used_them():
    def f(weights):
        table, bias, scale = random(4, 3), random(3), random(3)
        return tn.maximum(table[1] @ weights["first"].T + bias, weights["floor"]) * tn.exp(scale)

    names = numbered_labels([f({"first": random(3, 3), "floor": random(3)})])
    assert {name for x, name in names.items() if x.is_leaf} == {"table", "first", "bias", "floor", "scale"}

"""Real models fit a slide by default, and the options for slides."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show import graphs
from tests.show.graph.seen import Seen
from tests.show.graph.test_grouping import random
from tinygrad_nu import Value, nn
from tinygrad_nu.nn import functional as F

MODELS = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "pictures.py"))


def unequal_layers():
    return nn.Sequential(*[nn.Linear(n, n + 1) for n in range(5, 25)])(random(5))


# Each model, the nodes that stand from left to right, and those that stand from top to bottom.
SLIDES = {
    "rnn": (MODELS["rnn"], ["h_0", "h_1", "× 38", "h_40", "logits", "loss"], []),
    "five steps": (lambda: MODELS["rnn"](5), ["h_1", "h_2", "h_3", "h_4", "h_5"], []),
    "LSTM cell": (MODELS["lstm_cell"], ["x", "f", "c_t", "h_t"], ["f", "i", "g", "o"]),
    "attention": (
        MODELS["attention"],
        ["query", "q", "scores", "attention_weights", "heads"],
        ["q", "k", "v"],
    ),
    # It wraps, at places that move with the widths of its numbers.
    "ResNet": (MODELS["resnet"], ["first", "second"], ["stem.0", "head"]),
    "Llama": (lambda: MODELS["llama"](9), ["embed_tokens", "layers.0", "× 7", "layers.8", "logits"], []),
    "LSTM": (lambda: nn.LSTM(8, 8)(random(20, 8))[0], ["c_1", "h_1", "× 18", "step 20"], ["f_1", "o_1"]),
    "a long chain": (unequal_layers, ["layer0", "layer1"], ["layer0", "layer10", "out"]),
}


@pytest.mark.parametrize("name", SLIDES)
def test_a_model_is_legible_and_in_order(name):
    build, across, down = SLIDES[name]
    seen = Seen(tn.draw([build()]))
    assert seen.font_on_a_slide > 13  # Graphviz's versions and the fonts differ a little
    for names, axis in (across, 0), (down, 1):
        places = [seen.place(name)[axis] for name in names]
        assert places == sorted(set(places))


def test_a_shared_weight_has_one_edge_and_the_gradient_of_all_steps():
    w, h = Value(0.9, requires_grad=True), Value(2.0, name="start")
    for _ in range(20):
        h = h * w
    seen = Seen(tn.draw(h, backward=True))
    assert (seen.names, seen.readers("w")) == (["start", "w", "h_1", "× 18", "h_20"], ["h_1"])
    slope = f"{2 * 20 * 0.9**19:.3g}"
    assert seen.node("w") == ["shared by 20 steps", "value", "0.9", "grad", slope, "+  20 gradients add up"]
    assert [slope] in seen.edges


@pytest.mark.parametrize("name", graphs.HOSTILE[:8], ids=ascii)
def test_names_stay_text_in_a_folded_loop(name):
    w, h = Value(0.5, requires_grad=True, name=name), Value(1.0)
    for _ in range(12):
        h = tn.tanh(h * w)
    seen = Seen(tn.draw(h, numbers=False))
    assert seen.node(name) == ["shared by 12 steps"]
    assert f"h_12 = tanh(h_11 * {name})" in " ".join(seen.nodes[-1])


def test_the_middle_tells_of_a_nan_and_of_steps_that_differ():
    h, w = random(3), random(3)
    for t in range(20):
        h = h * (np.nan if t == 9 else 1.0) if t % 3 == 0 else h
        h = tn.tanh(h + w)
    assert Seen(tn.draw(h)).node("× 18") == ["steps 2 to 19", "not all alike", "NaN inside"]


def test_without_folding_every_step_shows():
    seen = Seen(tn.draw(MODELS["rnn"](8), depth=1, fold=False, numbers=False))
    assert {f"{name}_{t}" for name in "xh" for t in range(1, 9)} < set(seen.names)
    assert len(seen.readers("W_hh")) == 1
    steps = Seen(tn.draw(MODELS["rnn"](20), fold=False, numbers=False)).names
    assert {name for name in steps if name[0] in "hv"} == {f"h_{t}" for t in range(21)}


def test_a_folded_cell_keeps_the_users_name():
    cell = nn.GRUCell(3, 2)
    h = cell(random(3), cell(random(3)).named("h1")).named("h2")
    assert {"h1 = GRUCell(…)", "h2 = GRUCell(…)"} < {words[0] for words in Seen(tn.draw(h, depth=0)).nodes}


def test_a_library_function_reads_as_it_was_called():
    x = random(1, 1, 4, 4)
    small = F.avg_pool2d(x, 2)
    large = F.interpolate(small, size=(4, 4))
    model = nn.Sequential(*[nn.Conv2d(n, n + 1, 1) for n in range(1, 5)])
    seen = Seen(tn.draw(model(large), numbers=False))
    calls = {" ".join(words).partition(")")[0] for words in seen.nodes}
    assert {"small = avg_pool2d(x", "large = interpolate(small"} < calls


def test_hidden_numbers_leave_the_shapes_and_the_marks():
    seen = Seen(tn.draw(graphs.faults(), backward=True, numbers=False))
    assert (seen.node("bad"), seen.node("dead")) == (
        ["(2,)", "gradient: 1 NaN"],
        ["(2,)", "grad", "all zero"],
    )
    assert not any("value" in words for words in seen.nodes)


@pytest.mark.parametrize(
    ("direction", "axis", "sign"), [("right", 0, 1), ("left", 0, -1), ("down", 1, 1), ("up", 1, -1)]
)
def test_direction(direction, axis, sign):
    seen = Seen(tn.draw(graphs.lesson(), direction=direction, numbers=False))
    places = [sign * seen.place(name)[axis] for name in ("x", "h", "loss")]
    assert places == sorted(set(places))


def test_frames_fill_in_the_gradients_and_nothing_moves(tmp_path):
    x = Value(3.0, requires_grad=True)
    y = x * x * 100
    tn.draw(y, tmp_path / "pass.svg", backward=True, frames=True)
    assert sorted(file.name for file in tmp_path.iterdir()) == [f"pass-0{n}.svg" for n in range(4)]
    frames = [Seen(file.read_bytes()) for file in sorted(tmp_path.iterdir())]
    assert [frame.node("x")[2:] for frame in frames] == [
        [],
        [],
        ["grad", "300", "+  1 of 2 so far"],
        ["grad", "600", "+  2 gradients add up"],
    ]
    assert [sum(map(bool, frame.edges)) for frame in frames] == [0, 1, 2, 3]
    assert all(frame.outlines == frames[0].outlines for frame in frames)

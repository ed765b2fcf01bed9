"""The plots hold the numbers that they claim to, and users' text as it was typed."""

import importlib
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn

pytest.importorskip("matplotlib")

NOT_MATHS = r"$\frac{$ <b>"  # matplotlib raises if it reads this as a formula


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_losses(suffix, start, tmp_path):
    path = tmp_path / f"loss.{suffix}"
    curves = {NOT_MATHS: ([1, 2, 3], [3.0, 2.0, np.nan]), "_held out": ([2], [2.5]), "empty": ([], [])}
    [axes] = tn.plots.losses(curves, path).axes
    assert path.read_bytes().startswith(start)
    assert texts(axes.get_legend().get_texts()) == [f"{NOT_MATHS} (nan at step 3)", "_held out"]
    assert_array_equal(axes.lines[0].get_xydata(), [[1, 3], [2, 2], [3, np.nan]])


def test_a_long_curve_is_smoothed_but_keeps_its_start():
    values = np.concatenate([[1000.0], 2 + (-1.0) ** np.arange(999)])
    [axes] = tn.plots.losses({"train": (range(1000), values)}).axes
    raw, smooth = (line.get_ydata() for line in axes.lines)
    assert_array_equal(raw, values)
    assert smooth[0] == 1000
    assert_allclose(smooth[100:], 2, atol=0.1)
    assert axes.get_yscale() == "log"


def test_layers_shows_each_output_and_its_gradient(rng):
    net, x = nn.Sequential(nn.Linear(3, 50), nn.ReLU()), rng.normal(size=(4, 3))
    out = net(x)
    spread, zeros, sizes = tn.plots.layers(nn.functional.mse_loss(out, np.ones((4, 50)))).axes
    assert net[0].weight.grad is None
    assert texts(spread.get_yticklabels()) == ["0 Linear", "1 ReLU"]
    hidden = net[0](x).numpy()
    assert_allclose(spread.lines[0].get_xdata(), np.median(hidden), rtol=1e-5)
    assert_allclose([bar.get_width() for bar in zeros.patches], [0, 100 * np.mean(hidden <= 0)])
    slope = 2 * (out.numpy() - 1) / 200
    expected = [np.sqrt(np.mean(g**2)) for g in (slope * (hidden > 0), slope)]
    assert_allclose(sizes.lines[0].get_xdata(), expected, rtol=1e-5)


def test_layers_without_modules_are_named_results_and_faults_are_written_out():
    h = (Value([1.0, np.inf], requires_grad=True) * 2).named(NOT_MATHS)
    figure = tn.plots.layers(tn.where(h < 0, h, 1.0).sum())
    assert texts(figure.axes[0].get_yticklabels()) == [NOT_MATHS]
    assert [texts(axes.texts) for axes in figure.axes] == [["NaN or inf"], ["zero"]]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("backend", [None, "numpy"])
def test_gradient_sizes_of_a_step(backend):
    net = nn.Sequential(nn.Linear(2, 1), nn.Linear(1, 1, bias=False), nn.Linear(1, 1).requires_grad_(False))
    net[1].weight.data, net[2].weight.data = np.full((1, 1), 1e-30), np.ones((1, 1))

    def step(x):
        net(x).sum().backward()
        sizes = tn.plots.gradient_sizes(net)
        net.zero_grad()
        return sizes

    step = tn.jit(step, backend) if backend else step
    sizes = [step(np.array([[n, 1.0]])) for n in (1, 5)]
    [axes] = tn.plots.gradients(sizes, steps=[10, 20]).axes
    assert texts(axes.get_legend().get_texts()) == ["1 Linear", "0 Linear"]
    assert_allclose(axes.lines[0].get_xydata(), [[10, 1e-30], [20, 3e-30]], rtol=1e-5)  # (x, 1, 1) 1e-30


def test_many_layers_are_a_heat_map_and_faults_are_written_out():
    sizes = [{NOT_MATHS: fault, "dead": 0.0} | {f"w{n}": n for n in range(1, 20)} for fault in (1, np.nan)]
    axes = tn.plots.gradients(sizes).axes[0]
    assert texts(axes.get_yticklabels())[:3] == [f"{NOT_MATHS} (nan at step 2)", "dead (zero)", "w1"]
    assert "1e+01" in texts(axes.figure.axes[1].get_yticklabels())
    assert_allclose(axes.collections[0].get_array()[2:, 1], range(1, 20))


def test_gradient_sizes_by_depth_and_by_name():
    model = models.MiniTransformer(5, seq_len=3, d_model=4, heads=2, d_ff=4)
    model.loss([0, 1], [1, 2]).backward()
    assert list(tn.plots.gradient_sizes(model, depth=1)) == ["embedding", "blocks.0", "blocks.1", "head"]
    [size] = tn.plots.gradient_sizes({"w": model.head.weight}).values()
    assert_allclose(size.item(), np.sqrt(np.mean(model.head.weight.grad.numpy() ** 2)), rtol=1e-5)


def test_confusion():
    axes = tn.plots.confusion([[3, 1], [0, 2]], [NOT_MATHS, "dog"]).axes[0]
    assert_allclose(axes.images[0].get_array(), [[0.75, 0.25], [0, 1]])
    assert {text.get_position(): text.get_text() for text in axes.texts} == {
        (0, 0): "3",
        (1, 0): "1",
        (1, 1): "2",
    }
    assert texts(axes.get_yticklabels()) == [NOT_MATHS, "dog"]


@pytest.fixture
def logits():
    return models.MiniTransformer(5, seq_len=3, d_model=4, heads=2, d_ff=4)([[0, 1, 2], [4, 3, 1]])


def test_depth_folds_layers(logits):
    names = texts(tn.plots.layers(logits.sum(), depth=1).axes[0].get_yticklabels())
    assert [name.split()[0] for name in names] == ["embedding", "positions", "blocks.0", "blocks.1", "head"]


@pytest.mark.slow
def test_attention_has_a_map_for_each_head_of_each_layer(logits, tmp_path):
    figure = tn.plots.attention(logits, tmp_path / "maps.svg", tokens=[NOT_MATHS, " ", "\n"], sample=1)
    maps = [axes for axes in figure.axes if axes.images]
    assert [axes.get_title() for axes in maps] == ["head 0", "head 1"] * 2
    assert maps[2].get_ylabel().startswith("blocks.1.attention")
    assert texts(maps[0].get_xticklabels()) == [NOT_MATHS.replace(" ", "·"), "·", r"\n"]


def test_attention_shows_the_chosen_sample(rng):
    q = Value(rng.normal(size=(2, 1, 3, 4)), requires_grad=True)
    [image] = tn.plots.attention(nn.functional.attention(q, q, q), sample=1).axes[0].images
    scores = np.exp(q.numpy()[1, 0] @ q.numpy()[1, 0].T / 2)
    assert_allclose(image.get_array(), scores / scores.sum(1, keepdims=True))


@pytest.mark.parametrize(
    ("plot", "message"),
    [
        (lambda y: tn.plots.losses({}), "nothing to plot"),
        (lambda y: tn.plots.losses({"a": ([1, 2], [1.0])}), "two lists of one length"),
        (lambda y: tn.plots.losses({"a": [[3.0, 2.0]]}), "two lists of one length"),
        (lambda y: tn.plots.losses({"a": ([1], [1.0])}, "loss.txt"), ".png, .svg or .pdf"),
        (lambda y: tn.plots.gradient_sizes(nn.Linear(1, 1)), "before zero_grad"),
        (lambda y: tn.plots.gradients({"w": 1.0}), "give a list"),
        (lambda y: tn.plots.gradients([{"w": 1.0}], steps=[1, 2]), "1 measurements"),
        (lambda y: tn.plots.confusion([[1, 2]]), "a row and a column"),
        (lambda y: tn.plots.layers(y.detach()), "no graph"),
        (lambda y: tn.plots.layers(Value(1.0, requires_grad=True) * 2), "no layers"),
        (lambda y: tn.plots.attention(Value(1.0, requires_grad=True) * 2), "no attention"),
        (lambda y: tn.plots.attention(y, tokens="ab"), "2 tokens cannot label"),
        (lambda y: tn.plots.attention(y, sample=2), r"outside \[0, 2\)"),
    ],
)
def test_mistakes(plot, message, logits):
    with pytest.raises((ValueError, IndexError), match=message):
        plot(logits)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.delitem(sys.modules, "tinygrad_nu.show.plots", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"pip install .tinygrad_nu\[draw\]"):
        importlib.import_module("tinygrad_nu.show.plots")


@pytest.mark.parametrize(
    "curves", [[3, 2], (3, 2), np.array([3, 2]), {"train": [3, 2]}, [tn.Value(3.0), tn.Value(2.0)]]
)
def test_a_bare_list_of_losses_is_numbered_from_one(curves):
    assert tn.plots.losses(curves).axes[0].lines[0].get_xydata().tolist() == [[1, 3], [2, 2]]

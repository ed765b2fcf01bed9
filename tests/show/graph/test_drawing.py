"""What a picture says, read back from the SVG that Graphviz makes of it."""

import cProfile
import pstats
import shutil
import sys

import graphviz
import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show import graphs
from tests.show.graph.seen import Seen
from tinygrad_nu import Value, models, nn
from tinygrad_nu.show import summaries
from tinygrad_nu.show.explorer import layout
from tinygrad_nu.show.graph import nodes


@pytest.fixture(params=["dot", "extra"])
def renderer(request, monkeypatch):
    if request.param == "extra":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot")


def test_a_node_for_each_op_with_its_shape_value_and_gradient():
    a, b = Value([2.0, 3.0], requires_grad=True), Value([5.0, 7.0], requires_grad=True)
    product = a * b
    total = (product + 1).sum()
    assert Seen(tn.draw(total)).node("a") == ["(2,)", "value", "2", "3"]
    total.backward()
    seen = Seen(tn.draw(total))
    assert len(seen.nodes) == 5
    assert seen.node("a") == ["(2,)", "value", "2", "3", "grad", "5", "7"]
    assert seen.node("product = a * b") == ["multiply · (2,)", "value", "10", "21", "grad", "1", "1"]
    assert seen.node("total = sum(v1)") == ["value", "33", "grad", "1"]


def test_a_large_tensor_has_statistics_and_a_heat_map():
    x = Value(np.repeat([[-1.0, 3.0]], 20, axis=0))
    seen = Seen(tn.draw(x))
    assert seen.node("x") == ["(20, 2)", "value", "mean 1", "std 2"]
    assert {summaries.colour(1), summaries.colour(-1 / 3)} <= seen.fills("x")


def test_backward_marks_rules_sums_and_broadcasts_and_touches_no_grad():
    loss = graphs.lesson()
    seen = Seen(tn.draw(loss, backward=True))
    assert loss.grad is None
    assert seen.edges.count(["dv3 * h"]) == 2  # h * h has two edges
    assert ["x.T @ dv1"] in seen.edges
    assert ["Σ over broadcast", "(2, 2) → (2,)"] in seen.edges
    assert [words[0] for words in seen.nodes if "+  2 gradients add up" in words] == ["h = tanh(v2)"]
    h = np.tanh([[1.0, -0.3], [-0.3, 0.15]])
    assert seen.node("b")[-2:] == [f"{x:.3g}" for x in (2 * h * (1 - h**2)).sum(0)]


def test_nan_zero_and_no_gradient_differ_in_words_and_in_colour():
    seen = Seen(tn.draw(graphs.faults(), backward=True))
    assert seen.node("bad")[-2:] == ["NaN", "0.25"]
    assert (seen.node("dead")[-1], seen.node("fixed")[-1]) == ("all zero", "no gradient")
    marks = {nodes.ALARM, nodes.ZERO_TINT}
    assert [seen.fills(name) & marks for name in ("bad", "dead", "fixed")] == [
        {nodes.ALARM},
        {nodes.ZERO_TINT},
        set(),
    ]


def test_a_folded_module_tells_of_a_nan_inside():
    layer = nn.Sequential(lambda x: tn.where(x > 0, tn.sqrt(x), 0))
    with np.errstate(invalid="ignore"):
        y = layer(Value([-1.0, 4.0], requires_grad=True))
    assert Seen(tn.draw(y, depth=0)).node("y = Sequential(…)")[-3:] == ["0", "2", "NaN inside"]


def test_an_updated_leaf_shows_the_numbers_that_were_used():
    w = Value(3.0, requires_grad=True)
    y = w * w
    w.data = 10.0
    assert Seen(tn.draw(y, backward=True)).node("w")[:4] == ["value", "3", "grad", "6"]


def test_the_demo_transformer_fits_a_screen_and_unfolds_by_depth():
    loss = graphs.transformer()
    seen = Seen(tn.draw(loss, depth=1, backward=True))
    parts = ["blocks.0", "blocks.1", "embeddings =", "head", "index", "loss =", "positions"]
    assert sorted(words[0] for words in seen.nodes) == parts
    _, _, width, height = map(float, seen.root.get("viewBox").split())
    assert width < 1600 and height < 900
    block = 4 * (64 * 64 + 64) + 2 * 64 * 128 + 128 + 64 + 4 * 64
    assert seen.node("blocks.1")[:2] == ["TransformerBlock · (32, 64)", f"{block:,} parameters"]
    assert len(Seen(tn.draw(loss, depth=0)).nodes) == 3
    deep = Seen(tn.draw(loss, depth=3))
    assert ["blocks.1.attention", "SelfAttention · 16,640 parameters"] in deep.boxes
    assert deep.node("blocks.1.attention.query")[:2] == ["Linear · (32, 64)", "4,160 parameters"]


def test_a_folded_module_gives_the_name_that_the_next_formula_uses():
    net = nn.Sequential(nn.Linear(2, 2), tn.tanh)
    y = net(Value([1.0, 2.0], dtype=np.float32))
    target = Value([0.0, 1.0], name="target", dtype=np.float32)
    titles = [words[0] for words in Seen(tn.draw(nn.functional.mse_loss(y, target), depth=1)).nodes]
    assert sorted(titles) == ["data", "layer0", "loss = mse_loss(…)", "target", "y = tanh(layer0)"]
    assert "y = Sequential(…)" in [words[0] for words in Seen(tn.draw(y * 2, depth=0)).nodes]


def test_buffers_keep_their_names_and_stay_in_their_modules():
    model = models.SignalClassifier(1, 4, 2, width=2).eval()
    seen = Seen(tn.draw(model(Value([1.0, 2.0, 3.0, 4.0], requires_grad=True)), depth=1))
    titles = {words[0] for words in seen.nodes}
    assert {"input_mean", "input_std", "norms.0"} < titles
    assert not any(title.startswith("data") for title in titles)


def test_gradients_draw_like_any_graph():
    x, y = Value(2.0, requires_grad=True), Value(5.0, requires_grad=True)
    wave = tn.sin(x)
    seen = Seen(tn.draw(tn.gradients(wave * y, [x, y])))
    assert seen.node("∇y = 1 * wave") == ["multiply", "from multiply's rule", "value", f"{np.sin(2):.3g}"]
    [dx] = [words for words in seen.nodes if words[0].startswith("∇x = ")]
    assert dx[-1] == f"{5 * np.cos(2):.3g}"


def test_a_custom_op_draws_with_its_rule():
    @tn.op
    def cube(x):
        return x**3

    cube.rule("x")(lambda g, out, x: g * 3 * x**2)
    y = cube(Value(2.0, requires_grad=True, name="x"))
    seen = Seen(tn.draw(y, backward=True))
    assert (seen.node("y = cube(x)")[1], seen.edges) == ("8", [["dy * 3 * x**2", "12"]])


@pytest.mark.parametrize("name", graphs.HOSTILE, ids=ascii)
def test_names_stay_text(name, renderer):
    seen = Seen(tn.draw(graphs.named(name), depth=2, backward=True))
    assert (len(seen.nodes), len(seen.edges)) == (4, 3)
    assert seen.nodes[0][0] == name
    assert " ".join(seen.nodes[-1]).startswith(f"{name}! = {name}(")
    assert [words[0] for words in seen.boxes] == [name, name]


def test_invisible_characters_show_as_escapes():
    assert Seen(tn.draw(Value(1.0, name="a\n\x00\ud800"))).nodes[0][0] == r"a\n\x00\ud800"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", graphs.ODD)
def test_odd_graphs_show_every_node(name):
    value = graphs.ODD[name]()
    nodes, pending = {value}, [value]
    while pending:
        new = {x for x in pending.pop().inputs if x.ndim or x.op.name != "constant"} - nodes
        nodes |= new
        pending += new
    assert len(Seen(tn.draw(value, fold=False, backward=value.requires_grad)).nodes) == len(nodes)


@pytest.mark.parametrize(
    ("suffix", "start"), [("svg", b"<?xml"), ("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")]
)
def test_files(suffix, start, renderer, tmp_path):
    path = tmp_path / f"graph.{suffix}"
    assert isinstance(tn.draw(graphs.lesson(), path), graphviz.Digraph)
    assert [file.read_bytes()[: len(start)] for file in tmp_path.iterdir()] == [start]


def test_it_shows_in_a_notebook_and_renders_like_any_digraph(renderer, tmp_path):
    picture = tn.draw(graphs.lesson())
    assert "h = tanh(v2)" in picture._repr_mimebundle_()["image/svg+xml"]
    picture.render(tmp_path / "graph", format="png")
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")


def test_without_graphviz_text_works_and_rendering_says_how_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert tn.draw(graphs.lesson(), tmp_path / "a.dot").source == (tmp_path / "a.dot").read_text("utf-8")
    layout._read.cache_clear()  # another test may have laid out this graph
    for write, name in [(tn.draw, "a.svg"), (tn.explore, "a.html")]:
        with pytest.raises(ImportError, match=r'pip install "tinygrad_nu\[draw\]"'):
            write(graphs.lesson(), tmp_path / name)
    assert [file.name for file in tmp_path.iterdir()] == ["a.dot"]


def residual(x, depth):
    for _ in range(depth):
        x = x + tn.tanh(x)
    return x


def unrepeated(x, count):
    """No two ops come from one place in the source."""
    return eval("x" + " * x" * count)


def test_too_big_a_graph_is_refused_with_the_way_to_fold_it():
    x = Value(1.0, requires_grad=True)
    with pytest.raises(ValueError, match=r"701 nodes or more.*in an nn.Module"):
        tn.draw(residual(x, 700), fold=False)
    folded = nn.Sequential(lambda x: residual(x, 700))(x)
    with pytest.raises(ValueError, match=r"701 nodes or more.*depth=0"):
        tn.draw(folded, fold=False)
    with pytest.raises(ValueError, match="edges that cross"):
        tn.draw(unrepeated(x, 200), fold=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "build",
    [
        lambda depth: residual(Value([1.0, 2.0], requires_grad=True), 4 * depth),
        lambda depth: models.MiniTransformer(3, 2, 2, 1, 2, layers=depth).loss([0, 1], [1, 2]),
    ],
    ids=["ops", "modules"],
)
def test_the_work_is_linear_in_residual_depth(build):
    """Work is counted in Python calls. Blocks 22 to 26 cost no more than blocks 17 to 21."""

    def calls(depth):
        value, profile = build(depth), cProfile.Profile()
        profile.runcall(tn.draw, value, backward=True)
        return pstats.Stats(profile).total_calls

    calls(16)
    first, second, third = calls(16), calls(21), calls(26)
    assert third - second < 1.05 * (second - first)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda y: tn.draw(nn.Tanh()), TypeError, "not Tanh"),
        (lambda y: tn.draw([y, 1.0]), TypeError, "not float"),
        (lambda y: tn.draw([]), TypeError, "takes a Value"),
        (lambda y: tn.draw(y, "graph.jpg"), ValueError, r"\.svg, \.png, \.pdf, \.dot"),
        (lambda y: tn.draw(y, depth=-1), ValueError, "not -1"),
        (lambda y: tn.draw([y, y], backward=True), ValueError, "from one Value"),
        (lambda y: tn.draw(y, direction="LR"), ValueError, "'right', 'down', 'left', 'up', not 'LR'"),
        (lambda y: tn.draw(y, backward=True, frames=True), ValueError, "give a path"),
        (lambda y: tn.draw(y, "pass.svg", frames=True), ValueError, "backward=True or tangents="),
        (lambda y: tn.draw(y, backward=True, tangents={y: 1}), ValueError, "a picture of each"),
        (lambda y: tn.draw([y, y], tangents={y: 1}), ValueError, "ends at one Value"),
        (lambda y: tn.draw(y.detach(), backward=True), RuntimeError, "no graph"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call(graphs.lesson())

"""What the explorer's file holds. What the page does with it is in `test_explorer_in_a_browser.py`."""

import base64

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.nn import layer_table
from tests.show import graphs
from tinygrad_nu import Value, nn
from tinygrad_nu.show.explorer import tensors


def item(graph, name):
    [found] = [item for item in graph["items"] if item["name"] == name]
    return found


def entries(graph, number):
    """Those of a tensor of finite floats."""
    parts = np.frombuffer(base64.b64decode(graph["tensors"][number]["entries"]), np.uint8).reshape(-1, 3)
    exponent, digits = np.divmod(parts @ [65536, 256, 1], 20000)
    return (digits - 10000) * 10.0 ** (exponent - 400)


def test_the_page_holds_each_gradient_and_touches_no_grad(tmp_path):
    loss = graphs.lesson()
    page = tn.explore(loss, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == page.html
    assert loss.grad is None
    graph = graphs.described(page)
    h = np.tanh([[1.0, -0.3], [-0.3, 0.15]])
    expected = np.array([[1.0, 2.0], [-1.0, 0.5]]).T @ (2 * h * (1 - h**2))
    assert_allclose(entries(graph, item(graph, "W")["derivative"]), expected.ravel(), 1e-3)
    assert item(graph, "x")["derivative"] is None
    assert item(graph, "h")["source"][1] == "h = tn.tanh(x @ w + b)"


def test_the_demo_transformer_is_whole_and_under_3_mb():
    page = tn.explore(graphs.transformer())
    assert len(page.html.encode()) < 3e6
    assert all(tensor["held"] == tensor["size"] for tensor in graphs.described(page)["tensors"])


def test_large_tensors_share_what_small_ones_and_attention_leave(monkeypatch):
    monkeypatch.setattr(tensors, "MOST_ENTRIES", 1000)
    scale, scores = Value([1.0] * 20, requires_grad=True, name="scale"), Value(np.eye(20), name="scores")
    graph = graphs.described(tn.explore(tn.softmax(scale * scores).named("attention_weights")))
    held = {x["name"]: graph["tensors"][x["value"]]["held"] for x in graph["items"][1:]}
    assert (held["scale"], held["attention_weights"]) == (20, 400) and 100 < held["scores"] < 400
    assert 990 < sum(tensor["held"] for tensor in graph["tensors"]) <= 1000


def attending(ids, keys=None):
    table = nn.Embedding(9, 4)
    q = (table(np.array(ids)) + table(np.arange(len(ids[0]))))[:, None]  # with positions, and one head
    k = q if keys is None else table(np.array(keys))[:, None]
    return nn.functional.attention(q, k, k)


@pytest.mark.parametrize(
    ("ids", "keys", "tokens", "labels"),
    [
        ([[7, 2, 7]], None, None, [[["7", "2", "7"]]] * 2),
        ([[7, 2], [1, 1]], None, "ab", [[["a", "b"]]] * 2),
        ([[7, 2], [1, 1]], None, [["a", "b"], ["c", 4]], [[["a", "b"], ["c", "4"]]] * 2),
        ([[7, 2]], [[3, 1]], None, [None, None]),
        ([[7, 2]], [[3, 1, 5]], "abc", [None, [["a", "b", "c"]]]),
    ],
)
def test_the_labels_of_queries_and_keys(ids, keys, tokens, labels):
    graph = graphs.described(tn.explore(attending(ids, keys), tokens=tokens))
    found = item(graph, "attention_weights")["attention"]
    assert [found["queries"], found["keys"]] == labels


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        ("abc", r"3 tokens cannot label attention weights \(2, 1, 2, 2\)"),
        ([["a", "b"]] * 3, "for each of 3 sequences"),
        ([["a"], ["b", "c"]], r"lengths \[1, 2\]"),
    ],
)
def test_tokens_that_do_not_fit_are_refused(tokens, message):
    with pytest.raises(ValueError, match=message):
        tn.explore(attending([[7, 2], [1, 1]]), tokens=tokens)


@pytest.mark.parametrize("name", graphs.HOSTILE, ids=ascii)
def test_names_stay_data(name):
    page = tn.explore(graphs.named(name))
    assert item(graphs.described(page), f"{name}!")["op"] == name
    assert (page.html.count("<script"), page.html.count("</script"), page.html.count("<!--")) == (2, 2, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", {case.layer: case for case in layer_table.CASES}.values(), ids=lambda x: x.layer
)
def test_every_layer_opens_with_its_whole_pass(case):
    loss = layer_table.scalar(case.build()(*layer_table.leaves(case.inputs())))
    assert len(graphs.described(tn.explore(loss))["steps"]) == len(list(tn.steps(loss)))


def test_the_middle_of_a_loop_of_independent_steps_keeps_an_edge_each_way():
    w = Value([1.0, 2.0], requires_grad=True)
    graph = graphs.described(tn.explore(tn.stack([tn.tanh(w * n).sum() for n in range(9)])))
    layout, middle = item(graph, "9 steps")["layout"], graph["items"].index(item(graph, "steps 2 to 8"))
    for end in ("tail", "head"):
        assert [layout["places"][edge[end]]["item"] for edge in layout["edges"]].count(middle) == 1


def test_a_gradient_that_is_a_bare_number():
    x = Value(2.0, requires_grad=True)
    [slope] = tn.gradients(x + 1, [x])
    graph = graphs.described(tn.explore(slope))
    assert entries(graph, graph["items"][graph["output"]]["value"]) == [1]


def test_mistakes(monkeypatch):
    with pytest.raises(TypeError, match="one Value"):
        tn.explore([graphs.lesson()])
    with pytest.raises(ValueError, match="no node is"):
        tn.explore(graphs.lesson(), tokens="abc")
    monkeypatch.setattr("tinygrad_nu.show.explorer.page.MOST_NODES", 7)
    with pytest.raises(ValueError, match="8 nodes, and the limit is 7"):
        tn.explore(graphs.lesson())

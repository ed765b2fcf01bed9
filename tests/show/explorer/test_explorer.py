"""What the explorer's file holds. What the page does with it is in `test_explorer_in_a_browser.py`."""

import base64

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nu as tn
from tests.show import graphs
from tinygrad_nu import Value, nn


def item(graph, name):
    [found] = [item for item in graph["items"] if item["name"] == name]
    return found


def test_the_page_holds_each_gradient_and_touches_no_grad(tmp_path):
    loss = graphs.lesson()
    page = tn.explore(loss, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text("utf-8") == page.html
    assert loss.grad is None
    graph = graphs.described(page)
    h = np.tanh([[1.0, -0.3], [-0.3, 0.15]])
    expected = np.array([[1.0, 2.0], [-1.0, 0.5]]).T @ (2 * h * (1 - h**2))
    assert_allclose(
        np.array(graph["tensors"][item(graph, "W")["gradient"]]["numbers"], float), expected, 1e-3
    )
    assert item(graph, "x")["gradient"] is None
    assert item(graph, "h")["source"][1] == "h = tn.tanh(x @ w + b)"


def test_the_demo_transformer_is_under_3_mb():
    assert len(tn.explore(graphs.transformer()).html.encode()) < 3e6


def test_each_head_has_its_own_map(rng):
    q = Value(rng.normal(size=(2, 3, 5, 4)), requires_grad=True)
    heads = item(graphs.described(tn.explore(nn.functional.attention(q, q, q))), "attention_weights")["heads"]
    scores = np.exp(q.numpy()[0] @ q.numpy()[0].mT / 2)
    weights = scores / scores.sum(-1, keepdims=True)
    shades = [np.frombuffer(base64.b64decode(head["cells"]), np.int8).reshape(5, 5) for head in heads]
    assert_allclose(shades, 127 * np.sqrt(weights / weights.max((1, 2), keepdims=True)), atol=0.51)


@pytest.mark.parametrize("name", graphs.HOSTILE, ids=ascii)
def test_names_stay_data(name):
    page = tn.explore(graphs.named(name))
    assert item(graphs.described(page), f"{name}!")["op"] == name
    assert (page.html.count("<script"), page.html.count("</script"), page.html.count("<!--")) == (2, 2, 0)


def test_a_gradient_that_is_a_bare_number():
    x = Value(2.0, requires_grad=True)
    [slope] = tn.gradients(x + 1, [x])
    graph = graphs.described(tn.explore(slope))
    assert graph["tensors"][graph["items"][graph["output"]]["value"]]["numbers"] == [["1"]]


def test_mistakes():
    with pytest.raises(TypeError, match="one Value"):
        tn.explore([graphs.lesson()])
    chain = [Value(1.0, requires_grad=True)]
    for _ in range(5000):
        chain.append(-chain[-1])
    with pytest.raises(ValueError, match="5,001 nodes"):
        tn.explore(chain[-1])
    with pytest.raises(ValueError, match=r"701 nodes.*nn.Module"):
        tn.explore(chain[700])

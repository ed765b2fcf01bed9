"""The explorer page, driven in headless Chromium. Every test also fails on a console message or a request."""

import itertools
import shutil

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show import graphs

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-sandbox"])


@pytest.fixture
def visit(browser, tmp_path):
    page = browser.new_page(viewport={"width": 1400, "height": 850}, offline=True)
    path, complaints, requests = tmp_path / "page.html", [], set()
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.add(request.url))

    def visit(value, in_a_notebook=False):
        explorer = tn.explore(value, path)
        if in_a_notebook:
            path.write_text(f"<!DOCTYPE html><meta charset=utf-8>{explorer._repr_html_()}", encoding="utf-8")
        page.goto(path.as_uri())
        return page

    yield visit
    page.close()
    assert (complaints, requests) == ([], {path.as_uri()})


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def names(page, selector=".node"):
    return sorted(page.locator(selector).evaluate_all("nodes => nodes.map(node => node.dataset.name)"))


def gradient(page, name):
    return [float(x) for x in node(page, name).locator(".gradient td").all_inner_texts()]


def test_modules_unfold_and_fold(visit):
    page = visit(graphs.transformer())
    folded = names(page)
    assert {"embedding", "blocks.0", "blocks.1", "head", "cross_entropy"} < set(folded)
    node(page, "blocks.0").get_by_title("Unfold").click()
    node(page, "blocks.0.attention").dblclick()
    assert {f"blocks.0.attention.{part}" for part in ("query", "key", "value")} < set(names(page))
    page.click("#fit")
    page.locator('.tab[data-name="blocks.0"]').click()
    assert names(page) == folded
    page.click("#unfold-all")
    assert "blocks.1.attention.query.weight" in names(page)
    assert not names(page, ".node.module")
    page.click("#fold-all")
    assert names(page) == folded


def test_search_finds_a_node_inside_folded_modules(visit):
    page = visit(graphs.transformer())
    page.keyboard.press("/")
    page.keyboard.type("Attention_Weights")
    assert page.inner_text("#panel h2") == "2 matches"
    assert names(page, ".match") == ["blocks.0", "blocks.1"]
    page.keyboard.press("Enter")
    assert names(page, ".selected") == ["attention_weights"]
    frame = node(page, "attention_weights").bounding_box()
    assert 0 < frame["x"] < 800 and 50 < frame["y"] < 750
    assert page.locator(".heads figure").all_inner_texts() == [f"head {n}" for n in range(4)]
    page.fill("#search", "nothing like it")
    assert page.inner_text("#panel h2") == "0 matches"


def test_a_click_shows_numbers_rule_and_source(visit):
    page = visit(graphs.lesson())
    node(page, "h").click()
    panel = page.inner_text("#panel")
    for words in ["h = tanh(v2)", "dv2 += dh * (1 - h**2)", "graphs.py:", "h = tn.tanh(x @ w + b)"]:
        assert words in panel
    assert f"{np.tanh(1):.4f}" in panel and f"{2 * np.tanh(1):.3f}" in panel
    page.get_by_text("dv2 += dh").click()
    assert page.inner_text("#counter") == "step 4 / 7"


def test_gradients_fill_in_step_by_step(visit):
    page = visit(graphs.lesson())
    h = np.tanh([[1.0, -0.3], [-0.3, 0.15]])
    assert page.is_disabled("#previous") and gradient(page, "h") == []
    page.click("#next")
    page.keyboard.press("ArrowRight")
    assert gradient(page, "h") == pytest.approx(h.ravel(), 1e-3)
    assert "1 of 2" in node(page, "h").inner_text()
    page.keyboard.press("ArrowRight")
    assert gradient(page, "h") == pytest.approx(2 * h.ravel(), 1e-3)
    assert (names(page, ".node.current"), page.locator(".edge.done").count()) == (["v3"], 2)
    page.keyboard.press("ArrowLeft")
    assert gradient(page, "h") == pytest.approx(h.ravel(), 1e-3)
    page.keyboard.press("End")
    assert page.is_disabled("#next")
    assert gradient(page, "b") == pytest.approx((2 * h * (1 - h**2)).sum(0), 1e-3)
    page.click("#first")
    assert gradient(page, "b") == []


def test_stepping_follows_the_whole_pass_through_the_modules(visit):
    loss = graphs.transformer().named("loss")
    page = visit(loss)
    visited = page.locator("#next").evaluate("""next => {
        const names = [];
        while (!next.disabled) {
            next.click();
            names.push(document.querySelector(".node.current").dataset.name);
        }
        return names;
    }""")
    assert visited == [step.name for step in tn.steps(loss)]


def test_nan_zero_and_no_gradient_are_told_apart(visit):
    page = visit(graphs.faults())
    page.click("#last")
    assert "NaN" in node(page, "bad").locator(".trouble").inner_text()
    assert "all zero" in node(page, "dead").locator(".zero").inner_text()
    assert "no gradient" in node(page, "fixed").inner_text()


def test_pan_and_zoom(visit):
    page = visit(graphs.lesson())
    page.click("#fit")
    start = node(page, "h").bounding_box()
    page.mouse.move(30, 400)
    page.mouse.down()
    page.mouse.move(130, 450, steps=4)
    page.mouse.up()
    moved = node(page, "h").bounding_box()
    assert (moved["x"] - start["x"], moved["y"] - start["y"]) == pytest.approx((100, 50), abs=0.1)
    page.mouse.wheel(0, 300)
    page.wait_for_function(
        "width => document.querySelector('.node').getBoundingClientRect().width < width - 9",
        arg=start["width"],
    )
    page.keyboard.press("f")
    assert node(page, "h").bounding_box() == pytest.approx(start)


@pytest.mark.parametrize("name", [*graphs.ODD, "transformer"])
def test_no_nodes_overlap_and_every_node_can_be_described(name, visit):
    page = visit(graphs.ODD.get(name, graphs.transformer)())
    page.click("#unfold-all")
    page.keyboard.press("End")
    frames = page.locator(".node").evaluate_all(
        "nodes => nodes.map(node => (node.click(), node.getBoundingClientRect().toJSON()))"
    )
    assert frames
    for a, b in itertools.combinations(frames, 2):
        assert (
            a["right"] < b["left"]
            or b["right"] < a["left"]
            or a["bottom"] < b["top"]
            or b["bottom"] < a["top"]
        )


def test_it_works_in_a_notebook_and_names_stay_text(visit):
    name = " ".join(graphs.HOSTILE)
    [page] = visit(graphs.named(name), in_a_notebook=True).main_frame.child_frames
    page.click("#unfold-all")
    assert page.locator(".node.leaf .title").text_content() == name
    page.click("#next")
    assert page.locator("#panel pre").first.text_content().startswith(f"{name}! = {name}(")
    page.fill("#search", f"{name}!")
    page.press("#search", "Enter")
    assert page.text_content("#panel h2") == f"{name}!"
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]


def test_each_column_of_a_tall_tensor_can_be_seen(visit):
    page = visit(tn.tanh(tn.Value(np.arange(80.0).reshape(40, 2), requires_grad=True, name="tall")))
    node(page, "tall").click()
    assert page.locator("aside > canvas").first.bounding_box()["width"] >= 32

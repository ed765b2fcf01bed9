"""The explorer page, driven in headless Chromium in a wide window and a narrow one."""

import itertools

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.show import graphs
from tests.show.explorer import pages
from tinygrad_nu import Value
from tinygrad_nu.backward import topological_order
from tinygrad_nu.show.explorer import tensors

pytestmark = pytest.mark.browser
one_window = pytest.mark.parametrize("window", [{"width": 1280, "height": 800}], ids=["desktop"])

# The elements that lie wholly in the graph's window, and where.
IN_VIEW = """selector => {
    const view = document.getElementById("view").getBoundingClientRect();
    return [...document.querySelectorAll(selector)].flatMap(made => {
        const { left, right, top, bottom, width } = made.getBoundingClientRect();
        if (left < view.left || right > view.right || top < view.top || bottom > view.bottom) return [];
        return [[made.dataset.name, ...[left + width / 2 - view.x, top - view.y, width].map(Math.round)]];
    });
}"""
# The size on the screen of the smallest text that shows.
SMALLEST_TEXT = """() => Math.min(...[...document.querySelectorAll("body :not(script, option)")]
    .filter(x => x.offsetWidth && [...x.childNodes].some(child => child.data?.trim()))
    .map(x => parseFloat(getComputedStyle(x).fontSize) * (x.closest("#world") ? camera.scale : 1)))"""


def in_view(page, selector=".node"):
    return {name: tuple(place) for name, *place in page.evaluate(IN_VIEW, selector)}


def node(page, name):
    return page.locator(f'.node[data-name="{name}"]')


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def find(page, name):
    page.fill("#search", name)
    press(page, "Enter", "Escape")
    assert list(in_view(page, ".selected")) == [name]


def derivative(page, name):
    """The numbers in a node's second row."""
    text = "".join(node(page, name).locator(".gradient .numbers").all_inner_texts())
    return [float(x) for x in text.translate(str.maketrans("[],", "   ")).split()]


def section(page, title):
    return page.locator("#panel .tensor", has=page.locator("h3", has_text=title))


def point_at(page, cells, shape, index):
    cells.scroll_into_view_if_needed()
    frame, (down, across) = cells.bounding_box(), (np.array(index) + 0.5) / shape
    cells.hover(position={"x": frame["width"] * across, "y": frame["height"] * down})


def drag(page, across, down):
    page.mouse.move(60, 300)
    page.mouse.down()
    page.mouse.move(60 + across, 300 + down, steps=3)
    page.mouse.up()


# The pass


def test_gradients_fill_in_step_by_step_and_the_panel_labels_both(visit):
    page, h = visit("lesson"), np.tanh([1.0, -0.3, -0.3, 0.15])
    assert page.is_disabled("#previous")
    page.click("#next")
    press(page, "ArrowRight")
    assert derivative(page, "h") == pytest.approx(h, 1e-3)
    node(page, "h").click()
    for title, expected in [("Gradient so far, 1 of 2", h), ("Gradient at the end", 2 * h)]:
        shown = section(page, title).locator("td").all_inner_texts()
        assert np.array(shown, float) == pytest.approx(expected, 1e-3)
    press(page, "ArrowRight")
    assert derivative(page, "h") == pytest.approx(2 * h, 1e-3)
    node(page, "h").click()
    assert section(page, "Gradient").count() == 1
    page.get_by_role("button", name="dv2 += dh * (1 - h**2)").click()
    assert page.inner_text("#counter") == "step 4 / 7"
    press(page, "End")
    assert page.is_disabled("#next")
    find(page, "b")
    assert derivative(page, "b") == pytest.approx((2 * h * (1 - h**2)).reshape(2, 2).sum(0), 1e-3)
    page.click("#first")
    assert derivative(page, "b") == []


def test_forward_mode_carries_tangents_down_the_graph(visit):
    page, along = visit("forward mode"), np.cos([0.5, 1.0]) * [1, -1]
    assert (derivative(page, "x"), derivative(page, "h")) == ([1, -1], [])
    page.click("#next")
    assert derivative(page, "h") == pytest.approx(along, 1e-3)
    assert "to the tangent of h" in page.inner_text("#panel")
    press(page, "End")
    find(page, "y")
    assert derivative(page, "y") == pytest.approx(along * [2, 3] + [1, -1], 1e-3)
    find(page, "w")
    assert "no tangent" in node(page, "w").inner_text()


@pytest.mark.parametrize(
    "keys", [["ArrowRight", "ArrowLeft"], ["ArrowRight"] * 12 + ["Home"]], ids=["back", "start"]
)
def test_undoing_the_steps_returns_to_the_opening_view(visit, keys):
    page = visit("transformer")
    opening = in_view(page)
    press(page, *keys)
    assert in_view(page) == opening and len(opening) >= 2


@pytest.mark.parametrize("name", ["transformer", "RNN"])
def test_following_keeps_the_receiver_of_every_step_in_view(visit, name):
    seen = visit(name).evaluate(f"""() => steps.map(() => {{
        document.getElementById("next").click();
        return ({IN_VIEW})(".receiver").map(([name]) => name).join();
    }})""")
    graph = graphs.described(pages.built(name))
    assert seen == [graph["items"][step["receiver"]]["name"] for step in graph["steps"]]


def test_the_slider_and_the_counter_agree_after_the_browsers_back(visit):
    page = visit("lesson")
    page.locator("#position").fill("3")
    assert page.inner_text("#counter") == "step 3 / 7"
    page.goto("about:blank")
    page.go_back()
    assert page.inner_text("#counter") == f"step {page.input_value('#position')} / 7"


# The numbers


def test_any_entry_can_be_read_with_its_index(visit):
    page = visit("tensors")
    find(page, "grid")
    value = section(page, "Value")
    point_at(page, value.locator(".map"), (20, 20), (17, 12))
    assert [box.input_value() for box in value.locator("input").all()] == ["0", "17", "12"]
    assert float(value.locator(".readout").inner_text()) == pytest.approx(pages.GRID[0, 17, 12], 1e-3)
    value.locator("input").first.fill("1")
    value.locator(".map").press("ArrowDown")
    assert float(value.locator(".here").inner_text()) == pytest.approx(pages.GRID[1, 18, 12], 1e-3)
    find(page, "vector")
    assert section(page, "Value").locator(".vector div").last.text_content() == "[7]1"
    find(page, "tall")
    assert section(page, "Value").locator(".map").bounding_box()["width"] >= 32


def test_no_number_is_cut_off(visit):
    page = visit("saturated")
    press(page, "End")
    assert derivative(page, "w") == pytest.approx(np.cosh([6, 8, 9, 10]) ** -2, 1e-3)
    assert page.locator(".numbers").evaluate_all("all => all.every(x => x.scrollWidth <= x.clientWidth)")


@one_window
def test_every_float_keeps_four_digits_and_every_integer_all(visit, rng):
    edges = [0, 9999.6, 1000, -0.99996, 5e-324, np.finfo(float).min, np.inf, -np.inf, np.nan]
    floats = np.r_[edges, rng.normal(size=500) * 10.0 ** rng.integers(-300, 300, 500)]
    read = "range(OUTPUT.value.size).map(at => entryText(OUTPUT.value, at))"
    shown = np.array(visit(tn.explore(Value(floats))).evaluate(read), float)
    np.testing.assert_allclose(shown, floats, 5.01e-4)
    assert visit(tn.explore(Value([50257, -(2**62) - 1]))).evaluate(read) == ["50257", str(-(2**62) - 1)]


def test_the_page_says_what_it_left_out(visit, monkeypatch):
    monkeypatch.setattr(tensors, "MOST_ENTRIES", 700)
    page = visit(tn.explore(pages.tensors()))
    assert "its limit is 700" in page.inner_text("#panel .left-out")
    find(page, "grid")
    value = section(page, "Value")
    assert "of these 800 entries" in value.locator(".left-out").inner_text()
    value.locator("input").first.fill("1")
    assert value.locator(".readout").inner_text() == "left out"


def test_an_attention_map_gives_the_tokens_and_weight_of_any_cell(visit):
    page = visit("transformer")
    [_, weights] = [x for x in topological_order(pages.language_model()) if x.name == "attention_weights"]
    page.get_by_role("button", name="Show the attention maps").click()
    page.get_by_label("Attention layer").select_option(index=1)
    page.get_by_label("Sequence").fill("1")
    page.get_by_role("button", name="head 1").click()
    point_at(page, page.locator(".attention .map"), (12, 12), (7, 2))
    words, weight = page.inner_text(".attention .readout").split(": weight ")
    assert words == "query 7 “e” → key 2 “n”"
    assert float(weight) == pytest.approx(weights.numpy()[1, 1, 7, 2], 1e-3)
    assert "".join(page.locator(".keys span").all_inner_texts()) == "ton␣ro␣eb␣ot"
    assert page.locator(".attention .ticks span").last.inner_text() == "1"


@one_window
def test_an_op_cites_the_layers_line_and_the_users(visit):
    page = visit("transformer")
    find(page, "attention_weights")
    layers, users = page.locator("#panel .source").all_inner_texts()
    assert "softmax(" in layers and "model.loss(ids, ids)" in users


# NaN and infinity


@pytest.mark.parametrize("kind", ["NaN", "inf", "inf gradient"])
def test_the_layer_where_trouble_begins_is_marked_and_leads_to_the_op(visit, kind):
    page = visit(kind)
    assert page.inner_text("#origin").startswith(f"{kind} begins")
    find(page, "layer1")
    assert list(in_view(page, ".node:has(.badge)")) == ["layer1"]
    page.get_by_role("button", name=f"{kind} begins inside").click()
    assert list(in_view(page, ".selected, .node.current")) == ["culprit"]
    page.reload()
    page.click("#to-origin")
    assert list(in_view(page, ".selected, .node.current")) == ["culprit"]


@one_window
def test_nan_zero_and_no_gradient_are_told_apart(visit):
    page = visit("faults")
    page.click("#last")
    for name, row, words in [
        ("bad", "trouble", "NaN"),
        ("dead", "zero", "all zero"),
        ("fixed", "waiting", "no gradient"),
    ]:
        find(page, name)
        assert words in node(page, name).locator(f".row.{row}").inner_text()
    assert visit("transformer").is_hidden("#alarm")


# Finding one's way


def test_search_puts_the_best_match_first_and_counts(visit):
    page = visit("transformer")
    for words, best in [
        ("attention weights", "attention_weights"),
        ("layer norm", "blocks.0.attention_norm"),
        ("blocks 1 query weight", "blocks.1.attention.query.weight"),
        ("ATTENTION", "blocks.0.attention"),
    ]:
        page.fill("#search", words)
        press(page, "Enter")
        assert list(in_view(page, ".selected")) == [best]
    press(page, "Enter", "Enter", "Enter", "Shift+Enter")
    assert page.inner_text("#found").startswith("3 of ")
    assert list(in_view(page, ".selected")) == ["attention_weights"]
    page.fill("#search", "nothing like it")
    assert page.inner_text("#panel h2") == "0 matches"


def test_a_deep_model_is_legible_at_every_zoom_and_has_few_elements(visit):
    page = visit("12 blocks")
    for act in [
        lambda: None,
        lambda: page.click("#unfold-all"),
        lambda: drag(page, 0, -200),
        lambda: press(page, "f"),
    ]:
        act()
        assert in_view(page) and page.evaluate(SMALLEST_TEXT) >= 10
        assert page.locator(".node").count() < 100
    frame = page.locator("#minimap").bounding_box()
    page.click("#minimap", position={"x": frame["width"] / 2, "y": frame["height"] - 1})
    assert "loss" in in_view(page)


def test_a_long_recurrence_opens_folded_and_unfolds_to_any_step(visit):
    page = visit("LSTM")
    assert in_view(page)
    press(page, "f")
    assert {"before the loop", "step 1", "steps 2 to 39", "step 40"} < set(in_view(page))
    assert page.locator(".edge").count() < 50
    find(page, "c_17")
    assert "in LSTM › step 17" in page.inner_text("#panel")


def test_a_shared_weights_edge_shows_for_the_step_that_uses_it(visit):
    page = visit("RNN")
    assert page.locator(".edge.loose").count() == 0
    find(page, "W")
    assert page.locator(".edge.loose").count() == 1  # to the folded middle
    page.get_by_role("button", name="* h_19").click()
    assert (page.locator(".edge.loose.current").count(), list(in_view(page, ".receiver"))) == (1, ["W"])
    assert "in step 20" in page.inner_text("#panel")


def test_folding_and_resizing_keep_the_place(visit, window):
    page = visit("transformer")
    find(page, "blocks.1")
    folded = in_view(page)
    node(page, "blocks.1").get_by_title("Unfold").click()
    page.evaluate("document.querySelector('.tab.selected').click()")  # it may lie beyond a narrow window
    assert in_view(page) == folded
    find(page, "attention_weights")
    place = in_view(page, ".selected")
    page.click("#unfold-all")
    assert in_view(page, ".selected") == place
    page.set_viewport_size({"width": window["width"], "height": 700})
    page.wait_for_function("camera.height === view.clientHeight")
    [(x, y, width)], [now] = place.values(), in_view(page, ".selected").values()
    assert now == pytest.approx((x, y - 40, width), abs=12)
    page.click("#fold-all")
    assert "blocks.0" in in_view(page)


def test_the_keyboard_alone_reaches_nodes_folds_and_pans(visit):
    page = visit("transformer")
    while page.evaluate("document.activeElement.id") != "view":
        press(page, "Tab")
    press(page, *["ArrowUp"] * 6, "ArrowDown", "ArrowDown")
    assert list(in_view(page, ".selected")) == ["embedding"]
    press(page, "Enter", "ArrowDown")
    assert list(in_view(page, ".selected")) == ["embedding.weight"]
    press(page, "ArrowUp", "Enter")
    [(x, y, width)] = in_view(page, ".node.selected").values()
    press(page, "Shift+ArrowUp")
    assert in_view(page, ".selected") == {"embedding": (x, y + 80, width)}
    assert page.evaluate("document.activeElement.id") == "view"
    page.press("#last", "Enter")
    assert page.evaluate("document.activeElement.id") == "last"


def test_dragging_scrolling_and_pinching(visit):
    page = visit("saturated")
    x, y, width = in_view(page)["w"]
    drag(page, 12, 30)
    assert in_view(page)["w"] == (x + 12, y + 30, width)
    page.mouse.wheel(0, 300)
    page.wait_for_function("camera.scale < 0.8")
    narrow, touch = in_view(page)["w"][2], page.context.new_cdp_session(page)
    for kind, spread in [("touchStart", 60), ("touchMove", 80), ("touchMove", 90), ("touchEnd", 0)]:
        fingers = [{"x": x + side * spread, "y": 200} for side in (-1, 1) if spread]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    assert node(page, "w").bounding_box()["width"] == pytest.approx(1.5 * narrow, abs=2)


def test_everything_fits_the_window(visit, window):
    page = visit("NaN")
    find(page, "culprit")
    frames = [
        x.bounding_box() for x in page.locator(":is(header, #alarm) :is(button, input):visible, aside").all()
    ]
    assert all(
        0 <= at["x"] <= window["width"] - at["width"] and at["y"] + at["height"] <= 800 for at in frames
    )
    assert page.evaluate("document.documentElement.scrollWidth") == window["width"]


@one_window
@pytest.mark.parametrize("name", [*graphs.ODD, "transformer", "RNN"])
def test_no_nodes_overlap_and_everything_can_be_described(name, visit):
    frames = visit(name).evaluate("""() => {
        unfoldOnly(boxes);
        goTo(steps.length);
        for (const item of items.slice(1)) nodeElement(item), describeItem(item);
        steps.forEach(describeStep);
        return nodes.map(node => scene.frames.get(node));
    }""")
    assert frames
    for a, b in itertools.combinations(frames, 2):
        assert abs(a["left"] - b["left"]) > a["width"] or abs(a["top"] - b["top"]) > a["height"]


@one_window
def test_names_and_tokens_stay_text(visit):
    page, name = visit("hostile"), " ".join(graphs.HOSTILE)
    page.click("#unfold-all")
    page.click("#next")
    assert page.locator("#panel pre").first.text_content().startswith(f"{name}! = {name}(")
    find(page, f"{name}!")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    weights = tn.softmax(Value(np.eye(len(graphs.HOSTILE)), requires_grad=True)).named("attention_weights")
    page = visit(tn.explore(weights, tokens=graphs.HOSTILE))
    find(page, "attention_weights")
    assert page.locator(".keys span").all_text_contents() == [x.replace(" ", "␣") for x in graphs.HOSTILE]
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]

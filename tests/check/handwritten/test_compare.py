"""`compare_gradients` on a backward pass written in NumPy, with one mistake at a time."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn
from tinygrad_nu.backward import topological_order

IDS, TARGETS = np.array([2, 0, 2, 2, 4, 1]), np.array([1, 3, 0, 0, 2, 4])


def network(dtype=np.float64, seed=0):
    """An embedding, a residual layer and a head, as named Values, with the loss last."""
    rng = np.random.default_rng(seed)
    shapes = {"table": (5, 4), "w": (4, 4), "b": (4,), "head": (4, 5)}
    v = {name: Value(rng.normal(size=shape), True, name, dtype) for name, shape in shapes.items()}
    v["x"] = tn.gather(v["table"], IDS)
    v["z"] = v["x"] @ v["w"] + v["b"]
    v["h"] = v["x"] + tn.tanh(v["z"])
    v["logits"] = v["h"] @ v["head"]
    loss = nn.functional.cross_entropy(v["logits"], TARGETS)
    return {name: value.named(name) for name, value in v.items()}, loss


def by_hand(values, **mistakes):
    """Each step is a function of the arrays `a` and the gradients so far `d`. A mistake replaces a step."""
    a, d = {name: value.numpy() for name, value in values.items()}, {}
    a["p"] = np.exp(a["logits"]) / np.exp(a["logits"]).sum(1, keepdims=True)
    a["hot"], a["read"] = np.eye(5, dtype=a["p"].dtype)[[TARGETS, IDS]]
    steps = {
        "logits": lambda a, d: (a["p"] - a["hot"]) / 6,
        "head": lambda a, d: a["h"].T @ d["logits"],
        "h": lambda a, d: d["logits"] @ a["head"].T,
        "z": lambda a, d: d["h"] * (1 - np.tanh(a["z"]) ** 2),
        "b": lambda a, d: d["z"].sum(0),
        "w": lambda a, d: a["x"].T @ d["z"],
        "x": lambda a, d: d["h"] + d["z"] @ a["w"].T,
        "table": lambda a, d: a["read"].T @ d["x"],
    }
    for name, step in (steps | mistakes).items():
        d[name] = step(a, d)
    return {values[name]: gradient for name, gradient in d.items()}


def assigned(a, d):
    table = np.zeros((5, 4))
    table[IDS] += d["x"]
    return table


BELOW_Z = {"b", "w", "x", "table"}
# Each row: the tensor, its wrong gradient, the cause, and the tensors that are wrong as a result.
MISTAKES = [
    ("logits", lambda a, d: (a["p"] - a["hot"]) / 30, "factor", {"head", "h", "z", *BELOW_Z}),
    ("logits", lambda a, d: (a["hot"] - a["p"]) / 6, "sign", {"head", "h", "z", *BELOW_Z}),
    ("head", lambda a, d: d["logits"].T @ a["h"], "transpose", set()),
    ("z", lambda a, d: 1 - np.tanh(a["z"]) ** 2, "upstream", BELOW_Z),
    ("z", lambda a, d: d["h"] * (1 - a["z"] ** 2), "operand", BELOW_Z),
    ("z", lambda a, d: d["h"] * np.nan, "unknown", BELOW_Z),
    ("z", lambda a, d: 0 * d["h"], "zero", BELOW_Z),
    ("b", lambda a, d: d["z"], "broadcast", set()),
    ("b", lambda a, d: d["z"][0], "broadcast", set()),
    ("b", lambda a, d: d["z"].sum(1), "broadcast", set()),
    ("b", lambda a, d: d["z"].mean(0), "factor", set()),
    ("w", lambda a, d: d["z"].T @ a["x"], "transpose", set()),
    ("x", lambda a, d: d["z"] @ a["w"].T, "branch", {"table"}),
    ("x", lambda a, d: d["h"], "branch", {"table"}),
    ("x", lambda a, d: d["h"] + d["z"] @ a["w"], "transpose", {"table"}),
    ("x", lambda a, d: d["h"] - d["z"] @ a["w"].T, "sign", {"table"}),
    ("table", assigned, "overwrite", set()),
]


def found(report):
    return [(fault.input, fault.cause) for fault in report.faults]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_right_pass_is_listed_in_backward_order(dtype):
    values, loss = network(dtype)
    report = tn.compare_gradients(loss, dict(reversed(by_hand(values).items())))
    assert report and sorted(report.right) == sorted(values)
    assert [name for name in report.right if name not in ("head", "w", "b")] == [
        "logits", "h", "z", "x", "table",
    ]  # fmt: skip
    assert all(value.grad is None for value in values.values())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "mistake", "cause", "consequences"), MISTAKES)
def test_a_mistake_is_told_from_its_consequences(name, mistake, cause, consequences, dtype):
    values, loss = network(dtype)
    report = tn.compare_gradients(loss, by_hand(values, **{name: mistake}))
    assert found(report) == [(name, cause)]
    assert set(report.consequences) == consequences
    assert set(report.right) == set(values) - consequences - {name}


def test_a_second_mistake_is_found_below_the_first():
    values, loss = network()
    mine = by_hand(values, logits=lambda a, d: a["p"] - a["hot"], x=lambda a, d: d["z"] @ a["w"].T)
    report = tn.compare_gradients(loss, mine)
    assert found(report) == [("logits", "factor"), ("x", "branch")]
    assert report.faults[0].factor == pytest.approx(6)
    assert "residual" in report.faults[1].hint and 'v["x"] + tn.tanh' in report.faults[1].source.text


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [(lambda a, d: d["z"] @ a["w"].T, "branch"), (lambda a, d: d["h"] + d["z"] @ a["w"], "transpose")],
)
def test_a_mistake_is_found_in_a_tensor_that_was_not_handed_in(mistake, cause):
    values, loss = network()
    mine = {value: gradient for value, gradient in by_hand(values, x=mistake).items() if value.is_leaf}
    assert found(tn.compare_gradients(loss, mine)) == [("table", cause)]


@pytest.mark.parametrize(
    ("mistakes", "faults", "consequences"),
    [
        ({"logits": lambda a, d: (a["p"] - a["hot"]) / 30}, [("head", "factor")], {"w", "b", "table"}),
        ({"z": lambda a, d: 1 - np.tanh(a["z"]) ** 2}, [("b", "upstream")], {"w", "table"}),
        (  # the table's gradient shows that z's is right, so these are two mistakes
            {"b": lambda a, d: -d["z"].sum(0), "w": lambda a, d: -a["x"].T @ d["z"]},
            [("b", "sign"), ("w", "sign")],
            set(),
        ),
    ],
)
def test_one_mistake_is_one_fault_though_only_parameters_are_handed_in(mistakes, faults, consequences):
    values, loss = network()
    mine = by_hand(values, **mistakes)
    report = tn.compare_gradients(loss, {value: mine[value] for value in mine if value.is_leaf})
    assert (found(report), set(report.consequences)) == (faults, consequences)


def test_the_worst_entry_is_given():
    x = Value([1.0, 2.0, 3.0], requires_grad=True)
    (fault,) = tn.compare_gradients(x * x, {x: [2.0, 8.5, 6.1]}, upstream=[1.0, 2.0, 1.0]).faults
    assert (fault.cause, fault.worst) == ("unknown", ((1,), 8.5, 8.0))


def test_every_float32_gradient_of_a_transformer_passes(rng):
    tn.seed(0)
    model = models.MiniTransformer(30, dropout=0.1)
    loss = nn.functional.cross_entropy(model(rng.integers(30, size=(2, 32))), rng.integers(30, size=(2, 32)))
    loss.backward()
    mine = {node: node.grad for node in topological_order(loss) if node.requires_grad}
    report = tn.compare_gradients(loss, mine)
    assert report and len(report.right) == len(mine)

    # The keys' bias has a gradient of 0, which stays right under any factor.
    small = tn.compare_gradients(loss, {parameter: parameter.grad / 30 for parameter in model.parameters()})
    assert [fault.factor for fault in small.faults] == [pytest.approx(1 / 30, rel=1e-4)]

    weight = model.blocks[0].attention.query.weight
    mine[weight] = mine[weight] * 1.01
    assert found(tn.compare_gradients(loss, mine)) == [("blocks.0.attention.query.weight", "factor")]


@pytest.mark.parametrize(
    ("mine", "error", "words"),
    [
        (lambda x: [1.0], TypeError, "call it as"),
        (lambda x: {"x": [1.0]}, TypeError, "the Value itself"),
        (lambda x: {x: None}, TypeError, "needs an array"),
        (lambda x: {Value([1.0]): [1.0]}, ValueError, "has no gradient"),
        (lambda x: {x * 2: [1.0]}, ValueError, "same forward pass"),
        (lambda x: {}, ValueError, "nothing to grade"),
    ],
)
def test_what_cannot_be_graded_is_an_error(mine, error, words):
    x = Value([1.0], requires_grad=True)
    with pytest.raises(error, match=words):
        tn.compare_gradients((x * x).sum(), mine(x))


def test_a_missing_transpose_names_the_tensor_as_its_user_did():
    x, w, g = np.random.default_rng(0).normal(size=(3, 3, 3))
    value = Value(x, requires_grad=True)
    (fault,) = tn.compare_gradients(value @ Value(w, name="w"), {value: g @ w}, g).faults
    assert "a transpose of w is missing" in fault.hint


def test_a_transpose_in_an_outer_product_is_not_called_a_missing_sum():
    outer = tn.op(lambda u, v: np.outer(u, v))
    outer.rule("u")(lambda g, out, u, v: g @ v)
    u, v, *g = np.random.default_rng(0).normal(size=(5, 3))
    value = Value(u, requires_grad=True)
    (fault,) = tn.compare_gradients(outer(value, v), {value: v @ g}, np.array(g)).faults
    assert fault.cause == "transpose"


def test_a_leaf_that_was_updated_since_is_graded_as_it_was_read():
    w = Value([1.0, 2.0], requires_grad=True)
    loss = (w * w).sum()
    w.data = Value([5.0, 7.0])
    assert tn.compare_gradients(loss, {w: [2.0, 4.0]})
    assert not tn.compare_gradients(loss, {w: [10.0, 14.0]})


def test_tensors_go_by_their_variables_in_a_table():
    bias = Value(np.zeros((1, 3)), requires_grad=True)
    shifted = np.arange(6.0).reshape(2, 3) + bias
    squares = shifted**2
    report = tn.compare_gradients(
        squares.sum(), {squares: np.ones((2, 3)), shifted: shifted.numpy(), bias: [[3.0, 5.0, 7.0]]}
    )
    assert repr(report).splitlines()[-4:] == [
        "tensor   shape   max error  verdict",
        "squares  (2, 3)  0          right",
        "shifted  (2, 3)  5          fault: factor",
        "bias     (1, 3)  7          wrong as a result",
    ]
    assert report._repr_html_().count("<tr") == 4


def test_a_name_stays_text_in_a_notebook():
    x, w = (Value([1.0, 2.0, n], True, f"<img {{{n}}} src=`x`>") for n in (3, 4))
    report = tn.compare_gradients((x * w).sum(), {x: x.numpy(), w: [9.0, -4.0, 0.1]})
    assert [fault.cause for fault in report.faults] == ["unknown", "operand"]
    assert "<img" not in report._repr_html_() and "&lt;img {3}" in report._repr_html_()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d * [[1], [1], [1.7]], "they are at [2] along axis 0"),
        (lambda d: d * [[0.3], [1.4], [1.7]], "a factor that is constant along axis 1"),
        (lambda d: d + np.arange(1, 5), "a term that is constant along axis 0"),
        (lambda d: np.trunc(3 * d), "whole numbers"),
        (lambda d: d + 1e-4 * np.arange(12).reshape(3, 4) ** 2, "the error is only"),
        (lambda d: np.roll(d, 1), "the right numbers in the wrong places"),
        (lambda d: np.zeros((5, 3, 4)), "sum over the axes that the tensor lacks"),
        (lambda d: np.ones((4, 3)), "in another order"),
    ],
)
def test_an_unrecognised_mistake_gets_its_pattern_and_the_right_formula(change, words, rng):
    x, w, g = rng.normal(size=(3, 3, 4))
    x = Value(x, requires_grad=True)
    y = x * Value(w, name="w")
    (fault,) = tn.compare_gradients(y, {x: change(g * w)}, g).faults
    assert words in fault.hint and fault.formula == "dx = dy * w"


@pytest.mark.parametrize("x", [np.zeros((0, 3)), np.ones(3), np.array([0.0, 1.0, 4.0])])
def test_the_right_formula_keeps_what_happens_to_have_no_effect(x):
    x, w = Value(x, requires_grad=True), Value(np.ones(x.shape))
    y = x.sqrt() * w
    (fault,) = tn.compare_gradients(y, {x: np.ones(7)}, np.ones(x.shape)).faults
    assert fault.formula == "dx = dy * w / (2 * sqrt(x))"


def test_a_loops_states_are_numbered_by_step_as_in_steps():
    w, h = Value(0.9 * np.eye(2), True), Value([1.0, 2.0], True)
    states = [h]
    for _ in range(4):
        h = tn.tanh(h @ w)
        states.append(h)
    loss = h.sum()
    mine = dict(zip(states, tn.gradients(loss, states)))
    mine[states[0]] = -mine[states[0]]
    report = tn.compare_gradients(loss, mine)
    assert ([fault.input for fault in report.faults], report.right) == (["h_0"], ["h_4", "h_3", "h_2", "h_1"])
    assert {"h_0", *report.right} <= {step.input_name for step in tn.steps(loss)}

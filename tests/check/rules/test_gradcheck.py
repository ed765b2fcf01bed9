"""What `gradcheck` accepts, what it must not blame, and what its report holds."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import Value, models, nn


def declare(forward, broadcasts=False, **rules):
    op = tn.op(forward, broadcasts=broadcasts)
    for name, rule in rules.items():
        op.rule(name)(rule)
    return op


def found(report):
    return [(fault.op, fault.input, fault.cause) for fault in report.faults]


def sine(x):
    return np.sin(x)


RIGHT_AND_HARD = {
    "float32 square at 100": (lambda x: x**2, np.float32([100])),
    "float16": (tn.exp, np.float16([1, 3])),
    "cast down inside": (lambda x: tn.sin(x.astype(np.float32)) * x, [100.0, 0.3]),
    "relu at 0": (tn.relu, [0.0]),
    "relu beside 0": (tn.relu, [1e-7, -1e-9, 1e-5, 1e-12]),
    "abs at 0": (tn.abs, [0.0, 1.0]),
    "tied maximum": (tn.max, [4.0, 1.0, 4.0]),
    "maximum with itself": (lambda x: tn.maximum(x, x), [1.0, 2.0]),
    "clip on a bound": (lambda x: tn.clip(x, 0.0, 1.0), [0.0, 1.0, 0.5]),
    "pool tie": (lambda x: nn.functional.max_pool1d(x, 2), [[[4.0, 4.0, 0.0, 0.0]]]),
    "pool padding": (lambda x: nn.functional.max_pool1d(x, 2, 2, 1), [[[-3.0, -5.0]]]),
    "no spread": (tn.std, [7.0, 7.0]),
    "constant row": (tn.layernorm, [[2.0, 2.0, 2.0]]),
    "jump": (lambda x: x % 1, [1.0, 2.5]),
    "fine stairs": (lambda x: x * x * (1e4 // (x * 1e-5)), [1.3, 2.7]),
    "floor": (lambda x: x * tn.floor(x), [1.0, 2.5]),
    "huge": (tn.sin, [1e6, 3e8]),
    "tiny": (tn.log, [1e-12, 1e-3, 1e9]),
    "steep": (tn.exp, [-700.0, 0.0, 700.0]),
    "saturated": (lambda x: tn.sigmoid(x) + tn.tanh(x), [-40.0, 19.0, 800.0]),
    "sure softmax": (tn.log_softmax, [1000.0, 0.0, -1000.0]),
    "edge of the domain": (tn.sqrt, [0.0, 4.0]),
    "product with zeros": (tn.prod, [0.0, 0.0, 3.0]),
    "mask of -inf": (lambda x: tn.softmax(x + np.array([0, -np.inf, 0])), [1.0, 2.0, 3.0]),
    "masked row": (lambda x: tn.masked_softmax(x, np.array([[True], [False]])), [[1.0, 2.0], [3.0, 4.0]]),
    "empty": (lambda x: tn.tanh(x).sum(), np.zeros((0, 3))),
    "detach that changes nothing": (lambda x: tn.softmax(x - x.max().detach()), [1.0, 2.0, 4.0]),
    "item that steers": (lambda x: x * x if x.sum().item() > 0 else -x, [1.0, 2.0]),
    "several outputs": (lambda x: {"a": x * x, "b": (x.sum(), x > 0)}, [1.0, 2.0]),
    "gradient inside": (tn.grad(lambda x: tn.tanh(x).sum()), [0.5, 2.0]),
}


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("name", RIGHT_AND_HARD)
def test_right_rules_are_not_blamed(name, order):
    function, x = RIGHT_AND_HARD[name]
    for seed in range(2):
        report = tn.gradcheck(function, x, order=order, seed=seed)
        assert report, report


def test_a_kink_does_not_hide_a_wrong_rule():
    def ramp(x):
        return np.maximum(x, 0)

    wrong = declare(ramp, x=lambda g, out, x: 2 * g * (x > 0))
    assert found(tn.gradcheck(wrong, [0.0, 0.0])) == [("ramp", "x", "factor")]


def test_a_softmax_rule_that_returns_zeros_is_caught():
    def softmax(x):
        return np.exp(x) / np.exp(x).sum()

    wrong = declare(softmax, x=lambda g, out, x: tn.zeros_like(x))
    assert found(tn.gradcheck(wrong, [1.0, 2.0, 3.0])) == [("softmax", "x", "zero")]
    assert found(tn.gradcheck(lambda x: wrong(x).sum(), [1.0, 2.0, 3.0])) == [("softmax", "x", "zero")]


def test_two_faults_that_cancel_are_both_found():
    first, second = (declare(sine, x=lambda g, out, x: -g * tn.cos(x)) for _ in range(2))
    assert found(tn.gradcheck(lambda x: first(second(x)), [1.0, 2.0])) == [("sine", "x", "sign")] * 2


def test_one_wrong_entry_in_a_large_tensor_is_found(rng):
    x = rng.uniform(-1, 1, (100, 200))
    x[37, 151] = 3.0
    wrong = declare(sine, x=lambda g, out, x: g * tn.abs(tn.cos(x)))
    (fault,) = tn.gradcheck(wrong, x).faults
    assert (fault.cause, fault.worst.at) == ("term", (37, 151))
    assert fault.worst.got == pytest.approx(-fault.worst.expected)


def test_the_report_says_where_the_fault_is_and_what_is_right():
    @tn.op
    def ratio(top, bottom):
        return top / bottom

    ratio.rule("top")(lambda g, out, top, bottom: g / bottom)
    ratio.rule("bottom")(lambda g, out, top, bottom: g * out / bottom)

    def f(a, b):
        return ratio(a, tn.exp(b))

    report = tn.gradcheck(f, [1.0, 200.0], [0.5, 0.1])
    (fault,) = report.faults
    assert not report
    assert (fault.op, fault.input, fault.cause, fault.right) == ("ratio", "bottom", "sign", ("top",))
    assert (report.right, report.consequences) == (["a"], ["b"])
    assert fault.source.text == "return ratio(a, tn.exp(b))"
    assert fault.rule.text.startswith('ratio.rule("bottom")')
    assert fault.worst.at == (1,)
    for part in ["ratio, gradient for bottom: sign", "worst entry [1]", str(fault.source), "right: a"]:
        assert part in str(report)


def transformer_loss(rng, **sizes):
    tn.seed(0)
    model = models.MiniTransformer(30, dropout=0.1, **sizes)
    tokens, targets = rng.integers(30, size=(2, 2, model.seq_len))
    return model, lambda: nn.functional.cross_entropy(model(tokens), targets)


def test_the_demo_transformer_passes_with_dropout_on(rng):
    model, loss = transformer_loss(rng)
    report = tn.gradcheck(loss)
    assert report and not report.notes
    assert sorted(report.right) == sorted(name for name, _ in model.named_parameters())


@pytest.mark.parametrize("as_value", [False, True])
def test_a_faulty_op_is_found_inside_a_transformer(rng, as_value):
    model, loss = transformer_loss(rng, seq_len=6, d_model=8, d_ff=16)
    wrong = declare(sine, x=lambda g, out, x: g * tn.cos(x) / 2)
    layer = model.blocks[1].feed_forward
    layer.forward = lambda x: layer.down(wrong(layer.up(x)))
    report = tn.gradcheck(loss() if as_value else loss)
    (fault,) = report.faults
    assert (fault.op, fault.cause, fault.factor) == ("sine", "factor", 0.5)
    assert fault.module == "blocks.1.feed_forward"
    assert "blocks.1.feed_forward.down.weight" in report.right
    assert {"blocks.1.feed_forward.up.weight", "embedding.weight"} <= set(report.consequences)


def test_a_check_leaves_the_model_and_the_random_stream_as_they_were(rng):
    tn.seed(0)
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 1))
    before = {name: np.array(array) for name, array in model.state_dict().items()}
    tn.seed(1)
    assert tn.gradcheck(lambda x: model(x) * model(x).sum().item() ** 0, rng.normal(size=(5, 3)), order=2)
    drawn = tn.rand(3).numpy()
    tn.seed(1)
    np.testing.assert_array_equal(drawn, tn.rand(3).numpy())
    for name, array in model.state_dict().items():
        np.testing.assert_array_equal(np.array(array), before[name], strict=True)
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("how", "cut"),
    [
        ("detach", lambda h: h.detach()),
        ("numpy", lambda h: h.numpy()),
        ("Value", Value),
        ("no_grad", tn.no_grad()(lambda h: h * 1)),
    ],
)
def test_a_path_that_leaves_the_graph_is_a_lost_branch(how, cut):
    def f(x):
        h = tn.tanh(x).named("h")
        return tn.sin(h) + cut(h)

    assert found(tn.gradcheck(f, [0.5, 1.0])) == [(how, "h", "branch")]


def test_a_cut_leaf_is_found_among_others():
    report = tn.gradcheck(lambda a, b: a * b + b.detach(), [0.5, 1.0], [2.0, 3.0])
    assert found(report) == [("detach", "b", "branch")]
    assert (report.right, report.consequences) == (["a"], ["b"])


def test_a_nan_behind_where_points_to_detect_nans():
    (fault,) = tn.gradcheck(lambda x: tn.where(x > 0, tn.sqrt(x), 0), [-1.0, 4.0]).faults
    assert "detect_nans" in fault.hint


def test_a_rule_that_reads_numbers_fails_from_the_second_order():
    wrong = declare(sine, x=lambda g, out, x: g * np.cos(x.numpy()))
    assert tn.gradcheck(wrong, [1.0, 2.0])
    (fault,) = tn.gradcheck(wrong, [1.0, 2.0], order=2).faults
    assert (fault.op, fault.order) == ("sine", 2)


def test_a_fault_is_found_at_the_order_where_it_first_counts():
    def cosine(x):
        return np.cos(x)

    last = declare(sine, x=lambda g, out, x: -g * tn.cos(x))
    middle = declare(cosine, x=lambda g, out, x: -g * last(x))
    first = declare(sine, x=lambda g, out, x: g * middle(x))
    assert tn.gradcheck(first, [1.0, 2.0], order=2)
    (fault,) = tn.gradcheck(first, [1.0, 2.0], order=4).faults
    assert (fault.cause, fault.order) == ("sign", 3)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({}, '@sine.rule("x")'),
        ({"x": lambda g, out, x: g.numpy()}, "not a Value"),
        ({"x": lambda g, out: g}, "raises TypeError"),
        ({"x": lambda g, out, x: g[:1]}, "shape (1,) in place of (2,)"),
        ({"x": lambda g, out, x: g * np.nan}, "NaN"),
    ],
)
def test_a_rule_that_cannot_run_is_a_fault_and_not_a_crash(rules, words):
    (fault,) = tn.gradcheck(declare(sine, **rules), [1.0, 2.0]).faults
    assert fault.cause == ("shape" if "shape" in words else "unknown") and words in fault.hint


def test_a_forward_that_is_not_repeatable_is_noted(rng):
    def noisy(x):
        return x * rng.normal(size=x.shape)

    report = tn.gradcheck(declare(noisy, x=lambda g, out, x: g), [1.0, 2.0])
    assert "was not checked" in report.notes[0]


def test_only_the_values_that_ask_for_a_gradient_are_checked():
    a, b = Value([1.0], requires_grad=True), Value([2.0])
    assert tn.gradcheck(lambda a, b, n: (a * b) ** n, a, b, 2).right == ["a"]
    assert (a.name, a.grad) == (None, None)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: tn.gradcheck(tn.exp, [1.0], order=0), ValueError, "order"),
        (lambda: tn.gradcheck([1.0]), TypeError, "takes a function"),
        (lambda: tn.gradcheck(tn.exp, [1, 2]), ValueError, "Write 2.0 for 2"),
        (lambda: tn.gradcheck(lambda x: x > 0, [1.0]), TypeError, "Value of floats"),
        (lambda: tn.gradcheck(tn.log, [-1.0]), ValueError, "detect_nans"),
    ],
)
def test_nothing_to_check_is_an_error_and_not_a_pass(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_composite_is_blamed_for_its_own_rule_and_not_for_the_ops_inside():
    wrong = declare(sine, x=lambda g, out, x: -g * tn.cos(x))

    @tn.composite
    def twice(x):
        return 2 * wrong(x)

    assert found(tn.gradcheck(twice, [1.0, 2.0])) == [("sine", "x", "sign")]
    twice.rule("x")(lambda g, out, x: g * tn.cos(x))
    assert found(tn.gradcheck(twice, [1.0, 2.0])) == [("twice", "x", "factor")]


@pytest.mark.parametrize("shape", [(5, 3), (2, 2, 4)])
def test_the_arbitrary_vectors_of_a_full_svd_are_no_fault(shape, rng, monkeypatch):
    def f(a):
        u, s, vh = tn.linalg.svd(a)
        return u[..., :2] ** 2, s, vh[..., :2, :] ** 2

    a = rng.normal(size=shape)
    assert tn.gradcheck(f, a, order=2 if len(shape) == 2 else 1)
    op = tn.linalg.svd(Value(a, requires_grad=True)).S.inputs[0].op
    monkeypatch.setitem(op.rules, "a", lambda *args, right=op.rules["a"], **options: -right(*args, **options))
    assert found(tn.gradcheck(f, a)) == [("svd", "a", "sign")]

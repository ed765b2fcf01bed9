"""The steps add up to `.grad`, and each rule's text computes what that rule did."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tests.op_table import CASES
from tests.show import graphs
from tinygrad_nu import Value, ops
from tinygrad_nu.backward import topological_order
from tinygrad_nu.tools.train import demos


def assert_totals_are_grads(output, upstream=None):
    steps = list(tn.steps(output, upstream))
    assert all(step.input.grad is None for step in steps)
    assert [(step.number, step.count) for step in steps] == [(n + 1, len(steps)) for n in range(len(steps))]
    output.backward(upstream)
    totals = {}
    for step in steps:
        assert str(step).startswith(f"step {step.number}/")
        assert step.before is totals.get(step.input)
        assert_array_equal(step.arriving, step.node.grad)
        assert_array_equal(step.after, step.adds if step.before is None else step.before + step.adds)
        totals[step.input] = step.after
    complete = [step for step in steps if step.complete]
    assert len(complete) == len(totals)
    for step in complete:
        assert_array_equal(step.after, step.input.grad)
    return steps


def evaluated(step):
    """What the rule's text gives when it is run as Python."""
    names = {"np": np}
    for module in (ops.indexing, ops.subscripts, ops.normalization, ops.activations, ops):
        names |= vars(module)
    names |= {"zeros": lambda shape: Value(np.zeros(shape)), f"d{step.name}": step.arriving, **step.reads}
    expression, _, where = step.rule.partition(" += ")[2].partition(" where ")
    exec(where.replace("; ", "\n"), names)
    return eval(expression, names)


def test_every_op(rng):
    for case in CASES:
        inputs = [Value(x, requires_grad=x.dtype.kind == "f") for x in case.arguments(rng)]
        out = case.function(*inputs)
        if out.inputs:
            assert assert_totals_are_grads(out, rng.normal(size=out.shape)), case


@pytest.mark.parametrize(
    "name", ["tanh", "divide-both", "gelu-tanh", "std-two", "masked_softmax", "layernorm", "getitem-pairs"]
)
def test_the_text_of_a_rule_computes_its_contribution(name, rng):
    [case] = [case for case in CASES if case.name == name]
    out = case.function(*[Value(x, requires_grad=x.dtype.kind == "f") for x in case.arguments(rng)])
    for step in tn.steps(out, rng.normal(size=out.shape)):
        assert_allclose(evaluated(step), step.adds, rtol=1e-4, atol=1e-5)


def test_demo_models(rng):
    assert_totals_are_grads(demos.sine_network().loss(*demos.sines(2, rng)))
    steps = assert_totals_are_grads(demos.text_model(20).loss(*rng.integers(20, size=(2, 32))))
    assert "blocks.1.attention.query.weight" in [step.input_name for step in steps]


def test_a_step_prints_as_a_record():
    lesson = "h = Value([1.0, 4.0], requires_grad=True, name='h')\nt = tn.tanh(h)\nloss = (t + h).sum()"
    names = {"tn": tn, "Value": Value}
    exec(compile(lesson, "lesson.py", "exec"), names)
    assert str(list(tn.steps(names["loss"]))[-1]).splitlines() == [
        "step 4/4   t = tanh(h)                      lesson.py:2",
        "  arriving   dt = [1, 1]",
        "  rule       dh += dt * (1 - t**2)          with t = [0.7616, 0.9993]",
        "  adds       [0.4200, 0.0013]",
        "  dh         [1, 1] -> [1.4200, 1.0013]     2 of 2 contributions, complete",
    ]


def test_a_custom_op_shows_the_rule_that_it_has_now():
    @tn.op
    def softplus(x, *, beta=1.0):
        return np.logaddexp(0, beta * x) / beta

    y = softplus(Value(1.0, requires_grad=True, name="x"), beta=2.0)
    softplus.rule("x")(lambda g, out, x, beta: g * tn.sigmoid(beta * x))
    [step] = tn.steps(y)
    assert (step.forward, step.rule) == ("y = softplus(x, beta=2.0)", "dx += dy * sigmoid(2 * x)")
    softplus.rule("x")(lambda g, out, x, beta: g * (1 - tn.exp(-beta * out)))
    assert next(tn.steps(y)).rule == "dx += dy * (1 - exp(-2 * y))"


def test_broadcasting_is_shown_being_summed_away():
    y = np.ones((3, 2)) + Value([0.0, 0.0], requires_grad=True, name="b")
    [step] = tn.steps(y, np.ones((3, 2)))
    assert (step.rule, step.summed_from) == ("db += sum(dy, axis=0)", (3, 2))
    assert "summed from (3, 2) to (2,)" in str(step)


def test_an_updated_leaf_shows_the_numbers_that_were_used():
    w = Value(3.0, requires_grad=True, name="w")
    y = w * w
    w.data = 10.0
    step = next(tn.steps(y))
    assert (step.rule, step.reads["w"].item()) == ("dw += dy * w", 3)


def test_the_caller_records_as_usual_between_steps():
    x = Value(2.0, requires_grad=True, name="x")
    y = tn.exp(x * x)
    rules = [step.rule for step in tn.steps(y) if (x + 1).requires_grad]
    assert rules == ["dv1 += dy * y", "dx += dv1 * x", "dx += dv1 * x"]


def test_names_are_told_apart_and_stay_on_one_line():
    a, b = (Value(1.0, requires_grad=True, name="a\nb") for _ in range(2))
    assert next(tn.steps(a - b)).forward == r"loss = a\nb - a\nb_2"


def test_a_large_tensor_prints_its_range_and_its_faults():
    x = Value([np.nan, *range(1, 20)], requires_grad=True, name="x")
    assert "x = <(20,) from 1 to 19, 1 NaN>" in str(list(tn.steps((x * x).sum()))[-1])


@pytest.mark.parametrize(
    ("output", "error", "message"),
    [
        (1.0, TypeError, "not float"),
        (Value(1.0), RuntimeError, "no graph"),
        (Value([1.0, 2.0], requires_grad=True) * 2, ValueError, "upstream"),
    ],
)
def test_mistakes_are_raised_before_the_first_step(output, error, message):
    with pytest.raises(error, match=message):
        tn.steps(output)


def test_forward_mode_agrees_with_the_gradients_on_every_op(rng):
    """g . (J t) = (J^T g) . t"""
    for case in CASES:
        inputs = [Value(x, requires_grad=x.dtype.kind == "f") for x in case.arguments(rng)]
        out = case.function(*inputs)
        if out.inputs:
            reached = set(topological_order(out))
            tangents = {x: rng.normal(size=x.shape) for x in inputs if x.requires_grad and x in reached}
            *_, last = tn.steps(out, tangents=tangents)
            g = rng.normal(size=out.shape)
            expected = sum(
                np.vdot(d.numpy(), t) for d, t in zip(tn.gradients(out, [*tangents], g), tangents.values())
            )
            assert last.complete and last.receiver is out and last.number == last.count, case
            assert_allclose(np.vdot(last.after.numpy(), g), expected, rtol=1e-4, atol=1e-5, err_msg=case.name)


def test_forward_mode_reads_as_on_the_blackboard():
    x, w = Value([[1.0, 2.0]], requires_grad=True), Value([[3.0], [4.0]], requires_grad=True)
    y = x @ w
    z = tn.sin(y)
    steps = list(tn.steps(z, tangents={x: [[1, 0]], w: [[0], [1]]}))
    assert [step.rule for step in steps] == [
        "y_dot += x_dot @ w", "y_dot += x @ w_dot", "z_dot += y_dot * cos(y)",
    ]  # fmt: skip
    assert_allclose([step.after.item() for step in steps], [3, 5, 5 * np.cos(11)])
    assert "[[3]] -> [[5]]" in str(steps[1]) and "2 of 2 contributions, complete" in str(steps[1])
    assert x.grad is None


def test_a_tangent_that_could_give_a_wrong_result_is_refused():
    x, fixed, other = Value(1.0, requires_grad=True), Value(2.0), Value(3.0, requires_grad=True)
    y = x * fixed + fixed**2
    for options, message in [
        ({"tangents": {fixed: 1.0}}, "requires_grad=True"),
        ({"tangents": {other: 1.0}}, "not computed from"),
        ({"tangents": {x: [1.0, 2.0]}}, r"cannot take a tangent of shape \(2,\)"),
        ({"tangents": {x: 1.0}, "upstream": 1.0}, "not both"),
        ({"tangents": [1.0]}, r"tangents=\{x: dx\}"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            tn.steps(y, **options)


def test_a_notebook_shows_a_table_without_using_the_steps_up():
    steps = tn.steps(graphs.named("<b>"))
    page = steps._repr_html_()
    assert page.count("<tr>") == len(list(steps)) + 1 and "<b>" not in page and "&lt;b&gt;" in page
    y = x = Value(1.0, requires_grad=True)
    for _ in range(60):
        y = tn.sin(y)
    assert "and 10 more" in repr(tn.steps(y, tangents={x: 1}))


def test_latex():
    x, w1 = Value([[1.0, 2.0]]), Value([[0.5], [-2e-7]], requires_grad=True)
    h = x @ w1
    loss = (h**2).sum()
    *_, last = steps = tn.steps(loss)
    rule = r"h &= x \, w_{1} & \frac{\partial L}{\partial w_{1}} &\mathrel{+}= x^{\top} \, \frac{\partial L}{\partial h}"  # noqa: E501
    assert last.latex(numbers=False).splitlines() == [r"\begin{aligned}", rule, r"\end{aligned}"]
    assert rule in steps.latex() and "bmatrix" not in steps.latex(numbers=False)
    gradient = r"\frac{\partial L}{\partial w_{1}} &= \begin{bmatrix} 1 \\ 2 \end{bmatrix}"
    assert steps.latex(rules=False).splitlines()[1:-1] == [gradient]
    forward = tn.steps(loss, tangents={w1: [[0], [1e-7]]}).latex()
    assert r"\dot{h} &\mathrel{+}= x \, \dot{w}_{1}" in forward and r"2 \times 10^{-7}" in forward


@pytest.mark.parametrize("name", [*graphs.HOSTILE, r"\input{x}", "a%b", "a^^5c"])
def test_names_stay_text_in_latex(name):
    text = tn.steps(graphs.named(name)).latex()
    bare = re.sub(r"\\[\\{}%$&#_ ]", "", text).replace("^{2}", "")
    assert bare.count("{") == bare.count("}") and not {*"%$#^"} & {*bare}
    assert r"\input" not in bare and r"\N" not in bare

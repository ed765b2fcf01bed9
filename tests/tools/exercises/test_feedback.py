"""What `tinygrad_nu.course.grade` tells a student about a backward pass, in whatever form it is written."""

import re
import types

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.tools.exercises.solutions import filled, solved
from tinygrad_nu.course import grade

RETURN = 'return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}'
SIGNATURE = "def backward(d_y, x, w, z, h):"


@pytest.fixture
def graded(tmp_path):
    def run(name, text):
        (path := tmp_path / f"{name.replace('-', '_')}.py").write_text(text, "utf-8")
        return grade(name, path)

    return run


def blamed(result):
    return [(fault.op, fault.input) for fault in result.report.faults]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (RETURN, 'return {"d_h": d_h, "dz": d_z, "grad_w": d_w, "x_grad": d_x}'),
        (RETURN, 'return {"dL/dh": d_h, "∂L/∂z": d_z, "dW": d_w, "X": d_x, "y": d_y, "note": 1}'),
        (RETURN, "return locals()"),
        (RETURN, "return dict(h=list(d_h), z=d_z.tolist(), w=tn.Value(d_w), x=d_x.astype('float32'))"),
        (RETURN, "z *= 0; x += 1; d_y[:] = 0; " + RETURN),
        (SIGNATURE, "def backward(g, h, z, w, x, *, y, eps=1):\n    d_y = g"),
        (SIGNATURE, "@lambda f: lambda *arguments: f(*arguments)\n" + SIGNATURE),
        ("def forward", "assert tn.gradcheck(tn.tanh, [1.0])\ndef forward"),
    ],
)
def test_a_right_answer_in_another_form_passes(graded, old, new):
    text = solved("chain-rule")
    assert old in text
    result = graded("chain-rule", text.replace(old, new))
    assert result.passed and result.score == 1 and result.flag is None, result


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ('return {"h": d_h, "z": d_z, "w": d_w}', 'computes d_x, but does not return it under the key "x"'),
        ('return {"h": d_h, "z": d_z, "w": d_w, "x": x}', "computes d_x, but does not return it"),
        ('d = d_z * w; del d_x\n    return {"h": d_h, "z": d_z, "w": d_w, "input": d}', "'input' names no"),
    ],
)
def test_finished_work_is_not_called_unwritten(graded, ending, words):
    text = solved("chain-rule", **({"d_x": "..."} if "input" in ending else {}))
    result = graded("chain-rule", text.replace(RETURN, ending))
    assert words in result.error and not result.unwritten and result.points == 3


def test_a_shape_error_shows_the_line_its_shapes_the_goal_and_the_cause(graded):
    text = solved("matmul", d_h="d_y @ v")
    result = graded("matmul", text)
    line = text.splitlines().index("    d_h = d_y @ v") + 1
    assert result.error.splitlines()[:2] == [
        f"matmul.py:{line}: d_h = d_y @ v",
        "  where d_y is (6, 7, 3), v is (6, 4, 3)",
    ]
    assert "gradient for h, through matmul, which must have the shape (6, 7, 4)" in result.error
    assert [(fault.input, fault.cause) for fault in result.report.faults] == [("h", "transpose")]
    assert (result.report.right, result.report.consequences, result.unwritten) == (["v"], ["w", "x"], [])


@pytest.mark.parametrize(
    ("name", "lines", "fault", "words", "points"),
    [
        ("matmul", {"d_v": "h.T @ d_y"}, ("matmul", "v"), "h.T reverses all 3 axes", 3),
        ("matmul", {"d_v": "h.mT.dot(d_y.mT)"}, ("matmul", "v"), "np.dot does not pair", 3),
        ("matmul", {"d_v": "0\n    t = h @ d_y\n    d_v = t"}, ("matmul", "v"), "t = h @ d_y", 3),
        ("matmul", {"d_v": "(h\n @ d_y)"}, ("matmul", "v"), "d_v = h @ d_y\n  where h is", 3),
        ("matmul", {"d_h": "(d_y @ v.mT).mT"}, ("matmul", "h"), "d_h is (6, 4, 7)", 1),
        (
            "masked-softmax",
            {"d_scores": "p * (d_p - (d_p * p).sum(-1))"},
            ("masked_softmax", "scores"),
            "(6, 7) lacks an axis",
            2,
        ),
        (
            "gather",
            {"d_table": "np.zeros_like(table)\n    np.add.at(d_table, ids.T, d_tokens)"},
            ("gather", "table"),
            "ids.T is (7, 6)",
            2,
        ),
    ],
)
def test_a_line_that_raises_costs_only_its_own_gradient(graded, name, lines, fault, words, points):
    result = graded(name, solved(name, **lines))
    assert blamed(result) == [fault] and words in str(result) and result.points == points, result


@pytest.mark.parametrize(
    "body",
    [
        'return {"v": h @ d_y, "h": d_y @ v.mT}',
        'out = {}\n    out["v"] = h @ d_y\n    out["h"] = d_y @ v.mT\n    return out',
        "a = h @ d_y\n    b = d_y @ v.mT\n    return dict(dv=a, dh=b)",
        "def f(a, b): return a @ b\n    dv = f(h, d_y)\n    dh = f(d_y, v.mT)\n    return locals()",
    ],
)
def test_credit_is_found_however_the_gradients_are_gathered(graded, body):
    result = graded("matmul", f"def backward(d_y, x, w, v, h):\n    {body}\n")
    assert (blamed(result), result.report.right, result.unwritten) == ([("matmul", "v")], ["h"], ["w", "x"])


def test_an_error_in_a_helper_shows_the_call_too(graded):
    result = graded("chain-rule", solved("chain-rule", d_x="square(w)") + "def square(a): return a ^ 2")
    assert re.search(r"(?s)d_x = square\(w\).*return a \^ 2.*a power is `\*\*`", result.error)
    assert "no faults" not in str(result) and result.points == 3


@pytest.mark.parametrize("blank", ["...", "None"])
def test_a_line_that_waits_for_an_unwritten_one_is_no_fault(graded, blank):
    result = graded("matmul", solved("matmul", d_h=blank))
    assert (blamed(result), result.error, result.unwritten) == ([], None, ["h", "w", "x"])


def test_an_answer_for_one_set_of_sizes_earns_nothing(graded):
    result = graded("small-loss", solved("small-loss", d_logits="(p - one_hot) / 32"))
    assert result.points == 0 and "right when all sizes are 4" in str(result)


def test_an_unrecognised_mistake_does_not_give_the_answer_away(graded):
    result = graded("chain-rule", solved("chain-rule", d_x="tn.sin(7 * d_z + 3).numpy()"))
    assert [(fault.cause, fault.formula) for fault in result.report.faults] == [("unknown", None)]


def test_what_the_starter_has_right_earns_nothing(graded):
    result = graded("lost-residual", filled("lost-residual", {}))
    assert len(result.report.right) == 4 and (result.points, result.out_of) == (0, 1)


def test_a_fault_cites_the_students_line_or_says_that_it_does_not(graded):
    text = "# mine\n" * 20 + solved("chain-rule", d_h="-d_y * z")
    line = text.splitlines().index("    y = h * z") + 1
    assert f"chain_rule.py:{line}: y = h * z" in str(graded("chain-rule", text))
    changed = graded("chain-rule", text.replace("y = h * z", "y = -h * z"))
    assert blamed(changed) == [("multiply", "h")]
    assert re.search(r"<chain-rule exercise>:\d+: y = h \* z", str(changed))


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("chain-rule", {"d_h": "tn.grad(lambda h: (h * z * d_y).sum())(h)"}),
        ("chain-rule", {"d_h": "tn.jvp(lambda h: h * z, (h,), (d_y,))[1]"}),
        ("chain-rule", {"d_h": "tn.Value(h, requires_grad=True); (d_h * z).backward(d_y); d_h = d_h.grad"}),
        ("own-op", {"beta": "tn.grad(lambda b: (g * x * tn.sigmoid(b * x)).sum())(beta)"}),
    ],
)
def test_an_answer_from_autodiff_is_flagged(graded, name, lines):
    result = graded(name, solved(name, **lines))
    assert result.passed and re.search(r"\.py:\d+ runs tinygrad_nu's autodiff", result.flag), result


def test_an_op_that_is_not_differentiable_earns_nothing(graded):
    result = graded("own-op", solved("own-op").replace("=True)", "=True, differentiable=False)"))
    assert result.points == 0 and "differentiable=False" in result.error


def test_a_wrong_rule_is_not_given_its_answer(tmp_path):
    starter = "import tinygrad_nu as tn\n@tn.op\ndef cube(x):\n    return x**3\n"
    grading = "# --- grading ---\ndef inputs(n):\n    return {'x': (n,)}\n"
    (exercise := tmp_path / "cube.py").write_text(starter + grading)
    (work := tmp_path / "ann.py").write_text(starter + "cube.rule('x')(lambda g, out, x: g * float('nan'))")
    assert [fault.formula for fault in grade(exercise, work).report.faults] == [None]


def test_a_composite_brings_no_rules_of_the_students():
    @tn.composite
    def swish(x, beta):
        return x * tn.sigmoid(beta * x)

    assert "made of tinygrad_nu's ops" in grade("own-op", swish).flag


def test_work_is_a_function_a_namespace_or_a_module():
    def backward(d_y, x, w, z, h):
        return {"h": d_y * z, "z": np.zeros(3)[d_y < "<b>"]}

    module = types.ModuleType("mine")
    module.backward = backward
    results = [grade("chain-rule", work) for work in (backward, {"backward": backward}, module)]
    assert len({str(result) for result in results}) == 1
    assert not results[0] and results[0].points == 1 and results[0].flag is None
    assert "&lt;b&gt;" in results[0]._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((print, "chain-rule"), "name the exercise first"),
        (("chain-rule", 3), "your backward or the path"),
        (("own-op", print), "your swish or the path"),
    ],
)
def test_a_wrong_call_is_refused(arguments, words):
    with pytest.raises(TypeError, match=words):
        grade(*arguments)


def test_a_file_beside_the_work_is_that_students_own(tmp_path):
    for student, sign in [("ann", ""), ("bob", "-")]:
        (folder := tmp_path / student).mkdir()
        (folder / "my_helpers.py").write_text(f"def times(a, b): return {sign}a * b")
        text = solved("chain-rule", d_h="times(d_y, z)") + "from my_helpers import times"
        (folder / "work.py").write_text(text)
        assert grade("chain-rule", folder / "work.py").passed == (student == "ann")

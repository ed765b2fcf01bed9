"""An instructor's own exercise: the two in the manual, stages of one file, and files that are refused."""

import ast
import json
import re
from pathlib import Path

import pytest

from tests.test_docs import EXAMPLE, ROOT
from tinygrad_nu.course import grade
from tinygrad_nu.tools.exercises import EXERCISES

MARKER = "# --- grading ---\n"
MANUAL = {
    re.search(r"# (\w+\.py)", block)[1]: block
    for block in EXAMPLE.findall((ROOT / "docs" / "teaching.md").read_text("utf-8"))
    if MARKER in block
}


def written(name, text):
    Path(name).write_text(text, "utf-8")
    return name


def test_the_manuals_backward_pass_from_a_forward_alone(exercise):
    assert exercise("start", written("gate.py", MANUAL["gate.py"]), "work.py")[0] == 0
    text = Path("work.py").read_text("utf-8")
    assert "inputs" not in text and grade("gate.py", "work.py").unwritten == ["z", "w", "x"]
    slope = "0; s = 1 / (1 + np.exp(-z)); d_z = d_y * (s + z * s * (1 - s))"
    for name, line in {"z": slope, "w": "x.T @ d_z", "x": "d_z @ w.T"}.items():
        text = text.replace(f"d_{name} = ...", f"d_{name} = {line}")
    assert exercise("grade", "gate.py", written("work.py", "import numpy as np\n" + text))[0] == 0


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("body", "points", "words"),
    [
        ("raise NotImplementedError", 0, "not written yet: softmax"),
        ("e = np.exp(x); return e / e.sum(1, keepdims=True)", 1, "subtract each row's maximum first"),
        ("e = np.exp(x - x.max()); return e / e.sum()", 2, "normalise over the last axis"),
        (
            "e = np.exp(x - x.max())\n    return e / e.sum(1)",
            2,
            "return e / e.sum(1)\n            where e is",
        ),
        ("raise SystemExit", 0, "SystemExit"),
        ("return None", 0, "in the check's line"),
        ("e = np.exp(x - x.max()); return e / e.sum(1)[:, None]", 3, "softmax: passed"),
    ],
)
def test_the_manuals_checks(exercise, body, points, words):
    assert exercise("start", written("softmax.py", MANUAL["softmax.py"]), "work.py")[0] == 0
    written("work.py", Path("work.py").read_text("utf-8").replace("raise NotImplementedError", body))
    status, out, _ = exercise("grade", "softmax.py", "work.py", "--json")
    result = json.loads(out)
    assert (status, result["points"], result["out_of"]) == (int(points < 3), points, 3)
    assert words in result["feedback"]


STAGE = f'''"""Add a Value."""
{MARKER}import tinygrad_nu as tn
FILE = "engine.py"
def check_slope(work):
    assert work.slope(work.Value, 3.0) == tn.grad(lambda x: x * x)(3.0).item()
'''


def test_a_later_stage_hands_out_its_task_and_no_file(exercise):
    status, out, _ = exercise("start", written("stage.py", STAGE))
    assert status == 0 and "Add a Value." in out and "engine.py" in out and not Path("engine.py").exists()
    written("engine.py", "")
    assert "not written yet: slope" in exercise("grade", "stage.py")[1]


@pytest.mark.parametrize(
    ("text", "ending", "flag"),
    [
        ("class Value: ...\ndef slope(_, x): return 2 * x", "", None),
        ("class Value(tn.Value): ...\ndef slope(_, x): return 2 * x", "", "its Value is tinygrad_nu's"),
        ("Value = 0\ndef slope(_, x): return tn.grad(lambda x: x * x)(x).item()", "", "engine.py:3 runs"),
        ("Value = 0\ndef slope(_, x): return tn.grad(lambda x: x * x)(x).item()", "ALLOW_AUTODIFF = 1", None),
    ],
)
def test_only_the_students_use_of_autodiff_is_flagged(exercise, text, ending, flag):
    result = grade(
        written("stage.py", STAGE + ending), written("engine.py", "import tinygrad_nu as tn\n" + text)
    )
    assert result.passed and (flag in result.flag if flag else result.flag is None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def check_a(work): pass", "is not an exercise"),
        (f"def check_a(work): pass\n{MARKER}def check_b(work): pass", "would hand check_a to the students"),
        (f"def forward(x): return x\n{MARKER}", "needs either"),
        (f"{MARKER}def inputs(a): return {{}}", "needs a function `forward`"),
        (f"{MARKER}\n1 / 0", "fails at line 3: ZeroDivisionError"),
        (
            f"def forward(x): return x @ x\n{MARKER}def inputs(a, b): return dict(x=(a, b))",
            "own forward fails",
        ),
        (f"{MARKER}def check_a(work): return False", "returns a value"),
        (f"{MARKER}def check_a(work, points='2'): pass", "needs a number of points"),
    ],
)
def test_a_mistake_in_an_exercise_is_the_instructors(exercise, text, words):
    status, out, error = exercise("grade", written("task.py", text), written("work.py", ""))
    assert (status, out) == (2, "") and words in error


@pytest.mark.parametrize("name", EXERCISES)
def test_a_built_in_exercise_uses_public_names_and_hands_out_no_grading(name):
    exercise = EXERCISES[name]
    assert not re.search(r"def inputs|def check_\w+\(work|--- grading", exercise.text)
    nodes = list(ast.walk(ast.parse(Path(exercise.starter.__file__).read_text("utf-8"))))
    modules = {"." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert not [
        x for x in modules if x.startswith((".", "tinygrad_nu.")) and not x.startswith("tinygrad_nu.nn")
    ]

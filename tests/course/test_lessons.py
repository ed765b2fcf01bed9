"""Each lesson runs as a script, with the assertions in it, and draws the pictures that the syllabus shows."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from tinygrad_nu.tools.course.notebooks import LESSONS, notebook
from tinygrad_nu.tools.exercises import EXERCISES

SYLLABUS = Path(__file__).parents[2] / "docs" / "course" / "README.md"
PICTURE = re.compile(r"\w+\.png")

# The heart of each exercise's answer, as code or as a formula, with no spaces.
ANSWERS = {
    "01_chain_rule": r"1-(\w+|\\tanh)(\*\*|\^)2",
    "02_matmul": r"\.mT@|@\w+\.mT|swapaxes|keepdims|B\^\\top|A\^\\top",
    "03_gather": r"add\.at|scatter_add\(",
    "04_convolution": r"argmax|\]\+=",
    "05_attention": r"p\*\(d_?p-|p_j\\Big\(|p\.m?T@|@v\.m?T",
    "06_layernorm": r"\)/sigma|\.mean\(-1",
    "07_own_op": r"beta\*x\*|\*beta",
    "10_two_faults": r"=d_y\+|logits\.shape\[1\]|real\.sum",
    "13_build_an_engine": r"add\.at|argsort|@\w+\.mT|reversed\(|g\*b",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield lambda lesson: runpy.run_path(str(lesson), run_name="__main__")
    plt.close("all")


def pictures_named_in(path):
    return set(PICTURE.findall(path.read_text("utf-8")))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_a_lesson_runs_and_draws_and_keeps_its_answers_back(lesson, run, tmp_path, capsys):
    assert lesson.read_text("utf-8").startswith("# %% [markdown]\n")
    run(lesson)
    assert {path.name for path in tmp_path.iterdir()} == pictures_named_in(lesson) != set()
    if "exercise start" in lesson.read_text("utf-8"):
        seen = notebook(lesson).replace("\\\\", "\\") + capsys.readouterr().out
        assert not re.search(f"by_hand|{ANSWERS[lesson.stem]}", seen.replace(" ", ""))


def test_the_syllabus_has_every_lesson_and_picture():
    assert re.findall(r"lessons/(\w+\.py)\)", SYLLABUS.read_text("utf-8")) == [path.name for path in LESSONS]
    stored = {path.name for path in SYLLABUS.with_name("pictures").iterdir()}
    assert pictures_named_in(SYLLABUS) == stored <= set().union(*map(pictures_named_in, LESSONS))


def test_every_exercise_is_set_by_one_lesson():
    text = "".join(lesson.read_text("utf-8") for lesson in LESSONS)
    assert re.findall(r"^# %% tinygrad-nu exercise start (.*)", text, re.MULTILINE) == list(EXERCISES)


def test_the_two_faults_are_diagnosed_and_one_line_fixes_each(run, tmp_path):
    found = run(lesson := LESSONS[9])
    assert [(fault.input, fault.cause) for fault in found["first"].faults] == [("h", "branch")]
    assert [(fault.cause, fault.factor) for fault in found["second"].faults] == [
        ("factor", pytest.approx(found["real"].mean()))
    ]

    fixed = lesson.read_text("utf-8").replace("dh = ", "dh = dy * s.numpy() + ")
    (tmp_path / "fixed.py").write_text(fixed.replace("real).mean()", "real).sum() / real.sum()"), "utf-8")
    found = run(tmp_path / "fixed.py")
    assert found["first"]
    assert found["second"]

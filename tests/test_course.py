"""Each lesson runs, with the assertions in it, and draws the pictures that the course's index shows."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

COURSE = Path(__file__).parent.parent / "docs" / "course"
LESSONS = sorted(COURSE.glob("*.py"))
PICTURE = re.compile(r"\w+\.png")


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
def test_a_lesson_runs_and_draws(lesson, run, tmp_path):
    assert lesson.read_text("utf-8").startswith("# %% [markdown]\n")
    run(lesson)
    assert {path.name for path in tmp_path.iterdir()} == pictures_named_in(lesson) != set()


def test_the_index_has_every_lesson_and_picture():
    index = COURSE / "README.md"
    assert re.findall(r"\((\w+\.py)\)", index.read_text("utf-8")) == [lesson.name for lesson in LESSONS]
    stored = {path.name for path in (COURSE / "pictures").iterdir()}
    assert pictures_named_in(index) == stored == set().union(*map(pictures_named_in, LESSONS))


def test_the_two_faults_are_diagnosed_and_one_line_fixes_each(run, tmp_path):
    lesson = COURSE / "10_two_faults.py"
    found = run(lesson)
    assert [(fault.input, fault.cause) for fault in found["first"].faults] == [("x", "branch")]
    assert [(fault.cause, fault.factor) for fault in found["second"].faults] == [
        ("factor", pytest.approx(1 / found["VOCABULARY"]))
    ]

    fixed = lesson.read_text("utf-8").replace("dx = (", "dx = dy + (").replace("logits.size", "len(targets)")
    (tmp_path / "fixed.py").write_text(fixed, "utf-8")
    found = run(tmp_path / "fixed.py")
    assert found["first"]
    assert found["second"]

"""A notebook that is handed in gets the grade that its own cell would show."""

import json
from pathlib import Path

import pytest

from tests.course.test_engine_track import CELLS
from tests.tools.exercises.solutions import solved
from tinygrad_nu.course import grade
from tinygrad_nu.tools.course.notebooks import LESSONS, notebook
from tinygrad_nu.tools.exercises import EXERCISES

RIGHT, WRONG = solved("chain-rule"), solved("chain-rule", d_x="d_z * x")
GRADE = 'grade("chain-rule", globals())'
DATACLASS = "import dataclasses\n@dataclasses.dataclass\nclass A:\n    x: 'int'\n"


@pytest.fixture
def graded(tmp_path):
    def run(*texts):
        cells = [{"cell_type": "code", "source": text} for text in texts]
        (path := tmp_path / "ann.ipynb").write_text(json.dumps({"cells": cells}))
        return grade("chain-rule", path)

    return run


@pytest.mark.parametrize(
    ("cells", "points"),
    [
        ([WRONG, RIGHT], 4),
        ([RIGHT, GRADE, WRONG], 4),
        ([RIGHT, GRADE, WRONG, f"print({GRADE})"], 3),
        ([RIGHT, f"# {GRADE}", WRONG], 3),
        ([RIGHT, 'course.grade("week1/chain_rule.py", backward)', WRONG], 4),
        ([f"{GRADE}\n{RIGHT}"], 4),
        ([f"%%time\n!ls\nif True:\n    %pip install nothing\ndisplay(1)\n{RIGHT}"], 4),
        ([f"files = !ls\ntook = %timeit -o 1\n?tn.tanh\n{RIGHT}\ntn.tanh??"], 4),
        ([RIGHT, 'grade(exercise="chain-rule", work=backward)', WRONG], 4),
        ([f"n = 2\nassert (5\n%n) == 1\n{RIGHT}"], 4),
        ([DATACLASS + RIGHT], 4),
        (["1 / 0", "def (", RIGHT, "exit_now"], 4),
    ],
)
def test_which_code_counts(graded, cells, points):
    result = graded(*cells)
    assert (result.points, result.passed, result.flag) == (points, points == 4, None), result
    assert "a cell of the notebook fails" not in str(result)


def test_feedback_cites_the_cell(graded):
    assert "<ann.ipynb, cell 2>" in str(graded("", solved("chain-rule", d_w="d_z[1:] * x")))
    assert "fails:\n<ann.ipynb, cell 1>:2: 1 / 0" in str(graded(f"\n1 / 0\n{RIGHT}"))


def test_autodiff_is_flagged_in_a_notebook_too(graded):
    assert graded(solved("chain-rule", d_h="tn.grad(lambda h: (h * z * d_y).sum())(h)")).flag


def test_names_that_belong_to_no_module():
    exec(RIGHT, names := {})
    assert grade("chain-rule", names).passed


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EXERCISES if name != "own-op"])
def test_a_lesson_is_handed_in_with_the_class(name, exercise):
    [text] = [text for text in map(notebook, LESSONS) if f'"{name}"' in text]
    Path("class").mkdir()
    Path("class/blank.ipynb").write_text(text)
    document = json.loads(text)
    for cell in document["cells"]:
        for tag in cell["metadata"]["tags"]:
            cell["source"] = CELLS.get(tag) or solved(tag)
    Path("class/done.ipynb").write_text(json.dumps(document))
    blank, done = json.loads(exercise("grade", name, "class", "--json")[1])["students"]
    assert (blank["points"], done["passed"], done["flag"]) == (0, True, None), done["feedback"]

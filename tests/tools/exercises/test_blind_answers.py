"""The grader on answers that were written without sight of it. Each wrong one has one mistake."""

import pytest

from tests.tools.exercises import blind_answers_first, blind_answers_second
from tinygrad_nu.course import grade
from tinygrad_nu.tools.exercises import EXERCISES

pytestmark = pytest.mark.slow
WRONG = blind_answers_first.WRONG + blind_answers_second.WRONG
RIGHT = blind_answers_first.RIGHT + blind_answers_second.RIGHT


@pytest.fixture
def graded(tmp_path):
    def graded(exercise, code):
        (tmp_path / "answer.py").write_text(f"{EXERCISES[exercise].text}\n{code}", encoding="utf-8")
        return grade(exercise, tmp_path / "answer.py")

    return graded


def test_no_right_answer_is_blamed(graded):
    assert [(name, form) for name, form, code in RIGHT if not graded(name, code).passed] == []


def test_wrong_answers_are_blamed_on_the_right_op(graded):
    """A mistake in how "paths" are combined belongs to the tensor where they meet, and to no one op."""
    blamed = named = 0
    for name, (tensor, op), mistake, code in WRONG:
        result = graded(name, code)
        assert not result.passed, (name, mistake)
        fault = result.report.faults[0]
        is_its_op = fault.cause != "unknown" if op == "paths" else fault.op == {"mul": "multiply"}.get(op, op)
        blamed += fault.input == tensor and is_its_op
        named += fault.cause not in ("unknown", "shape")
    print(f"of {len(WRONG)}, {blamed} blame the right op, and {named} name a cause")
    assert blamed >= 0.95 * len(WRONG) and named >= 0.8 * len(WRONG)

"""`tinygrad-nu exercise`, from starter file to pass, as a student and an instructor's script use it."""

import json
import re
from pathlib import Path

import pytest

from tests.tools.exercises.solutions import SOLUTIONS, filled

WORK = Path("work.py")


@pytest.fixture
def graded(exercise):
    """Write some lines and then some text into a starter, and give the result of --json."""

    def run(name, lines, ending=""):
        WORK.write_text(filled(name, lines) + ending)
        status, out, _ = exercise("grade", name, WORK, "--json")
        result = json.loads(out)
        assert status == (0 if result["passed"] else 1)
        return result

    return run


def found(result):
    return [(fault["input"], fault["cause"]) for fault in result["faults"]]


def test_the_list_has_every_exercise(exercise):
    names = list(json.loads(exercise("--json")[1]))
    assert [name for name in names if name in SOLUTIONS] == list(SOLUTIONS)
    assert [line.split()[0] for line in exercise()[1].split("\n\n")[0].splitlines()] == names


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_starter_runs_and_does_not_pass(graded, name):
    result = graded(name, {})
    assert not result["passed"] and result["error"] is None
    assert result["faults"] or sorted(result["unwritten"]) == sorted(key[2:] for key in SOLUTIONS[name])


@pytest.mark.parametrize("name", SOLUTIONS)
def test_a_solution_passes(graded, name):
    result = graded(name, SOLUTIONS[name], ending="print('a line of the student')\n")
    assert result["passed"] and result["flag"] is None, result


@pytest.mark.parametrize(
    ("name", "slip", "fault"),
    [
        ("chain-rule", {"d_z": "d_h * (1 - h**2)"}, ("z", "branch")),
        ("broadcasting", {"d_bias": "d_y.sum((1, 2))"}, ("bias", "broadcast")),
        ("matmul", {"d_h": "d_y @ v"}, ("h", "transpose")),
        ("matmul", {"d_w": "x.mT @ d_h"}, ("w", "broadcast")),
        ("gather", {"d_table": "np.zeros_like(table); d_table[ids] += d_tokens"}, ("table", "overwrite")),
        ("pooling", {"d_x": SOLUTIONS["pooling"]["d_x"].replace("+=", "=")}, ("x", "overwrite")),
        ("masked-softmax", {"d_scores": "d_p * p * (1 - p)"}, ("scores", "diagonal")),
        ("layernorm", {"d_weight": "(d_y * normal).mean((0, 1))"}, ("weight", "factor")),
        ("own-op", {"beta": "out * (x - out)"}, ("beta", "upstream")),
        ("own-op", {"beta": "g * out * (x - out).numpy()"}, ("beta", "branch")),
        ("lost-residual", {"d_x": "layernorm_backward(d_normal, x, normal)"}, ("x", "branch")),
        ("small-loss", {"d_logits": "(p - one_hot) / len(p)"}, ("logits", "factor")),
    ],
)
def test_a_slip_is_named(graded, name, slip, fault):
    assert found(graded(name, SOLUTIONS[name] | slip)) == [fault]


def test_the_small_loss_is_traced_to_the_vocabulary(graded):
    result = graded("small-loss", {})
    (fault,) = result["faults"]
    assert fault["factor"] == pytest.approx(13 / 20)
    assert "axis 2 of (6, 13, 20) in place of that of axis 1" in fault["hint"]
    assert sorted(result["consequences"]) == ["h", "head"]


def test_an_answer_that_suits_only_equal_sizes_fails(graded):
    lucky = {"d_logits": "(p - one_hot) / (2 * len(p) ** 2)"}
    assert found(graded("small-loss", lucky)) == [("logits", "factor")]


def test_work_in_progress_is_graded_as_far_as_it_goes(exercise):
    assert "tinygrad-nu exercise grade chain-rule" in exercise("start", "chain-rule")[1]
    path = Path("chain_rule.py")
    path.write_text(path.read_text().replace("d_h = ...", "d_h = d_y * z"), "utf-8-sig", newline="\r\n")
    status, out, _ = exercise("grade", "chain-rule")
    assert status == 1
    assert out.splitlines()[-3:] == ["not written yet: z, w, x", "points: 1 of 4", "chain-rule: not passed"]


def test_writing_into_the_arrays_does_not_change_the_right_answer(graded):
    lines = SOLUTIONS["chain-rule"] | {"d_h": "d_y; d_y *= 0; z *= 0"}
    assert found(graded("chain-rule", lines))[0] == ("h", "zero")


@pytest.mark.parametrize(
    ("name", "lines", "ending", "words"),
    [
        ("matmul", {"d_v": "h @ nothing"}, "", r"work.py:\d+: d_v = h @ nothing\n.*\nNameError"),
        ("matmul", {"d_v": "h @"}, "", r"(?s)work.py.*SyntaxError"),
        ("matmul", {"d_v": "'text'"}, "", "v needs an array"),
        ("matmul", {}, "raise SystemExit(0)", "SystemExit"),
        ("matmul", {}, "del backward", "no function called backward"),
        ("matmul", {}, "def backward(d_y): pass", r"must take \(d_y, x, w, v, h\)"),
        ("matmul", {}, "def backward(d_y, x, w, v, h): pass", "must return a dict"),
        ("own-op", {}, "swish = 1", "no op called swish"),
        ("own-op", {}, "swish = tn.multiply", "no longer computes"),
    ],
)
def test_a_file_that_does_not_run_fails_with_the_reason(graded, name, lines, ending, words):
    result = graded(name, lines, ending)
    assert not result["passed"] and re.search(words, result["error"])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["start", "matmul", WORK], "exists already"),
        (["start", "mat-mul"], "no exercise called 'mat-mul'"),
        (["start", "matmul", "nowhere/work.py"], "No such file"),
        (["grade"], "name the exercise"),
        (["grade", "matmul"], "matmul.py: No such file"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_message_and_loses_nothing(exercise, arguments, words):
    WORK.write_text("my work")
    status, out, error = exercise(*arguments)
    assert (status, out) == (2, "") and words in error and error.count("\n") == 1
    assert WORK.read_text() == "my work"

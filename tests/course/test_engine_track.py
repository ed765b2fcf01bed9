"""The engine track's checks accept right engines of any design, and call each planted bug by its name."""

import re
import shutil
from pathlib import Path

import pytest

from tests.course.engine_bugs import BUGS, REFERENCE
from tinygrad_nu.course import grade
from tinygrad_nu.tools.exercises import EXERCISES

STAGES = [name for name in EXERCISES if name.startswith("engine-")]
CELLS = dict(zip(STAGES, re.split(r"^# %% .*\n", REFERENCE, flags=re.MULTILINE)[1:], strict=True))


def engine_up_to(stage):
    return "".join(CELLS[name] for name in STAGES[: STAGES.index(stage) + 1])


def planted(*stages, marks=()):
    return [
        pytest.param(stage, *bug, id=f"{stage}-{number}-{bug[0]}", marks=marks)
        for stage in stages
        for number, bug in enumerate(BUGS[stage])
    ]


@pytest.fixture
def graded(tmp_path):
    def run(stage, code):
        (tmp_path / "engine.py").write_text(code, "utf-8")
        return grade(stage, tmp_path / "engine.py")

    return run


def names_in(result):
    return {check.message.partition(":")[0] for check in result.checks if not check.passed}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_needs_its_own_cell_and_no_later_one(stage, graded):
    assert graded(stage, engine_up_to(stage)).passed
    assert not graded(stage, engine_up_to(stage).removesuffix(CELLS[stage])).passed


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["reference_engine.py", "closure_engine.py"])
@pytest.mark.parametrize("stage", STAGES)
def test_a_finished_engine_passes_every_stage(stage, engine):
    result = grade(stage, Path(__file__).with_name(engine))
    assert (result.passed, result.flag) == (True, None), result


def test_the_track_works_from_a_copy_of_its_files(tmp_path, graded):
    (copy := tmp_path / "track").mkdir()
    for path in Path(EXERCISES["engine-matmul"].starter.__file__).parent.glob("engine_*.py"):
        shutil.copy(path, copy)
    assert names_in(graded(copy / "engine_matmul.py", REFERENCE.replace("b.mT", "b.T"))) == {
        "`.T` on a batch"
    }


def test_the_starter_is_only_unwritten(graded):
    result = graded("engine-scalars", EXERCISES["engine-scalars"].text)
    assert (result.points, names_in(result)) == (0, {"not written yet"})


@pytest.mark.parametrize(
    ("stage", "name", "old", "new"), planted(*STAGES[:2]) + planted(*STAGES[2:], marks=pytest.mark.slow)
)
def test_a_bug_is_named_and_no_other(stage, name, old, new, graded):
    code = engine_up_to(stage)
    assert code.count(old) == 1
    result = graded(stage, code.replace(old, new))
    assert names_in(result) == {name}, result


@pytest.mark.parametrize(
    ("stage", "name", "old", "new"), planted("engine-backprop", "engine-tensors", marks=pytest.mark.slow)
)
def test_a_later_stage_does_not_take_the_blame(stage, name, old, new, graded):
    result = graded("engine-attention", REFERENCE.replace(old, new))
    assert names_in(result) <= {name}, result
    assert all("(A check of engine-" in check.message for check in result.checks if not check.passed)


@pytest.mark.parametrize(
    ("stage", "name", "old", "new"),
    [
        ("engine-backprop", "`=` for `+=`", "x.grad += ", "x.grad = "),
        ("engine-backprop", "Stale gradients", "out.grad = np.full_like", "out.grad += np.full_like"),
        ("engine-tensors", "Broadcasting not undone", "while part.ndim > x.data.ndim", "while False"),
    ],
)
def test_a_bug_is_named_in_an_engine_of_closures(stage, name, old, new, graded):
    code = Path(__file__).with_name("closure_engine.py").read_text("utf-8")
    assert code.count(old) == 1
    assert names_in(graded(stage, code.replace(old, new))) == {name}


def test_a_later_stage_points_at_the_earlier_one(graded):
    result = graded("engine-attention", REFERENCE.replace("x.grad = x.grad + part", "x.grad = part"))
    assert re.search(r"`=` for `\+=`.*A check of engine-backprop finds it", str(result))


def test_the_reference_keeps_what_the_starter_gives():
    starter = EXERCISES["engine-scalars"].text
    given = [line.partition("  #")[0] for line in starter[starter.index("import numpy") :].splitlines()]
    assert [line for line in given if line not in REFERENCE and '"""' not in line] == [
        "    raise NotImplementedError"
    ] * 6


@pytest.mark.parametrize(
    ("stage", "name", "slip"),
    [
        ("scalars", "The inputs are no tuple", 'def exp(x): return Tensor(np.exp(x.data), "exp", (x))'),
        ("scalars", "An op calls itself", 'def multiply(a, b): return Tensor(a * b, "multiply", (a, b))'),
        ("scalars", "An op has no rule", 'del VJP["log"]'),
        ("scalars", "do not fit its op", 'def power(x, n): return Tensor(x.data**n, "power", (x,))'),
        ("scalars", "A NumPy function on a Tensor", 'def exp(x): return Tensor(np.exp(x), "exp", (x,))'),
        ("tensors", "`if` or `max` on an array", 'VJP["relu"] = lambda g, out, x: [g if x > 0 else 0 * g]'),
        ("matmul", "A Tensor is no array", "def matmul(a, b): return a.shape"),
        ("forward-mode", "f got a list", "def jvp(f, xs, ts): return f(xs)"),
    ],
)
def test_a_slip_that_raises_is_named_below_its_line(stage, name, slip, graded):
    result = graded(f"engine-{stage}", f"{engine_up_to(f'engine-{stage}')}\n{slip}\n")
    first = next(check.message for check in result.checks if not check.passed)
    assert first.startswith("engine.py:")
    assert name in first.splitlines()[-1]

"""Grading a class's folder in one command, whatever its students have handed in."""

import csv
import json
import sys
import time
from pathlib import Path

import pytest

from tests.tools.exercises.solutions import filled, solved
from tinygrad_nu.tools.exercises import roster

RIGHT = solved("chain-rule")
CHILD = """import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"])
open({!r}, "w").write(str(child.pid))
"""
# What is handed in; the student's name in the CSV, the points, and words of the error or the flag.
CLASS = {
    "ann.py": (RIGHT, "ann", 4, ""),
    "007.py": (RIGHT, "007", 4, ""),
    "=1+1.py": (RIGHT, "'=1+1", 4, ""),
    "@sum(A1).py": (filled("chain-rule", {}), "'@sum(A1)", 0, ""),
    "Ng, Zoë 李_123_assignsubmission_file/chain_rule (1).py": (
        RIGHT,
        "Ng, Zoë 李_123_assignsubmission_file",
        4,
        "",
    ),
    "numpy.py": (RIGHT, "numpy", 4, ""),
    "nested/homework/Chain_Rule.py": (RIGHT, "nested", 4, ""),
    "half.py": (solved("chain-rule", d_x="d_z * x"), "half", 3, ""),
    "shape.py": (solved("chain-rule", d_w="d_z[1:] * x"), "shape", 3, "could not be broadcast"),
    "autodiff.py": (
        solved("chain-rule", d_h="tn.grad(lambda h: (h * z * d_y).sum())(h)"),
        "autodiff",
        4,
        "runs",
    ),
    "loop.py": ("x = 1\nwhile x: pass", "loop", 0, "still running after 4 seconds, at line 2"),
    "syntax.py": ("def backward(:", "syntax", 0, 'File "syntax.py", line 1'),
    "raises.py": (RIGHT + "1 / 0", "raises", 0, "ZeroDivisionError"),
    "recursion.py": (solved("chain-rule", d_x="backward(d_y, x, w, z, h)"), "recursion", 3, "RecursionError"),
    "segfault.py": ("import faulthandler\nfaulthandler._sigsegv()", "segfault", 0, "crashed Python"),
    "exit.py": (RIGHT + "import sys; sys.exit(0)", "exit", 0, "SystemExit"),
    "hard exit.py": (RIGHT + "import os; os._exit(0)", "hard exit", 0, "exit status 0 before it was graded"),
    "interrupt.py": ("raise KeyboardInterrupt", "interrupt", 0, "KeyboardInterrupt"),
    "input.py": (RIGHT + "input('name?')", "input", 0, "EOFError"),
    "chatty.py": (RIGHT + "import os; os.write(1, b'{\\xff'); print('é' * 10**7)", "chatty", 4, ""),
    "long error.py": ("raise ValueError('x' * 10**7)", "long error", 0, "xxx ..."),
    "hog.py": ("heap = [bytes(10**8) for _ in range(20)]", "hog", 0, "MemoryError"),
    "thread.py": (RIGHT + "import threading; threading.Timer(300, print).start()", "thread", 4, ""),
    "litter.py": (
        RIGHT + "open('ann.py', 'w'); open(__file__, 'w'); import os; os.chdir('..')",
        "litter",
        4,
        "",
    ),
    "utf16.py": (RIGHT.encode("utf-16"), "utf16", 0, "Save it as UTF-8"),
    "windows.py": (RIGHT.replace("\n", "\r\n").encode("utf-8-sig"), "windows", 4, ""),
    "colab.ipynb": ("{}", "colab", 0, "is not a notebook"),
    "essay/answers.docx": ("", "essay", 0, "the folder has 'answers.docx'"),
    "empty.py": ("", "empty", 0, "no function called backward"),
}


def hand_in(files, folder="class"):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited only on Linux")
def test_thirty_submissions_broken_in_every_way_are_graded_in_one_command(exercise, tmp_path):
    everyone = CLASS | {"parent.py": (RIGHT + CHILD.format(str(tmp_path / "pid")), "parent", 4, "")}
    assert len(everyone) == 30
    hand_in({name: row[0] for name, row in everyone.items()} | {"index.html": "", "__MACOSX/._ann.py": ""})
    before = {path: path.is_file() and path.read_bytes() for path in Path("class").rglob("*")}

    limits = ["--seconds", 4, "--megabytes", 1000]
    status, out, error = exercise("grade", "chain-rule", "class", "--out", "grades", *limits)
    assert status == 0 and "30 graded, 12 passed, 1 flagged" in out and len(out.splitlines()) == 32
    assert "index.html" in error
    with open("grades/grades.csv", encoding="utf-8-sig", newline="") as file:
        rows = {row["student"]: row for row in csv.DictReader(file, quoting=csv.QUOTE_NONNUMERIC)}
    assert {name: row["points"] for name, row in rows.items()} == {n: p for _, n, p, _ in everyone.values()}
    for _, name, points, words in everyone.values():
        remark = rows[name]["error"] + rows[name]["flag"]
        assert words in remark if words else not remark, name
        results = json.loads(Path("grades/students", name.lstrip("'"), "results.json").read_text("utf-8"))
        assert results["score"] == points == sum(test["score"] for test in results["tests"])
        assert sum(test["max_score"] for test in results["tests"]) == 4
    assert [rows["half"][name] for name in "hzwx"] == [1, 1, 1, 0] and rows["007"]["file"] == "007.py"
    assert before == {path: path.is_file() and path.read_bytes() for path in Path("class").rglob("*")}
    for _ in range(100):  # a killed process takes a moment to go
        time.sleep(0.05 * is_running(Path("pid").read_text()))
    assert not is_running(Path("pid").read_text())


@pytest.mark.slow
def test_gradescope_gets_one_students_folder_with_its_helpers(exercise):
    work = solved("chain-rule", d_x="times(d_z, x)") + "from helpers import times"
    hand_in({"chain_rule.py": work, "helpers.py": "def times(a, b): return a * b"}, "submission")
    assert exercise("grade", "chain-rule", "submission", "--gradescope", "results.json")[0] == 0
    results = json.loads(Path("results.json").read_text("utf-8"))
    assert results["score"] == 3 and "chain-rule: not passed" in results["output"]
    scores = [(test["name"], test["score"], test["max_score"]) for test in results["tests"]]
    assert scores == [("h", 1, 1), ("z", 1, 1), ("w", 1, 1), ("x", 0, 1)]
    assert "gradient for x" in results["tests"][3]["output"]


@pytest.mark.parametrize(
    ("files", "found"),
    [
        (["a/engine.py", "a/old/engine.py", "a/notes.py"], {"a": "a/engine.py"}),
        (["a/engine-2.py", "a/notes.py", "a/.ipynb_checkpoints/engine.py"], {"a": "a/engine-2.py"}),
        (["a/mine.py", "a/venv/lib.py"], {"a": "a/mine.py"}),
        (["a/1/engine.py", "a/2/engine.py"], {"a": None}),
        (["a/hw.ipynb", "b/hw.ipynb", "b/work.py"], {"a": "a/hw.ipynb", "b": "b/work.py"}),
        (["a/13_an_engine.ipynb", "a/scratch.ipynb", "a/helpers.py"], {"a": "a/13_an_engine.ipynb"}),
        (["a.py", "A.ipynb", "b.py.txt", "log.txt"], {"a.py": "a.py", "A.ipynb": "A.ipynb", "b.py": None}),
        (["j.r.doe.PY"], {"j.r.doe": "j.r.doe.PY"}),
    ],
)
def test_each_student_is_found_and_no_file_is_guessed(exercise, files, found):
    hand_in(dict.fromkeys(files, ""), ".")
    students, _ = roster.students(Path(), "engine.py", [])
    assert {one.name: None if one.problem else one.file.as_posix() for one in students} == found


def test_a_table_that_was_edited_is_kept_when_grading_again(exercise):
    hand_in({"-ann.zip": ""})
    hand_in({"grades.csv": "student,points\nann,4\n"}, "class/grades")
    status, out, _ = exercise("grade", "chain-rule", "class", "--out", "class/grades", "--json")
    assert status == 0 and [row["student"] for row in json.loads(out)["students"]] == ["-ann"]
    assert Path("class/grades/grades.earlier-1.csv").read_text() == "student,points\nann,4\n"
    assert '"\'-ann"' in Path("class/grades/grades.csv").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["grade", "matmul", "class"], "has no submissions"),
        (["grade", "matmul", "class", "--out", "class"], "holds the submissions"),
        (["grade", "matmul", "class.zip"], "Unpack"),
        (["grade", "matmul", "class", "--gradescope", "work.py"], "must end in"),
        (["grade", "matmul", "nowhere", "--gradescope", "results.json"], "No such file"),
        (["start", "matmul", "--out", "grades"], "are for `exercise grade`"),
    ],
)
def test_a_mistake_on_the_command_line_is_one_message(exercise, arguments, words):
    Path("class").mkdir()
    status, out, error = exercise(*arguments)
    assert (status, out) == (2, "") and words in error and error.count("\n") == 1

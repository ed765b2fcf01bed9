"""`tinygrad-nu course` writes valid notebooks, spares a student's work, and they run in a real kernel."""

import os
import sys
from pathlib import Path

import pytest

from tests.course.test_engine_track import CELLS
from tinygrad_nu.tools.cli import main
from tinygrad_nu.tools.course.notebooks import LESSONS, notebook
from tinygrad_nu.tools.exercises import EXERCISES

ROOT = Path(__file__).parents[2]
BY_NAME = {lesson.stem: lesson for lesson in LESSONS}


def course(folder):
    with pytest.raises(SystemExit) as ending:
        main(["course", str(folder)])
    return ending.value.code


def read(lesson):
    import nbformat

    nbformat.validate(document := nbformat.reads(notebook(lesson), as_version=4))
    return document


def test_it_writes_what_is_missing_and_replaces_nothing(tmp_path, capsys):
    folder = tmp_path / "my course" / "autodiff"
    assert course(folder) == 0
    first, second, *_ = written = sorted(folder.iterdir())
    assert [path.name for path in written] == [f"{name}.ipynb" for name in BY_NAME]

    first.write_text("my work")
    second.unlink()
    capsys.readouterr()
    assert course(folder) == 0
    assert (first.read_text(), second.read_text("utf-8")) == ("my work", notebook(LESSONS[1]))
    assert capsys.readouterr().out.count("kept") == len(LESSONS) - 1


def test_a_file_is_no_folder(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert course(tmp_path / "notes") == 2
    assert "is not a folder" in capsys.readouterr().err


def test_the_first_cell_says_how_to_install(monkeypatch):
    setup = next(cell for cell in read(LESSONS[0]).cells if cell.cell_type == "code")
    monkeypatch.setitem(sys.modules, "tinygrad_nu.course", None)
    with pytest.raises(ImportError, match=r'%pip install "tinygrad_nu-[\d.]+-py3-none-any\.whl\[draw\]"'):
        exec(setup.source, {})


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=BY_NAME)
def test_the_prose_is_what_jupytext_reads_in_the_script(lesson):
    import jupytext

    def prose(document):
        texts = [cell.source for cell in document.cells if cell.cell_type == "markdown"]
        return [text for text in texts if not text.startswith("### Exercise")]

    assert prose(read(lesson)) == prose(jupytext.read(lesson))


@pytest.fixture
def execute(tmp_path, monkeypatch):
    """Run a notebook, with some exercises' cells filled in. It gives each cell's outputs, by its text."""
    from nbclient import NotebookClient

    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("MPLBACKEND", raising=False)

    def run(lesson, solutions):
        document = read(lesson)
        for cell in document.cells:
            for tag in cell.metadata.tags:
                cell.source = solutions.get(tag, cell.source)
        NotebookClient(document, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
        return {cell.source: cell.outputs for cell in document.cells if cell.cell_type == "code"}

    return run


def verdicts(outputs):
    cells = {name: outputs.get(f'grade("{name}", globals())') for name in EXERCISES}
    return [shown[-1].data["text/plain"].splitlines()[-1] for shown in cells.values() if shown]


def pictures(shown):
    return [output for output in shown if any(kind.startswith("image/") for kind in output.get("data", {}))]


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS, ids=BY_NAME)
def test_a_notebook_runs_unsolved_and_shows_its_pictures(lesson, execute):
    outputs = execute(lesson, {})
    assert len(verdicts(outputs)) == lesson.read_text("utf-8").count("# %% tinygrad-nu exercise start")
    assert all(verdict.endswith(": not passed") for verdict in verdicts(outputs))
    assert {len(pictures(shown)) for text, shown in outputs.items() if ".png" in text} == {1}
    assert [
        output.text for shown in outputs.values() for output in shown if output.get("name") == "stderr"
    ] == []


@pytest.mark.slow
def test_the_engine_track_with_its_cells_filled_in(execute):
    outputs = execute(BY_NAME["13_build_an_engine"], CELLS)
    assert verdicts(outputs) == [f"{stage}: passed" for stage in CELLS]
    *_, last = outputs.values()
    assert "It writes: a gradient is the sum over all paths to the loss." in last[0].text
    assert pictures(last)


@pytest.mark.slow
def test_two_exercises_in_one_notebook_are_graded_apart(execute):
    solved = EXERCISES["lost-residual"].text.replace("d_x = ", "d_x = d_y + ")
    outputs = execute(BY_NAME["10_two_faults"], {"lost-residual": solved})
    assert verdicts(outputs) == ["lost-residual: passed", "small-loss: not passed"]

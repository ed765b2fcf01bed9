"""A lesson's script as a notebook. The scripts are in the percent format, where `# %%` starts a cell."""

import ast
import json
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ... import __version__
from ..exercises import EXERCISES

LESSONS = sorted(Path(__file__).with_name("lessons").glob("[0-9]*.py"))
Cell = tuple[str, str, list[str]]  # "code" or "markdown", the text, and the tags

_EXERCISE = "tinygrad-nu exercise start "  # a cell with this title stands for the exercise's cells
_SETUP = f"""\
try:
    import matplotlib
    from tinygrad_nu.course import grade
except ImportError:
    raise ImportError(
        "This notebook needs tinygrad_nu, with its extra `draw`. Get its wheel from your instructor, or run "
        "`pip wheel --no-deps .` in the project's folder. Put the wheel beside this notebook (in Colab, "
        "upload it in the Files pane), and run this in a new cell: "
        '%pip install "tinygrad_nu-{__version__}-py3-none-any.whl[draw]"'
    ) from None
"""


def notebook(lesson: Path) -> str:
    """The text of the .ipynb file, with no outputs."""
    cells: list[Cell] = [("code", _SETUP, []), *_cells(lesson.read_text("utf-8"))]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    document = {
        "cells": [_as_json(number, *cell) for number, cell in enumerate(cells)],
        "metadata": {"kernelspec": kernel, "language_info": {"name": "python"}},
        "nbformat": 4,
        "nbformat_minor": 5,
    }
    return json.dumps(document, indent=1) + "\n"


def _cells(script: str) -> Iterator[Cell]:
    parts = re.split(r"^# %% ?(.*)\n", script, flags=re.MULTILINE)
    for title, body in zip(parts[1::2], parts[2::2]):
        if title == "[markdown]":
            yield "markdown", re.sub(r"^# ?", "", body, flags=re.MULTILINE), []
        elif title.startswith(_EXERCISE):
            yield from _exercise_cells(title.removeprefix(_EXERCISE))
        else:  # what a script must print as text, a cell can display as a table
            yield "code", re.sub(r"^print\((\w+)\)\s*\Z", r"\1", body, flags=re.M), []


def _exercise_cells(name: str) -> Iterator[Cell]:
    """The task, the cell to edit, and the cell that grades it."""
    exercise = EXERCISES[name]
    summary, _, task = exercise.task.partition("\n")
    if code := exercise.text:
        code = "\n".join(code.splitlines()[ast.parse(code).body[0].end_lineno :])  # without its docstring
    else:  # a later stage shows its stubs as an indented block of its task
        before, code, after = re.split(r"(^ {4}.*\n(?:\n* {4}.*\n)*)", task, maxsplit=1, flags=re.MULTILINE)
        task, code = f"{before.rstrip().removesuffix(':')}.\n{after}", textwrap.dedent(code)
    yield "markdown", f"### Exercise `{name}`\n\n**{summary}**\n{task}", []
    yield "code", code, [name]
    yield "code", f'grade("{name}", globals())', []


def _as_json(number: int, kind: str, text: str, tags: list[str]) -> dict[str, Any]:
    cell: dict[str, Any] = {"cell_type": kind, "id": f"cell-{number}", "metadata": {"tags": tags}}
    if kind == "code":
        cell |= {"execution_count": None, "outputs": []}
        text = re.sub(r" *# noqa.*", "", text)
    return cell | {"source": text.strip("\n").splitlines(keepends=True)}

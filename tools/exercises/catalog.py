"""Reading an exercise's file, and the list of the built-in ones."""

import inspect
import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...operation import Op
from ..messages import quoted
from .forward_pass import SIZES, ForwardPass, Inputs

MARKER = "# --- grading ---"  # the student gets what is above this line
_MARKER = re.compile(r"^#\s*-+\s*grading\s*-+\s*$", re.MULTILINE | re.IGNORECASE)
_FOLDER = Path(__file__).with_name("starters")
_BUILT_IN = [
    "chain-rule",
    "broadcasting",
    "matmul",
    "gather",
    "pooling",
    "masked-softmax",
    "layernorm",
    "own-op",
    "lost-residual",
    "small-loss",
    "engine-scalars",
    "engine-backprop",
    "engine-tensors",
    "engine-matmul",
    "engine-cnn",
    "engine-attention",
    "engine-forward-mode",
    "engine-transformer",
]


class Exercise(NamedTuple):
    name: str
    inputs: Inputs | None  # None for an exercise of named checks
    op: str | None = None  # the op that is to get rules, where the task is not a function `backward`
    path: Path | None = None  # by default, the built-in file of this name

    @property
    def starter(self) -> ModuleType:
        """The whole file, run as a module."""
        return _module(self.name, self._path, _source(self._path))

    @property
    def file_name(self) -> str:
        """What the student's file is called."""
        return str(getattr(self.starter, "FILE", self._path.name))

    @property
    def task(self) -> str:
        return inspect.cleandoc(self.starter.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.task.partition("\n")[0]

    @property
    def checks(self) -> dict[str, Callable[..., Any]]:
        """The functions `check_*` that the file itself defines, in its order."""
        module = self.starter
        return {
            name: function
            for name, function in vars(module).items()
            if name.startswith("check_") and inspect.isfunction(function)
            if function.__module__ == module.__name__
            if inspect.unwrap(function).__code__.co_firstlineno > self._above.count("\n")
        }

    @property
    def text(self) -> str:
        """What is handed out. It is empty for a later stage, which has only a docstring above the marker."""
        text = self._above.rstrip() + "\n"
        if self.inputs is None:
            return text if set(compile(text, "", "exec").co_names) - {"__doc__"} else ""
        if self.op or hasattr(self.starter, "backward"):
            return text
        return f"{text}\n\n{ForwardPass(self.starter.forward, self.inputs, SIZES[0]).stub()}"

    @property
    def _path(self) -> Path:
        return self.path or _FOLDER / f"{self.name.replace('-', '_')}.py"

    @property
    def _above(self) -> str:
        return _MARKER.split(_source(self._path))[0]


def find(name: str | os.PathLike[str]) -> Exercise:
    """The built-in exercise of this name, or the one in this file."""
    if name in EXERCISES:
        return EXERCISES[str(name)]
    if (path := Path(name)).suffix == ".py":
        return read(path)
    raise ValueError(
        f"there is no exercise called {quoted(str(name))}. Give the path of an exercise's .py file, "
        f"or one of {', '.join(EXERCISES)}."
    )


def read(path: Path) -> Exercise:
    """Run an exercise's file, and refuse one that would hand out its grading or could not grade."""
    parts = _MARKER.split(_source(path))
    if len(parts) != 2:
        raise ValueError(
            f"{path} is not an exercise, which has one line `{MARKER}` below its starter. "
            "To grade a student's file, name the exercise first and the file second."
        )
    exercise = Exercise(path.stem.replace("_", "-"), None, path=path.resolve())
    names = vars(exercise.starter)
    if leak := re.search(r"^def (inputs(?=\()|check_\w+(?=\(work\b))", parts[0], re.MULTILINE):
        raise ValueError(f"{path} would hand {leak[1]} to the students. Move it below `{MARKER}`.")
    if bool(exercise.checks) == callable(names.get("inputs")):
        raise ValueError(f"{path} needs either a function `inputs` or functions `check_*`, below `{MARKER}`.")
    if exercise.checks:
        return exercise
    if "forward" in names:
        if re.search(r"^def backward\(", parts[1], re.MULTILINE):
            raise ValueError(f"{path} needs no solution: autodiff gives it. Remove `backward` from below.")
        return exercise._replace(inputs=names["inputs"])
    ops = [name for name, value in names.items() if isinstance(value, Op) and not value.built_in]
    if len(ops) != 1:
        raise ValueError(f"{path} has `inputs`, so its starter needs a function `forward`, or one `@tn.op`.")
    return exercise._replace(inputs=names["inputs"], op=ops[0])


def _source(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


@cache
def _module(name: str, path: Path, source: str) -> ModuleType:
    """Its lines are cited as `<matmul exercise>:9`, since the student's file has the same name as it."""
    label = f"<{name} exercise>"
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    module = sys.modules[label] = ModuleType(label)
    module.__file__ = str(path)
    try:
        exec(compile(source, label, "exec", optimize=0), vars(module))  # checks are asserts: keep them
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == label]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise ValueError(f"the exercise {path} fails at line {line}: {error!r}") from error
    return module


EXERCISES = {name: read(_FOLDER / f"{name.replace('-', '_')}.py") for name in _BUILT_IN}

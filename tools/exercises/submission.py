"""A student's work: the names that it defines, and how its errors are told."""

from __future__ import annotations

import ast
import inspect
import linecache
import os
import runpy
import sys
import tokenize
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from ...support.provenance import Source, is_users, module_of
from .notebook_cells import cells
from .shape_errors import likely_cause, shapes_in

FAILURES = (Exception, SystemExit)  # what the student's code may raise without ending the grader
_LONGEST = 2000  # characters of a message that are kept


class Explanation(NamedTuple):
    text: str
    cause: str | None

    def __str__(self) -> str:
        return f"{self.text}\n  {self.cause}." if self.cause else self.text


class Submission:
    def __init__(self, names: Mapping[str, Any], path: Path | None = None) -> None:
        self.names, self.path = names, path
        self.folder = str(path.resolve().parent) if path else None
        self.flag: str | None = None  # how it got answers from the library's autodiff
        self.failed_cells: list[str] = []  # the errors of a notebook's cells
        homes = {x.__module__ for x in names.values() if inspect.isfunction(x) or inspect.isclass(x)}
        self.modules = {names.get("__name__", "")} | set(filter(is_users, filter(None, homes)))

    @contextmanager
    def loaded(self, exercise: str) -> Iterator[None]:
        """Run its file, if it is one. As under `python FILE`, it may import the files beside it."""
        if self.path is None or self.folder is None:
            yield
            return
        sys.path.append(self.folder)
        earlier = set(sys.modules)
        linecache.checkcache(str(self.path))
        try:
            self.modules = {"submission"}
            if self.path.suffix.lower() == ".ipynb":
                self.names = self._run_notebook(self.path, exercise)
            else:
                _require_text(self.path)
                self.names = runpy.run_path(str(self.path), run_name="submission")
            yield
        finally:
            with suppress(ValueError):
                sys.path.remove(self.folder)
            for name in sys.modules.keys() - earlier:  # the next student's `helpers` is another file
                if os.path.dirname(getattr(sys.modules[name], "__file__", None) or "") == self.folder:
                    del sys.modules[name]

    def _run_notebook(self, path: Path, exercise: str) -> dict[str, Any]:
        """As in a kernel, an error ends only its own cell. So a picture that fails costs no points."""
        found = cells(path, exercise)
        module = sys.modules["submission"] = ModuleType("submission")  # a dataclass looks its module up
        vars(module)["display"] = print  # which a kernel has without an import
        try:
            for cell in found:
                try:
                    exec(cell.compiled(), vars(module))
                except FAILURES as error:
                    self.failed_cells.append(str(self.explain(error)))
        finally:
            sys.modules.pop("submission", None)
        return vars(module)

    def owns(self, frame: FrameType) -> bool:
        """Is this the student's code?"""
        return module_of(frame) in self.modules or os.path.dirname(frame.f_code.co_filename) == self.folder

    def explain(self, error: BaseException) -> Explanation:
        """The error, after the student's lines that led to it and the shapes of the arrays in them."""
        own = [(frame, line) for frame, line in traceback.walk_tb(error.__traceback__) if self.owns(frame)]
        lines, cause = [], None
        for frame, line in dict.fromkeys(own[:1] + own[-1:]):  # the call of a helper, and the line in it
            source = Source(frame.f_code.co_filename, line)
            statement = _statement_at(source)
            is_long = statement and statement.lineno != statement.end_lineno
            lines.append(f"{source}: {ast.unparse(statement) if statement and is_long else source.text}")
            if shapes := shapes_in(statement, {**frame.f_globals, **frame.f_locals}):
                lines.append("  where " + ", ".join(f"{name} is {shape}" for name, shape in shapes.items()))
            cause = likely_cause(error, shapes)
        text = "\n".join([*lines, "".join(traceback.format_exception_only(error)).strip()])
        return Explanation(
            shortened(text.replace(str(self.path), self.path.name) if self.path else text), cause
        )


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."


def _require_text(path: Path) -> None:
    try:
        with tokenize.open(path) as file:
            is_text = "\0" not in file.read()
    except (SyntaxError, UnicodeError):
        is_text = False
    if not is_text:
        raise ValueError(f"{path.name} is not UTF-8 text, so Python cannot run it. Save it as UTF-8.")


def _nodes(file: str) -> list[ast.AST]:
    """All of a file or a notebook's cell, outermost first. None if its text is not at hand."""
    try:
        return list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except (SyntaxError, ValueError):
        return []


def definition(code: CodeType) -> ast.FunctionDef | None:
    for node in _nodes(code.co_filename):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            if first == code.co_firstlineno:
                return node
    return None


def _statement_at(source: Source) -> ast.stmt | None:
    """The simple statement on this line: not a loop or a function, which holds others."""
    for node in _nodes(source.file):
        if not isinstance(node, ast.stmt) or hasattr(node, "body"):
            continue
        if node.lineno <= source.line <= (node.end_lineno or 0):
            return node
    return None

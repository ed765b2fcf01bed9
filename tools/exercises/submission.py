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
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ...support.provenance import Source, is_users, module_of
from ...value import Value

FAILURES = (Exception, SystemExit)  # what the student's code may raise without ending the grader
_LONGEST = 2000  # characters of a message that are kept


class Submission:
    def __init__(self, names: Mapping[str, Any], path: Path | None = None) -> None:
        self.names, self.path = names, path
        self.flag: str | None = None  # how it got answers from the library's autodiff
        defined = [x for x in names.values() if inspect.isfunction(x) or inspect.isclass(x)]
        self.modules = {names.get("__name__")} | {x.__module__ for x in defined if is_users(x.__module__)}

    @contextmanager
    def loaded(self) -> Iterator[None]:
        """Run its file, if it is one. As under `python FILE`, it may import the files beside it."""
        if self.path is None:
            yield
            return
        folder = str(self.path.resolve().parent)
        sys.path.append(folder)
        linecache.checkcache(str(self.path))
        try:
            _require_text(self.path)
            self.modules = {"submission"}
            self.names = runpy.run_path(str(self.path), run_name="submission")
            yield
        finally:
            with suppress(ValueError):
                sys.path.remove(folder)

    def owns(self, frame: FrameType) -> bool:
        """Is this the student's code?"""
        module, file = module_of(frame), frame.f_code.co_filename
        is_beside = self.path is not None and os.path.dirname(file) == str(self.path.resolve().parent)
        return module in self.modules or (is_beside and module != "__main__" and module in sys.modules)

    def explain(self, error: BaseException) -> str:
        """The error, after the student's last line that led to it and the shapes of the arrays in it."""
        frames = list(traceback.walk_tb(error.__traceback__))
        own = [(frame, line) for frame, line in frames if self.owns(frame)]
        lines = []
        for frame, line in own[-1:]:
            source = Source(frame.f_code.co_filename, line)
            statement = statement_at(source)
            lines.append(f"{source}: {ast.unparse(statement) if _spans(statement) else source.text}")  # type: ignore[arg-type]
            if shapes := _shapes(statement, {**frame.f_globals, **frame.f_locals}):
                lines.append(f"  where {shapes}")
        lines += ["".join(traceback.format_exception_only(error)).strip()]
        return shortened("\n".join(lines))


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]} ..."


def _require_text(path: Path) -> None:
    if path.suffix == ".ipynb":
        raise ValueError(f"{path.name} is a notebook. Hand in a .py file with the code of the exercise.")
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


def statement_at(source: Source) -> ast.stmt | None:
    """The innermost statement on this line."""
    statements = [node for node in _nodes(source.file) if isinstance(node, ast.stmt)]
    around = [node for node in statements if node.lineno <= source.line <= (node.end_lineno or 0)]
    return around[-1] if around else None


def _spans(statement: ast.stmt | None) -> bool:
    """Is it one simple statement on several lines?"""
    return (
        statement is not None and statement.lineno != statement.end_lineno and not hasattr(statement, "body")
    )


def _shapes(statement: ast.stmt | None, variables: dict[str, Any]) -> str:
    """As in `x is (6, 7), x.T is (7, 6)`. Nothing of the student's is run to find them."""
    found = {}
    parts = [] if statement is None or hasattr(statement, "body") else list(ast.walk(statement))
    paths = [part for part in parts if isinstance(part, ast.Name | ast.Attribute)]
    for path in sorted(paths, key=lambda part: (part.lineno, part.end_col_offset or 0)):
        first, *attributes = (text := ast.unparse(path)).split(".")
        value = variables.get(first)
        for name in attributes:
            is_view = isinstance(value, np.ndarray) and (name == "T" or (name == "mT" and value.ndim > 1))
            value = getattr(value, name) if is_view else inspect.getattr_static(value, name, None)
        if isinstance(value, np.ndarray | Value):
            found[text] = value.shape
    return ", ".join(f"{text} is {shape}" for text, shape in found.items())

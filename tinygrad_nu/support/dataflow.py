"""Following the result of one expression through the user's source, from variable to variable."""

from __future__ import annotations

import ast
import itertools
import linecache
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from .provenance import Site

_SCOPES = (ast.Module, ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_INSERTS = ("append", "extend", "insert", "add", "update")  # methods that keep their argument


class Span(NamedTuple):
    """A piece of source, from one (line, column) to another."""

    file: str
    start: tuple[int, int]
    end: tuple[int, int]

    @classmethod
    def of(cls, file: str, node: Any) -> Span:
        return cls(file, (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset))

    def encloses(self, other: Span) -> bool:
        return self.file == other.file and self.start <= other.start and other.end <= self.end


class Flow(NamedTuple):
    """Where a result goes. An attribute's name starts with a dot."""

    span: Span  # the expression itself
    reads: frozenset[tuple[str, int]]  # each name, and a line that reads it while it depends on the result
    names: frozenset[str]  # those that still depend on it at the end of the function or cell
    returns: bool


@lru_cache(maxsize=4096)
def span_at(site: Site) -> Span:
    code, instruction = site
    first, last, left, right = next(itertools.islice(code.co_positions(), instruction // 2, None))
    return Span(code.co_filename, (first or 0, left or 0), (last or 0, right or 0))


@lru_cache(maxsize=4096)
def reads_at(site: Site) -> list[tuple[str, int]]:
    """The names that the expression at `site` reads, with their lines."""
    span = span_at(site)
    parts = _parts(statement) if (statement := _locate(span)[1]) else ()
    return [read for node in parts if (read := _read(node)) and span.encloses(Span.of(span.file, node))]


@lru_cache(maxsize=1024)
def flow_from(site: Site) -> Flow:
    """Where the result of the expression at `site` goes."""
    span = span_at(site)
    scope, first = _locate(span)
    if first is None or isinstance(scope, ast.Lambda):  # with no source, assume that it may be returned
        return Flow(span, frozenset(), frozenset(), returns=True)
    return _follow(span, _statements_from(first, scope), set(), first)


@lru_cache(maxsize=1024)
def flow_of_parameters(site: Site, names: frozenset[str]) -> Flow:
    """Where some parameters of the function around `site` go."""
    span = span_at(site)
    scope, statement = _locate(span)
    statements = [statement] if statement and isinstance(scope, ast.Lambda) else list(_statements(scope))
    return _follow(span, statements, set(names))


def _follow(span: Span, statements: list[ast.stmt], names: set[str], first: ast.stmt | None = None) -> Flow:
    reads, returns = set[tuple[str, int]](), False
    for statement in statements:
        parts = list(_parts(statement))
        own = [read for node in parts if (read := _read(node))]
        assigned = {node.id for node in parts if isinstance(node, ast.Name) and type(node.ctx) is ast.Store}
        if statement is first or any(name in names for name, _ in own):
            loops = [node for node in parts if isinstance(node, ast.comprehension)]
            fed = {name for loop in loops if names & _names_in(loop.iter) for name in _names_in(loop.target)}
            reads |= {read for read in own if read[0] in names or read[0] in fed}
            clean = _assigned_beside(statement, span, names | fed)
            names |= assigned.difference(*(_names_in(loop.target) for loop in loops))
            names -= clean
            names |= set(_containers_changed(parts)) - {""}
            returns |= any(isinstance(node, ast.Return | ast.Yield) for node in [statement, *parts])
        elif not isinstance(statement, ast.AugAssign):
            names -= assigned
    return Flow(span, frozenset(reads), frozenset(names), returns)


def _assigned_beside(statement: ast.stmt, span: Span, names: set[str]) -> set[str]:
    """In `a, b = x, y`, the variables whose own expression has nothing to do with the result."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            return {
                target.id
                for target, value in zip(targets, values)
                if isinstance(target, ast.Name)
                and not (names & _names_in(value) or Span.of(span.file, value).encloses(span))
            }
    return set()


@lru_cache(maxsize=16)
def _parse(text: str) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError:  # the file has been edited since it was run
        return ast.Module([], [])


def _locate(span: Span) -> tuple[Any, ast.stmt | None]:
    """The innermost function and statement around a span."""
    scope = _parse("".join(linecache.getlines(span.file)))
    statement, pending = None, list[ast.AST]([scope])
    for node in pending:
        if not hasattr(node, "lineno") or Span.of(span.file, node).encloses(span):
            pending += ast.iter_child_nodes(node)
            scope = node if isinstance(node, _SCOPES) else scope  # type: ignore[assignment]
            statement = node if isinstance(node, ast.stmt) else statement
    return scope, statement


def _statements(node: ast.AST) -> Iterator[ast.stmt]:
    """In the order of the text, without those of inner functions."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, _SCOPES):
            yield from [child] if isinstance(child, ast.stmt) else []
            yield from _statements(child)


def _statements_from(first: ast.stmt, scope: ast.AST) -> list[ast.stmt]:
    """All that can run from `first` on. A loop around it comes round again."""
    statements = list(_statements(scope))
    later = statements[statements.index(first) :] if first in statements else [first]
    loops = (s for s in statements if isinstance(s, ast.For | ast.While) and first in _statements(s))
    if (loop := next(loops, None)) is None:
        return later
    inside = set(_statements(loop))
    return [s for s in later if s in inside] + statements[statements.index(loop) :]


def _parts(node: ast.AST) -> Iterator[ast.AST]:
    """What a statement itself consists of, without the statements in its body."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.stmt):
            yield child
            yield from _parts(child)


def _read(node: ast.AST) -> tuple[str, int] | None:
    if isinstance(node, ast.Name | ast.Attribute) and type(node.ctx) is ast.Load:
        return _name(node), node.lineno
    return None


def _name(node: ast.AST) -> str:
    while isinstance(node, ast.Subscript):
        node = node.value
    return f".{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")


def _names_in(expression: ast.AST) -> set[str]:
    return {_name(node) for node in ast.walk(expression)} - {""}


def _containers_changed(parts: list[ast.AST]) -> Iterator[str]:
    """The `a` of `a[i] = ...`, `self.a = ...` and `a.append(...)`."""
    for node in parts:
        if isinstance(node, ast.Subscript | ast.Attribute) and type(node.ctx) is ast.Store:
            yield _name(node)
        elif (
            isinstance(node, ast.Attribute)
            and node.attr in _INSERTS
            and _name(node.value) not in ("np", "tn")
        ):
            yield _name(node.value)

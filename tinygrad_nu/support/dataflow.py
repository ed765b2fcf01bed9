"""What each statement of a function reads and writes. It comes from the bytecode, so it needs no source."""

from __future__ import annotations

import dis
import itertools
import re
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from .provenance import Site, instructions

Path = tuple[Any, ...]  # `self.logs["loss"]` is ("self", "logs", "loss"), and `f(x)` has ("f", "__call__")
_VARIABLE = re.compile("(LOAD|STORE)_(?:FAST|NAME|GLOBAL|DEREF|CLOSURE)(?!_AND_CLEAR)")
_TAKES_A_PART = re.compile("_(ATTR|SUBSCR|SLICE)")
_ENDING = re.compile("STORE_|POP_TOP|POP_JUMP|RETURN_VALUE|RETURN_CONST")


class Statement(NamedTuple):
    code: list[dis.Instruction]
    reads: dict[Path, list[dis.Instruction]]
    assigns: set[Path]  # the `a` of `a = ...`
    changes: set[Path]  # the `a` of `a[i] = ...` and `a.append(...)`, and the `a.b` of `a.b = ...`

    def at(self, site: Site) -> dis.Instruction | None:
        """The instruction that is running at `site`, if that is in this statement."""
        found = [step for step in self.code if step.offset <= site[1]]
        return found[-1] if found and site[1] <= self.code[-1].offset else None

    @property
    def is_a_bare_call(self) -> bool:
        return self.code[-1].opname == "POP_TOP"

    @property
    def returns(self) -> bool:
        return any(step.opname in ("RETURN_VALUE", "YIELD_VALUE") for step in self.code)


class Writes(NamedTuple):
    """Where the result of an expression may go, within its function."""

    assigned: set[Path]
    changed: set[Path]  # targets, and the functions and methods that are given it in a bare call
    beside: set[Path]  # the other arguments of those, which they may fill
    returns: bool


@lru_cache(maxsize=1024)
def writes_from(site: Site) -> Writes:
    assigned, changed, given = set[Path](), set[Path](), set[Path]()
    returns = site[0].co_name == "__init__"
    for statement in statements_from(site):
        is_fed = statement.at(site) or any(read[:1] in assigned for read in statement.reads)
        if is_fed or any(overlap(read, path) for read in statement.reads for path in changed):
            returns |= statement.returns
        if is_fed:
            assigned |= statement.assigns
            changed |= statement.changes
            given.update(statement.reads if statement.is_a_bare_call else ())
    called = {path for path in given if path[-1] == "__call__"}
    receivers = {path[:-2] for path in called}  # a method may change only the attributes that it names
    return Writes(assigned, changed - receivers | called, given - called, returns)


def overlap(a: Path, b: Path) -> bool:
    """Is one of them the other, or a part of it?"""
    return a[: len(b)] == b[: len(a)]


def encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    """Is the expression that `inner` computes a part of the one that `outer` does?"""
    (start, end), (inner_start, inner_end) = _span(outer), _span(inner)
    return start <= inner_start and inner_end <= end


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    first, last, left, right = (n or 0 for n in step.positions or dis.Positions())
    return (first, left), (last, right)


@lru_cache(maxsize=4096)
def statements_from(site: Site) -> list[Statement]:
    """The statement at `site`, and all that can run after it. A loop around it comes round again."""
    code, offset = site
    every = _statements(code)
    later = list(itertools.dropwhile(lambda statement: statement.code[-1].offset < offset, every))
    jumps = [step for statement in later for step in statement.code if "BACKWARD" in step.opname]
    if not (loops := [jump for jump in jumps if jump.argval <= offset]):
        return later
    inside = [statement for statement in later if statement.code[0].offset <= loops[-1].offset]
    return inside + [statement for statement in every if statement.code[-1].offset >= loops[-1].argval]


@lru_cache(maxsize=256)
def _statements(code: CodeType) -> list[Statement]:
    """A statement ends where its result is stored or dropped, unless the expression goes on from there."""
    found, steps, depth = list[Statement](), list[dis.Instruction](), 0
    every = list(_single_steps(code))
    for step, following in zip(every, [*every[1:], every[0]]):
        steps.append(step)
        depth += dis.stack_effect(step.opcode, step.arg, jump=False)
        if not _ENDING.match(step.opname) or following.opname.startswith("STORE_"):
            continue
        if depth <= 0 or _span(following)[0][0] != _span(step)[0][0]:
            found += map(_statement, _side_by_side(steps))
            steps, depth = [], 0
        elif step.opname.startswith("STORE_"):  # the variable of a comprehension, or of `:=`
            found.append(_statement(steps))
            steps = [s for s in steps if not s.opname.startswith("STORE_")]
    return [*found, _statement(steps)] if steps else found


def _single_steps(code: CodeType) -> Iterator[dis.Instruction]:
    """From Python 3.13 one instruction may load or store two variables, and has only the first's position."""
    steps = list(dis.get_instructions(code))
    placed = {_span(s)[0] for s in steps if s.opname.startswith("LOAD_") and "ATTR" not in s.opname}
    for n, step in enumerate(steps):
        if len(kinds := _VARIABLE.findall(step.opname)) < 2:
            yield step
            continue
        second = steps[n + 1] if kinds == ["STORE", "LOAD"] else step
        if kinds[1] == "LOAD":  # the `a` of `a.b` or `a[i]` starts where that does
            parts = (s for s in steps[n + 1 : n + 6] if _TAKES_A_PART.search(s.opname))
            parts = (s for s in parts if "STORE" in s.opname or _span(s)[0] > _span(step)[0])
            second = next((s for s in parts if _span(s)[0] not in placed), second)
        for kind, name, like in zip(kinds, step.argval, (step, second)):
            single = step._replace(opname=f"{kind}_FAST", opcode=dis.opmap[f"{kind}_FAST"])
            yield single._replace(argval=name, positions=like.positions)


def _side_by_side(steps: list[dis.Instruction]) -> list[list[dis.Instruction]]:
    """`a, b = x, y` is taken apart into `a = x` and `b = y`, unless it reads a or b."""
    stores = sorted((step for step in steps[::-1] if step.opname.startswith("STORE_")), key=_span)
    whole = _statement(steps)
    if len(stores) < 2 or any(path[:1] in whole.assigns for path in whole.reads):
        return [steps]
    rest = [step for step in steps if step.offset < stores[-1].offset and _span(step) > _span(stores[-1])]
    values = {_span(a): a for a in rest if not any(encloses(b, a) and _span(a) != _span(b) for b in rest)}
    parts = [[step for step in rest if encloses(value, step)] for value in values.values()]
    if len(parts) != len(stores):
        return [steps]
    ends = [steps[steps.index(part[-1]) + 1].offset - 1 for part in parts]
    return [[*part, store._replace(offset=end)] for part, store, end in zip(parts, stores, ends)]


def _statement(steps: list[dis.Instruction]) -> Statement:
    statement = Statement(steps, {}, set(), set())
    starts = {(step.opname, _span(step)[0]): step for step in steps}  # a target or a call starts with a name
    for kind, path, step in _variables(steps):
        if kind == "STORE":
            statement.assigns.add(path)
            continue
        start = _span(step)[0]
        if store := starts.get(("STORE_ATTR", start)):
            statement.changes.add(path := (*path, store.argval))
        elif ("STORE_SUBSCR", start) in starts or ("STORE_SLICE", start) in starts:
            statement.changes.add(path)
        elif ("CALL", start) in starts or ("CALL_KW", start) in starts:
            if path[1:] and ("POP_TOP", start) in starts:
                statement.changes.add(path[:-1])
            path = (*path, "__call__")
        statement.reads.setdefault(path, []).append(step)
    return statement


def _variables(steps: list[dis.Instruction]) -> Iterator[tuple[str, Path, dis.Instruction]]:
    for n, step in enumerate(steps):
        if isinstance(step.argval, CodeType):  # a comprehension or an inner function
            inner = (s.argval for s in instructions(step.argval) if s.opname == "LOAD_GLOBAL")
            yield from (("LOAD", (name,), step) for name in inner)
        if match := _VARIABLE.match(step.opname):
            yield match[1], (step.argval, *(_keys(steps[n + 1 :]) if match[1] == "LOAD" else ())), step


def _keys(steps: list[dis.Instruction]) -> Iterator[Any]:
    """The attributes and constant keys that these steps start by looking up."""
    for step, following in itertools.pairwise(steps):
        is_key = step.opname == "LOAD_CONST" and _is_subscript(following) and type(step.argval) in (str, int)
        if is_key or step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield step.argval
        elif not _is_subscript(step):
            return


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or step.argrepr == "[]"

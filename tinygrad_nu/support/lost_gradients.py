"""Noticing numbers that leave the graph unasked, come back as constants, and so lose their gradient.

SciPy, `np.array([a, b])` and `math.exp` all convert a `Value` without a word. So do plotting and logging,
where no harm is done. What tells them apart is whether the result flows back into what is differentiated.
This is taint analysis: a float is tainted if it may have been computed from the converted numbers. The code
shows what is assigned from what, and a snapshot of the program's objects shows what was written into them.
"""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Collection, Container
from dataclasses import dataclass, field
from itertools import takewhile
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import errors
from .dataflow import Path, Statement, Writes, encloses, overlap, statements_from, writes_from
from .modes import state
from .provenance import Site, Source, callers, is_library, is_users, module_of
from .pytrees import is_numbers, tree_leaves
from .snapshots import (
    Snapshot,
    Variables,
    is_floats,
    look_up,
    may_hide_a_write,
    may_hold_floats,
    reachable,
    used_by,
)

if TYPE_CHECKING:
    from ..value import Value

_TEST_RUNNERS = ("_pytest.", "unittest.case")
_any_node_is_marked = False  # in most programs there is never one to look for


@dataclass(unsafe_hash=True)
class Conversion:
    calls: tuple[tuple[Site, str], ...]  # those under way, from the innermost outwards, with their modules
    is_late: bool  # the Value had been backpropagated already
    before: Snapshot = field(compare=False, default=Snapshot((), []))
    places: list[tuple[FrameType, Writes]] = field(compare=False, default_factory=list)
    outermost: FrameType | None = None  # once this has ended, as a test or a cell does, so has the conversion

    def tainted_floats(self, running: Container[FrameType]) -> list[Any]:
        """Those that have appeared where the result may go. Variables count once their function has ended."""
        found = []
        for frame, writes in self.places:
            variables = _variables(frame)
            paths = [path for path in writes.changed if variables.get(path[0]) in self.before]
            paths += () if frame in running else writes.assigned
            found += [x for path in paths for x in used_by(path, variables)]
        return self.before.new_floats_in([*self.before.targets, *found])

    def site(self, package: str = "") -> Site:
        """The user's line."""
        return next((site for site, module in self.calls if is_users(module, package)), self.calls[0][0])


def note_conversion(value: Value) -> None:
    """Python or NumPy is taking the numbers of a `Value` without having been told to by name."""
    if not (value.requires_grad and state.recording) or (value.inputs and value._site is None):
        return  # with no site, compiled code has backpropagated it
    is_late = bool(value.inputs) and (value._grad is not None or value._was_backpropagated)
    if is_late and value.size == 1:
        return  # a loss that is being logged
    frames = [frame for frame in callers() if not is_library(module_of(frame))]
    own = [frame for frame in frames if is_users(module_of(frame))]
    calls = tuple(((frame.f_code, frame.f_lasti), module_of(frame)) for frame in frames)
    conversion = Conversion(calls, is_late, outermost=_outermost(frames))
    if frames and conversion not in state.conversions:
        targets = []
        for frame in own:
            conversion.places.append((frame, writes := writes_from((frame.f_code, frame.f_lasti))))
            variables = _variables(frame)
            targets += [x for path in writes.changed | writes.beside for x in used_by(path, variables)]
            if not writes.returns:
                break
        conversion.before = Snapshot((x for frame in own for x in _named_by(frame)), targets)
        state.conversions = state.conversions | {conversion: conversion.site()}


def _outermost(frames: list[FrameType]) -> FrameType | None:
    """The user's last frame. A script that only starts a test runner gets no results from the tests."""
    inside = takewhile(lambda frame: not module_of(frame).startswith(_TEST_RUNNERS), frames)
    own = [frame for frame in inside if is_users(module_of(frame))]
    return own[-1] if own else None


def note_backward(output: Value) -> None:
    """The conversions so far belong to the forward pass that ends here."""
    state.conversions, output._was_backpropagated = {}, True


def mark_if_tainted(node: Value) -> None:
    """Mark a new node if one of its constant inputs may have been computed from a converted `Value`."""
    global _any_node_is_marked
    if all(x.requires_grad or x.dtype.kind != "f" for x in node.inputs):
        return
    stack = callers()
    frames = [frame for frame in stack if not is_library(module_of(frame))]
    if not frames:
        return
    if ended := [c for c in state.conversions if c.outermost and c.outermost not in frames]:
        state.conversions = {c: site for c, site in state.conversions.items() if c not in ended}
    user, entry = frames[0], stack[stack.index(frames[0]) - 1]
    given = (x for x in tree_leaves(_arguments(entry)) if is_floats(x) or is_numbers(x))
    operands = [x for x in given if not any(x is literal for literal in user.f_code.co_consts)]
    for conversion in state.conversions:
        # One call may convert an argument, and go on to combine it with another that is still a Value.
        is_inside = (user.f_code, user.f_lasti) == conversion.calls[0][0]
        if is_inside or (operands and _Taint(conversion, frames).reaches(operands, frames)):
            package = module_of(user).partition(".")[0]
            site = conversion.site("" if package in ("numpy", "scipy") else package)
            node._converted_at, _any_node_is_marked = (site, conversion.is_late), True
            if not conversion.is_late:
                return


def warn_of_marks(nodes: Collection[Value]) -> None:
    """Numbers from an earlier backward pass count only for another loss on the same forward pass."""
    if _any_node_is_marked:
        for site, is_late in dict.fromkeys(node._converted_at for node in nodes if node._converted_at):
            if not is_late or any(node.inputs and node._grad is not None for node in nodes):
                warn(site)


def warn(site: Site) -> None:
    errors.warn(
        f"this gradient is incomplete. At {Source.at(site)} a Value was converted to plain numbers. The "
        "result depends on those, but no gradient flows back through them. Use tn's or NumPy's functions on "
        "the Value itself (tn.stack for a list, tn.linalg for scipy.linalg), or declare the function with "
        "@tn.op. If you want no gradient there, say so with .numpy(), .item() or .detach()"
    )


class _Taint:
    """Follows one conversion down the calls that are now under way."""

    def __init__(self, conversion: Conversion, frames: list[FrameType]) -> None:
        self.calls, self.before = dict(conversion.calls), conversion.before
        self.objects = set(map(id, conversion.tainted_floats(frames)))  # the ids of the tainted ones
        self.is_returned = True  # by the functions that have ended since

    def reaches(self, operands: list[Any], frames: list[FrameType]) -> bool:
        """Is one of the `operands` tainted, which the innermost of the frames has given to the library?"""
        # Whatever called the innermost frame that has seen the conversion has had no result from it yet.
        codes = [frame.f_code for frame in frames]
        ended = list(takewhile(lambda site: site[0] not in codes, self.calls))
        start = next((site for site in self.calls if site[0] in codes), None)
        depth = codes.index(start[0]) if start else len(frames) - 1
        self.is_returned = all(writes_from(site).returns for site in ended if is_users(self.calls[site]))
        parameters: set[Path] = set()
        for n in range(depth, -1, -1):
            frame, origin = frames[n], start if n == depth else None
            given = _arguments(frames[n - 1]) if n else dict(enumerate(operands))
            if n == 0 or origin or parameters or self.objects:
                parameters = self._passed_on(frame, origin, parameters, given)
        return bool(parameters)

    def _passed_on(
        self,
        frame: FrameType,
        origin: Site | None,
        paths: set[Path],
        given: dict[Any, Any],
    ) -> set[Path]:
        """The tainted ones among the arguments that `frame` has `given` to the function it is calling."""
        here, variables = (frame.f_code, frame.f_lasti), _variables(frame)
        statements = statements_from(origin or (frame.f_code, 0))
        visits = [(n, step) for n, statement in enumerate(statements) if (step := statement.at(here))]
        if not visits:
            return set()
        ways = [statements[:n] for n, _ in visits]
        paths = set[Path]().union(*(self._follow(way, paths, variables, origin) for way in ways))
        self._add(paths, variables)
        (n, call), source = visits[0], origin and statements[0].at(origin)
        reads = [path for path, loads in statements[n].reads.items() if any(encloses(call, x) for x in loads)]

        def is_tainted(argument: Any) -> bool:
            named = [path for path in reads if look_up(path, variables)[0] is argument]
            if not named and source and self.is_returned and encloses(call, source):
                return True
            return any(self._is_tainted(path, paths, variables) for path in named or reads)

        return {(name,) for name, x in given.items() if may_hold_floats(x) and is_tainted(x)}

    def _follow(
        self, statements: list[Statement], paths: set[Path], variables: Variables, origin: Site | None
    ) -> set[Path]:
        """The paths that are tainted after these statements. That at `origin` did the converting."""
        once = list({id(statement): statement for statement in statements}.values())
        last = {path: statement for statement in once for path in statement.assigns}
        earlier: set[Path] = set()  # variables that are assigned again, and no longer show what they held
        for statement in statements:
            is_source = bool(origin and statement.at(origin))
            is_fed = any(
                self._is_tainted(path, paths, {} if path[:1] in earlier else variables)
                for path in statement.reads
            )
            earlier = {path for path in earlier | statement.assigns if last[path] is not statement}
            if is_fed or (is_source and self.is_returned):
                changed = {path for path in statement.changes if may_hold_floats(look_up(path, variables)[0])}
                paths = paths | statement.assigns | changed
            else:
                paths = {path for path in paths if path[:1] not in statement.assigns}
        return paths

    def _is_tainted(self, path: Path, paths: set[Path], variables: Variables) -> bool:
        by_name = any(overlap(path, other) for other in paths)
        if not (by_name or self.objects) or not may_hold_floats(thing := look_up(path, variables)[0]):
            return False
        if self.objects and not self.objects.isdisjoint(map(id, reachable(used_by(path, variables)))):
            return True
        is_old = thing in self.before or (path[0] in variables and variables[path[0]] in self.before)
        return by_name and (not is_old or (may_hide_a_write(thing) and path[:1] in paths))

    def _add(self, paths: set[Path], variables: Variables) -> None:
        """An inner function may know the same objects by other names."""
        things = (look_up(path, variables)[0] for path in paths)
        self.objects |= {id(x) for x in things if is_floats(x) and x not in self.before}


def _variables(frame: FrameType) -> Variables:
    return ChainMap(frame.f_locals, frame.f_globals)


def _named_by(frame: FrameType) -> list[Any]:
    own = () if frame.f_locals is frame.f_globals else frame.f_locals.values()
    return [*own, *map(frame.f_globals.get, frame.f_code.co_names)]


def _arguments(frame: FrameType) -> dict[Any, Any]:
    names, rest, options, variables = inspect.getargvalues(frame)
    return {name: variables.get(name) for name in (*names, rest, options) if name}

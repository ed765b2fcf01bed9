"""Noticing numbers that leave the graph unasked, come back as constants, and so lose their gradient.

SciPy, `np.array([a, b])` and `math.exp` all convert a `Value` without a word. So do plotting and logging,
where no harm is done. What tells them apart is whether the result flows back into what is differentiated.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from . import dataflow, errors
from .modes import state
from .provenance import Site, Source, is_installed, is_library

if TYPE_CHECKING:
    from ..value import Value


class _Marks:
    exist = False  # in most programs there is never one to look for


def note_conversion(value: Value) -> None:
    """Python or NumPy is taking the numbers of a `Value` without having been told to by name."""
    if not (value.requires_grad and state.recording):
        return
    if value.inputs and (value._grad is not None or value._site is None):
        return  # it has been backpropagated already, or in compiled code
    frames = list(_user_frames())
    for frame in frames:
        flow = dataflow.flow_from(site := (frame.f_code, frame.f_lasti))
        state.conversions = state.conversions | {site: (frames[0].f_code, frames[0].f_lasti)}
        if not flow.returns:
            break


def mark_if_fed(node: Value) -> None:
    """Mark a new node if one of its constant inputs may have been computed from a converted `Value`."""
    if all(x.requires_grad or x.dtype.kind != "f" for x in node.inputs):
        return
    frames = list(_user_frames())[::-1]
    for site, conversion in state.conversions.items():
        # NumPy or SciPy may convert one argument, and go on to combine it with another that is still a Value.
        is_inside = (
            frames and (frames[-1].f_code, frames[-1].f_lasti) == conversion and _is_in_numpy_or_scipy()
        )
        if is_inside or _reaches_innermost(site, frames):
            node._converted_at, _Marks.exist = conversion, True


def warn_of_marks(nodes: Iterable[Value]) -> None:
    if _Marks.exist:
        for site in dict.fromkeys(node._converted_at for node in nodes if node._converted_at):
            warn(site)


def warn(site: Site) -> None:
    errors.warn(
        f"this gradient is incomplete. At {Source.at(site)} a Value was converted to plain numbers. The "
        "result depends on those, but no gradient flows back through them. Use tn's or NumPy's functions on "
        "the Value itself (join a list with tn.stack), or declare the function with @tn.op. If you want no "
        "gradient there, say so with .numpy(), .item() or .detach()"
    )


def _reaches_innermost(site: Site, frames: list[FrameType]) -> bool:
    """Does the expression being evaluated read the result of the one at `site`, perhaps as a parameter?"""
    flow = dataflow.flow_from(site)
    passed: list[Any] | None = None  # what the caller's expression reads of it, if anything
    outer = None
    for frame in frames:
        code, here = frame.f_code, (frame.f_code, frame.f_lasti)
        span, reads = dataflow.span_at(here), flow.reads
        found = {
            name
            for name, line in dataflow.reads_at(here)
            if span.file == flow.span.file and (name, line) in reads
        }
        if code is not site[0]:
            found |= {
                name
                for name, _ in dataflow.reads_at(here)
                if name in flow.names and _outlives(name, site, frame)
            }
        if passed is not None and not (outer and outer.encloses(span)):  # a comprehension has no parameters
            inner = dataflow.flow_of_parameters(here, _parameters_holding(passed, frame))
            found |= {name for name, _ in inner.reads.intersection(dataflow.reads_at(here))}
        things = [x for x in map(frame.f_locals.get, found) if _may_be_result(x, code)]
        passed = things if things or (span != flow.span and span.encloses(flow.span)) else None
        outer = span
    return passed is not None


def _may_be_result(thing: Any, code: CodeType) -> bool:
    """Neither a `Value` that has its graph is, nor a literal such as the 0.0 that starts a sum."""
    is_literal = thing is not None and any(thing is constant for constant in code.co_consts)
    return not (is_literal or (hasattr(type(thing), "requires_grad") and thing.requires_grad))


def _parameters_holding(things: list[Any], frame: FrameType) -> frozenset[str]:
    """If none holds one of the things themselves, then any that holds plain floats may come from them."""
    code = frame.f_code
    given = {
        name: frame.f_locals.get(name)
        for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    }
    same = frozenset(
        name for name, x in given.items() if x is not None and any(x is thing for thing in things)
    )
    return same or frozenset(name for name, x in given.items() if isinstance(x, float) or hasattr(x, "dtype"))


def _outlives(name: str, site: Site, reader: FrameType) -> bool:
    """Is this an attribute, or a variable that the code at `site` and the reader both have?"""
    writer, code = site[0], reader.f_code
    is_global = name in writer.co_names and name in code.co_names
    return name[:1] == "." or is_global or (name in writer.co_cellvars and name in code.co_freevars)


def _is_in_numpy_or_scipy() -> bool:
    frame = sys._getframe()
    while is_library(frame.f_globals.get("__name__", "")) and frame.f_back:
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("numpy", "scipy")


def _user_frames() -> Iterator[FrameType]:
    """From the innermost outwards, leaving out ours and those of other installed packages."""
    frame: FrameType | None = sys._getframe()
    while frame := frame and frame.f_back:
        if not (is_library(frame.f_globals.get("__name__", "")) or is_installed(frame.f_code.co_filename)):
            yield frame

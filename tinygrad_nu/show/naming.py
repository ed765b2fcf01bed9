"""What to call each value of a computation: the user's own word for it, wherever there is one."""

from __future__ import annotations

import dis
import itertools
from collections.abc import Sequence
from functools import lru_cache
from types import CodeType

from ..operation import CONSTANT
from ..places import Scope
from ..spelling import Names, comment
from ..value import Value
from .tape import Call


class Labels(Names):
    """Unique names that stay as they were typed, since nothing runs them."""

    def __init__(self) -> None:
        self._uses = {}

    def _stem(self, wanted: str) -> str:
        return comment(wanted)


def wanted_names(calls: Sequence[Call], output: Value) -> dict[Value, str]:
    """A name for every input and result of `calls`. The names are users' text, and need not be unique.

    In order of preference: the value's `.name`, the variable that it was assigned to, the path of the
    parameter or of the module that returned it, and for the rest `v1`, `v2` and so on.
    """
    users: dict[Value, list[Call]] = {}
    for call in calls:
        for value in call.inputs:
            users.setdefault(value, []).append(call)
    paths = parameter_paths(calls)
    numbered = (f"v{n}" for n in itertools.count(1))
    names: dict[Value, str] = {}
    for call in calls:
        for position, value in enumerate(call.inputs):
            if value not in names:
                names[value] = value.name or paths.get(value) or _role(call, position)
        later = users.get(call.out, [])
        last = ("loss" if output.size == 1 else "out") if call.out is output else None
        name = call.out.name or _variable(call, later) or last or _module(call, later)
        names[call.out] = name or next(numbered)
    names.setdefault(output, output.name or "loss")
    return {value: str(name) for value, name in names.items()}


def parameter_paths(calls: Sequence[Call]) -> dict[Value, str]:
    """The attribute path of every parameter of the outermost modules that were called."""
    roots = {id(root): root for call in calls if call.scope for root in [call.scope.chain()[0].module]}
    return {value: path for root in roots.values() for path, value in root.named_parameters()}


def is_number(value: Value) -> bool:
    """Was this written as a bare number, so that it belongs in the formula and needs no name?"""
    return value.op is CONSTANT and value.ndim == 0


def _role(call: Call, position: int) -> str:
    """A nameless leaf is called what its first op calls it, such as `mask`, where that is a word."""
    role = call.op.signature.input_name(position)
    if len(role) > 1 and role != call.op.signature.rest:
        return role
    return "w" if call.inputs[position].requires_grad else "data"


def _variable(call: Call, users: Sequence[Call]) -> str | None:
    """`h`, if this is the last op behind the user's `h = ...`."""
    if call.site is None or call.out.origin or any(user.site == call.site for user in users):
        return None
    code, offset = call.site
    return _assignments(code).get(offset)


@lru_cache(maxsize=64)
def _assignments(code: CodeType) -> dict[int, str]:
    """For each offset in `code` whose instruction's result goes straight into a variable, that variable."""
    stored: dict[int, str] = {}
    listing = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for before, instruction in itertools.pairwise(listing):
        if instruction.opname.startswith(("STORE_FAST", "STORE_NAME", "STORE_DEREF", "STORE_GLOBAL")):
            name = instruction.argval if isinstance(instruction.argval, str) else instruction.argval[0]
            if before.opname != "FOR_ITER" and name != "_":
                stored |= dict.fromkeys(range(before.offset, instruction.offset), name)
    return stored


def _module(call: Call, users: Sequence[Call]) -> str | None:
    """The path of the outermost named module that returned this result."""
    if call.scope is None or call.out.origin:
        return None
    inside: set[Scope] = {scope for user in users if user.scope for scope in user.scope.chain()}
    left = (scope.path for scope in call.scope.chain()[1:] if scope not in inside)
    return next(left, None)

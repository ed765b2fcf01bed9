"""What to call each value of a computation: the user's own word for it, wherever there is one."""

import dis
import inspect
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from types import CodeType
from typing import Any

from ..backward import topological_order
from ..ir.program import Program, Step, Tensor
from ..ir.python_text import Names, comment
from ..operation import CONSTANT
from ..support.provenance import Scope, is_library
from ..value import Value
from .derivative_names import derivative_names, original
from .operands import operand_names


class Labels(Names):
    """Unique names that stay as they were typed, since nothing runs them."""

    def __init__(self) -> None:
        self._uses = {}

    def _stem(self, wanted: str) -> str:
        return comment(wanted)


def nodes_behind(outputs: Sequence[Value]) -> list[Value]:
    """The graphs of several outputs as one, in topological order."""
    return list(dict.fromkeys(node for output in outputs for node in topological_order(output)))


def preferred_names(outputs: Sequence[Value], scalar: str = "loss") -> dict[Value, str]:
    """A name for each node behind `outputs`, which need not be unique. Bare numbers have no name.

    `scalar` is the name of an output with one entry, if it has no other.
    """
    nodes, tensor = nodes_behind(outputs), cache(Tensor.of)
    program = Program([], [Step.of(node, tensor) for node in nodes if node.inputs], [])
    wanted = wanted_names(program, outputs, _callers_variables(), _operand_names(nodes), scalar)
    wanted |= derivative_names(nodes, outputs, wanted)
    return {value: name for value, name in wanted.items() if not is_number(value)}


def unique_labels(preferred: Mapping[Value, str]) -> dict[Value, str]:
    """`h`, `h_2`, `h_3` and so on; and for several that are called `h_t`, `h_1`, `h_2`, `h_3`."""
    unique, counts = Labels(), Counter(preferred.values())
    times = {name: itertools.count(1) for name, count in counts.items() if count > 1 and name.endswith("_t")}
    names = {x: f"{name[:-1]}{next(times[name])}" if name in times else name for x, name in preferred.items()}
    users_first = sorted(names, key=lambda value: (value.op is CONSTANT, value.name is None))
    return {value: unique.fresh(names[value]) for value in users_first}


def wanted_names(
    program: Program,
    outputs: Sequence[Value],
    known: Mapping[str, Any],
    written: Mapping[Value, str] = {},
    scalar: str = "loss",
) -> dict[Value, str]:
    """A name for every input and result of the steps. The names are users' text, and need not be unique.

    In order of preference: the value's `.name`, a parameter's path, a `known` variable that holds it or the
    one it was assigned to, the path of the module that returned it or how a leaf was `written` where it was
    used, and for the rest `v1`, `v2` and so on.
    """
    steps, users = program.steps, program.users()
    held = {x: name for name, x in reversed([*known.items()]) if isinstance(x, Value) and _is_word(name)}
    held |= {value: as_name(path) for value, path in parameter_paths(steps).items()}
    last = {output: scalar if output.size == 1 else "out" for output in outputs}
    numbered = (f"v{n}" for n in itertools.count(1))
    names: dict[Value, str] = {}
    for step in steps:
        for position, value in enumerate(x.value for x in step.inputs):
            if value not in names:
                names[value] = value.name or held.get(value) or written.get(value) or _role(step, position)
        out = step.output.value
        later = [user for user in users[step.output] if not user.place.rule]
        # In the graph of a gradient, a module's last op may be missing, and this one only seems to be it.
        cut_short = step.scope is not None and not later and out not in last
        variable = (None if cut_short else _variable(step, later)) or held.get(out)
        name = out.name or variable or last.get(out) or _module(step, later)
        names[out] = name or next(numbered)
    for output in outputs:
        names.setdefault(output, output.name or held.get(output) or last[output])
    return {value: str(name) for value, name in names.items()}


def assigned_names(program: Program) -> dict[Tensor, str]:
    """The variable that each result was assigned to, for those that were."""
    users = program.users()
    return {step.output: name for step in program.steps if (name := _variable(step, users[step.output]))}


def _operand_names(nodes: Sequence[Value]) -> dict[Value, str]:
    """What the user's source calls each leaf, in the first expression that has a word for it."""
    found: dict[Value, str] = {}
    for node in reversed(nodes):
        inputs = [original(x) for x in node.inputs]
        if not node.origin and any(x.is_leaf and not is_number(x) for x in inputs):
            found |= {x: name for x, name in zip(inputs, operand_names(node)) if x.is_leaf and name}
    return found


def _callers_variables() -> dict[str, Any]:
    """A leaf does not know where it was made, but whoever asks about a graph often still holds it."""
    frame = inspect.currentframe()
    while frame is not None and is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return {} if frame is None else {**frame.f_globals, **frame.f_locals}


def _is_word(name: str) -> bool:
    """Notebooks and test runners keep results in variables of their own, such as `_3` and `@py_assert1`."""
    return name.isidentifier() and not name.startswith("_")


def parameter_paths(steps: Sequence[Step]) -> dict[Value, str]:
    """The attribute path of every parameter of the outermost modules that were called."""
    roots = {id(root): root for step in steps if step.scope for root in [step.scope.chain()[0].module]}
    return {value: path for root in roots.values() for path, value in root.named_parameters()}


def as_name(path: str) -> str:
    """A `Sequential` calls its layers 0, 1 and so on, which would read as numbers in a formula."""
    return f"layer{path}" if path[:1].isdigit() else path


def is_numbered(value: Value, name: str) -> bool:
    """Is it called v1, v2 or the like, for want of a word?"""
    return value.name is None and name[:1] == "v" and name[1:].isdigit()


def is_number(value: Value) -> bool:
    """Was this written as a bare number, so that it belongs in the formula and needs no name?"""
    return value.op is CONSTANT and value.ndim == 0


def _role(step: Step, position: int) -> str:
    """A nameless leaf is called what its module or its first op calls it, such as `input_mean` or `mask`."""
    for name, attribute in vars(step.scope.module).items() if step.scope else ():
        if attribute is step.inputs[position].value:
            return name
    role = step.op.signature.input_name(position)
    if len(role) > 1 and role != step.op.signature.rest:
        return role
    if step.place.rule:
        return "constant"
    return "w" if step.inputs[position].value.requires_grad else "data"


def _variable(step: Step, users: Sequence[Step]) -> str | None:
    """`h`, if this is the last op behind the user's `h = ...`."""
    if step.place.rule or any(_is_in_one_call(step, user) for user in users):
        return None
    code, offset = step.place.site
    return _assignments(code).get(offset)


def _is_in_one_call(step: Step, user: Step) -> bool:
    """The very same op from the same place is the next pass of a loop, as in `h = h * w`."""
    is_again = user.op is step.op and step.output.value._layer_site is None
    return user.place.site == step.place.site and not is_again


@lru_cache(maxsize=64)
def _assignments(code: CodeType) -> dict[int, str]:
    """For each offset in `code` whose instruction's result goes straight into a variable, that variable."""
    stored: dict[int, str] = {}
    listing = [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]
    for before, instruction in itertools.pairwise(listing):
        if instruction.opname.startswith(("STORE_FAST", "STORE_NAME", "STORE_DEREF", "STORE_GLOBAL")):
            name = instruction.argval if isinstance(instruction.argval, str) else instruction.argval[0]
            if before.opname != "FOR_ITER" and _is_word(name):
                stored |= dict.fromkeys(range(before.offset, instruction.offset), name)
    return stored


def _module(step: Step, users: Sequence[Step]) -> str | None:
    """The path of the outermost named module that returned this result."""
    if step.scope is None or step.place.rule:
        return None
    inside: set[Scope] = {scope for user in users if user.scope for scope in user.scope.chain()}
    left = (as_name(scope.path) for scope in step.scope.chain()[1:] if scope not in inside)
    return next(left, None)

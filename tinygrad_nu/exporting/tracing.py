"""What all formats share: a module or a function becomes a pure program, with its weights as constants."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..compiler.frontend.refusals import TraceError
from ..compiler.frontend.tracing import Result, Trace, trace
from ..ir.passes import remove_dead_code
from ..ir.program import Program, Step
from ..ir.python_text import Names, comment
from ..ir.scan_body import with_wanted_results
from ..models.base import Model, evaluating
from ..nn import Module
from ..support.dtypes import SCALARS
from ..support.modes import setting
from ..support.pytrees import is_numbers, tree_map
from ..value import Value
from .python_state import Reachable


class ExportError(ValueError):
    """The file could not do what the function does."""


class Exported(NamedTuple):
    """Only built-in ops are left. A weight is a constant whose `name` is its path in the module."""

    program: Program
    inputs: list[str]  # a name for each of the program's; like the outputs' names, it is any text
    outputs: list[str]
    metadata: dict[str, str | list[str]]


class Paths(Names):
    """Hands out names that may be any text."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def _stem(self, wanted: str) -> str:
        return comment(wanted)


def refusal(step: Step, reason: str) -> ExportError:
    return ExportError(f"{step.place}: {step.op.name} cannot be exported: {reason}")


def trace_for_export(
    f: Callable[..., Any],
    examples: Sequence[Any],
    metadata: Mapping[str, str | Sequence[str]] | None = None,
    most_bytes: float = float("inf"),
) -> Exported:
    """`f`, its variables and every Value are left as they were."""
    texts = _texts(metadata or {})
    owner = getattr(f, "__self__", f)
    if isinstance(owner, Model) and getattr(f, "__name__", "") in ("predict", "generate"):
        raise ExportError(f"{f.__name__} works on NumPy arrays, not on Values: export the model itself")
    module = owner if isinstance(owner, Module) else Module()
    paths = {value: path for path, value in reversed([*module._members()]) if isinstance(value, Value)}
    _limit_size((value._array for value in module._state().values()), most_bytes)

    given = [
        pair for name, x in zip(_parameter_names(f, examples), examples) for pair in _named_leaves(name, x)
    ]
    arguments = [_argument(name, x) for name, x in given]
    remaining = iter(arguments)
    inputs = tree_map(lambda x: x if x is None else next(remaining), tuple(examples))
    reachable = Reachable(f)
    variables = list(reachable.found.values())
    with evaluating(module), reachable.restoring() as changed, setting(recording=True, observers=()):
        try:
            traced = trace(lambda: f(*inputs), arguments, variables)
        except TraceError as error:
            raise ExportError(_reworded(str(error))) from None
        if streams := [variable.name for variable in variables if variable.is_stream and variable.changed]:
            raise ExportError(f"cannot export a function that {streams[0]}. Pass the result in as an input")

    results = list(_named_leaves("", traced.returned))
    if not results or not all(isinstance(x, Result) for _, x in results):
        kind = next((type(x).__name__ for _, x in results if not isinstance(x, Result)), "nothing")
        raise ExportError(f"an exported function returns Values, but this one returns {kind}")
    program = remove_dead_code(Program(traced.arguments, traced.program.steps, traced.results))
    _refuse_steps(program.steps)
    _refuse_state(traced, program, changed, paths)
    _freeze_weights(traced, program, paths)
    _limit_size((x.constant for x in program.tensors() if x.constant is not None), most_bytes)
    if any(x.device != "cpu" for x in program.tensors()):
        raise ExportError('export needs tensors on the CPU: call .to("cpu") on the model and the examples')

    outputs = [name if name[:1].isalpha() else f"output_{name}".rstrip("_") for name, _ in results]
    names = list(map(Paths().fresh, [*(name for name, _ in given), *outputs]))
    return Exported(with_wanted_results(program), names[: len(given)], names[len(given) :], texts)


def _reworded(text: str) -> str:
    """A refusal of the jit's, with advice that holds for a file."""
    text = re.sub(", or [^,.]* @tn.op", "", text)
    text += ". If the mask never changes, make it an ndarray beforehand" * ("the shape of x[mask]" in text)
    return text.replace("a compiled", "an exported").replace("the compiled", "the exported")


def _texts(metadata: Mapping[str, Any]) -> dict[str, str | list[str]]:
    texts: dict[str, str | list[str]] = {}
    for key, text in metadata.items():
        parts = [text] if isinstance(text, str) or not isinstance(text, Iterable) else list(text)
        if not all(isinstance(part, str) for part in (key, *parts)):
            raise TypeError(f"metadata holds strings and lists of strings, but {key!r} does not: use str()")
        texts[key] = text if isinstance(text, str) else parts
    return texts


def _limit_size(arrays: Iterable[Any], most_bytes: float) -> None:
    if (size := sum({id(array): array.nbytes for array in arrays}.values())) > most_bytes:
        raise ExportError(
            f"the weights take {size / 2**20:,.0f} MiB, and this format holds at most "
            f"{most_bytes / 2**20:,.0f} MiB. Export a smaller model, or this one in parts"
        )


def _parameter_names(f: Callable[..., Any], examples: Sequence[Any]) -> Iterator[str]:
    try:
        parameters = [*inspect.signature(f.forward if isinstance(f, Module) else f).parameters.values()]
    except ValueError:  # a function written in C may have none
        parameters = []
    parameters = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if missing := [p.name for p in parameters[len(examples) :] if p.default is p.empty]:
        raise TypeError(
            f"export needs an example of each input, for its shape and dtype, but has none for "
            f"{', '.join(missing)}. Give them after the file's name, as in tn.export(model, 'net.onnx', x)"
        )
    yield from (p.name for p in parameters)
    while True:
        yield "input"


def _named_leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    """In the order of `tree_leaves`, each named by its keys, fields or positions. `None` is left out."""
    if isinstance(tree, dict | list | tuple) and not is_numbers(tree):
        keys = tree if isinstance(tree, dict) else getattr(tree, "_fields", range(len(tree)))
        for key, branch in zip(keys, tree.values() if isinstance(tree, dict) else tree):
            yield from _named_leaves(f"{name}_{key}" if name else str(key), branch)
    elif tree is not None:
        yield name, tree


def _argument(name: str, example: Any) -> Value:
    if not (isinstance(example, (Value, np.ndarray, np.bool_, *SCALARS)) or is_numbers(example)):
        raise TypeError(
            f"each example becomes an input, but {name} is a {type(example).__name__}. Fix it in a function, "
            "as in `lambda x: f(x, setting)`"
        )
    if isinstance(example, Value):
        return Value(example._array, requires_grad=example.requires_grad)
    return Value(example)


def _refuse_steps(steps: Iterable[Step]) -> None:
    for step in steps:
        if step.kind == "scan":
            body = step.options["body"]
            _refuse_steps(body.program(range(len(body.carried) + len(body.each))).steps)
        elif step.kind == "uniform":
            raise refusal(step, "it draws random numbers. Call eval() on a model, or pass the noise in")
        elif step.kind is None:
            raise refusal(step, "its forward is NumPy code. Write it with ops, as a @tn.composite")


def _refuse_state(traced: Trace, program: Program, changed: list[str], paths: dict[Value, str]) -> None:
    """Gradients may be left in `.grad`, as long as no result depends on those of an earlier call."""
    fix = "and a file keeps nothing between calls. Call eval() on a model, or take and return that state"
    makers, users = {step.output: step for step in traced.program.steps}, program.users()
    for slot, new in zip(traced.writes, traced.program.outputs[len(traced.results) :]):
        if not slot.is_grad:
            reason = f"it updates {paths.get(slot.leaf) or slot.leaf.name or 'a Value'}, {fix}"
            raise refusal(makers[new], reason) if new in makers else ExportError(f"cannot export f: {reason}")
    for slot, old in zip(traced.reads, traced.program.inputs[len(traced.arguments) :]):
        if slot.is_grad and users[old]:
            raise refusal(users[old][0], "it reads a .grad from before the call. Use tn.grad or zero_grad()")
    if changed or traced.why_unguarded:
        does = f"changes {changed[0]}" if changed else "changes a setting or keeps a Value that it computed"
        raise ExportError(
            f"cannot export a function that {does}, since a file keeps nothing between calls. Take and "
            "return that state, or leave the change out. If it only fills a cache, call it once beforehand"
        )


def _freeze_weights(traced: Trace, program: Program, paths: dict[Value, str]) -> None:
    """A function's weights are named after the first module that uses them."""
    users = program.users()
    for slot, tensor in zip(traced.reads, traced.program.inputs[len(traced.arguments) :]):
        owner = users[tensor][0].place.module if users[tensor] else ""
        tensor.constant = slot.get()
        tensor.name = paths.get(slot.leaf) or (tensor.name and f"{owner}.{tensor.name}".lstrip("."))

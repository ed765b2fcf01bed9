"""`to_source`: a function and its gradient, printed as a module of plain NumPy."""

from __future__ import annotations

import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...backward import first_upstream, topological_order
from ...ir.numpy_writer import Code, Names, comment, infix
from ...support.modes import setting, state
from ...support.provenance import Site, Source
from ...value import Value
from ..naming import Labels, parameter_paths, wanted_names
from ..tape import Call, Tape, leading_to
from .definitions import outer_variables
from .examples import Arguments
from .printer import Printer


def to_source(f: Callable[..., Value], *args: Any) -> str:
    """Python source that imports NumPy and defines `value_and_grad(*args)`, for arguments shaped like these.

    That function returns `f`'s scalar result and a tuple of gradients, one per floating-point argument.
    Trainable values that `f` closes over are stored in the module's dict `parameters`, and each call leaves
    their gradients in its dict `grads`.

    >>> module = {}
    >>> exec(to_source(lambda x: x**3, 1.0), module)
    >>> value, (slope,) = module["value_and_grad"](2.0)
    >>> float(value), float(slope)
    (8.0, 12.0)
    """
    if not callable(f):
        raise TypeError(f"to_source takes a function and example arguments, not a {type(f).__name__}")
    names = Names(["value_and_grad", "parameters", "grads"])
    arguments = Arguments(f, args, names)
    return _Module(f, arguments, _trace(f, arguments), names).text()


class _Rule(NamedTuple):
    """The `calls` that turned `upstream`, the gradient of `node`, into a `share` for its `input`."""

    node: Value
    input: Value
    upstream: Value
    share: Value
    calls: list[Call]


class _Trace(NamedTuple):
    output: Value
    forward: list[Call]
    backward: list[_Rule]
    parameters: list[Value]
    escapes: dict[Value, Site]


def _trace(f: Callable[..., Value], arguments: Arguments) -> _Trace:
    """Run `f` and its backward pass once. Running statistics and the random key are then put back."""
    tape = Tape()
    try:
        with setting(recording=True, observers=(*state.observers, tape)):
            output = _one_number(f(*arguments.traced))
        forward, escapes, tape.escapes = tape.take(), tape.escapes, {}
        local = {*arguments.tensors, *tape.leaves, *(call.out for call in forward)}
        parameters = [
            x for x in topological_order(output) if x.is_leaf and x.requires_grad and x not in local
        ]
        wanted = [*(x for x in arguments.tensors if x.requires_grad), *parameters]
        backward = []
        for use, calls in tape.walk(output, first_upstream(output), wanted):
            if tape.escapes:
                raise TypeError(
                    f"{use.node.op.name}'s rule reads numbers into Python, so it cannot be printed. "
                    "Write it in Value ops, without .numpy(), .item() or `if`"
                )
            backward.append(_Rule(use.node, use.input, use.upstream, tape.meant(use.share), calls))
        output = tape.meant(output)
    finally:
        tape.undo_assignments()
    needed = [output, *escapes, *(x for rule in backward for call in rule.calls for x in call.inputs)]
    return _Trace(output, leading_to(needed, forward), backward, parameters, escapes)


def _one_number(output: Any) -> Value:
    if not isinstance(output, Value):
        raise TypeError(f"the function must return one Value, not {type(output).__name__}")
    if output.size != 1:
        raise ValueError(
            f"the function must return one number, not shape {output.shape}: reduce it with .sum() or .mean()"
        )
    return output


class _Module:
    """The text for one trace."""

    def __init__(self, f: Callable[..., Value], arguments: Arguments, trace: _Trace, names: Names) -> None:
        self._arguments, self._trace, self._names = arguments, trace, names
        self._wanted = wanted_names(trace.forward, [trace.output], _closed_over(f))
        self._printer = Printer(names, self._wanted)
        keys, paths = Labels(), parameter_paths(trace.forward)
        self._keys = {x: repr(keys.fresh(paths.get(x) or self._wanted.get(x, "w"))) for x in trace.parameters}
        self._codes = {value: Code(name) for value, name in arguments.tensors.items()}
        self._codes |= {value: Code(f"parameters[{key}]") for value, key in self._keys.items()}
        self._variable = set(self._codes)  # what can differ from one call to the next
        self._codes |= {call.out: Code(names.fresh(self._wanted[call.out])) for call in trace.forward}
        self._gradients: dict[Value, str] = {}
        self._headings: dict[Value, str] = {}

    def text(self) -> str:
        sections = [self._arguments.lines, list(self._forward()), list(self._backward()), [self._return()]]
        body = "\n\n".join("\n".join(lines) for lines in sections if lines)
        main = f"def value_and_grad({', '.join(self._arguments.signature)}):\n{textwrap.indent(body, '    ')}"
        definitions = self._printer.definitions
        data = "\n".join([*definitions.constants, *self._parameters()])
        parts = ["\n".join(definitions.imports), main, *definitions.functions, data]
        return "\n\n\n".join(filter(None, parts)) + "\n"

    def _forward(self) -> Iterator[str]:
        yield "# Forward"
        for value in [*self._arguments.tensors, *self._keys]:
            yield from self._guard(value)
        for call in self._trace.forward:
            name = self._codes.pop(call.out)
            lines, code = self._printer.compute(call.out, [call], self._codes)
            self._codes[call.out], self._headings[call.out] = name, f"{name} = {code}"
            if not self._variable.isdisjoint(call.inputs):
                self._variable.add(call.out)
            yield from lines
            yield f"{name} = {code}  # {call.out.shape}"
            yield from self._guard(call.out)

    def _guard(self, value: Value) -> Iterator[str]:
        """The trace holds only while Python would read the same from `value`, as in an `if`."""
        if value in self._trace.escapes and value in self._variable:
            name, seen = self._codes[value], self._printer.constant(Value(value._array, name="seen"))
            same = (
                "np.allclose({}, {}, 1e-4, 1e-12, True)"
                if value.dtype.kind == "f"
                else "np.array_equal({}, {})"
            )
            place = Source.at(self._trace.escapes[value])
            message = f"{place} read {name} into Python, and this code was written for what it held then"
            yield f"assert {same.format(name, seen)}, {message!r}"

    def _backward(self) -> Iterator[str]:
        output = self._trace.output
        yield "# Backward"
        yield self._add(output, Code(f"np.ones_like({self._code(output)})"))
        for rule in self._trace.backward:
            if heading := self._headings.pop(rule.node, None):
                yield f"# {comment(heading)}"
            known = ChainMap({rule.upstream: Code(self._gradients[rule.node])}, self._codes)
            lines, share = self._printer.compute(rule.share, rule.calls, known)
            yield from lines
            yield self._add(rule.input, share)

    def _add(self, value: Value, share: Code) -> str:
        """`dx = dx + share`, never `+=`: two gradients may be one array."""
        if value in self._gradients:
            share = infix("add", Code(self._gradients[value]), share)
        elif value in self._keys:
            self._gradients[value] = f"grads[{self._keys[value]}]"
        else:
            name = self._codes.get(value, Code("constant")).text
            self._gradients[value] = self._names.fresh(f"d_{name}" if "_" in name else f"d{name}")
        return f"{self._gradients[value]} = {share}  # {value.shape}"

    def _return(self) -> str:
        gradients = self._arguments.gradients(
            lambda x: self._gradients.get(x) or f"np.zeros_like({self._codes[x]})"
        )
        return f"return {self._code(self._trace.output)}, {gradients}"

    def _code(self, value: Value) -> Code:
        return self._codes.get(value) or self._printer.constant(value)

    def _parameters(self) -> Iterator[str]:
        if self._keys:
            yield "grads = {}  # value_and_grad leaves the gradient of each parameter here"
            yield "parameters = {}"
        for value, key in self._keys.items():
            yield f"parameters[{key}] = {self._printer.numbers(value)}"


def _closed_over(f: Callable[..., Value]) -> dict[str, Any]:
    """The variables that `f` reads from outside itself."""
    return outer_variables(f, f.__code__.co_names) if inspect.isfunction(f) else {}

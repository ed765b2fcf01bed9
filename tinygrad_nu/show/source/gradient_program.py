"""`to_source`: a function and its gradient, printed as a module of plain NumPy."""

import inspect
import textwrap
from collections import ChainMap
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...backward import Contribution, first_upstream
from ...ir.numpy_writer import infix, spare_names
from ...ir.passes import remove_dead_code
from ...ir.program import Program, Tensor
from ...ir.python_text import Code, Names, comment, literal
from ...ir.tracer import Tracer, trace_rules
from ...support import errors
from ...support.modes import setting
from ...support.provenance import Site, Source
from ...support.pytrees import tree_leaves, tree_map
from ...value import Value
from ..naming import Labels, nodes_behind, parameter_paths, wanted_names
from .definitions import outer_variables
from .examples import Arguments
from .printer import Printer


def to_source(f: Callable[..., Any], *args: Any, grad: bool = True) -> str:
    """Python source that imports NumPy and defines `value_and_grad(*args)`, for arguments shaped like these.

    That function returns `f`'s scalar result and a tuple of gradients, one per floating-point argument.
    Trainable values that `f` closes over are stored in the module's dict `parameters`, and each call leaves
    their gradients in its dict `grads`. With `grad=False` it defines `forward(*args)` instead, which returns
    what `f` does: tensors of any shape, also in tuples, lists and dicts.

    >>> module = {}
    >>> exec(to_source(lambda x: x**3, 1.0), module)
    >>> value, (slope,) = module["value_and_grad"](2.0)
    >>> float(value), float(slope)
    (8.0, 12.0)
    """
    if not callable(f):
        raise TypeError(f"to_source takes a function and example arguments, not a {type(f).__name__}")
    names = Names(["value_and_grad" if grad else "forward", "parameters", "grads"])
    arguments = Arguments(f, args, names)
    traced = _trace(f, arguments, grad)
    if any(x.dtype == "float16" for x in traced.forward.tensors()):
        errors.warn("unlike the engine, the printed NumPy adds up in float16. Convert to float32 first")
    return _Module(f, arguments, traced, names, grad).text()


class _Trace(NamedTuple):
    forward: Program  # from the arguments and then the parameters; its first outputs are the results
    backward: list[tuple[Contribution, Program]]
    parameters: list[Value]
    escapes: dict[Tensor, Site]
    returned: Any  # what the function did, with a tensor for each Value


def _trace(f: Callable[..., Value], arguments: Arguments, grad: bool) -> _Trace:
    """Run `f` and its backward pass once. Running statistics and the random key are then put back."""
    tracer = Tracer(keeps_values=True)
    with tracer, setting(recording=True):
        returned = f(*arguments.traced)
        outputs = [_one_number(returned)] if grad else _values(returned)
        steps, escapes, tracer.escapes = list(tracer.steps), tracer.escapes, {}
        local = {*arguments.tensors, *(step.output.value for step in steps)}
        local |= {leaf.tensor.value for leaf in tracer.leaves if leaf.is_local}
        parameters = [x for x in nodes_behind(outputs) if x.is_leaf and x.requires_grad and x not in local]
        given = [*arguments.tensors, *parameters]
        wanted, backward = [x for x in given if x.requires_grad], []
        for use, rule in trace_rules(outputs[0], first_upstream(outputs[0]), wanted, tracer) if grad else ():
            if tracer.escapes:
                raise TypeError(
                    f"{use.node.op.name}'s rule reads numbers into Python, so it cannot be printed. "
                    "Write it in Value ops, without .numpy(), .item() or `if`"
                )
            backward.append((use, rule))
        returned = tree_map(lambda x: x if x is None else tracer.tensor(x), returned)
        needed = [*map(tracer.tensor, outputs), *escapes]
        needed += [x for _, rule in backward for x in rule.tensors()]
    forward = Program([tracer.first_tensor(x) for x in given], steps, needed)
    return _Trace(remove_dead_code(forward), backward, parameters, escapes, returned)


def _values(returned: Any) -> list[Value]:
    found = [x for x in tree_leaves(returned) if x is not None]
    if others := [x for x in found or [None] if not isinstance(x, Value)]:
        raise TypeError(f"the function must return Values, not {type(others[0]).__name__}")
    return found


def _one_number(output: Any) -> Value:
    if not isinstance(output, Value):
        raise TypeError(f"the function must return one Value, not {type(output).__name__}")
    if output.size != 1:
        raise ValueError(
            f"the function must return one number, not shape {output.shape}: reduce it with .sum() or "
            ".mean(), or print the forward alone with grad=False"
        )
    return output


class _Module:
    """The text for one trace."""

    def __init__(
        self, f: Callable[..., Value], arguments: Arguments, trace: _Trace, names: Names, grad: bool
    ) -> None:
        self._arguments, self._trace, self._names, self._grad = arguments, trace, names, grad
        steps, self._result = trace.forward.steps, trace.forward.outputs[0]
        closed_over = outer_variables(f) if inspect.isfunction(f) else {}
        wanted = wanted_names(trace.forward, [self._result.value], closed_over)
        self._printer, self._spare = Printer(names, wanted), spare_names(names)
        keys, paths = Labels(), parameter_paths(steps)
        self._keys = {x: repr(keys.fresh(paths.get(x) or wanted.get(x, "w"))) for x in trace.parameters}
        self._named = arguments.tensors | {x: f"parameters[{key}]" for x, key in self._keys.items()}
        self._named |= {step.output.value: names.fresh(wanted[step.output.value]) for step in steps}
        self._variables = {step.output: self._named[step.output.value] for step in steps}
        self._codes = {x: Code(self._named[x.value]) for x in (*trace.forward.inputs, *self._variables)}
        self._gradients: dict[Value, str] = {}
        self._headings: dict[Value, str] = {}

    def text(self) -> str:
        sections = [self._arguments.lines, list(self._forward())]
        sections += [list(self._backward()) if self._grad else [], [self._return()]]
        body = "\n\n".join("\n".join(lines) for lines in sections if lines)
        name = "value_and_grad" if self._grad else "forward"
        main = f"def {name}({', '.join(self._arguments.signature)}):\n{textwrap.indent(body, '    ')}"
        definitions = self._printer.definitions
        data = "\n".join([*definitions.constants, *self._parameters()])
        parts = ["\n".join(definitions.imports), main, *definitions.functions, data]
        return "\n\n\n".join(filter(None, parts)) + "\n"

    def _forward(self) -> Iterator[str]:
        yield "# Forward"
        program = self._trace.forward._replace(outputs=[])
        varying = set(program.inputs)  # what can differ from one call to the next
        for x in program.inputs:
            yield from self._guard(x)
        for name, code, step in self._printer.write(program, self._codes, self._variables, self._spare)[0]:
            self._headings[step.output.value] = f"{name} = {code}"
            yield f"{name} = {code}  # {step.output.shape}"
            if not varying.isdisjoint(step.inputs):
                varying.add(step.output)
                yield from self._guard(step.output)

    def _guard(self, x: Tensor) -> Iterator[str]:
        """The trace holds only while Python would read the same from x, as in an `if`."""
        if x in self._trace.escapes:
            name, seen = self._codes[x], self._printer.constant(Tensor.of(Value(x.value._array, name="seen")))
            same = (
                "np.allclose({}, {}, 1e-4, 1e-12, True)" if x.dtype.kind == "f" else "np.array_equal({}, {})"
            )
            place = Source.at(self._trace.escapes[x])
            message = f"{place} read {name} into Python, and this code was written for what it held then"
            yield f"assert {same.format(name, seen)}, {message!r}"

    def _backward(self) -> Iterator[str]:
        yield "# Backward"
        yield self._add(self._result.value, Code(f"np.ones_like({self._code(self._result)})"))
        for use, rule in self._trace.backward:
            if heading := self._headings.pop(use.node, None):
                yield f"# {comment(heading)}"
            known = ChainMap({rule.inputs[0]: Code(self._gradients[use.node])}, self._codes)
            lines, (contribution,) = self._printer.write(rule, known, {}, self._spare)
            yield from (f"{name} = {code}  # {step.output.shape}" for name, code, step in lines)
            yield self._add(use.input, contribution)

    def _add(self, value: Value, contribution: Code) -> str:
        """`dx = dx + contribution`, never `+=`: two gradients may be one array."""
        if value in self._gradients:
            contribution = infix("add", Code(self._gradients[value]), contribution)
        elif value in self._keys:
            self._gradients[value] = f"grads[{self._keys[value]}]"
        else:
            name = self._named.get(value, "constant")
            self._gradients[value] = self._names.fresh(f"d_{name}" if "_" in name else f"d{name}")
        return f"{self._gradients[value]} = {contribution}  # {value.shape}"

    def _return(self) -> str:
        if not self._grad:
            return f"return {literal(tree_map(lambda x: x and self._code(x), self._trace.returned))}"
        gradients = self._arguments.gradients(
            lambda x: self._gradients.get(x) or f"np.zeros_like({self._named[x]})"
        )
        return f"return {self._code(self._result)}, {gradients}"

    def _code(self, x: Tensor) -> Code:
        return self._codes.get(x) or self._printer.constant(x)

    def _parameters(self) -> Iterator[str]:
        if self._keys and self._grad:
            yield "grads = {}  # value_and_grad leaves the gradient of each parameter here"
        if self._keys:
            yield "parameters = {}"
        for value, key in self._keys.items():
            yield f"parameters[{key}] = {self._printer.numbers(value._array)}"

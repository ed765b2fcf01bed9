"""Writing a program as NumPy. `jit`, `to_source` and `steps` each adapt `Writer` a little."""

import itertools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import ops
from ..ops.tuples import PACKING
from ..support.dtypes import float_dtype
from .program import Program, Step, Tensor
from .python_text import Code, Names, Precedence, invoke, literal, subscript


class Line(NamedTuple):
    """`name = code`, which does `step`."""

    name: str
    code: Code
    step: Step


class Writer(ABC):
    longest = 64  # characters in an expression that is nested inside another

    def write(
        self,
        program: Program,
        known: Mapping[Tensor, Code],
        variables: Mapping[Tensor, str],
        spare: Iterator[str],
    ) -> tuple[list[Line], list[Code]]:
        """The lines to run, and then an expression for each output. The `known` tensors exist already.

        A result in `variables` gets a line of that name. Any other is nested in the expression that reads it,
        unless it is long or is read twice: then it takes a `spare` name.
        """
        uses = Counter(x for step in program.steps for x in step.inputs)
        codes = {x: known[x] for x in (*uses, *program.outputs) if x in known}
        lines = []
        for step in program.steps:
            code = self.expression(step, [codes.get(x) or self.constant(x, step) for x in step.inputs])
            # An op that is written as just its input, such as `identity`, needs no name of its own.
            is_simple = code.text.isidentifier() or any(
                code == codes.get(x) and uses[x] > 1 for x in step.inputs
            )
            is_awkward = uses[step.output] > 1 or len(code.text) > self.longest
            if step.output in variables or (
                is_awkward and not is_simple and step.output not in program.outputs
            ):
                lines.append(Line(variables.get(step.output) or next(spare), code, step))
                code = Code(lines[-1].name)
            codes[step.output] = code
        return lines, [codes.get(x) or self.constant(x) for x in program.outputs]

    @abstractmethod
    def constant(self, tensor: Tensor, reader: Step | None = None) -> Code:
        """A tensor that is neither known nor computed."""

    @abstractmethod
    def expression(self, step: Step, operands: list[Code]) -> Code:
        """One step. `as_operator` and `as_numpy_call` write those that NumPy has."""


def spare_names(names: Names) -> Iterator[str]:
    return (names.fresh(f"u{n}") for n in itertools.count(1))


def options_given(step: Step) -> dict[str, Any]:
    """The options that differ from the op's defaults, with `axis=(0,)` as `axis=0`."""
    defaults = step.op.signature.option_defaults
    return {
        name: option[0] if name == "axis" and step.op.built_in and np.shape(option) == (1,) else option
        for name, option in step.options.items()
        if name != PACKING and (name not in defaults or repr(option) != repr(defaults[name]))
    }


def call(function: str, step: Step, operands: Sequence[Code]) -> Code:
    return invoke(function, operands, {name: literal(option) for name, option in options_given(step).items()})


def promoted(step: Step, operands: Sequence[Code]) -> list[Code]:
    """The operands with the casts that the engine makes before an op, and that NumPy would not."""
    promotes = step.op.broadcasts or step.kind in ("concatenate", "stack", "einsum")
    dtype = float_dtype(step.inputs) if promotes else None
    return [
        code if dtype is None or x.dtype in (dtype, bool) else code.then(f".astype({literal(dtype)})")
        for code, x in zip(operands, step.inputs)
    ]


_INFIX = {
    "add": ("+", Precedence.SUM), "subtract": ("-", Precedence.SUM),
    "multiply": ("*", Precedence.PRODUCT), "matmul": ("@", Precedence.PRODUCT),
    "divide": ("/", Precedence.PRODUCT), "floor_divide": ("//", Precedence.PRODUCT),
    "remainder": ("%", Precedence.PRODUCT),
    "logical_and": ("&", Precedence.AND), "logical_or": ("|", Precedence.OR),
    "equal": ("==", Precedence.COMPARISON), "not_equal": ("!=", Precedence.COMPARISON),
    "less": ("<", Precedence.COMPARISON), "less_equal": ("<=", Precedence.COMPARISON),
    "greater": (">", Precedence.COMPARISON), "greater_equal": (">=", Precedence.COMPARISON),
}  # fmt: skip

# These are written alike in NumPy and on a `Value`.
_OPERATORS: dict[str, Callable[..., Code]] = {
    "identity": lambda x: x,
    "negative": lambda x: Code(f"-{x.at(Precedence.POWER)}", Precedence.UNARY),
    "logical_not": lambda x: Code(f"~{x.at(Precedence.POWER)}", Precedence.UNARY),
    "power": lambda a, b: Code(f"{a.at(Precedence.ATOM)}**{b.at(Precedence.UNARY)}", Precedence.POWER),
    "astype": lambda x, dtype: x.then(f".astype({literal(np.dtype(dtype))})"),
    "reshape": lambda x, shape: x.then(f".reshape({_sizes(shape)})"),
    "transpose": lambda x, axes: x.then(".T" if axes is None else f".transpose({_sizes(axes)})"),
    "swapaxes": lambda x, axis1, axis2: x.then(f".swapaxes({axis1:d}, {axis2:d})"),
    "getitem": lambda x, *arrays, key: x.then(subscript(key, arrays)),
}

# A function of `tn` that has the name and the options of one of NumPy's needs no row.
_FUNCTIONS: dict[str, Callable[..., str]] = {
    "relu": lambda x: f"np.maximum({x}, 0)",
    "broadcast_to": lambda x, shape: f"np.broadcast_to({x}, {literal(shape)})",
    "gather": lambda x, index, axis: f"np.take({x}, {index}, axis={axis:d})",
    "take_along_axis": lambda x, indices, axis: f"np.take_along_axis({x}, {indices}, axis={axis:d})",
    "concatenate": lambda *parts, axis: f"np.concatenate([{', '.join(map(str, parts))}], axis={axis:d})",
    "stack": lambda *parts, axis: f"np.stack([{', '.join(map(str, parts))}], axis={axis:d})",
    "pad": lambda x, widths, fill: f"np.pad({x}, {literal(widths or 0)}, constant_values={literal(fill)})",
    "argsort": lambda x, axis: f'np.argsort({x}, axis={axis:d}, kind="stable")',
    "einsum": lambda *terms, subscripts: f"np.einsum({subscripts!r}, {', '.join(map(str, terms))})",
}


def _sizes(sizes: Any) -> str:
    return ", ".join(f"{size:d}" for size in np.ravel(sizes)) or "()"


def infix(name: str, a: Code, b: Code) -> Code:
    """`a + b` or the like, with the brackets that keep the order of evaluation."""
    symbol, precedence = _INFIX[name]
    left = a.at(precedence + (precedence == Precedence.COMPARISON))  # comparisons would chain
    return Code(f"{left} {symbol} {b.at(precedence + 1)}", precedence)


def as_operator(step: Step, operands: Sequence[Code]) -> Code | None:
    """The step as an operator, method or subscript, or `None` if its op is not written that way."""
    if step.kind in _INFIX:
        return infix(step.kind, *operands)
    if step.kind == "swapaxes" and set(step.options.values()) == {-1, -2}:
        return operands[0].then(".T" if step.output.ndim == 2 else ".mT")
    return _OPERATORS[step.kind](*operands, **step.options) if step.kind in _OPERATORS else None


def as_numpy_call(step: Step, operands: Sequence[Code]) -> Code | None:
    """`None` for softmax, a user's op or another that NumPy lacks. The op's checks are not repeated."""
    if step.kind in ("detach", "to_device"):
        return operands[0]
    if step.kind in _FUNCTIONS:
        return Code(_FUNCTIONS[step.kind](*operands, **step.options))
    if step.kind in vars(np.linalg) and step.kind not in vars(np):
        return call("np.linalg." + step.op.name.replace("norm", "vector_norm"), step, operands)
    function = vars(np).get(step.kind or "")
    is_numpys = isinstance(function, np.ufunc) or (function and step.kind in ops.__all__)
    return call(f"np.{step.kind}", step, operands) if is_numpys else None

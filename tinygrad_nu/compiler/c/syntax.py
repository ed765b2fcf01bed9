"""How dtypes, numbers, functions and addresses are written in C. Nothing else ever becomes code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..loops.expressions import BOOL, Number, number
from ..loops.views import Buffer, DType, View

_OPERATORS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "logical_and": "&", "logical_or": "|",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
}  # fmt: skip
_LIBRARY = {"power": "pow", "abs": "fabs"}
_OURS = ("exp", "log", "log1p", "tanh")  # prelude.h has them for float, in a form that vectorises


def c_type(dtype: DType) -> str:
    """A mask is 0 or 1 in an int32_t."""
    if dtype.kind == "f":
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "int32_t" if dtype == BOOL else f"{dtype.name}_t"


def literal(constant: Number) -> str:
    text, dtype = constant
    if dtype.kind != "f":
        value = {"True": 1, "False": 0}.get(text) if dtype == BOOL else int(text)
        return str(value) if 0 <= (value or 0) < 2**31 else f"({c_type(dtype)}){(value or 0) % 2**64}u"
    if not math.isfinite(float(text)):
        text = {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[text]
    elif dtype.itemsize == 4:
        text = f"{np.float32(text)!s}f"
    return f"({text})" if text.startswith("-") else text


def identity(combine: str, dtype: DType) -> str:
    """What a reduction starts from."""
    if combine in ("add", "multiply"):
        return literal(number(combine == "multiply", dtype))
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return literal(Number(str(low if combine == "maximum" else high), dtype))
    ends = (False, True) if dtype == BOOL else (-np.inf, np.inf)
    return literal(number(ends[combine == "minimum"], dtype))


def apply(function: str, operands: Sequence[str], dtype: DType) -> str:
    """An expression, to be assigned to a variable of `dtype`. The operands are names or numbers."""
    a, b, *_ = *operands, ""
    kind = c_type(dtype)
    if function in ("cast", "add") and dtype == BOOL:
        return f"{' + '.join(operands)} != 0"
    if function in _OPERATORS:
        return f"{a} {_OPERATORS[function]} {b}"
    if function in ("maximum", "minimum"):  # a NaN on either side wins
        first = f"{a} {'>' if function == 'maximum' else '<'} {b}"
        return apply("where", [f"({first}) | ({a} != {a})" if dtype.kind == "f" else first, a, b], dtype)
    if function == "where":
        return f"choose_{kind}({', '.join(operands)})" if dtype.kind == "f" else f"{a} ? {b} : {operands[2]}"
    if function == "sign":
        whole = f"({a} > 0) - ({a} < 0)"
        return apply("where", [f"{a} != {a}", a, whole], dtype) if dtype.kind == "f" else whole
    simple = {
        "cast": f"({kind}){a}",
        "negative": f"-{a}",
        "logical_not": f"{a} ^ 1",
        "uniform": f"uniform({a}, {b})",
    }
    if dtype.kind != "f":
        simple |= {"abs": f"{a} < 0 ? -{a} : {a}", "floor": a}
    if function in simple:
        return simple[function]
    if kind == "float" and function in _OURS:
        return f"{function}_float({a})"
    return f"{_LIBRARY.get(function, function)}{'f' * (kind == 'float')}({', '.join(operands)})"


class Axis(NamedTuple):
    """One `for` of a kernel. It may stand for several axes of the loop, and has the strides of the last."""

    counter: str
    size: int
    source: int

    def header(self) -> str:
        return f"for (long {self.counter} = 0; {self.counter} < {self.size}; {self.counter}++)"


def position(view: View, axes: Sequence[Axis], offset: int = 0) -> str:
    """`64 * i + j + 3`"""
    strides = [(view.strides[axis.source], axis.counter) for axis in axes]
    terms = [counter if stride == 1 else f"{stride} * {counter}" for stride, counter in strides if stride]
    return " + ".join(terms + [str(offset)] * bool(offset)) or "0"


class Pointers:
    """A kernel's arguments. Each points at the first entry used, so that all lanes can share one kernel."""

    def __init__(self) -> None:
        self.starts: dict[Buffer, int] = {}

    def at(self, view: View, axes: Sequence[Axis]) -> tuple[str, str]:
        """The pointer's name, and the position from there."""
        start = self.starts.setdefault(view.buffer.home, view.offset)
        return f"p{list(self.starts).index(view.buffer.home)}", position(view, axes, view.offset - start)

    def declarations(self) -> list[str]:
        kinds = ["uint8_t" if buffer.dtype == BOOL else c_type(buffer.dtype) for buffer in self.starts]
        return [f"{kind} *restrict p{n} = p[{n}];" for n, kind in enumerate(kinds)]


def block(header: str, body: list[str]) -> list[str]:
    return [f"{header} {{", *(f"  {line}" for line in body), "}"]


def nested(axes: Sequence[Axis], body: list[str]) -> list[str]:
    for axis in reversed(axes):
        body = block(axis.header(), body)
    return body

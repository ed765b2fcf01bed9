"""How dtypes, numbers, addresses and blocks are written in C. No user's text ever becomes code."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ..loops import expressions
from ..loops.expressions import Number
from ..loops.views import BOOL, Axis, Buffer, DType, View

_UNUSUAL = re.compile(r"[^][A-Za-z0-9 _.,:'()<>-]")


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
    return literal(expressions.identity(combine, dtype))


def for_header(axis: Axis) -> str:
    return f"for (long {axis.counter} = 0; {axis.counter} < {axis.size}; {axis.counter}++)"


def position(view: View, axes: Sequence[Axis], offset: int = 0) -> str:
    """`64 * i + j + 3`"""
    strides = [(view.strides[axis.source], axis.counter) for axis in axes]
    terms = [counter if stride == 1 else f"{stride} * {counter}" for stride, counter in strides if stride]
    return " + ".join(terms + [str(offset)] * bool(offset)) or "0"


class Pointers:
    """A kernel's arguments. Each points at the first entry used, so that all chunks can use one kernel."""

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
        body = block(for_header(axis), body)
    return body


def comment(text: str) -> str:
    """Only plain characters stay: a backslash, for one, would join the next line to the comment."""
    return "".join(f"// {_UNUSUAL.sub('_', line)}\n" for line in text.split("\n"))

"""Ops and numbers as people read them: as a user of the library would type them, and never run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..ir.numpy_writer import Writer, as_operator, options_given
from ..ir.program import Step, Tensor
from ..ir.python_text import Code, comment, invoke, number, subscript
from ..support.devices import to_host
from ..support.dtypes import Array
from ..value import Value
from .summaries import trouble

SHOWN = 8  # a tensor with more entries prints as its range


class Notation(Writer):
    def constant(self, tensor: Tensor, reader: Step | None = None) -> Code:
        return _nameless(tensor.value)

    def expression(self, step: Step, operands: list[Code]) -> Code:
        if step.kind in ("add_at", "set_at"):
            index = subscript(step.options["key"], operands[2:])
            return operands[0].then(f".at{index}.{step.op.name.removesuffix('_at')}({operands[1]})")
        if step.kind == "broadcast_to":
            shape = step.output.shape
            return Code(
                f"zeros({shape})" if operands[0].text == "0" else f"broadcast_to({operands[0]}, {shape})"
            )
        options = {name: _option(option) for name, option in options_given(step).items()}
        return as_operator(step, operands) or invoke(comment(step.op.name), operands, options)


def formula(node: Value, names: Mapping[Value, Code]) -> Code:
    """How a node was computed from its inputs, such as `tanh(h)`."""
    return Notation().expression(Step.of(node), [names.get(x) or _nameless(x) for x in node.inputs])


def _option(option: Any) -> str:
    return comment(getattr(option, "__name__", None) or repr(option))


def _nameless(value: Value) -> Code:
    """A number in a formula, or a tensor that a rule brought in from outside the graph."""
    if value.name is not None:
        return Code(comment(value.name))
    if value.ndim == 0:
        x = value._array.item()
        return number(np.asarray(float(f"{x:.6g}") if isinstance(x, float) else x))
    return Code(entries(value._array) if value.size <= SHOWN else f"constant{value.shape}")


def gradient_of(name: str) -> str:
    return f"d{name}" if name.isidentifier() else f"d({name})"


def tangent_of(name: str) -> str:
    return f"{name}_dot" if name.isidentifier() else f"({name})_dot"


def entries(array: Array) -> str:
    """The numbers of a small tensor, and the range of a large one."""
    array = to_host(array)
    if array.size > SHOWN:
        finite = array[np.isfinite(array)].astype(np.float64)
        spread = f" from {finite.min():.3g} to {finite.max():.3g}" if finite.size else ""
        return f"<{', '.join(filter(None, [f'{array.shape}{spread}', trouble(array)]))}>"
    whole = array.dtype.kind != "f" or bool(np.all((array == np.round(array)) & (np.abs(array) < 1e6)))
    return _listed(array.tolist(), whole)


def _listed(x: Any, whole: bool) -> str:
    if isinstance(x, list):
        return f"[{', '.join(_listed(entry, whole) for entry in x)}]"
    if not isinstance(x, float):
        return str(x)
    if whole or x == 0:
        return str(int(x))
    return f"{x:.4f}" if 1e-3 <= abs(x) < 1e6 else f"{x:.2e}"

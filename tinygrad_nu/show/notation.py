"""Ops and numbers as people read them: in the library's own spelling, and never run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..ir import numpy_writer
from ..ir.numpy_writer import Code
from ..support.devices import to_host
from ..support.dtypes import Array
from ..value import Value
from .summaries import trouble
from .tape import Call

SHOWN = 8  # a tensor with more entries prints as its range


def spell(call: Call, codes: Mapping[Value, Code]) -> Code:
    """The call as a user would type it, given how its inputs are written."""
    operands = [codes.get(value) or nameless(value) for value in call.inputs]
    name = call.op.name if call.op.built_in else None
    if name in ("add_at", "set_at"):
        place = numpy_writer.subscript(call.options["key"], operands[2:])
        return operands[0].then(f".at{place}.{call.op.name.removesuffix('_at')}({operands[1]})")
    if name == "broadcast_to":
        shape = call.out.shape
        return Code(f"zeros({shape})" if operands[0].text == "0" else f"broadcast_to({operands[0]}, {shape})")
    options = {key: _option(option) for key, option in numpy_writer.chosen(call.op, call.options).items()}
    operator = numpy_writer.as_operator(call.op, operands, call.inputs, call.options)
    return operator or numpy_writer.invoke(numpy_writer.comment(call.op.name), operands, options)


def _option(option: Any) -> str:
    return numpy_writer.comment(getattr(option, "__name__", None) or repr(option))


def nameless(value: Value) -> Code:
    """A number in a formula, or a tensor that a rule brought in from outside the graph."""
    if value.name is not None:
        return Code(numpy_writer.comment(value.name))
    if value.ndim == 0:
        x = value._array.item()
        return numpy_writer.number(np.asarray(float(f"{x:.6g}") if isinstance(x, float) else x))
    return Code(entries(value._array) if value.size <= SHOWN else f"constant{value.shape}")


def gradient_of(name: str) -> str:
    return f"d{name}" if name.isidentifier() else f"d({name})"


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

"""The table of ops: the ONNX nodes for each. A row is `rule(graph, step, *operands, **options)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir.program import Step
from ..ops.axes import Axes, axes_of
from ..support.dtypes import float_dtype
from . import onnx_indexing as indexing
from .onnx_graph import Graph

Rule = Callable[..., str]


def _operator(name: str, **attributes: Any) -> Rule:
    return lambda g, step, *operands: g.node(name, *operands, **attributes)


def _rounding(name: str) -> Rule:
    return lambda g, step, x: g.node(name, x) if g.dtypes[x].kind == "f" else x


def _truncated_remainder(g: Graph, a: str, b: str) -> tuple[str, str]:
    """For floats, Mod takes the sign of a, and NumPy that of b. This is Mod, and where the two differ."""
    rest = g.node("Mod", a, b, fmod=1)
    return rest, g.node("Less", g.node("Mul", rest, g.node("Sign", b)), 0)


def _remainder(g: Graph, step: Step, a: str, b: str) -> str:
    if g.dtypes[a].kind != "f":
        return g.node("Mod", a, b)
    rest, differs = _truncated_remainder(g, a, b)
    return g.node("Where", differs, g.node("Add", rest, b), rest)


def _floor_divide(g: Graph, step: Step, a: str, b: str) -> str:
    if g.dtypes[a].kind != "f":
        return g.node("Div", g.node("Sub", a, g.node("Mod", a, b)), b)
    rest, differs = _truncated_remainder(g, a, b)
    truncated = g.node("Round", g.node("Div", g.node("Sub", a, rest), b))
    floored = g.node("Sub", truncated, g.cast(differs, g.dtypes[a]))
    return g.node("Where", g.node("Equal", b, 0), g.node("Div", a, b), floored)


def _reduction(name: str) -> Rule:
    def rule(g: Graph, step: Step, x: str, *, axis: Axes, keepdims: bool) -> str:
        axes = axes_of(axis, step.inputs[0].ndim)
        return g.node(name, x, axes, keepdims=int(keepdims)) if axes else x

    return rule


def _lines(g: Graph, step: Step, x: str, axis: int | None) -> tuple[str, int]:
    """Without an axis, an op works on the flattened tensor."""
    return (g.reshape(x, [-1]), 0) if axis is None or not step.inputs[0].ndim else (x, int(axis))


def _search(name: str) -> Rule:
    def rule(g: Graph, step: Step, x: str, *, axis: int | None, keepdims: bool) -> str:
        lines, along = _lines(g, step, x, axis)
        found = g.node(name, lines, axis=along, keepdims=int(keepdims))
        return found if lines is x else g.reshape(found, step.output.shape)

    return rule


def _cumsum(g: Graph, step: Step, x: str, *, axis: int | None) -> str:
    x, axis = _lines(g, step, x, axis)
    return g.node("CumSum", x, g.constant(axis, np.int64))


def _top(g: Graph, step: Step, x: str, *, axis: int | None, k: int | None = None) -> str:
    """The k largest, or all from the smallest up. Of equal entries, the first comes first."""
    x, axis = _lines(g, step, x, axis)
    inputs = [x, g.constant([step.output.shape[axis]], np.int64)]
    return g.several("TopK", inputs, [g.dtypes[x], np.int64], axis=axis, largest=int(k is not None))[1]


def _softmax(name: str, fill: float) -> Rule:
    def rule(g: Graph, step: Step, x: str, *, axis: int) -> str:
        result = g.node(name, x, axis=axis)
        if g.nodes[-2:-1] and g.nodes[-2].op_type == "Gemm" and g.nodes[-2].output[0] == x:
            return result
        # A row that a mask has filled with -inf would be NaN. The logits of a linear layer have no such row.
        return g.node("Where", g.node("Equal", g.node("ReduceMax", x, [axis]), -np.inf), fill, result)

    return rule


def _layernorm(g: Graph, step: Step, x: str, weight: str, bias: str, *, eps: float) -> str:
    row = step.output.shape[-1:]
    scale, shift = (
        y if p.shape == row else g.node("Expand", y, row) for p, y in zip(step.inputs[1:], (weight, bias))
    )
    return g.node("LayerNormalization", x, scale, shift, epsilon=float(eps))


def _reshape(g: Graph, step: Step, x: str, **options: Any) -> str:
    return g.reshape(x, step.output.shape)


def _transpose(g: Graph, step: Step, x: str, *, axes: Any) -> str:
    ndim = step.output.ndim
    order = range(ndim)[::-1] if axes is None else [int(axis) % ndim for axis in np.ravel(axes)]
    return g.node("Transpose", x, perm=list(order)) if ndim > 1 else x


def _swapaxes(g: Graph, step: Step, x: str, *, axis1: int, axis2: int) -> str:
    order = list(range(step.output.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return g.node("Transpose", x, perm=order)


def _flip(g: Graph, step: Step, x: str, *, axis: Axes) -> str:
    axes = axes_of(axis, step.output.ndim)
    key = tuple(slice(None, None, -1 if a in axes else None) for a in range(step.output.ndim))
    return indexing.getitem(g, step, x, key=key)


def _pad(g: Graph, step: Step, x: str, *, widths: Any, fill: float) -> str:
    return g.node("Pad", x, [pair[side] for side in (0, 1) for pair in widths], fill) if widths else x


# These compute in the dtype of their result.
ARITHMETIC: dict[str, Rule] = {
    **{name.lower(): _operator(name) for name in ["Abs", "Sign", "Sqrt", "Exp", "Log", "Erf", "Det"]},
    **{name.lower(): _operator(name) for name in ["Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh"]},
    **{f"arc{name}": _operator(f"A{name}") for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "add": _operator("Add"),
    "subtract": _operator("Sub"),
    "multiply": _operator("Mul"),
    "divide": _operator("Div"),
    "power": _operator("Pow"),
    "negative": _operator("Neg"),
    "maximum": _operator("Max"),
    "minimum": _operator("Min"),
    "matmul": _operator("MatMul"),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "floor": _rounding("Floor"),
    "ceil": _rounding("Ceil"),
    "rint": _rounding("Round"),
    "where": _operator("Where"),
    "sum": _reduction("ReduceSum"),
    "prod": _reduction("ReduceProd"),
    "max": _reduction("ReduceMax"),
    "min": _reduction("ReduceMin"),
    "cumsum": _cumsum,
    "pad": _pad,
    "mean": _reduction("ReduceMean"),
    "relu": _operator("Relu"),
    "sigmoid": _operator("Sigmoid"),
    "softplus": _operator("Softplus"),
    "leaky_relu": lambda g, step, x, negative_slope: g.node("LeakyRelu", x, alpha=float(negative_slope)),
    "gelu": lambda g, step, x, approximate: g.node("Gelu", x, approximate=approximate),
    "softmax": _softmax("Softmax", 0),
    "log_softmax": _softmax("LogSoftmax", -np.inf),
    "layernorm": _layernorm,
}

# These compute in the common dtype of their operands.
COMPARISONS: dict[str, Rule] = {
    "equal": _operator("Equal"),
    "not_equal": lambda g, step, a, b: g.node("Not", g.node("Equal", a, b)),
    "less": _operator("Less"),
    "less_equal": _operator("LessOrEqual"),
    "greater": _operator("Greater"),
    "greater_equal": _operator("GreaterOrEqual"),
    "argmax": _search("ArgMax"),
    "argmin": _search("ArgMin"),
    "argsort": _top,
    "argtopk": _top,
}

# These take their operands as they are.
MOVES: dict[str, Rule] = {
    **dict.fromkeys(["identity", "detach", "to_device", "astype"], lambda g, step, x, **options: x),
    **dict.fromkeys(["reshape", "squeeze", "expand_dims"], _reshape),
    "logical_and": _operator("And"),
    "logical_or": _operator("Or"),
    "logical_not": _operator("Not"),
    "broadcast_to": lambda g, step, x, shape: g.node("Expand", x, step.output.shape),
    "transpose": _transpose,
    "swapaxes": _swapaxes,
    "flip": _flip,
    "concatenate": lambda g, step, *parts, axis: g.node(
        "Concat", *(_lines(g, step, g.cast(x, step.output.dtype), axis)[0] for x in parts), axis=axis or 0
    ),
    "stack": lambda g, step, *parts, axis: g.node(
        "Concat", *(g.node("Unsqueeze", g.cast(x, step.output.dtype), [axis]) for x in parts), axis=axis
    ),
    "check_ids": indexing.check_ids,
    "gather": indexing.gather,
    "scatter_add": indexing.scatter_add,
    "take_along_axis": indexing.take_along_axis,
    "add_along_axis": indexing.add_along_axis,
    "getitem": indexing.getitem,
    "add_at": indexing.add_at,
    "set_at": indexing.set_at,
    "im2col": indexing.im2col,
    "col2im": indexing.col2im,
}

RULES = ARITHMETIC | COMPARISONS | MOVES
_NEED_THE_SIGN = {
    *COMPARISONS,
    "max",
    "min",
    "maximum",
    "minimum",
    "floor_divide",
    "remainder",
    "abs",
    "sign",
}

# ONNX Runtime has no float64 kernel for these, or takes their settings as float32.
_ONLY_FLOAT32 = {
    "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "erf", "det",
    "softplus", "leaky_relu", "gelu", "layernorm",
}  # fmt: skip


def has_rule(step: Step) -> bool:
    """A composite that has none for these operands is expanded, and a primitive is refused."""
    x, out = step.inputs[0], step.output
    if step.kind not in RULES or (step.kind in _ONLY_FLOAT32 and out.dtype == np.float64):
        return False
    if step.kind in ("softmax", "log_softmax") and not (type(step.options["axis"]) is int and x.ndim):
        return False
    if step.kind == "layernorm" and any(p.ndim > 1 for p in step.inputs[1:]):
        return False
    return not step.op.composition or (out.dtype.kind == "f" and 0 not in x.shape)


def _working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Runtimes have few kernels for booleans, narrow integers and float16."""
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return np.dtype(np.int32 if dtype.kind == "b" or dtype == np.int32 else np.int64)


def _unsigned(g: Graph, step: Step) -> str:
    """Runtimes have few kernels for uint64. With its top bit flipped, it has the same order as int64."""

    def flipped(x: str) -> str:
        return g.node("BitwiseXor", g.cast(x, np.int64), np.iinfo(np.int64).min)

    operands = [g.read(x, np.uint64) for x in step.inputs]
    if step.kind == "floor_divide":
        return g.node("Div", *operands)
    if step.kind in ("remainder", "abs", "sign"):
        return RULES[step.op.name](g, step, *operands)
    result = RULES[step.op.name](g, step, *map(flipped, operands), **step.options)
    return result if step.kind in COMPARISONS else flipped(result)


def apply_rule(g: Graph, step: Step) -> str:
    if step.kind in _NEED_THE_SIGN and np.result_type(*(x.dtype for x in step.inputs)) == np.uint64:
        return _unsigned(g, step)
    dtypes: list[np.dtype[Any] | None] = [None] * len(step.inputs)
    if step.kind in ARITHMETIC:
        dtypes = [_working(step.output.dtype)] * len(step.inputs)
    elif step.kind in COMPARISONS:
        common = float_dtype(step.inputs) or np.result_type(*(x.dtype for x in step.inputs))
        dtypes = [_working(common)] * len(step.inputs)
    if step.kind == "where":
        dtypes[0] = None
    return RULES[step.op.name](g, step, *map(g.read, step.inputs, dtypes), **step.options)

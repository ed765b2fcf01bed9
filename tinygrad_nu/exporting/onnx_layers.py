"""Layers are made of several ops. Where ONNX has one operator for such a group, it is recognised here.

Each function looks back from the group's last step, and returns `None` if it finds something else. The nodes
that were written for the earlier steps are dropped later, unless something else reads them.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..ir.program import Step, Tensor
from ..ops.sliding import Windows, windows
from ..support.dtypes import Shape
from .onnx_graph import Graph

_WINDOW = ("kernel", "stride", "padding", "dilation")


def _unshaped(g: Graph, x: Tensor) -> Tensor:
    while step := g.maker(x, "reshape"):
        x = step.inputs[0]
    return x


def _shaped(g: Graph, x: Tensor, shape: Shape) -> str:
    return g.reshape(g.read(x), shape)


def _windows_of(g: Graph, columns: Tensor) -> tuple[Tensor, Windows] | None:
    if step := g.maker(_unshaped(g, columns), "im2col"):
        return step.inputs[0], windows(step.inputs[0].shape, *(step.options[name] for name in _WINDOW))
    return None


def _sliding(g: Graph, operator: str, inputs: list[str], layout: Windows, channels: int, **more: int) -> str:
    pads = [before for before, _ in layout.widths[2:]] * 2
    settings = {"kernel_shape": layout.kernel, "strides": layout.stride, "dilations": layout.dilation}
    result = g.node(operator, *inputs, pads=pads, **settings, **more)
    g.shapes[result] = (layout.padded[0], channels, *layout.positions)
    return result


def _convolution(g: Graph, step: Step, bias: Tensor | None = None) -> str | None:
    """(out, in * K) @ (N, in * K, P), or with groups (G, out / G, in / G * K) @ (N, G, in / G * K, P)."""
    weight, columns = step.inputs
    if not (found := _windows_of(g, columns)) or weight.ndim not in (2, 3):
        return None
    (x, layout), groups, filters = found, math.prod(weight.shape[:-2]), math.prod(weight.shape[:-1])
    expected = (x.shape[0], *weight.shape[:-2], layout.columns[1] // groups, layout.columns[2])
    if columns.shape != expected or x.shape[1] % groups or not x.dtype == weight.dtype == np.float32:
        return None
    inputs = [g.read(x), _shaped(g, weight, (filters, x.shape[1] // groups, *layout.kernel))]
    inputs += [_shaped(g, bias, (filters,))] if bias else []
    return _sliding(g, "Conv", inputs, layout, filters, group=groups)


def _biased_convolution(g: Graph, step: Step) -> str | None:
    y, bias = step.inputs
    if (product := g.maker(_unshaped(g, y), "matmul")) and product.output.ndim > 2:
        samples, *filters, count = product.output.shape
        if y.shape == (samples, math.prod(filters), count) and bias.shape == (y.shape[1], 1):
            return _convolution(g, product, bias)
    return None


def _linear(g: Graph, step: Step) -> str | None:
    """x @ weight.T + bias"""
    y, bias = step.inputs
    if not (product := g.maker(y, "matmul")) or bias.shape != y.shape[-1:]:
        return None
    if any(x.ndim != 2 or x.dtype != y.dtype for x in product.inputs):
        return None
    x, weight = product.inputs
    if (transposed := g.maker(weight, "transpose")) and transposed.options["axes"] in (None, (1, 0)):
        return g.node("Gemm", g.read(x), g.read(transposed.inputs[0]), g.read(bias), transB=1)
    return g.node("Gemm", g.read(x), g.read(weight), g.read(bias))


def _batch_norm(g: Graph, step: Step) -> str | None:
    """(x - mean) * (weight / sqrt(var + eps)) + bias, with one of each for every channel."""
    y, bias = step.inputs
    if not (
        (scaled := g.maker(y, "multiply"))
        and (centred := g.maker(scaled.inputs[0], "subtract"))
        and (scale := g.maker(_unshaped(g, scaled.inputs[1]), "divide"))
        and (root := g.maker(scale.inputs[1], "sqrt"))
        and (shifted := g.maker(root.inputs[0], "add"))
    ):
        return None
    (x, mean), weight, (var, eps), channels = centred.inputs, scale.inputs[0], shifted.inputs, y.shape[1:2]
    if x.ndim < 2 or x.type != step.output.type or eps.ndim or eps.constant is None:
        return None
    if any(p.shape != (*channels, *[1] * (x.ndim - 2)) for p in (mean, scaled.inputs[1], bias)):
        return None
    if any(p.dtype != x.dtype for p in (weight, mean, var)) or not weight.shape == var.shape == channels:
        return None
    parameters = (_shaped(g, p, channels) for p in (weight, bias, mean, var))
    return g.node("BatchNormalization", g.read(x), *parameters, epsilon=float(eps.constant))


def _pool(g: Graph, operator: str, entries: Tensor, axis: object) -> str | None:
    """The windows are (N, C, K, P) from `im2col`, or (N, C, P, K) from a reshape if they lie end to end."""
    if entries.ndim != 4 or not (reshape := g.maker(entries, "reshape")):
        return None
    if axis == 2 and (found := _windows_of(g, entries)):
        x, layout = found
        fits = entries.shape[:3] == (*x.shape[:2], math.prod(layout.kernel)) and layout.padded == x.shape
    elif axis == 3 and (x := reshape.inputs[0]).ndim == 3 and x.shape[:2] == entries.shape[:2]:
        layout, fits = windows(x.shape, entries.shape[3], entries.shape[3], 0, 1), True
    else:
        return None
    return _sliding(g, operator, [g.read(x)], layout, x.shape[1]) if fits and x.ndim <= 5 else None


def _max_pool(g: Graph, step: Step) -> str | None:
    entries, indices = step.inputs
    first = g.maker(indices, "argmax")
    if first and first.inputs[0] is entries and first.options["axis"] == step.options["axis"]:
        return _pool(g, "MaxPool", entries, step.options["axis"])
    return None


_PATTERNS: dict[str | None, list[Callable[[Graph, Step], str | None]]] = {
    "matmul": [_convolution],
    "add": [_biased_convolution, _linear, _batch_norm],
    "take_along_axis": [_max_pool],
    "mean": [lambda g, step: _pool(g, "AveragePool", step.inputs[0], step.options["axis"])],
}


def as_layer(g: Graph, step: Step) -> str | None:
    operands = step.inputs[:1] if step.kind == "take_along_axis" else step.inputs
    if any(x.dtype != np.float32 or 0 in x.shape for x in operands):
        return None
    for pattern in _PATTERNS.get(step.kind, ()):
        if result := pattern(g, step):
            return g.reshape(result, step.output.shape) if result in g.shapes else result
    return None

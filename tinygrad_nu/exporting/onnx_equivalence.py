"""Whether two ONNX graphs compute the same, by their structure alone.

Each tensor's entries, in row-major order, get a number, which is the same where they are made in the same
way. A node that leaves the entries as they are, such as a reshape or a sum over an axis of size 1, passes
its operand's number on.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, helper, numpy_helper, shape_inference

from ..support.dtypes import Array
from .onnx_graph import OPSET, declare

_RESHAPES = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Expand"}
_REDUCTIONS = {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin"}
_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Where"}
_LONGEST = 64  # entries in a constant that may be a shape or a list of axes


class Numbering:
    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}

    def number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def results(
        self, nodes: Sequence[NodeProto], constants: dict[str, Array], inputs: Any, outputs: list[str]
    ) -> list[Hashable]:
        """The number and the shape of each output. `inputs` are declared with fixed shapes."""
        self._constants, self._shapes = constants, _shapes(nodes, constants, inputs)
        self._made = {x.name: self.number(n) for n, x in enumerate(inputs)}
        for name, x in constants.items():
            self._made[name] = self.number((x.dtype.str, hashlib.sha256(x.tobytes()).digest()))
        return self._visit(nodes, outputs, depth=0)

    def _visit(self, nodes: Sequence[NodeProto], outputs: list[str], depth: int) -> list[Hashable]:
        for node in nodes:
            key = self._key(node, depth)
            for n, name in enumerate(node.output):
                self._made[name] = key if isinstance(key, int) else self.number((key, n))
        return [(self._made[name], self._shapes.get(name)) for name in outputs]

    def _key(self, node: NodeProto, depth: int) -> Hashable:
        kind, numbers = node.op_type, [self._made[name] for name in node.input]
        shapes = [self._shapes.get(name) for name in node.input]
        before, after = shapes[0], self._shapes.get(node.output[0])
        if before is not None and after is not None:
            if kind in _RESHAPES | _REDUCTIONS and math.prod(before) == math.prod(after):
                return numbers[0]
            if kind == "Transpose":
                order = [axis for axis in node.attribute[0].ints if before[axis] != 1]
                if order == sorted(order):
                    return numbers[0]
            if kind in _REDUCTIONS:
                axes = self._constants[node.input[1]] % len(before)
                return kind, numbers[0], tuple((n, a in axes) for a, n in enumerate(before) if n != 1)
            if kind in _BROADCASTING and None not in shapes:
                kept = [a for a in range(-len(after), 0) if after[a] != 1]
                sizes = [tuple(((1,) * len(after) + (s or ()))[a] for a in kept) for s in shapes]
                return kind, tuple(zip(numbers, sizes))
        settings = [self._body(a.g, depth + 1) if a.g.node else a.SerializeToString() for a in node.attribute]
        return kind, tuple(zip(numbers, shapes)), tuple(settings)

    def _body(self, body: GraphProto, depth: int) -> Hashable:
        self._made |= {x.name: self.number((depth, n)) for n, x in enumerate(body.input)}
        return tuple(self._visit(body.node, [x.name for x in body.output], depth))


def _shapes(
    nodes: Sequence[NodeProto], constants: dict[str, Array], inputs: Any
) -> dict[str, tuple[int, ...]]:
    """Those that ONNX can infer."""
    large = [declare(name, x.dtype, x.shape) for name, x in constants.items() if x.size > _LONGEST]
    small = [numpy_helper.from_array(x, name) for name, x in constants.items() if x.size <= _LONGEST]
    graph = helper.make_graph(nodes, "graph", [*inputs, *large], [], small)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    inferred = shape_inference.infer_shapes(model, data_prop=True).graph
    return dict(_declared(inferred)) | {name: x.shape for name, x in constants.items()}


def _declared(graph: GraphProto) -> Iterator[tuple[str, tuple[int, ...]]]:
    for x in (*graph.input, *graph.value_info, *graph.output):
        tensor = x.type.tensor_type
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in tensor.shape.dim):
            yield x.name, tuple(axis.dim_value for axis in tensor.shape.dim)
    for node in graph.node:
        for attribute in node.attribute:
            yield from _declared(attribute.g)

"""An ONNX graph in the making. Its tensors go by their names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import NodeProto, ValueInfoProto, helper

from ..ir.program import Step, Tensor
from ..support.dtypes import Array, Shape
from ..support.provenance import Place
from .tracing import Paths

OPSET = 20
FAR = 2**62  # past either end of any axis
_RESULTS = {
    **dict.fromkeys(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsInf"], np.dtype(bool)),
    **dict.fromkeys(["ArgMax", "ArgMin", "NonZero", "Shape"], np.dtype(np.int64)),
}


class Graph:
    def __init__(self, taken: Iterable[str]) -> None:
        self.names = Paths(taken)
        self.nodes: list[NodeProto] = []
        self.constants: dict[str, Array] = {}
        self.dtypes: dict[str, np.dtype[Any]] = {}
        self.shapes: dict[str, Shape] = {}  # where they are known
        self.tensors: dict[Tensor, str] = {}
        self.makers: dict[Tensor, Step] = {}
        self.places: dict[str, Place | None] = {}  # where the user wrote what each name stands for
        self.place: Place | None = None
        self.module = ""  # the path of the one whose nodes are being added
        self._reshaped: dict[str, str] = {}

    def fresh(self, kind: str) -> str:
        name = self.names.fresh(f"{self.module}/{kind}" if self.module else kind)
        self.places[name] = self.place
        return name

    def bind(self, x: Tensor, name: str) -> str:
        self.tensors[x], self.dtypes[name], self.shapes[name] = name, x.dtype, x.shape
        return name

    def read(self, x: Tensor, dtype: DTypeLike | None = None) -> str:
        if x not in self.tensors:
            assert x.constant is not None
            self.bind(x, self.constant(x.constant, name=x.name))
        return self.tensors[x] if dtype is None else self.cast(self.tensors[x], dtype)

    def constant(self, data: Any, dtype: DTypeLike | None = None, name: str | None = None) -> str:
        name = self.names.fresh(name) if name else self.fresh("constant")
        self.constants[name] = array = np.asarray(data, dtype)
        self.dtypes[name] = array.dtype
        return name

    def node(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """An operand is a name, a list of integers, or a number, which takes the dtype of those beside it."""
        beside = operands[1:] if operator == "Where" else operands
        dtype = next(self.dtypes[x] for x in beside if isinstance(x, str))
        inputs = [
            x if isinstance(x, str) else self.constant(x, np.int64 if isinstance(x, Sequence) else dtype)
            for x in operands
        ]
        return self.several(operator, inputs, [_RESULTS.get(operator, dtype)], **attributes)[0]

    def several(
        self, operator: str, inputs: list[str], dtypes: Sequence[DTypeLike], **attributes: Any
    ) -> list[str]:
        """A node with an output of each dtype."""
        outputs = [self.fresh(operator) for _ in dtypes]
        self.nodes.append(helper.make_node(operator, inputs, outputs, outputs[0], **attributes))
        self.dtypes.update((name, np.dtype(dtype)) for name, dtype in zip(outputs, dtypes))
        return outputs

    def cast(self, x: str, dtype: DTypeLike) -> str:
        if self.dtypes[x] == dtype:
            return x
        return self.several("Cast", [x], [dtype], to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))[0]

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        """It skips over the reshape before it, and is left out if it changes nothing."""
        x = self._reshaped.get(x, x)
        if self.shapes.get(x) == tuple(shape):
            return x
        result = self.node("Reshape", x, list(shape), **({"allowzero": 1} if 0 in shape else {}))
        self._reshaped[result], self.shapes[result] = x, tuple(shape)
        return result

    def range(self, start: int, end: int) -> str:
        return self.node("Range", self.constant(start, np.int64), end, 1)

    def drop_unused_constants(self) -> None:
        read = set(names_read(self.nodes))
        self.constants = {name: array for name, array in self.constants.items() if name in read}

    def maker(self, x: Tensor, kind: str) -> Step | None:
        """The step that made x, if it is of this kind."""
        step = self.makers.get(x)
        return step if step and step.kind == kind else None


def declare(name: str, dtype: np.dtype[Any], shape: Sequence[int | str | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def names_read(nodes: Iterable[NodeProto]) -> Iterator[str]:
    """Also those that the body of a loop reads from outside."""
    for node in nodes:
        yield from node.input
        for attribute in node.attribute:
            yield from names_read(attribute.g.node)


def needed_for(outputs: Iterable[str], nodes: Sequence[NodeProto]) -> list[NodeProto]:
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            kept.append(node)
            needed.update(names_read([node]))
    return kept[::-1]

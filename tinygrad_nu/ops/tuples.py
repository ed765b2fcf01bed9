"""Ops with several outputs. A node holds one array, so the outputs lie end to end along its last axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..operation import AnyRule, Forward, Op, Rule
from ..support.devices import device_of
from ..support.dtypes import Array, Shape, isolated
from ..value import Value

PACKING = "_packing"  # the option under which a node keeps each output's shape and dtype
Packing = Sequence[tuple[Shape, str | None]]  # without the batch axes; `None` is the node's own dtype


class TupleOp(Op):
    """A primitive whose forward returns a tuple. So does a call, and rules get `g` and `out` as tuples.

    With `core_ndim`, all but that many axes of the first input are batch axes, which the node keeps.
    """

    def __init__(
        self,
        forward: Forward,
        outputs: int,
        broadcasts: bool = False,
        differentiable: bool = True,
        core_ndim: int | None = None,
    ) -> None:
        super().__init__(forward, broadcasts, differentiable)
        self.outputs, self.core_ndim = outputs, core_ndim
        self.forward = self.plain_forward = self._packed if self.built_in else isolated(self._packed)

    def batch_ndim(self, inputs: Sequence[Any]) -> int:
        return 0 if self.core_ndim is None else int(inputs[0].ndim) - self.core_ndim

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """The outputs. A reader that repeats a node, with that node's options, gets the node."""
        if PACKING in options:
            return self.apply(arguments, options)
        inputs, options = self.signature.bind(arguments, options)
        packing: Packing = []  # only the forward can tell, so its first run fills this in
        parts = _unpack(self.apply(inputs, options | {PACKING: packing}), packing)
        return tuple(x.astype(dtype) if dtype else x for x, (_, dtype) in zip(parts, packing))

    def _packed(self, *arrays: Array, **options: Any) -> Array:
        packing = options.pop(PACKING, [])
        parts = self.definition(*arrays, **options)
        if not isinstance(parts, tuple | list) or len(parts) != self.outputs:
            found = len(parts) if isinstance(parts, tuple | list) else f"one {type(parts).__name__}"
            raise TypeError(f"its forward must return a tuple of {self.outputs} arrays, not {found}")
        parts = [x if device_of(x) == "cuda" else np.asarray(x) for x in parts]
        packed = pack(parts, batch := self.batch_ndim(arrays))
        if packed.dtype.kind == "f" and any(x.dtype.kind in "iu" and (abs(x) > 2**53).any() for x in parts):
            raise ValueError("an integer output beside a float one cannot be larger than 2**53")
        if not packing:
            packing += [(x.shape[batch:], None if x.dtype == packed.dtype else x.dtype.name) for x in parts]
        elif [x.shape[batch:] for x in parts] != [shape for shape, _ in packing]:
            raise ValueError(f"the outputs of {self.name} have other shapes than when it was traced")
        return packed

    def rule(self, name: str) -> Callable[[AnyRule], AnyRule]:
        """As for any op. An output that was not used has zeros in `g`."""
        declare_packed = super().rule(name)

        def declare(rule: AnyRule) -> AnyRule:
            declare_packed(on_parts := functools.partial(_on_parts, rule))
            vars(on_parts)["__code__"] = getattr(rule, "__code__", None)  # where `gradcheck` says that it is
            return rule

        return declare


def pack(parts: Sequence[Array], batch_ndim: int = 0) -> Array:
    """Several outputs in one array: end to end along the last axis, after any batch axes."""
    arrays = [x if hasattr(x, "shape") else np.asarray(x) for x in parts]
    rows = [x.reshape(*x.shape[:batch_ndim], int(np.prod(x.shape[batch_ndim:]))) for x in arrays]
    return np.concatenate(rows, axis=-1)


def _unpack(packed: Value, packing: Packing) -> tuple[Value, ...]:
    parts, start = [], 0
    for shape, _ in packing:
        part = packed[..., start : (start := start + math.prod(shape))]
        parts.append(part if len(shape) == 1 else part.reshape(packed.shape[:-1] + shape))
    return tuple(parts)


def _on_parts(rule: Rule, g: Value, out: Value, /, *inputs: Value, **options: Any) -> Value:
    packing = options.pop(PACKING)
    outs = [
        x.astype(dtype) if dtype and np.dtype(dtype).kind != "f" else x  # floats stay as wide as `g`
        for x, (_, dtype) in zip(_unpack(out, packing), packing)
    ]
    return rule(_unpack(g, packing), tuple(outs), *inputs, **options)


def matrix_op(outputs: int) -> Callable[[Forward], TupleOp]:
    """Declare an op from a batch of matrices to several outputs for each."""
    return functools.partial(TupleOp, outputs=outputs, core_ndim=2)

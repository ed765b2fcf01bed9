"""`argmax` and `argmin` as reductions, which loops have."""

import math
from functools import partial

import numpy as np

from ... import ops
from ...ir.expansion import Definition
from ...ir.program import Step
from ...operation import Op
from ...value import Value


def _search(best: Op, x: Value, axis: int | None, keepdims: bool) -> Value:
    """The position of the first entry that equals its `best`, or of the first NaN."""
    line = x.shape if axis is None or not x.ndim else (x.shape[axis], *[1] * (x.ndim - 1 - axis % x.ndim))
    size = math.prod(line)
    positions = np.arange(size, dtype=np.int32).reshape(line)
    found = ops.where((x == best(x, axis=axis, keepdims=True)) | (x != x), positions, size - 1)
    return ops.min(found, axis=axis, keepdims=keepdims).astype(np.int64)


def definition_for_loops(step: Step) -> Definition | None:
    """What to expand a step into before lowering, if anything."""
    best = {ops.argmax: ops.max, ops.argmin: ops.min}.get(step.op)
    return partial(_search, best) if best else step.op.composition

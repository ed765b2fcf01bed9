"""Finds the indices that cannot be out of range, such as those from `argmax`, and so need no check."""

from ...ir.program import Program, Tensor
from .views import INT64


def known_bounds(program: Program) -> dict[Tensor, int]:
    """For some integer tensors, an n such that every entry lies in [0, n)."""
    below = {
        x: int(x.constant.max()) + 1
        for x in program.tensors()
        if x.constant is not None and x.dtype.kind == "i" and x.constant.size and x.constant.min() >= 0
    }
    for step in program.steps:
        sources = step.inputs[1:] if step.kind == "where" else step.inputs
        widens = step.kind == "astype" and step.output.dtype == INT64
        if (widens or step.kind in ("where", "min", "max")) and all(x in below for x in sources):
            below[step.output] = max(below[x] for x in sources)  # each entry is one of theirs
    return below

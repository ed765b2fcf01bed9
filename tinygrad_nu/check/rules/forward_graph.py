"""A NumPy forward often runs on Values too. Its graph then shows which step a wrong rule has got wrong."""

from collections.abc import Iterator

import numpy as np

from ...support.modes import setting
from ...value import Value
from ..handwritten.compare import Grader
from ..report import Diagnosis
from .rule_check import RuleCheck


def compare_with_forward(check: RuleCheck) -> Iterator[Diagnosis]:
    """Grade the rule's result as a hand-written gradient. Finite differences must agree with the graph."""
    edge, op = check.edge, check.edge.node.op
    if op.built_in or check.error:
        return
    inputs = [
        Value(x, requires_grad=x.dtype.kind == "f", name=op.signature.input_name(at))
        for at, x in enumerate(edge.arrays)
    ]
    try:
        with setting(recording=True):
            out = op.definition(*inputs, **edge.options)
    except Exception:  # it writes into an array, or calls what has no op
        return
    if not (isinstance(out, Value) and out.requires_grad and out.shape == edge.out.shape):
        return
    x = inputs[edge.position]
    grader = Grader(out, {x: check.given}, Value._wrap(check.upstream))
    if x in grader.faults and check.is_right(grader.right[x].exact) and np.allclose(out._array, edge.out):
        found = grader.faults[x][0]
        is_placed = not found.edge or found.cause == "unknown" or str(found.edge) in found.hint
        yield found if is_placed else found._replace(hint=f"through {found.edge}, {found.hint}")

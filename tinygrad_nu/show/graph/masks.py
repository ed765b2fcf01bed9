"""Telling a mask's deliberate -inf from an overflow."""

import numpy as np

from ...support.devices import to_host
from ...value import Value
from .outline import Outline


def masked_nodes(outline: Outline) -> set[Value]:
    """The nodes whose only infinity is a constant's -inf, which later ops such as softmax make finite."""
    not_finite = {node for node, array in outline.arrays.items() if not np.isfinite(array).all()}
    masked: set[Value] = set()
    for node in [node for node in outline.nodes if node in not_finite]:
        array = outline.arrays[node]
        given = [x for x in node.inputs if x in not_finite]
        is_given = masked.issuperset(given) if given else _brings_minus_infinity(node)
        if is_given and np.isneginf(array[~np.isfinite(array)]).all():
            masked.add(node)
    for node in [node for node in reversed(outline.nodes) if node in masked]:
        users = outline.users[node]
        if not users or any(user in not_finite and user not in masked for user in users):
            masked.remove(node)
    return masked


def _brings_minus_infinity(node: Value) -> bool:
    """Is this data, or an op that was given -inf as a bare number or an option?"""
    if node.is_leaf:
        return not node.requires_grad
    numbers = [to_host(x._array).item() for x in node.inputs if x.ndim == 0]
    return any(isinstance(x, float) and x == -np.inf for x in [*numbers, *node.options.values()])

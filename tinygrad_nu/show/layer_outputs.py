"""Which nodes of a graph are the outputs of its layers, and which are attention weights."""

import math
from collections.abc import Sequence

import numpy as np

from ..support.dtypes import Array
from ..support.provenance import Scope
from ..value import Value


def layer_outputs(nodes: Sequence[Value], depth: int | None) -> dict[Value, str]:
    """Each layer's last node and its name, in the order of `nodes`; without modules, the named results."""
    if depth is not None and depth < 0:
        raise ValueError(f"depth counts levels of modules from 0 up, so it cannot be {depth}")
    results = [node for node in nodes if node.inputs and node.size]
    last: dict[Scope, Value] = {}
    containers: set[Scope] = set()
    for node in results:
        chain = node.scope.chain() if node.scope else []
        modules = [scope for scope in chain if not scope.is_function]
        if modules := modules[: None if depth is None else depth + 1]:
            last[modules[-1]] = node
            containers.update(modules[:-1])
    names = {node: _name(scope) for scope, node in last.items() if scope not in containers}
    names = names or {node: node.name for node in results if node.name is not None}
    return {node: names[node] for node in results if node in names}


def is_attention(node: Value) -> bool:
    """Are these weights, (..., queries, keys), marked as `nn.functional.attention` marks its own?"""
    return node.name == "attention_weights" and node.ndim >= 2 and node.size > 0


def heads_of(weights: Array, sample: int) -> Array:
    """(..., heads, queries, keys) to one sample's (heads, queries, keys)."""
    heads = weights.shape[-3:] if weights.ndim > 2 else (1, *weights.shape)
    samples = math.prod(weights.shape[:-3])
    if not 0 <= sample < samples:
        raise IndexError(f"sample {sample} is outside [0, {samples})")
    return np.asarray(weights.reshape(samples, *heads)[sample])


def _name(scope: Scope) -> str:
    """The path, and the class too where the path ends in a number, as a place in a list does."""
    path = str(scope)
    return f"{path} {type(scope.module).__name__}" if path[-1].isdigit() else path

"""What to call the queries and keys of each attention map."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ... import ops
from ...value import Value
from ..graph.outline import Outline
from ..layer_outputs import is_attention

Labels = list[list[str]]  # for each sequence, or for all of them, a label for each position


def attention_labels(outline: Outline, tokens: Iterable[object] | None) -> dict[Value, dict[str, Any]]:
    """The user's tokens; or else the ids that an embedding read, as the model's tokenizer spells them."""
    given = None if tokens is None else _checked(tokens)
    embedded: dict[Value, frozenset[Value]] = {}  # the ids from which each node was computed
    found = {}
    for node in outline.nodes:
        behind = [embedded[value] for _, value in outline.inputs(node)]
        embedded[node] = frozenset(_ids_read(node, outline)).union(*behind)
        if is_attention(node):
            labels, kind = (given, "your tokens") if given else _from_ids(embedded[node], node, outline)
            queries, keys = (_along(labels, node, axis) for axis in (-2, -1))
            found[node] = {"queries": queries, "keys": keys, "kind": kind if queries or keys else "positions"}
    if given is not None and all(labels["kind"] == "positions" for labels in found.values()):
        shapes = " or ".join(dict.fromkeys(str(node.shape) for node in found))
        if not shapes:
            raise ValueError('tokens label attention maps, and no node is .named("attention_weights")')
        raise ValueError(
            f"{len(given[0])} tokens{f' for each of {len(given)} sequences' * (len(given) > 1)} cannot label "
            f"attention weights {shapes}, which are (..., heads, queries, keys): give one for each key"
        )
    return found


def _checked(tokens: Iterable[object]) -> Labels:
    rows: list[Any] = list(tokens.numpy() if isinstance(tokens, Value) else tokens)
    if not (rows and all(isinstance(row, list | tuple | np.ndarray) for row in rows)):
        rows = [rows]
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ValueError(
            f"the lists in tokens have lengths {sorted(lengths)}: pad them as the batch is padded"
        )
    return [[str(token) for token in row] for row in rows]


def _ids_read(node: Value, outline: Outline) -> list[Value]:
    """A table of positions is read at 0, 1, 2 and so on, which are no tokens."""
    if node.op is not ops.gather or not node.inputs[1].ndim:
        return []
    ids = outline.arrays[node.inputs[1]]
    return [] if np.all(np.diff(ids) == 1) and not ids[..., :1].any() else [node.inputs[1]]


def _from_ids(embedded: frozenset[Value], node: Value, outline: Outline) -> tuple[Labels | None, str]:
    """With several, as in a decoder that attends to an encoder, nothing says which belong to the keys."""
    if len(embedded) != 1:
        return None, ""
    [ids] = [outline.arrays[value] for value in embedded]
    rows = ids.reshape(-1, ids.shape[-1]).tolist()
    tokenizer = node.scope and getattr(node.scope.chain()[0].module, "tokenizer", None)
    if not tokenizer or not hasattr(tokenizer, "decode"):
        return [[str(number) for number in row] for row in rows], "token ids; tokens= gives them names"
    return [
        [tokenizer.decode([number]) or f"<{number}>" for number in row] for row in rows
    ], "the model's tokens"


def _along(labels: Labels | None, weights: Value, axis: int) -> Labels | None:
    """The labels, if they fit that axis of (..., heads, queries, keys)."""
    sequences = math.prod(weights.shape[:-3])
    return (
        labels if labels and len(labels) in (1, sequences) and len(labels[0]) == weights.shape[axis] else None
    )

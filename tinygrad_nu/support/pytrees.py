"""Nested lists, tuples and dicts of tensors, as `grad` and `jit` take and return them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from .dtypes import SCALARS


def _only_numbers(tree: Any) -> bool:
    return isinstance(tree, SCALARS) or (
        isinstance(tree, list) and bool(tree) and all(map(_only_numbers, tree))
    )


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting with `function` applied to each leaf. A list of bare numbers is one leaf, a tensor."""
    if isinstance(tree, dict):
        return {key: tree_map(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple) and not _only_numbers(tree):
        branches = (tree_map(function, branch) for branch in tree)
        return getattr(tree, "_make", type(tree))(branches)  # `_make` builds a named tuple
    return function(tree)


def tree_leaves(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    tree_map(leaves.append, tree)
    return leaves


def tree_like(tree: Any, leaves: Iterable[Any]) -> Any:
    """The nesting of `tree` around other leaves."""
    remaining = iter(leaves)
    return tree_map(lambda _: next(remaining), tree)

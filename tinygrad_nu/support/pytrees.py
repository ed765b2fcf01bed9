"""Nested lists, tuples and dicts of tensors, as `grad` and `jit` take and return them."""

from collections.abc import Callable, Iterable
from typing import Any

from .dtypes import SCALARS


def is_numbers(tree: Any) -> bool:
    """Is this a list of bare numbers, or of such lists?"""
    return (
        isinstance(tree, list) and bool(tree) and all(isinstance(x, SCALARS) or is_numbers(x) for x in tree)
    )


def tree_map(function: Callable[[Any], Any], tree: Any) -> Any:
    """The same nesting with `function` applied to each leaf. A list of bare numbers is one leaf, a tensor."""
    if isinstance(tree, dict):
        return {key: tree_map(function, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple) and not is_numbers(tree):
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

"""Nested lists, tuples and dicts of tensors, as `grad` and `jit` take and return them."""

from collections.abc import Callable, Iterable
from typing import Any

from .dtypes import SCALARS
from .errors import mistake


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


def leaves_in_order_of(model: Any, tree: Any, names: tuple[str, str]) -> list[Any]:
    """The leaves of `tree`, whose dicts may list their keys in another order than those of `model`."""
    if isinstance(model, dict) and isinstance(tree, dict):
        if model.keys() != tree.keys():
            raise mistake(f"the {names[1]} have keys {[*tree]}, but the {names[0]} have {[*model]}")
        pairs = [(branch, tree[key]) for key, branch in model.items()]
    elif isinstance(model, list | tuple) and isinstance(tree, list | tuple) and not is_numbers(tree):
        pairs = [(model[n] if n < len(model) else None, branch) for n, branch in enumerate(tree)]
    else:
        return tree_leaves(tree)
    return [leaf for pair in pairs for leaf in leaves_in_order_of(*pair, names)]

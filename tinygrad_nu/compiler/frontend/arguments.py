"""Sorting a compiled function's arguments into those that vary and those that select a trace."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...support.devices import device_of
from ...support.dtypes import Array, copy_in
from ...support.modes import state
from ...support.pytrees import is_numbers, tree_map
from ...value import Value
from .conditions import Conditions
from .stand_ins import ListArgument, Number


@dataclass
class Policy:
    """What earlier traces have shown about a function's arguments."""

    pinned: set[Value] = field(default_factory=set)  # state that the function also reaches by itself
    # The plain arguments, which are numbers and lists of them, go by their order. One that is not listed is
    # an input of the program, unless it is an int.
    is_input: dict[int, bool] = field(default_factory=dict)


class Arguments:
    """One call's arguments. Calls with equal `key`s can share a trace."""

    __slots__ = (
        "_inputs",
        "arrays",
        "fixed",
        "key",
        "numbers",
        "others",
        "plain",
        "policy",
        "tree",
        "values",
    )

    def __init__(self, positional: tuple[Any, ...], named: dict[str, Any], policy: Policy) -> None:
        self.tree, self.policy = (positional, named), policy
        self.arrays: list[Array] = []
        self.values: dict[int, Value] = {}  # the arrays that came as Values, by position
        self.numbers: list[Any] = []
        self.others: list[Any] = []
        self.plain = 0  # how many plain arguments there are
        self.fixed: dict[int, Any] = {}  # those that are not inputs
        self._inputs: list[bool] = []  # for each leaf of the tree
        self.key: Hashable = (*map(self._describe, positional), self._describe(named) if named else None)

    def _describe(self, item: Any) -> Hashable:
        if type(item) is Number:  # an earlier trace's stand-in, which the user's program kept
            item = item.number
        if isinstance(item, np.ndarray) or device_of(item) == "cuda":
            return self._tensor(
                item if type(item) is np.ndarray or device_of(item) == "cuda" else copy_in(item)
            )
        if isinstance(item, Value) and item not in self.policy.pinned:
            self.values[len(self.arrays)] = item
            return self._tensor(item._array), item.requires_grad, item.is_leaf
        if type(item) is int or isinstance(item, float | np.number | np.bool_) or is_numbers(item):
            return self._plain(item)
        if isinstance(item, dict):
            return dict, tuple(item), *map(self._describe, item.values())
        if isinstance(item, list | tuple):
            return type(item), *map(self._describe, item)
        if not isinstance(item, Hashable):
            raise TypeError(
                f"a compiled function cannot take a {type(item).__name__}: pass tensors, hashable objects, "
                "or lists, tuples and dicts of those"
            )
        self.others.append(item)
        self._inputs.append(False)
        return type(item), id(item) if isinstance(item, Value) else item

    def _tensor(self, array: Array) -> Hashable:
        self.arrays.append(array)
        self._inputs.append(True)
        return array.shape, array.dtype, device_of(array)

    def _plain(self, item: Any) -> Hashable:
        position, self.plain = self.plain, self.plain + 1
        if not self.policy.is_input.get(position, type(item) is not int):
            self._inputs.append(False)
            self.fixed[position] = text = repr(item)  # which tells 0.0 from -0.0
            return text
        if isinstance(item, list):
            return self._tensor(copy_in(item))
        self.numbers.append(item)
        self._inputs.append(True)
        return "number", type(item).__name__

    def recogniser(self) -> Callable[[tuple[Any, ...]], bool | None]:
        """A quick test of positional arguments, for the commonest call: plain arrays like these."""
        positional, named = self.tree
        if named or any(type(item) is not np.ndarray for item in positional):
            return lambda _: False
        conditions = Conditions()
        conditions.require(f"len(given) == {len(positional)} and {{}}.recording is {state.recording}", state)
        for n, array in enumerate(positional):
            like = f"type(x := given[{n}]) is {{}} and x.shape == {{}} and x.dtype == {{}}"
            conditions.require(like, np.ndarray, array.shape, array.dtype)
        return conditions.function("given")

    def with_inputs(self, replace: Callable[[Any], Value]) -> Any:
        """The positional and the named arguments, with `replace(item)` for each tensor and varying number."""
        is_input = iter(self._inputs)

        def stand_in(item: Any) -> Value:
            value = replace(item)
            if isinstance(item, list):
                value.__class__ = ListArgument
            return value

        return tree_map(lambda item: stand_in(item) if next(is_input) else item, self.tree)

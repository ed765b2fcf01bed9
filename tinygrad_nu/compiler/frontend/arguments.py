"""Sorting a compiled function's arguments into tensors, which vary, and the rest, which select a trace."""

from collections.abc import Callable, Container, Hashable
from typing import Any

import numpy as np

from ...support.devices import device_of
from ...support.dtypes import Array, copy_in
from ...support.modes import state
from ...support.pytrees import is_numbers, tree_map
from ...value import Value
from .conditions import Conditions


class Arguments:
    """One call's arguments. Calls with equal `key`s can share a trace."""

    __slots__ = ("_fixed_numbers", "_pinned", "arrays", "key", "others", "tree", "values")

    def __init__(
        self,
        positional: tuple[Any, ...],
        named: dict[str, Any],
        pinned: Container[Value],
        fixed_numbers: bool,
    ) -> None:
        """A Value in `pinned` is state that the function also reaches by itself, not a tensor argument."""
        self.tree = positional, named
        self._pinned, self._fixed_numbers = pinned, fixed_numbers
        self.arrays: list[Array] = []
        self.values: dict[int, Value] = {}  # the arrays that came as Values, by position
        self.others: list[Any] = []
        self.key: Hashable = (*map(self._describe, positional), self._describe(named) if named else None)

    def _describe(self, item: Any) -> Hashable:
        if type(item) is np.ndarray:
            self.arrays.append(item)
            return item.shape, item.dtype
        if device_of(item) == "cuda":
            self.arrays.append(item)
            return item.shape, item.dtype, "cuda"
        if self._is_tensor(item):
            if not isinstance(item, Value):
                return self._describe(copy_in(item))
            self.values[len(self.arrays)] = item
            return self._describe(item._array), item.requires_grad, item.is_leaf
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
        return type(item), id(item) if isinstance(item, Value) else repr(item) if item == 0 else item

    def _is_tensor(self, item: Any) -> bool:
        if isinstance(item, Value):
            return item not in self._pinned
        if isinstance(item, np.ndarray) or device_of(item) == "cuda":
            return True
        return not self._fixed_numbers and (isinstance(item, float | np.generic) or is_numbers(item))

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

    def with_tensors(self, replace: Callable[[], Value]) -> Any:
        """The positional and the named arguments, with `replace()` for each tensor in turn."""
        return tree_map(lambda item: replace() if self._is_tensor(item) else item, self.tree)

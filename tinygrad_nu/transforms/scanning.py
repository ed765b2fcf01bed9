"""`scan`: a loop that carries a state. It is a plain Python loop, until `jit` compiles it as a loop."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from .. import ops
from ..operation import constant
from ..support.dtypes import scalar_beside
from ..support.errors import mistake
from ..support.modes import Observer, observing, state
from ..support.pytrees import leaves_in_order_of, tree_leaves, tree_like, tree_map
from ..value import Value, as_value
from .batching import Batching
from .batching_rules import unstack


@dataclass
class Scan:
    """A scan in progress. `ys` has the results of the steps that are done."""

    f: Callable[[Any, Any], Any]
    carry: Any
    xs: Any
    length: int
    reverse: bool
    ys: list[Any] = field(default_factory=list)

    @property
    def times(self) -> range:
        """Those of the steps that remain, in order."""
        return range(self.length)[:: -1 if self.reverse else 1][len(self.ys) :]

    def call(self, given: Any, x: Any) -> tuple[Any, Any]:
        """`f(given, x)`, checked, and with the leaves in the same order at every step."""
        result = self.f(given, x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise mistake("scan's function must return the pair (carry, y). y may be None", TypeError)
        carry, y = _tensors(result[0]), _tensors(result[1])
        if _nesting(carry) != _nesting(self.carry):
            taken, returned = _nesting(self.carry), _nesting(carry)
            raise mistake(f"scan's function was given the carry {taken}, but returned {returned}", TypeError)
        if self.ys and _shapes(y) != _shapes(self.ys[0]):
            raise mistake(f"scan stacks each step's y, but one is {_shapes(self.ys[0])} and one {_shapes(y)}")
        model = self.carry, self.ys[0] if self.ys else y
        ordered: tuple[Any, Any] = tree_like(model, leaves_in_order_of(model, (carry, y), ("first", "next")))
        return ordered

    def unroll(self) -> tuple[Any, Any]:
        rows = [unstack(x) for x in values_in(self.xs)]
        for t in self.times:
            self.carry, y = self.call(self.carry, with_values(self.xs, [row[t] for row in rows]))
            self.ys.append(y)
        columns = zip(*map(values_in, self.ys[::-1] if self.reverse else self.ys))
        return self.carry, with_values(self.ys[0], [ops.stack(column) for column in columns])


def _tensors(tree: Any) -> Any:
    return tree_map(lambda x: x if x is None else as_value(x), tree)


def _shapes(tree: Any) -> Any:
    return tree_map(lambda x: x if x is None else x.shape, tree)


def _nesting(tree: Any) -> Any:
    """Without the differences between lists and tuples, and in the order of a dict's keys."""
    if isinstance(tree, dict):
        return {key: _nesting(branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        return tuple(map(_nesting, tree))
    return None if tree is None else "tensor"


def values_in(tree: Any) -> list[Any]:
    return [x for x in tree_leaves(tree) if x is not None]


def with_values(tree: Any, values: list[Value]) -> Any:
    remaining = iter(values)
    return tree_map(lambda x: x if x is None else next(remaining), tree)


def jit_tracer() -> Any:
    """The tracer of `jit`, if only `vmap` stands before it. Any other observer must see each step."""
    observers = state.observers
    while len(observers) == 1 and isinstance(observers[0], Batching):
        observers = observers[0].outer
    return observers[0] if len(observers) == 1 and hasattr(observers[0], "on_scan") else None


def unrolling_scans() -> AbstractContextManager[None]:
    return observing(Observer()) if jit_tracer() else nullcontext()


def scan(
    f: Callable[[Any, Any], Any], carry: Any, xs: Any = None, length: int | None = None, reverse: bool = False
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` along the first axis of `xs`: the last carry, and the stacked ys.

    All three may be nested tuples, lists and dicts of tensors, or `None`. With no `xs`, give the `length`.
    With `reverse`, the steps go from the last x to the first, and each y stays in the place of its x.

    >>> scan(lambda total, x: (total + x, total + x), 0.0, [1.0, 2.0, 3.0])
    (Value(6.), Value([1., 3., 6.]))
    """
    xs = _tensors(xs)
    lengths = {x.shape[0] if x.ndim else None for x in values_in(xs)} | ({length} - {None})
    if len(lengths) != 1 or (steps := lengths.pop()) is None:
        raise mistake(f"scan needs one number of steps, but xs has shapes {_shapes(xs)} and length={length}")
    if steps < 1:
        raise mistake(f"scan needs at least one step, not {steps}")
    beside = [as_value(x)._array for x in tree_leaves((carry, xs)) if not isinstance(x, float | None)]
    carry = tree_map(lambda x: constant(scalar_beside(x, beside)) if type(x) is float else x, carry)
    running = Scan(f, _tensors(carry), xs, steps, reverse)
    return ((tracer := jit_tracer()) and tracer.on_scan(running)) or running.unroll()

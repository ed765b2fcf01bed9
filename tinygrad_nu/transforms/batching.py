"""`vmap`: write a function for one example, and run it on a batch.

The function runs once, on the first example. Whenever it applies an op to something that varies from one
example to the next, the op's batching rule applies ordinary ops to the whole batch. Only those are seen from
outside, so the result is differentiated, drawn and compiled like any other.
"""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import ops
from ..operation import Op
from ..support.dtypes import Array
from ..support.errors import here, mistake, warn
from ..support.leaves import stood_for
from ..support.modes import Observer, setting, state
from ..support.pytrees import is_numbers, tree_leaves, tree_like, tree_map
from ..support.randomness import generator_states, stream
from ..value import Value, as_value
from . import batching_rules

_SPREAD = 0x5851F42D4C957F2D  # large and odd, so that the keys of one draw lie far from the next draw's


class NotBatchable(RuntimeError):
    """The function does something that only a loop over the examples could do."""


def is_new_key(op: Op, inputs: Sequence[Value]) -> bool:
    """Is this op the start of a random draw?"""
    return op is ops.detach and inputs[0] is stream.key


class _Example(Value):
    """Stands for a batch. Where `vmap` does not see it, one example would pass for them all."""

    @property
    def _array(self) -> Array:
        if (own := vars(self))["_thread"] != threading.get_ident():
            raise mistake(
                "this Value stands for one example inside tn.vmap, and cannot be used after it or in another "
                "thread. Return it from the mapped function instead",
                RuntimeError,
            )
        array: Array = own["_array"]
        return array

    @_array.setter
    def _array(self, array: Array) -> None:
        vars(self)["_array"] = array


class Batching(Observer):
    """Keeps a batch for each Value that varies. It stands between the function and the other observers."""

    def __init__(self, size: int) -> None:
        self.size, self.outer = size, state.observers
        self._batches: dict[int, Value] = {}  # these two go by the id of a living example
        self._examples: dict[int, list[weakref.ref[Value]]] = {}
        self._own: dict[int, Value] = {}  # the leaves that the function made
        self._earlier: dict[tuple[int, int], tuple[Value | None, Array]] = {}  # what they used to hold

    def example_of(self, batch: Value) -> Value:
        with setting(observers=(), recording=False):
            example = batch[0] if self.size else batch.sum(0).astype(batch.dtype)
        example.name, example.requires_grad = batch.name, batch.requires_grad
        self._pair(example, batch)
        return example

    def _pair(self, example: Value, batch: Value) -> None:
        key, tables = id(example), (self._batches, self._examples)
        self._batches[key] = batch
        vars(example)["_thread"] = threading.get_ident()
        example.__class__ = _Example if type(example) is Value else type(example)
        self._examples[key] = [weakref.ref(example, functools.partial(table.pop, key)) for table in tables]

    def batch_of(self, value: Value | None) -> Value | None:
        """`None` for a Value that is the same for all examples."""
        if self._earlier and value is not None and (leaf := stood_for(value)) is not None:
            return self._earlier.get((id(leaf), id(value._array)), (None,))[0]
        return self._batches.get(id(value))

    def close(self) -> None:
        for reference, _ in list(self._examples.values()):
            if (example := reference()) is not None:
                example.__class__, vars(example)["_thread"] = _Example, None
        for table in (self._examples, self._batches, self._own, self._earlier):
            table.clear()

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        batches = [self.batch_of(x) for x in inputs]
        varies = tuple([batch is not None for batch in batches])
        origin = state.origin
        if origin and (node := self.batch_of(origin[0])) is not None:
            origin = (node, origin[1]) if node.op is origin[0].op else None
        with setting(observers=self.outer, origin=origin, recording=bool(out.inputs)):
            if any(varies):
                operands = [x if batch is None else batch for x, batch in zip(inputs, batches)]
                call = batching_rules.BatchedCall(op, operands, varies, options, inputs, out, self.size)
                self._pair(out, batching_rules.apply(call))
                return
            if is_new_key(op, inputs):  # each example gets a key of its own
                self._pair(out, ops.detach(inputs[0]) * _SPREAD + np.arange(self.size))
                return
            for observer in self.outer:
                observer.on_op(op, inputs, options, out)

    def on_leaf(self, leaf: Value) -> None:
        self._own[id(leaf)] = leaf
        self._tell("on_leaf", leaf)

    def on_assign(self, leaf: Value, new: Value) -> None:
        old, batch = self.batch_of(leaf), self.batch_of(new)
        if old is None and batch is None:
            return self._tell("on_assign", leaf, new)
        if id(leaf) not in self._own:
            raise NotBatchable(
                f"{here()}: under tn.vmap, each example would assign its own numbers to one leaf, as "
                "BatchNorm does to its running statistics. Return them instead, or call eval() on the layer"
            )
        self._earlier[id(leaf), id(leaf._array)] = old, leaf._array
        with setting(observers=self.outer):
            self._pair(leaf, self.repeated(new.detach()) if batch is None else batch.detach())

    def repeated(self, value: Value) -> Value:
        return ops.broadcast_to(value, shape=(self.size, *value.shape))

    def on_set_grad(self, value: Value, grad: Value | None) -> None:
        if self.batch_of(value) is None and self.batch_of(grad) is None:
            self._tell("on_set_grad", value, grad)
        elif value.is_leaf and id(value) not in self._own and self.batch_of(value) is None:
            raise NotBatchable(
                f"{here()}: under tn.vmap, backward() would put each example's gradient into one .grad. Use "
                "tn.grad or tn.gradients, and return the result"
            )

    def on_escape(self, value: Value, how: str) -> None:
        if self.batch_of(value) is not None:
            raise NotBatchable(
                f"{here()}: this reads a Value's numbers into Python ({how}), but under tn.vmap they differ "
                "from one example to the next. Use ops: tn.where instead of `if`, tn.stack instead of "
                "np.array([a, b]), and tn.Value(table)[i] to index an ndarray"
            )
        self._tell("on_escape", value, how)

    def on_get_grad(self, value: Value) -> None:
        if self.batch_of(value) is None:
            self._tell("on_get_grad", value)

    def on_settings(self, settings: dict[Any, Any] | list[Any]) -> None:
        self._tell("on_settings", settings)

    def _tell(self, event: str, *details: Any) -> None:
        with setting(observers=self.outer):
            for observer in self.outer:
                getattr(observer, event)(*details)


def all_examples(value: Value) -> Value:
    """Inside `vmap`, the batch that a Value stands for. A check of its numbers must see them all."""
    observers = state.observers
    while batching := next((x for x in observers if isinstance(x, Batching)), None):
        batch, observers = batching.batch_of(value), batching.outer
        value = value if batch is None else batch
    return value


def over_batch(f: Callable[..., Any], arguments: Sequence[Any], varies: Sequence[bool]) -> Any:
    """`f` over the first axis of the arguments that vary. Each Value that it returns gets that axis."""
    batching = Batching(next(len(x) for x, mapped in zip(arguments, varies) if mapped))

    def whole(result: Any) -> Any:
        if result is None:
            return None
        batch = batching.batch_of(result)
        return batching.repeated(result) if batch is None else batch

    try:
        with setting(observers=(batching,)):
            examples = [batching.example_of(x) if mapped else x for x, mapped in zip(arguments, varies)]
            results = tree_map(lambda x: x if x is None else as_value(x), f(*examples))
        return tree_map(whole, results)
    finally:
        batching.close()


def _axis_of_each(axes: Any, tree: Any, name: str) -> list[int | None]:
    """One for each leaf of `tree`. An axis that stands for a whole branch goes to all of its leaves."""
    if axes is None or isinstance(axes, int | np.integer):
        return [None if leaf is None or axes is None else int(axes) for leaf in tree_leaves(tree)]
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        pairs = [(axes[key], branch) for key, branch in tree.items()]
    elif isinstance(axes, list | tuple) and isinstance(tree, list | tuple) and not is_numbers(tree):
        if len(axes) != len(tree):
            raise mistake(f"vmap's {name} {axes} has {len(axes)} entries, for {len(tree)} items")
        pairs = list(zip(axes, tree))
    else:
        raise mistake(f"vmap's {name} is an int or None, or nests as the tensors do. {axes!r} does not")
    return [axis for pair in pairs for axis in _axis_of_each(*pair, name)]


def _moved(x: Value, source: int, destination: int, name: str) -> Value:
    if not all(-x.ndim <= axis < x.ndim for axis in (source, destination)):
        axis = source if name == "in_axes" else destination
        fix = ". Write None there for an argument that all examples share" * (name == "in_axes")
        raise mistake(f"vmap's {name} names axis {axis} of a tensor of shape {x.shape}{fix}")
    return batching_rules.move_axis(x, source, destination)


def _unequal(positional: tuple[Any, ...], named: dict[str, Any]) -> Exception:
    """The error for these sizes of the mapped axes, which nest as the arguments do."""
    found = ", ".join(
        f"argument {name} has {' and '.join(sizes)}"
        for name, tree in (*enumerate(positional), *named.items())
        if (sizes := dict.fromkeys(filter(None, tree_leaves(tree))))
    )
    return mistake(
        f"vmap needs mapped axes that all have one size, but {found or 'no argument is mapped'}. In in_axes, "
        "write an axis for each argument that varies, and None for one that all examples share"
    )


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """A function that maps `f` over an axis of its arguments, with batched ops and not with a loop.

    `in_axes` gives that axis for all arguments, or for each, and `None` for one that the examples share.
    `out_axes` says where the results get it. Keyword arguments are mapped over their first axis.

    >>> vmap(lambda x, w: x @ w, in_axes=(0, None))([[1.0, 2.0], [3.0, 4.0]], Value([1.0, 1.0]))
    Value([3., 7.])
    """

    @functools.wraps(f, updated=())
    def mapped(*arguments: Any, **options: Any) -> Any:
        tree = arguments, options
        axes = _axis_of_each((in_axes, 0), tree, "in_axes")
        leaves = [
            x if axis is None else _moved(as_value(x), axis, 0, "in_axes")
            for x, axis in zip(tree_leaves(tree), axes)
        ]
        sizes = [None if axis is None else str(len(x)) for x, axis in zip(leaves, axes)]
        if len(set(sizes) - {None}) != 1:
            raise _unequal(*tree_like(tree, sizes))

        def call(*examples: Any) -> Any:
            positional, named = tree_like(tree, examples)
            return f(*positional, **named)

        before = generator_states(f)
        results = over_batch(call, leaves, [axis is not None for axis in axes])
        if generator_states(f) != before:
            warn(
                "under tn.vmap the function runs once, so all examples get the same numbers from NumPy's or "
                "Python's random generator. Use tn.rand and tn.randn, or draw outside and pass the numbers in"
            )
        placed = map(_placed, tree_leaves(results), _axis_of_each(out_axes, results, "out_axes"))
        return tree_like(results, placed)

    return mapped


def _placed(batch: Value | None, axis: int | None) -> Value | None:
    if batch is not None and axis is None:
        raise mistake("vmap gives every result a batch axis, so out_axes cannot be None: take result[0]")
    return None if batch is None or axis is None else _moved(batch, 0, axis, "out_axes")

"""`Tape`: a list of the ops that ran. It is how the text of a rule comes from the rule itself."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import ops
from ..backward import Contribution, backpropagate
from ..operation import Op
from ..support.dtypes import Array
from ..support.modes import Observer, setting, state
from ..support.provenance import Scope, Site, user_site
from ..value import Value


class Call(NamedTuple):
    """One op that ran, whether or not the graph recorded it."""

    op: Op
    inputs: tuple[Value, ...]
    options: dict[str, Any]
    out: Value
    scope: Scope | None
    site: Site | None

    @classmethod
    def of(cls, node: Value) -> Call:
        return cls(node.op, node.inputs, node.options, node, node.scope, node._site)


class Tape(Observer):
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.escapes: dict[Value, Site] = {}  # what Python read, and where
        self.leaves: set[Value] = set()  # made from data while the tape ran
        self._first_arrays: dict[Value, Array] = {}  # of the leaves that were assigned to
        self._assigned: dict[tuple[Value, int], Value] = {}  # a leaf and an array's id: where that came from

    def on_op(self, op: Op, inputs: tuple[Value, ...], options: dict[str, Any], out: Value) -> None:
        self.calls.append(Call(op, tuple(map(self.meant, inputs)), options, out, state.scope, user_site()))

    def on_leaf(self, leaf: Value) -> None:
        self.leaves.add(leaf)

    def on_assign(self, leaf: Value, new: Value) -> None:
        self._first_arrays.setdefault(leaf, leaf._array)
        self._assigned[leaf, id(new._array)] = self.meant(new)

    def on_escape(self, value: Value) -> None:
        self.escapes.setdefault(self.meant(value), user_site())

    def meant(self, value: Value) -> Value:
        """What `value` stands for: a leaf for what it was last given, and `as_it_was` for its leaf."""
        stand_in = value.op is ops.identity and value._site is None  # every recorded op has a site
        leaf = value.inputs[0] if stand_in else value
        return self._assigned.get((leaf, id(value._array)), leaf)

    def undo_assignments(self) -> None:
        for leaf, array in self._first_arrays.items():
            leaf._array = array

    def take(self) -> list[Call]:
        """The calls since the last time."""
        calls, self.calls = self.calls, []
        return calls

    def walk(
        self, output: Value, upstream: Value, wanted: Iterable[Value] | None = None
    ) -> Iterator[tuple[Contribution, list[Call]]]:
        """The backward walk, each contribution with the ops that its rule ran."""
        contributions = backpropagate(output, upstream, wanted)
        while True:
            with setting(recording=False, observers=(*state.observers, self)):  # never held across a yield
                contribution = next(contributions, None)
            if contribution is None:
                return
            yield contribution, self.take()


def leading_to(results: Iterable[Value], calls: Sequence[Call], known: Container[Value] = ()) -> list[Call]:
    """The calls that `results` need, in order, when the values in `known` are already there."""
    needed, kept = set(results), []
    for call in reversed(calls):
        if call.out in needed and call.out not in known:
            kept.append(call)
            needed.update(call.inputs)
    return kept[::-1]

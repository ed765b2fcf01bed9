"""The example arguments of `to_source`: leaves to trace with, and the lines that receive them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...ir.python_text import Code, Names, literal
from ...support.pytrees import tree_leaves, tree_map
from ...support.signatures import parameter_names
from ...value import Value


class Arguments:
    """Arrays and floats, also in lists and dicts, are tensors. Anything else is fixed at its example."""

    def __init__(self, f: Callable[..., Any], examples: Sequence[Any], names: Names) -> None:
        self._names = names
        self.signature = [names.fresh(name) for name in _argument_names(f, examples)]
        self.tensors: dict[Value, str] = {}
        self.lines: list[str] = []
        self.traced = [self._receive(x, name, name) for x, name in zip(examples, self.signature)]

    def _receive(self, example: Any, place: str, wanted: str) -> Any:
        """What `f` is given for the example that the printed function finds at `place`."""
        if isinstance(example, dict):
            return {
                k: self._receive(x, f"{place}[{literal(k)}]", f"{wanted}_{k}") for k, x in example.items()
            }
        if isinstance(example, list | tuple) and [*map(id, tree_leaves(example))] != [id(example)]:
            parts = [self._receive(x, f"{place}[{n}]", f"{wanted}_{n}") for n, x in enumerate(example)]
            return getattr(example, "_make", type(example))(parts)
        if isinstance(example, Value | np.ndarray | np.floating | float | list):
            return self._tensor(example, place, wanted)
        if example is None or isinstance(example, int | np.integer | np.bool_ | str):
            message = f"this code was written for {place} = {example!r}"
            self.lines.append(
                f"assert {place} {'is' if example is None else '=='} {literal(example)}, {message!r}"
            )
        return example

    def _tensor(self, example: Any, place: str, wanted: str) -> Value:
        trainable = isinstance(example, Value) and example.is_leaf and example.requires_grad
        # A parameter stays itself, so that it gets its gradient also when `f` reaches it through a model.
        data = example._array if isinstance(example, Value) else example
        leaf = example if trainable and example not in self.tensors else Value(data)
        leaf.requires_grad_(leaf.dtype.kind == "f")
        self.tensors[leaf] = name = place if place == wanted else self._names.fresh(wanted)
        if not (leaf.ndim and isinstance(example, Value | np.ndarray)):
            self.lines.append(f"{name} = np.asarray({place}, {literal(leaf.dtype)})")
        elif name != place:
            self.lines.append(f"{name} = {place}")
        self.lines.append(f"assert {name}.shape == {leaf.shape}")
        return leaf

    def gradients(self, gradient: Callable[[Value], str]) -> str:
        """A tuple with an entry for each argument that holds floats, nested as that argument is."""

        def is_float(thing: Any) -> bool:
            return isinstance(thing, Value) and thing.dtype.kind == "f"

        floats = tuple(x for x in self.traced if any(map(is_float, tree_leaves(x))))
        return literal(tree_map(lambda x: Code(gradient(x)) if is_float(x) else None, floats))


def _argument_names(f: Callable[..., Any], examples: Sequence[Any]) -> list[str]:
    """What `f` calls each argument. Those in a `*args` go by their own names, or by their positions."""
    declared = parameter_names(f)
    others = [(x.name if isinstance(x, Value) else None) or f"x{n}" for n, x in enumerate(examples)]
    return [*declared[: len(examples)], *map(str, others[len(declared) :])]

"""The words on a node: the names that `tn.steps` uses, cut short where a box already says the rest."""

import re
from typing import NamedTuple

from ...ir.python_text import Code
from ...value import Value
from ..naming import labels
from ..notation import formula
from .outline import Box, Item, Outline

LONGEST_FORMULA = 30


class Caption(NamedTuple):
    kind: str  # "op", "module", "backward" if a rule made it, "leaf" if it requires a gradient, or "data"
    title: str
    notes: list[str]


class Captions:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self._names = labels(outline.outputs)
        self._short = {node: Code(self._shortened(node, name)) for node, name in self._names.items()}

    def _shortened(self, node: Value, name: str) -> str:
        """The last word of an attribute path, with its numbers: `query`, `blocks.0`."""
        if node.name is not None or node.origin:
            return name
        last = re.search(r"[^.\d][^.]*(\.\d+)*$", name)
        return self.outline.parameter_names.get(node) or (last[0] if last else name)

    def name(self, node: Value) -> str:
        return self._names.get(node, "constant")

    def _short_name(self, node: Value) -> str:
        return str(self._short.get(node) or self.name(node))

    def _title(self, box: Box) -> str:
        """The box's path, after its result's name if that differs and a formula beside the box needs it."""
        result = self.outline.result(box)
        homes = [self.outline.home[user] for user in self.outline.users_outside(result, box)]
        is_needed = not homes or any(home in box.outwards() for home in homes)
        if box.order or not is_needed or self.name(result) == box.title:
            return box.title
        return f"{self._short_name(result)} = {box.title}(…)"

    def of(self, item: Item) -> Caption:
        shape = self.outline.result(item).shape
        shape_note = str(shape) if shape else ""
        if isinstance(item, Box):
            notes = note(item.kind if item.path else "", shape_note) + note(item.parameters)
            return Caption("backward" if item.order else "module", self._title(item), notes)
        name = self._short_name(item)
        if item.is_leaf:
            return Caption("leaf" if item.requires_grad else "data", name, note(shape_note))
        text = formula(item, self._short).text
        if len(text) > LONGEST_FORMULA:
            text = f"{item.op.name}(…)"
        notes = note("" if text.startswith(f"{item.op.name}(") else item.op.name, shape_note)
        if item.origin:
            notes.append(f"from {item.origin[0].op.name}'s rule")
        return Caption("backward" if item.origin else "op", f"{name} = {text}", notes)


def note(*facts: str) -> list[str]:
    """One line with the facts that are not empty, or no line if all are."""
    return [" · ".join(filter(None, facts))] if any(facts) else []

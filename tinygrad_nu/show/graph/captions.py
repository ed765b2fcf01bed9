"""The words on a node: the names that `tn.steps` uses, cut short where a box already says the rest."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...ir.python_text import Code, comment
from ...value import Value
from ..naming import preferred_names, unique_labels
from ..notation import formula
from .grouping import RESHAPES, is_piece
from .outline import Box, Item, Outline

LONGEST_FORMULA, LONGEST_MERGED_FORMULA = 30, 120


class Caption(NamedTuple):
    # "op", "module", "steps", "backward" if a rule made it, "leaf" if it requires a gradient, or "data"
    kind: str
    title: str
    notes: list[str]


class Captions:
    def __init__(self, outline: Outline, preferred: dict[Value, str] | None = None) -> None:
        self.outline = outline
        preferred = preferred or preferred_names(outline.outputs)
        self._names = unique_labels(preferred)
        self._short = {node: Code(self._shortened(node, name)) for node, name in self._names.items()}
        self._short |= {node: Code(comment(name)) for node, name in self._local_names(preferred).items()}

    def _shortened(self, node: Value, name: str) -> str:
        """The last word of an attribute path, with its numbers: `query`, `blocks.0`."""
        if node.name is not None or node.origin:
            return name
        last = re.search(r"[^.\d][^.]*(\.\d+)*$", name)
        return self.outline.parameter_names.get(node) or (last[0] if last else name)

    def _local_names(self, preferred: dict[Value, str]) -> dict[Value, str]:
        """A name that every step has gets its step's number, h_7. One that stays in a module needs none."""
        outline, counts = self.outline, Counter(preferred.values())
        repetitions = [box for box in outline.page.inwards() if box.role == "repetition"]
        steps = {step for box in repetitions if not box.is_of_blocks for step in box.each_step()}
        names: dict[Value, str] = {}
        seen: Counter[tuple[Box, str]] = Counter()
        for node in [node for node in outline.nodes if counts[preferred.get(node, "")] > 1]:
            around = list(outline.home[node].outwards())
            module = next(box for box in around if box.role == "module")
            if step := next((box for box in around if box in steps), None):
                stem = preferred[node] if node.name else self._shortened(node, preferred[node])
                box, name = step, f"{stem.removesuffix('_t')}_{step.steps[0]}"
            elif module.parent and node.inputs and not outline.users_outside(node, module):
                box, name = module, preferred[node] if node.name else self._shortened(node, preferred[node])
            else:
                continue
            names[node] = name + "′" * seen[box, name] if seen[box, name] < 3 else self._names[node]
            seen[box, name] += 1
        return names

    def name(self, node: Value) -> str:
        return self._names.get(node, "constant")

    def short_name(self, node: Value) -> str:
        return str(self._short.get(node) or self.name(node))

    def _title(self, box: Box) -> str:
        """The box's path, after its result's name if that was given, or a formula beside the box needs it."""
        result = self.outline.result(box)
        homes = [self.outline.home[user] for user in self.outline.users_outside(result, box)]
        beside = [next(x for x in home.outwards() if x.role in ("module", "step")) for home in homes]
        is_needed = result.name is not None or not homes or any(home in box.outwards() for home in beside)
        if box.order or not is_needed or self.name(result) == box.title:
            return box.title
        return f"{self._results(box)} = {box.title}(…)"

    def _results(self, box: Box) -> str:
        """The name of the box's result, and of up to two more that have been given one."""
        result = self.outline.result(box)
        named = [x for x in box.nodes if x.name and x.inputs and self.outline.users_outside(x, box)]
        return ", ".join(map(self.short_name, list(dict.fromkeys([result, *named]))[:3]))

    def of(self, item: Item) -> Caption:
        node = self.outline.result(item)
        shape = str(node.shape) if node.shape else ""
        if isinstance(item, Box):
            return self._of_box(item, shape)
        name = self.short_name(node)
        if node.is_leaf:
            return Caption("leaf" if node.requires_grad else "data", name, note(shape))
        text = formula(node, self._operands(node.inputs, None)).text
        if len(text) > LONGEST_FORMULA:
            text = f"{node.op.name}(…)"
        notes = note("" if text.startswith(f"{node.op.name}(") else node.op.name, shape)
        if node.origin:
            notes.append(f"from {node.origin[0].op.name}'s rule")
        return Caption("backward" if node.origin else "op", f"{name} = {text}", notes)

    def _of_box(self, box: Box, shape: str) -> Caption:
        result = self.outline.result(box)
        if box.role == "module":
            notes = note(box.kind if box.path else "", shape) + note(box.parameters)
            return Caption("backward" if box.order else "module", self._title(box), notes)
        if box.role in ("reshapes", "formula"):
            text = self._merged_formula(result, box).text
            if len(text) > LONGEST_MERGED_FORMULA:
                text = f"{result.op.name}(…)"
            notes = note(f"{len(box.nodes)} ops", shape)
            return Caption(
                "backward" if result.origin else "op", f"{self.short_name(result)} = {text}", notes
            )
        if box.role == "weights":
            return self._of_weights(box)
        if box.role == "step":
            ops = [item for item in box.members if isinstance(item, Box) or item.inputs]
            if len(ops) == 1:
                return Caption("steps", self.of(ops[0]).title, note(box.title, shape))
            return Caption("steps", box.title, note(self._results(box), shape))
        first, *_, last = box.each_step()
        ends = (
            f"{first.title} to {last.title}"
            if box.is_of_blocks
            else f"steps {box.steps[0]} to {box.steps[-1]}"
        )
        differ = any(around.steps_differ for around in (box, box.parent) if around)
        return Caption("steps", box.title, [ends, *note("not all alike" * differ)])

    def _of_weights(self, box: Box) -> Caption:
        leaves = [node for node in box.nodes if node.is_leaf]
        owners = list(dict.fromkeys(self.short_name(leaf).rsplit(".", 1)[0] for leaf in leaves))
        return Caption("leaf", f"{len(leaves)} weights", owners if len(owners) <= 6 else [*owners[:5], "…"])

    def _merged_formula(self, node: Value, box: Box | None) -> Code:
        """A node in terms of what lies outside the box. Any run of reshapes reads as one."""
        source, wholes = node, self.outline.wholes
        if node.inputs[0] in wholes and is_piece(self.outline, node.inputs[0]):
            return self._short[wholes[node.inputs[0]]].then("[t]")
        while source.op.name in RESHAPES and (source in wholes or self.outline.home[source] is box):
            source = source.inputs[0]
        operands = self._operands(node.inputs if source is node else [source], box)
        if source is node or (source is node.inputs[0] and formula(node, operands).text.endswith("T")):
            return formula(node, operands)  # as `W.T` is
        return Code(f"reshape({operands[source]})")

    def _operands(self, inputs: Sequence[Value], box: Box | None) -> dict[Value, Code]:
        """Their names; or their formulas, if they lie in `box` or are drawn as the weight that they cut."""
        codes = {x: self._short[x] for x in inputs if x in self._short}
        for x in codes:
            if x in self.outline.wholes or (x.inputs and self.outline.home[x] is box):
                codes[x] = self._merged_formula(x, box)
        return codes


def note(*facts: str) -> list[str]:
    """One line with the facts that are not empty, or no line if all are."""
    return [" · ".join(filter(None, facts))] if any(facts) else []

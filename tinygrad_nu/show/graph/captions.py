"""The words on a node: the names that `tn.steps` uses, cut short where a box already says the rest."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from ...ir.python_text import Code, comment
from ...value import Value
from ..naming import preferred_names, unique_labels
from ..notation import formula
from ..operands import called_function, place_of
from .columns import columns_note
from .masks import masked_nodes
from .numbering import MOST_PRIMES, numbered_by_step
from .outline import RESHAPES, Box, Item, Outline

LONGEST_FORMULA, LONGEST_MERGED_FORMULA = 30, 120
MOST_OPERANDS = 5


class Caption(NamedTuple):
    # "op", "module", "steps", "backward" if a rule made it, "leaf" if it requires a gradient, or "data"
    kind: str
    title: str
    notes: list[str]


class Captions:
    """`numbered` are the names that `numbered_by_step` gives, if the caller has them already."""

    def __init__(
        self,
        outline: Outline,
        preferred: dict[Value, str] | None = None,
        numbered: dict[Value, str] | None = None,
        is_condensed: bool = False,
    ) -> None:
        self.outline, self.is_condensed = outline, is_condensed
        preferred = preferred or preferred_names(outline.outputs)
        numbered = numbered_by_step(outline.outputs, preferred) if numbered is None else numbered
        self._names = unique_labels(preferred | numbered)
        self._short = {node: Code(self._shortened(node, name)) for node, name in self._names.items()}
        if any(box.role == "repetition" for box in outline.page.inwards()):  # frames tell two loops apart
            self._short |= {x: Code(comment(self._shortened(x, name))) for x, name in numbered.items()}
        others = {node: name for node, name in preferred.items() if node not in numbered}
        self._short |= {node: Code(comment(name)) for node, name in self._local_names(others).items()}
        self._short |= {
            x: self._short[whole] for x, whole in outline.wholes.items() if x.op.name == "identity"
        }
        self._short |= {
            x: Code(f"im2col({self._short[whole]})") for x, whole in outline.wholes.items() if x.is_leaf
        }

    def _shortened(self, node: Value, name: str) -> str:
        """The last word of an attribute path, with its numbers: `query`, `blocks.0`."""
        if node.name is not None or node.origin:
            return name
        last = re.search(r"[^.\d][^.]*(\.\d+)*$", name)
        return self.outline.parameter_names.get(node) or (last[0] if last else name)

    def _local_names(self, preferred: dict[Value, str]) -> dict[Value, str]:
        """A name that stays inside a module needs no number to tell it from another module's."""
        outline, counts = self.outline, Counter(preferred.values())
        names: dict[Value, str] = {}
        seen: Counter[tuple[Box, str]] = Counter()
        for node in [node for node in outline.nodes if counts[preferred.get(node, "")] > 1]:
            module = next(box for box in outline.home[node].outwards() if box.role == "module")
            if module.parent and node.inputs and not outline.users_outside(node, module):
                name = self._shortened(node, preferred[node])
                earlier = seen[module, name]
                names[node] = name + "′" * earlier if earlier <= MOST_PRIMES else self._names[node]
                seen[module, name] += 1
        return names

    @cached_property
    def masked(self) -> set[Value]:
        return masked_nodes(self.outline)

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
            return self._path(box)
        return f"{self._results(box)} = {self._path(box)}(…)"

    def _path(self, box: Box) -> str:
        """Where room is short, without the part that the frame around it shows."""
        outer = next((x for x in list(box.outwards())[1:] if x.role == "module"), box)
        own = box.title.removeprefix(f"{outer.title}.")
        return own if self.is_condensed and not own[:1].isdigit() else box.title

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
            return Caption(
                "leaf" if node.requires_grad else "data",
                name,
                note(shape) + note(columns_note(self.outline, node)),
            )
        text = self._merged_formula(node, None).text if self.is_condensed else formula(node, self._short).text
        if len(text) > (LONGEST_MERGED_FORMULA if self.is_condensed else LONGEST_FORMULA):
            text = f"{node.op.name}(…)"
        notes = note("" if text.startswith(f"{node.op.name}(") else node.op.name, shape)
        if node.origin:
            at = node.origin[0]  # in forward mode, an op of the rule that was transposed
            at = at.origin[0] if at.origin and at not in self.outline.home else at
            notes.append(f"from {at.op.name}'s rule")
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
            notes = note(f"{sum(not x.is_leaf for x in box.nodes)} ops", shape)
            return Caption(
                "backward" if result.origin else "op", f"{self.short_name(result)} = {text}", notes
            )
        if box.role == "formulas":
            results = sorted((self.outline.result(x) for x in box.members), key=self._first_row)
            text = self.of(self.outline.home[results[0]]).title.partition(" = ")[2]
            return Caption("op", f"{', '.join(map(self.short_name, results))} = {text}, …", note(shape))
        if box.role == "weights":
            return self._of_weights(box)
        if box.role == "step":
            if box.is_one_formula:
                title = self.of(self.outline.member(result, box)).title
                return Caption("steps", title, note(box.title, shape))
            return Caption("steps", box.title, note(self._results(box), shape))
        first, *_, last = box.each_step()
        ends = (
            f"{self._path(first)} to {self._path(last)}"
            if box.is_of_blocks
            else f"steps {box.steps[0]} to {box.steps[-1]}"
        )
        differ = any(around.steps_differ for around in (box, box.parent) if around)
        return Caption("steps", box.title, [ends, *note("not all alike" * differ)])

    def _first_row(self, node: Value) -> str:
        """Where a formula's slice of its weight begins, as text that sorts."""
        found = re.search(r"\[(\d+):", self._merged_formula(node, self.outline.home[node]).text)
        return found[1].zfill(12) if found else ""

    def _of_weights(self, box: Box) -> Caption:
        leaves = [node for node in box.nodes if node.is_leaf]
        owners = list(dict.fromkeys(self.short_name(leaf).rsplit(".", 1)[0] for leaf in leaves))
        return Caption("leaf", f"{len(leaves)} weights", owners if len(owners) <= 6 else [*owners[:5], "…"])

    def _merged_formula(self, node: Value, box: Box | None) -> Code:
        """A node in terms of what lies outside the box. Several reshapes read as one, as does a call."""
        outline = self.outline
        if node.inputs[0] in outline.wholes and node.inputs[0] in outline.pieces:
            return self._short[outline.pieces[node.inputs[0]]].then("[t]")
        call = [x for x in box.nodes if x.inputs and place_of(x) == place_of(node)] if box else []
        if len(call) > 1 and call[-1] is node and not node.origin and (function := called_function(node)):
            made = {*call, *(x for x in box.nodes if x.is_leaf)} if box else set()
            given = self._operands([x for op in call for x in op.inputs if x not in made], box)
            return Code(f"{comment(function)}({', '.join(code.text for code in given.values())})")
        source = node
        while (
            box and source.op.name in RESHAPES and (source in outline.wholes or outline.home[source] is box)
        ):
            source = source.inputs[0]
        operands = self._operands(node.inputs if source is node else [source], box)
        if source is not node and not (
            source is node.inputs[0] and formula(node, operands).text.endswith("T")
        ):
            return Code(f"reshape({operands[source]})")
        if len(node.inputs) > MOST_OPERANDS:
            code = formula(node, operands | dict.fromkeys(node.inputs[1:-1], Code("…")))
            return code._replace(text=re.sub("(…, )+", "…, ", code.text))
        return formula(node, operands)

    def _operands(self, inputs: Sequence[Value], box: Box | None) -> dict[Value, Code]:
        """Their names; or their formulas, if they lie in `box` or are drawn as the weight that they cut."""
        codes = {x: self._short[x] for x in inputs if x in self._short}
        for x in codes:
            if x.inputs and (x in self.outline.wholes or self.outline.home[x] is box):
                codes[x] = self._merged_formula(x, box)
        return codes


def note(*facts: str) -> list[str]:
    """One line with the facts that are not empty, or no line if all are."""
    return [" · ".join(filter(None, facts))] if any(facts) else []

"""What each node and edge of one picture says, and how it looks."""

import re
from functools import cached_property

import numpy as np

from ...support.dtypes import Array
from ...value import Value
from .. import summaries
from ..derivative_names import dotted
from ..steps import Step
from . import nodes
from .arrangement import Arranger, frames_around
from .captions import Caption, Captions
from .flows import Flow
from .folding import Edge, Folding
from .outline import Box, Item

SMALL_NODES, SMALL_LENGTH = 30, 10  # what a small graph has at most: in all, and one after another
RULE_WIDTH = 22  # characters in a line of an edge's label


class Sheet:
    def __init__(self, captions: Captions, folding: Folding, flow: Flow, numbers: bool) -> None:
        self.outline, self.captions, self.folding = folding.outline, captions, folding
        self.flow, self.numbers = flow, numbers
        self.mode = nodes.FORWARD_MODE if flow.is_forward_mode else nodes.REVERSE_MODE
        is_short = len(folding.items) <= SMALL_NODES and folding.length <= SMALL_LENGTH
        self.is_small = is_short and not captions.is_condensed
        is_flat = set(folding.items) == set(self.outline.page.members)
        self.writes_rules = is_flat and len(folding.items) <= SMALL_NODES

    @cached_property
    def labels(self) -> dict[Item, str]:
        return {item: self.label(item, self.flow) for item in self.folding.items}

    @cached_property
    def arranger(self) -> Arranger:
        styles = [self.edge_style(edge, self.flow) for edge in self.folding.edges]
        gaps = [nodes.size(style["label"])[0] if "label" in style else 0.0 for style in styles]
        return Arranger(self.folding, {item: nodes.size(text) for item, text in self.labels.items()}, gaps)

    @property
    def has_open_step(self) -> bool:
        around = {box for item in self.folding.items for box in frames_around(self.outline, item)}
        return any(box.steps and box.role != "repetition" for box in around)

    def label(self, item: Item, now: Flow, room: nodes.Size | None = None) -> str:
        """`now` is the pass, or in a frame the part of it that is done."""
        node, caption = self.outline.result(item), self._caption(item)
        hidden = item.nodes if isinstance(item, Box) else []
        arrays = [table[n] for table in (self.outline.arrays, now.derivatives) for n in hidden if n in table]
        rows, heading = [], "value" if self.flow.derivatives or self.is_small else ""
        if not isinstance(item, Box) or item.role not in ("middle", "weights", "formulas"):
            rows = nodes.value_rows(
                self.outline.arrays[node], self.numbers, heading, node in self.captions.masked
            )
            rows += self._derivative_rows(node, now)
        if any(np.isnan(array).any() for array in arrays):
            rows.append(nodes.banner("NaN inside", nodes.INK, nodes.ALARM))
        return nodes.label(caption, rows, isinstance(item, Box) and item.role == "middle", room)

    def _caption(self, item: Item) -> Caption:
        caption = self.captions.of(item)
        if isinstance(item, Value) and item.is_leaf and item in self.folding.shared_by:
            return caption._replace(notes=[*caption.notes, f"shared by {self.folding.shared_by[item]} steps"])
        is_shared = isinstance(item, Box) and item.role == "weights" and item in self.folding.shared_by
        return caption._replace(title=caption.title.replace(" ", " shared ")) if is_shared else caption

    def _derivative_rows(self, node: Value, now: Flow) -> list[str]:
        mode = self.mode
        if not self.flow.reaches(node):
            return [nodes.remark(f"no {mode.noun}")]
        if node not in self.flow.derivatives:
            return []
        name = self.captions.short_name(node)
        mode = (
            mode._replace(heading=dotted(name))
            if now.is_forward_mode and re.fullmatch(r"\w_?\d*", name)
            else mode
        )
        arrivals = self._arrivals[node]
        arrived = sum(now.taken is None or number <= now.taken for number in arrivals)
        array = now.derivatives.get(node, self.flow.derivatives[node])
        rows = nodes.derivative_rows(array, mode, self.numbers, arrived, len(arrivals))
        is_pending = node not in now.derivatives
        return [nodes.blank(row) for row in rows] if is_pending else rows

    @cached_property
    def _arrivals(self) -> dict[Value, list[int]]:
        """For each value, the steps that end its contributions: of each edge, or use of a shared weight."""
        found: dict[Value, list[int]] = {node: [] for node in self.outline.nodes}
        wholes = self.outline.wholes
        for edge in self.folding.edges:
            steps = self.flow.along(edge)
            if edge.tail in self.folding.shared_by:
                for step in steps:
                    found[wholes.get(step.receiver, step.receiver)].append(step.number)
            else:
                for receiver, number in {step.receiver: step.number for step in steps}.items():
                    found[wholes.get(receiver, receiver)].append(number)
        return found

    def edge_style(self, edge: Edge, now: Flow) -> dict[str, str]:
        steps = self.flow.along(edge)
        if not steps:
            return {} if self.flow.reaches(edge.value) else {"style": "dashed"}
        contributions = self.flow.contributions(edge)
        style = {
            "dir": "forward" if now.is_forward_mode else "back",
            "color": self.mode.colour,
            "penwidth": "1.6",
        }
        if any(map(summaries.trouble, contributions)):
            style |= {"color": nodes.INK, "penwidth": "3"}
        elif all(map(summaries.is_zero, contributions)):
            style["color"] = nodes.ZERO_TINT
        words = self._edge_words(edge, steps, contributions, style["color"])
        if words:
            room = None if now.taken is None else nodes.room_for([nodes.edge_label(words)])
            style["label"] = nodes.edge_label(words if now.has_passed(edge) else [], room)
        if not now.has_passed(edge):
            style |= {"color": nodes.PENDING, "penwidth": "1.6"}
        elif now.taken == now.last_step(edge):
            style["penwidth"] = "4"
        return style

    def _edge_words(
        self, edge: Edge, steps: list[Step], contributions: list[Array], colour: str
    ) -> list[str]:
        words, step = [], steps[0]
        rule = nodes.wrapped(self._as_drawn(step.rule.partition(" += ")[2]), RULE_WIDTH)
        is_one_rule = isinstance(edge.head, Value) and len(steps) == 1
        if is_one_rule and step.summed_from is not None:
            words.append(nodes.text("Σ over broadcast", 11, colour, bold=True))
            words.append(nodes.text(f"{step.summed_from} → {step.adds.shape}", 11, colour))
        elif is_one_rule and self.writes_rules and len(rule) <= 2:
            words += [nodes.text(line, 12, colour) for line in rule]
        if self.numbers and [x.size for x in contributions] == [1]:
            words.append(nodes.text(summaries.number(contributions[0].item()), 12, colour, bold=True))
        return words

    def _as_drawn(self, rule: str) -> str:
        """With ẋ for the `x_dot` of `tn.steps`."""
        return (
            re.sub(r"\b(\w+)_dot\b", lambda found: dotted(found[1]), rule)
            if self.flow.is_forward_mode
            else rule
        )

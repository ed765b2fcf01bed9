"""`tn.draw`: the graph as a Graphviz picture, with the backward pass on its edges if you ask."""

import functools
import itertools
import os
import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import graphviz
import numpy as np

from ...support.atomic_writes import replacing
from ...support.devices import to_host
from ...support.dtypes import Array
from ...value import Value
from .. import summaries
from ..steps import Step, whole_pass
from . import nodes
from .captions import Captions, note
from .folding import SCREEN_LENGTH, SCREEN_NODES, Edge, Folding, fold, require_foldable
from .outline import Box, Item, Outline
from .rendering import Picture, render

RULE_WIDTH = 22  # characters in a line of an edge's label
FORMATS = (".svg", ".png", ".pdf", ".dot")
FONT = "Helvetica,Arial,sans-serif"


def draw(
    value: Value | Sequence[Value],
    path: str | os.PathLike[str] | None = None,
    depth: int | None = None,
    backward: bool = False,
) -> Picture:
    """Draw all that `value`, or a list of `Value`s, was computed from. The result shows in a notebook.

    `path` ends in .svg, .png, .pdf or .dot. `depth` is how many levels of modules are open; by default, as
    many as fit a screen. The nodes show whatever `.grad` holds. With `backward=True` they show a backward
    pass of the drawing's own, which flows along the edges and changes no `.grad`.

    >>> x = Value(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    outputs: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    others = [type(output).__name__ for output in outputs if not isinstance(output, Value)]
    if others or not outputs:
        given = others[0] if others else "an empty list"
        raise TypeError(f"draw takes a Value, such as a model's loss, or a list of them, not {given}")
    if backward and len(outputs) > 1:
        raise ValueError("backward=True starts from one Value: draw them one at a time, or draw their sum")
    suffix = None if path is None else Path(path).suffix.lower()
    if suffix not in (None, *FORMATS):
        raise ValueError(f"cannot tell the format of {str(path)!r}: end it in one of {', '.join(FORMATS)}")

    require_foldable(outputs)
    outline = Outline(outputs)
    picture = _Drawing(outline, fold(outline, depth), backward).picture
    if path is not None:
        encoded = _encoded(picture, str(suffix)[1:])
        with replacing(path, "picture") as partial:
            partial.write_bytes(encoded)
    return picture


def _encoded(picture: Picture, format: str) -> bytes:
    if format == "dot":
        return str(picture.source).encode()
    if format == "png":
        picture = picture.copy()
        picture.graph_attr.update(dpi="144", size="100,100")  # sharp on a slide, and not too big for Cairo
    return render(picture.source, format)


class _Drawing:
    def __init__(self, outline: Outline, folding: Folding, backward: bool) -> None:
        self.outline, self.captions = outline, Captions(outline)
        self.ids = {item: f"n{index}" for index, item in enumerate(folding.items)}
        filled = {x: to_host(x._grad._array) for x in outline.nodes if x._grad is not None}
        self.steps, self.gradients = whole_pass(outline.outputs[0]) if backward else ({}, filled)
        self.contributions = Counter(edge.value for edge in folding.edges if self._steps_along(edge))
        is_flat = set(folding.items) == set(outline.page.members)
        self.writes_rules = is_flat and len(folding.items) <= SCREEN_NODES

        across = folding.length <= SCREEN_LENGTH  # a longer chain runs down the page, which scrolls
        self.picture = _blank_picture(across)
        if backward and outline.outputs[0].size != 1:
            name = self.captions.name(outline.outputs[0])
            self.picture.attr(label=f"<{nodes.text(f'gradients of the sum of {name}', 11, nodes.FAINT)}>")
        self._add_members(self.picture, outline.page, itertools.count())
        for edge in folding.edges:
            self.picture.edge(self.ids[edge.tail], self.ids[edge.head], **self._edge_style(edge))
        if not across:
            self._stack_boxes(folding)

    def _stack_boxes(self, folding: Folding) -> None:
        """Graphviz sets boxes side by side if their rows overlap, so a box's leaves wait for its input."""
        self.picture.graph_attr["newrank"] = "true"  # or rows are chosen in each box by itself
        homes = self.outline.home
        inputs: dict[Box, Item] = {}
        for edge in folding.edges:
            around_value = set(homes[edge.value].outwards())
            for box in homes[edge.uses[0][0]].outwards():
                if box not in around_value:
                    inputs.setdefault(box, edge.tail)
        for item in folding.items:
            if isinstance(item, Value) and item.is_leaf and homes[item] in inputs:
                self.picture.edge(self.ids[inputs[homes[item]]], self.ids[item], style="invis", weight="0")

    def _add_members(self, graph: graphviz.Digraph, box: Box, numbers: Iterator[int]) -> None:
        for item in box.members:
            if item in self.ids:
                graph.node(self.ids[item], self._label(item))
            elif isinstance(item, Box):
                cluster = graphviz.Digraph(f"cluster_{next(numbers)}", graph_attr=_box_style(item))
                self._add_members(cluster, item, numbers)
                graph.subgraph(cluster)

    def _label(self, item: Item) -> str:
        node = self.outline.result(item)
        hidden = item.nodes if isinstance(item, Box) else []
        arrays = [table[n] for table in (self.outline.arrays, self.gradients) for n in hidden if n in table]
        hides_nan = any(np.isnan(array).any() for array in arrays)
        rows = nodes.gradient_rows(self.gradients.get(node), self._is_reached(node), self.contributions[node])
        return nodes.label(self.captions.of(item), self.outline.arrays[node], rows, hides_nan)

    def _is_reached(self, node: Value) -> bool:
        """Before any backward pass there is nothing to tell, so every node counts."""
        return node.requires_grad or not self.gradients

    def _steps_along(self, edge: Edge) -> list[Step]:
        return [self.steps[use] for use in edge.uses if use in self.steps]

    def _edge_style(self, edge: Edge) -> dict[str, str]:
        steps = self._steps_along(edge)
        if not steps:
            return {} if self._is_reached(edge.value) else {"style": "dashed"}
        with np.errstate(all="ignore"):
            contribution = functools.reduce(np.add, [to_host(step.adds._array) for step in steps])
        style = {"dir": "back", "color": nodes.GRADIENT, "penwidth": "1.6"}
        if summaries.trouble(contribution):
            style |= {"color": nodes.INK, "penwidth": "3"}
        elif summaries.is_zero(contribution):
            style["color"] = nodes.ZERO_TINT
        words = self._edge_words(edge, steps[0], contribution, style["color"])
        if words:
            style["label"] = f"<{nodes.table([nodes.cell(nodes.lines(words))], cellpadding=3)}>"
        return style

    def _edge_words(self, edge: Edge, step: Step, contribution: Array, colour: str) -> list[str]:
        words = []
        rule = _wrapped(step.rule.partition(" += ")[2])
        if isinstance(edge.head, Value) and step.summed_from is not None:
            words.append(nodes.text("Σ over broadcast", 11, colour, bold=True))
            words.append(nodes.text(f"{step.summed_from} → {contribution.shape}", 11, colour))
        elif isinstance(edge.head, Value) and self.writes_rules and len(rule) <= 2:
            words += [nodes.text(line, 12, colour) for line in rule]
        if contribution.size == 1:
            words.append(nodes.text(summaries.number(contribution.item()), 12, colour, bold=True))
        return words


def _wrapped(rule: str) -> list[str]:
    """In lines that keep each shape whole."""
    lines = textwrap.wrap(re.sub(r"(?<=\d,) (?=\d)", "\0", rule), RULE_WIDTH, break_long_words=False)
    return [line.replace("\0", " ") for line in lines]


def _blank_picture(across: bool) -> Picture:
    page = {"rankdir": "LR" if across else "TB", "nodesep": "0.25", "ranksep": "0.3", "pad": "0.15"}
    return Picture(
        "computation",
        graph_attr={"fontname": FONT, "labeljust": "l", **page},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"fontname": FONT, "color": nodes.LINE, "arrowsize": "0.7", "penwidth": "1.2"},
    )


def _box_style(box: Box) -> dict[str, str]:
    words = [nodes.text(box.title, 13, "#4b3a7c", bold=True)]
    words += [nodes.text(x, 10, nodes.FAINT) for x in note(box.kind if box.path else "", box.parameters)]
    return {
        "label": f"<{nodes.lines(words, align='left')}>",
        "style": "rounded,filled",
        "color": "#b3a7d6",
        "fillcolor": "#f9f7fd" if box.depth % 2 else "#f0ecf9",
        "margin": "10",
    }

"""`tn.draw`: the graph as a Graphviz picture, with the backward pass on its edges if you ask."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import graphviz
import numpy as np

from .. import errors
from ..backward import Contribution, first_upstream, walk
from ..dtypes import Array
from ..modes import no_grad
from ..value import Value
from . import cards, summaries
from .folding import Edge, Folding, fold
from .outline import Box, Item, Outline
from .rendering import Picture, render

FORMATS = (".svg", ".png", ".pdf", ".dot")
FONT = "Helvetica,Arial,sans-serif"
LONGEST_ROW = 10  # a longer chain of cards runs down the page


def draw(
    value: Value | Sequence[Value],
    path: str | os.PathLike[str] | None = None,
    depth: int | None = None,
    backward: bool = False,
) -> Picture:
    """Draw all that `value`, or a list of `Value`s, was computed from. The result shows in a notebook.

    `path` ends in .svg, .png, .pdf or .dot. `depth` is how many levels of modules are open; by default, as
    many as fit a screen. The cards show whatever `.grad` holds. With `backward=True` they show a backward
    pass of the drawing's own, which flows along the edges and changes no `.grad`.

    >>> x = Value(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    outputs = list(value) if isinstance(value, list | tuple) else [value]
    if not outputs or not all(isinstance(output, Value) for output in outputs):
        raise TypeError(
            f"draw takes a Value, such as a model's loss, or a list of them, not {type(value).__name__}"
        )
    if backward and len(outputs) > 1:
        raise ValueError("backward=True starts from one Value: draw them one at a time, or draw their sum")
    suffix = None if path is None else Path(path).suffix.lower()
    if suffix not in (None, *FORMATS):
        raise ValueError(f"cannot tell the format of {str(path)!r}: end it in one of {', '.join(FORMATS)}")

    outline = Outline(outputs)
    picture = _Drawing(outline, fold(outline, depth), backward).picture
    if path is not None:
        Path(path).write_bytes(_encoded(picture, str(suffix)[1:]))
    return picture


def _encoded(picture: Picture, format: str) -> bytes:
    if format == "dot":
        return str(picture.source).encode()
    if format == "png":
        picture = picture.copy()
        picture.graph_attr.update(
            dpi="144", size="100,100"
        )  # sharp on a slide, and within what Cairo can hold
    return render(picture.source, format)


class _Drawing:
    def __init__(self, outline: Outline, folding: Folding, backward: bool) -> None:
        self.outline, self.folding, self.backward = outline, folding, backward
        self.ids = {item: f"n{index}" for index, item in enumerate(folding.items)}
        self.gradients = {node: node._grad._array for node in outline.nodes if node._grad is not None}
        self.flows: dict[tuple[Value, int], Contribution] = {}
        self.shares: dict[Value, int] = defaultdict(int)
        if backward:
            self._run_backward(outline.outputs[0])

        self.picture = Picture(
            "computation",
            graph_attr={
                "rankdir": "LR" if folding.length <= LONGEST_ROW else "TB",
                "fontname": FONT, "nodesep": "0.25", "ranksep": "0.35", "pad": "0.15", "labeljust": "l",
            },
            node_attr={"shape": "plain", "fontname": FONT},
            edge_attr={"color": cards.LINE, "arrowsize": "0.7", "penwidth": "1.2", "fontname": FONT},
        )  # fmt: skip
        self._add_members(self.picture, outline.page)
        for edge in folding.edges:
            self.picture.edge(self.ids[edge.tail], self.ids[edge.head], **self._edge_style(edge))

    def _run_backward(self, output: Value) -> None:
        if not output.requires_grad:
            raise errors.no_graph()
        with no_grad(), np.errstate(all="ignore"):  # the picture shows any NaN
            upstream = first_upstream(output, np.ones(output.shape))
            self.gradients = {output: upstream._array}
            for step in walk(output, upstream):
                self.flows[step.node, step.position] = step
                self.gradients[step.input] = step.total._array
        for edge in self.folding.edges:
            self.shares[edge.value] += any(use in self.flows for use in edge.uses)

    def _add_members(self, graph: graphviz.Digraph, box: Box) -> None:
        for item in box.members:
            if item in self.ids:
                graph.node(self.ids[item], cards.label(self._card(item)))
            elif isinstance(item, Box):
                heading = cards.cell(cards.text(item.title, 13, "#4b3a7c", bold=True))
                heading += cards.cell(cards.text(f"  {item.subtitle}", 10, cards.FAINT), valign="bottom")
                style = {"style": "rounded,filled", "color": "#b3a7d6", "margin": "10"}
                style["fillcolor"] = "#f7f5fc" if item.depth % 2 else "#eeeaf8"
                name = f"cluster_{len(self.ids)}"
                self.ids[item] = name
                cluster = graphviz.Digraph(name, graph_attr={"label": f"<{cards.table([heading])}>", **style})
                self._add_members(cluster, item)
                graph.subgraph(cluster)

    def _card(self, item: Item) -> cards.Card:
        node = self.outline.result(item)
        array = self.outline.arrays[node]
        shape = [str(array.shape)] * bool(array.ndim)
        if isinstance(item, Box):
            kind, title, detail, notes = "module", item.title, "", [*filter(None, [item.subtitle]), *shape]
        else:
            kind = "op" if node.inputs else "leaf" if node.requires_grad else "data"
            name = node.name or self.outline.parameter_names.get(node)
            title, detail, notes = (
                name or node.op.name,
                f"= {node.op.name}" if name and node.inputs else "",
                shape,
            )
        reached = node.requires_grad or not self.gradients
        return cards.Card(
            kind, title, detail, notes, array, self.gradients.get(node), reached, self.shares[node]
        )

    def _edge_style(self, edge: Edge) -> dict[str, str]:
        steps = [self.flows[use] for use in edge.uses if use in self.flows]
        if not steps:
            return {} if edge.value.requires_grad or not self.gradients else {"style": "dashed"}
        style = {"dir": "back", "color": cards.GRADIENT, "penwidth": "1.6"}
        share: Array = sum((step.share._array for step in steps[1:]), steps[0].share._array)
        words = []
        if share.size <= 3:
            words.append(
                cards.text(" ".join(x for row in summaries.numbers(share) for x in row), 11, cards.GRADIENT)
            )
        if isinstance(edge.head, Value) and steps[0].raw.shape != share.shape:
            words.append(cards.text(f"Σ {steps[0].raw.shape} → {share.shape}", 10, cards.GRADIENT))
        if words:
            style["label"] = f"<{cards.table([cards.cell(w) for w in words])}>"
        return style

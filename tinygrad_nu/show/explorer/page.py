"""`tn.explore`: one web page, with nothing to fetch, for browsing a graph and stepping through its pass."""

import base64
import html
import json
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ...backward import topological_order
from ...support.atomic_writes import replacing
from ...support.devices import to_host
from ...support.dtypes import Array
from ...value import Value
from .. import summaries
from ..graph.captions import Captions
from ..graph.folding import Edge, Folding
from ..graph.outline import Box, Item, Outline
from ..layer_outputs import heads_of, is_attention
from ..naming import is_number
from ..steps import Step, whole_pass
from . import layout

MOST_NODES = 5000
HEAT_CELLS = 1_000_000  # for all of a page's heat maps together, at a byte each
SHADES = np.r_[0:128, np.nan, -127:0] / 127  # of each such byte: it is signed, and -128 is a NaN or an inf
CORNER = 6  # rows and columns of a tensor that the page has as numbers
MOST_HEADS, MOST_POSITIONS = 16, 64
SCRIPTS = ("explorer_layout.js", "explorer_panel.js", "explorer.js")


@dataclass(frozen=True, repr=False)
class Page:
    """The explorer's HTML, and the file that it was written to. It shows in a notebook."""

    html: str
    path: Path | None

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 680px; border: 1px solid #cbd2d9"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return f"<explorer page{f' in {self.path}' if self.path else ''}>"


def explore(value: Value, path: str | os.PathLike[str] | None = None) -> Page:
    """Make a page for browsing the graph behind `value`, and write it to `path` if there is one.

    The page has a backward pass of its own, from the sum of `value`. No `.grad` is touched.
    """
    if not isinstance(value, Value):
        raise TypeError(f"explore takes one Value, such as a model's loss, not {type(value).__name__}")
    if (count := sum(not is_number(node) for node in topological_order(value))) > MOST_NODES:
        raise ValueError(
            f"this graph is too big to explore: it has {count:,} nodes, and the limit is "
            f"{MOST_NODES:,}. Run fewer steps or layers, or fold its modules with tn.draw(value, depth=1)"
        )
    graph = json.dumps(_Description(Outline([value])).whole(), separators=(",", ":"))
    text = Template(_asset("explorer.html")).substitute(
        style=_asset("explorer.css"),
        graph=graph.replace("<", "\\u003c"),  # so that no name can end the script element
        script="\n".join(map(_asset, SCRIPTS)),
    )
    page = Page(text, None if path is None else Path(path))
    if page.path is not None:
        with replacing(page.path, "page") as partial:
            partial.write_text(text, encoding="utf-8")
    return page


def _asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


class _Description:
    """The graph as the page's script reads it. Items and tensors refer to each other by their index."""

    def __init__(self, outline: Outline) -> None:
        boxes = [outline.page, *outline.boxes.values()]
        self.contents = {box: Folding(outline, box, box.depth).checked() for box in boxes}
        self.outline, self.captions = outline, Captions(outline)
        items: list[Item] = [*boxes, *outline.nodes]
        self.index = {item: n for n, item in enumerate(items)}
        output = outline.outputs[0]
        self.steps, self.gradients = whole_pass(output) if output.requires_grad else ({}, {})
        self.arrays: dict[int, tuple[int, Array]] = {}

    def whole(self) -> dict[str, Any]:
        items = [self._box(item) if isinstance(item, Box) else self._node(item) for item in self.index]
        steps = [self._step(step) for step in self.steps.values()]
        side = int(np.clip((HEAT_CELLS / len(self.arrays)) ** 0.5, 8, 48))
        return {
            "nodeSize": {"width": layout.NODE_WIDTH, "height": layout.NODE_HEIGHT},
            "colours": [summaries.colour(shade) for shade in SHADES],
            "output": self.index[self.outline.outputs[0]],
            "items": items,
            "steps": steps,
            "tensors": [_tensor(to_host(array), side) for _, array in self.arrays.values()],
        }

    def _refer(self, array: Array | None) -> int | None:
        """Many ops pass an array on unchanged, and the page holds it once."""
        return None if array is None else self.arrays.setdefault(id(array), (len(self.arrays), array))[0]

    def _node(self, node: Value) -> dict[str, Any]:
        array = self.outline.arrays[node]
        return {
            **self.captions.of(node)._asdict(),
            "name": self.captions.name(node),
            "op": node.op.name,
            "parent": self.index[self.outline.home[node]],
            "source": node.source and [str(node.source), node.source.text],
            "value": self._refer(array),
            "gradient": self._refer(self.gradients.get(node)),
            "heads": _heads(array) if is_attention(node) else None,
        }

    def _box(self, box: Box) -> dict[str, Any]:
        return {
            **self.captions.of(box)._asdict(),
            "name": box.title,
            "op": box.kind,
            "parent": box.parent and self.index[box.parent],
            "result": self.index[self.outline.result(box)],
            "layout": self._layout(box),
        }

    def _layout(self, box: Box) -> dict[str, Any]:
        """A value that crosses the box's border gets a place on that border, where its edge continues."""
        inside, contents = set(box.nodes), self.contents[box]
        places: dict[tuple[str, Item], int] = {}

        def place(role: str, item: Item) -> int:
            return places.setdefault((role, item), len(places))

        for item in contents.items:
            place("node", item)
        edges = [
            (place("node" if edge.value in inside else "in", edge.tail), place("node", edge.head), edge)
            for edge in contents.edges
        ]
        for node in box.nodes:
            users = self.outline.users_outside(node, box)
            if uses := [(user, n) for user in users for n, value in enumerate(user.inputs) if value is node]:
                tail = self.outline.visible(node, box.depth)
                edges.append((place("node", tail), place("out", node), Edge(tail, node, node, uses)))

        rows, xs, crossings = layout.lay_out(
            [role for role, _ in places], [(tail, head) for tail, head, _ in edges]
        )
        return {
            "places": [
                {"role": role, "item": self.index[item], "row": row, "x": x}
                for (role, item), row, x in zip(places, rows, xs)
            ],
            "edges": [
                {"tail": tail, "head": head, "crossings": crossing, **self._carried(edge)}
                for (tail, head, edge), crossing in zip(edges, crossings)
            ],
        }

    def _carried(self, edge: Edge) -> dict[str, Any]:
        numbers = [self.steps[use].number for use in edge.uses if use in self.steps]
        return {"value": self.index[edge.value], "steps": numbers}

    def _step(self, step: Step) -> dict[str, Any]:
        return {
            "node": self.index[step.node],
            "input": self.index[step.input],
            "forward": step.forward,
            "rule": step.rule,
            "arriving": self._refer(step.arriving._array),
            "adds": self._refer(step.adds._array),
            "after": self._refer(step.after._array),
            "summedFrom": step.summed_from and str(step.summed_from),
            "contribution": step.contribution,
            "contributions": step.contributions,
        }


def _tensor(array: Array, side: int) -> dict[str, Any]:
    matrix = summaries.as_matrix(array)
    return {
        "shape": str(array.shape),
        "dtype": str(array.dtype),
        "size": array.size,
        "numbers": summaries.numbers(matrix[:CORNER, :CORNER], digits=4),
        "isSmall": array.size > 0 and matrix.shape[0] <= 2 and matrix.shape[1] <= 4,  # for a node
        "statistics": summaries.statistics(array),
        "trouble": summaries.trouble(array),
        "zero": summaries.is_zero(array),
        "heat": _heat_map(array, side) if array.size else None,
    }


def _heat_map(array: Array, side: int) -> dict[str, Any]:
    shades = summaries.shades(array, side, side)
    cells = np.nan_to_num(np.round(shades * 127), nan=-128).astype(np.int8)  # see `SHADES`
    rows, columns = cells.shape
    return {"rows": rows, "columns": columns, "cells": base64.b64encode(cells.tobytes()).decode()}


def _heads(weights: Array) -> list[dict[str, Any]]:
    """A heat map for each head of (..., heads, queries, keys), for the first sequence of a batch."""
    heads = heads_of(weights, sample=0)
    roots = np.sign(heads) * np.sqrt(np.abs(heads))  # which keep the small weights of a long row visible
    return [_heat_map(head, MOST_POSITIONS) for head in roots[:MOST_HEADS]]

"""Where things go inside one box of the explorer, according to Graphviz.

Each box is laid out by itself, with the boxes inside it folded. The page unfolds one by making room for its
layout, so a few small layouts serve every way of folding the graph.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ..graph.rendering import render

NODE_WIDTH, NODE_HEIGHT = 264, 98
POINTS_PER_INCH = 72


class Layout(NamedTuple):
    rows: list[int]  # of each place, from the top
    xs: list[int]  # of each place's centre
    crossings: list[list[int]]  # for each edge, where it crosses each row between its ends


def lay_out(roles: Sequence[str], edges: Sequence[tuple[int, int]]) -> Layout:
    """Arrange places in rows. Each is a "node", or a point where an edge comes "in" or goes "out"."""
    size = f"width={NODE_WIDTH / POINTS_PER_INCH:.3f} height={NODE_HEIGHT / POINTS_PER_INCH:.3f}"
    lines = [f'nodesep=0.3 node [shape=box fixedsize=true label="" {size}] edge [dir=none]']
    for place, role in enumerate(roles):
        rank = {"in": "source", "out": "sink"}.get(role)
        lines.append(f"{{rank={rank} {place} [shape=point width=0.1 height=0.1]}}" if rank else str(place))
    lines += [f"{tail} -> {head} [id={number}]" for number, (tail, head) in enumerate(edges)]
    return _read("digraph {\n" + "\n".join(lines) + "\n}")


@lru_cache(maxsize=64)  # a model repeats its layers
def _read(source: str) -> Layout:
    graph = json.loads(render(source, "json0"))
    nodes = {node["_gvid"]: node for node in graph["objects"] if "pos" in node}
    centres = {int(node["name"]): _points(node["pos"])[0] for node in nodes.values()}
    heights = sorted({y for _, y in centres.values()})
    row_at = {y: row for row, y in enumerate(heights)}
    rows = [row_at[centres[place][1]] for place in sorted(centres)]
    crossings = []
    for edge in sorted(graph.get("edges", []), key=lambda edge: int(edge["id"])):
        first, last = (rows[int(nodes[edge[end]]["name"])] for end in ("tail", "head"))
        crossed = range(first, last, 1 if first < last else -1)[1:]
        crossings.append(_crossings(edge["pos"], [heights[row] for row in crossed]))
    return Layout(rows, [round(centres[place][0]) for place in sorted(centres)], crossings)


def _points(text: str) -> Any:
    """Graphviz's "x,y x,y ...", with y turned to run down the page."""
    return np.array([point.split(",") for point in text.split()], float) * [1, -1]


def _crossings(spline: str, heights: list[float]) -> list[int]:
    """The x at which a chain of cubic Bézier curves passes each height."""
    p = _points(spline)[:, None]
    t = np.linspace(0, 1, 16)[:, None]
    curves = (1 - t) ** 3 * p[:-1:3] + 3 * t * (1 - t) * ((1 - t) * p[1::3] + t * p[2::3]) + t**3 * p[3::3]
    x, y = curves.reshape(-1, 2).T
    order = np.argsort(y)
    return [round(crossing) for crossing in np.interp(heights, y[order], x[order])]

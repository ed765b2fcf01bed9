"""Which nodes and edges are left when some boxes are folded, and whether Graphviz can lay them out."""

from __future__ import annotations

from collections.abc import Sequence
from string import digits
from typing import Literal, NamedTuple

from ...value import Value
from .edges import MOST_IN_A_ROW, Bundles
from .edges import Edge as Edge
from .outline import Box, Item, Outline

# Graphviz's time grows steeply with the nodes, and with the rows of nodes that the edges have to pass.
MOST_NODES, MOST_SPAN = 600, 6000
Which = Literal["none", "first", "all"]


class Opening(NamedTuple):
    """Which boxes of a picture are open."""

    depth: int  # levels of modules
    steps: Which = "all"
    blocks: Which = "all"  # the steps that are modules, as far as `depth` allows
    middles: Literal["none", "short", "all"] = "all"
    is_sparing: bool = False  # below the outermost level, opens no single layer, and one block of a list

    def opens(self, box: Box) -> bool:
        if box.role == "middle":
            is_short = box.parent is not None and len(box.parent.steps) <= MOST_IN_A_ROW
            return self.middles == "all" or (self.middles == "short" and is_short)
        is_spared = self.is_sparing and box.role == "module" and box.depth > 1 and _adds_little(box)
        if is_spared or box.is_one_formula:
            return False
        if box.role in ("step", "module") and box.steps:
            which = self.steps if box.role == "step" else self.blocks
            return box.depth <= self.depth and (which == "all" or (which == "first" and box.steps[0] == 1))
        return box.role in ("module", "repetition") and box.depth <= self.depth


def _adds_little(box: Box) -> bool:
    """Is this module a single layer, or one like an earlier in its list?"""
    assert box.parent is not None
    modules = [x for x in box.parent.members if isinstance(x, Box) and x.role == "module"]
    alike = [x for x in modules if (x.kind, x.path.rstrip(digits)) == (box.kind, box.path.rstrip(digits))]
    holds_more = any(isinstance(x, Box) and x.role in ("module", "repetition") for x in box.members)
    return not holds_more or box is not min(alike, key=lambda x: (len(x.path), x.path))


class Folding:
    """The items that show in `box`, and the edges between them. By default these are just its members."""

    def __init__(self, outline: Outline, box: Box, opening: Opening | None = None) -> None:
        self.outline = outline
        hidden_by: dict[Box, Box | None] = {}
        for inner in box.inwards():
            is_open = inner is box or (opening is not None and opening.opens(inner))
            hidden_by[inner] = (inner.parent and hidden_by.get(inner.parent)) or (None if is_open else inner)
        wholes = {node: outline.wholes.get(node, node) for node in box.nodes}
        stands_for = {node: hidden_by[outline.home[x]] or x for node, x in wholes.items()}
        self.items = list(dict.fromkeys(stands_for.values()))
        edges: dict[tuple[Value, Item, int | None], Edge] = {}
        for node, head in stands_for.items():
            for position, value in outline.inputs(node):
                tail = stands_for.get(value, value)
                if tail is not head:
                    key = (value, head, None if isinstance(head, Box) else position)
                    edges.setdefault(key, Edge(tail, head, value, [])).uses.append((node, position))
        self.edges = list(edges.values())
        self.shared_by: dict[Item, int] = {}
        if opening is not None:
            bundles = Bundles(outline, self.edges)
            self.edges, self.shared_by = bundles.edges, bundles.shared_by
        self.length, self.span = _extent(self.edges)
        self.can_be_laid_out = len(self.items) <= MOST_NODES and self.span <= MOST_SPAN

    def checked(self, fitting_depth: int | None = None) -> Folding:
        if not self.can_be_laid_out:
            raise too_big(len(self.items), self.span, fitting_depth)
        return self


def _extent(edges: Sequence[Edge]) -> tuple[int, int]:
    """The longest chain of nodes, and how many rows the edges cross, with each node as late as it can be."""
    rows: dict[Item, int] = {}
    for edge in reversed(edges):
        rows[edge.tail] = max(rows.get(edge.tail, 0), rows.setdefault(edge.head, 0) + 1)
    return max(rows.values(), default=0) + 1, sum(abs(rows[edge.tail] - rows[edge.head]) for edge in edges)


def too_big(count: int, span: int = 0, depth: int | None = None) -> ValueError:
    """`depth` is one at which the graph does fit."""
    size = f"{count:,} nodes or more, and the limit is {MOST_NODES}"
    if count <= MOST_NODES:
        size = f"edges that cross {span:,} rows of nodes in all, and the limit is {MOST_SPAN:,}"
    fix = "put each of its parts in an nn.Module, which folds into one node"
    if depth is not None:
        fix = f"fold its modules with depth={depth}"
    return ValueError(f"this graph is too big to lay out: it has {size}. Run fewer steps, or {fix}")

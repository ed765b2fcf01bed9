"""Which nodes and edges are left when the modules below some depth are folded, and whether they fit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...value import Value
from ..naming import nodes_behind
from .outline import Box, Item, Outline

SCREEN_NODES, SCREEN_LENGTH = 30, 10  # what one screen shows legibly: in all, and one after another
# Graphviz's time grows steeply with the nodes, and with the rows of nodes that the edges have to pass.
MOST_NODES, MOST_SPAN = 600, 6000


class Edge(NamedTuple):
    """`value`, which `tail` stands for or holds, goes into `head`."""

    tail: Item
    head: Item
    value: Value
    uses: list[tuple[Value, int]]  # the nodes that read it, and as which input; several only inside a box


class Folding:
    """The items that show in `box` when `depth` levels of boxes are open, and the edges between them."""

    def __init__(self, outline: Outline, box: Box, depth: int | None = None) -> None:
        stands_for = {
            node: outline.member(node, box) if depth is None else outline.visible(node, depth)
            for node in box.nodes
        }
        self.items = list(dict.fromkeys(stands_for.values()))
        edges: dict[tuple[Value, Item, int | None], Edge] = {}
        for node, head in stands_for.items():
            for position, value in outline.inputs(node):
                tail = stands_for.get(value, value)
                if tail is not head:
                    key = (value, head, None if isinstance(head, Box) else position)
                    edges.setdefault(key, Edge(tail, head, value, [])).uses.append((node, position))
        self.edges = list(edges.values())
        self.length, self.span = _extent(self.edges)
        self.fits_a_screen = len(self.items) <= SCREEN_NODES and self.length <= SCREEN_LENGTH
        self.can_be_laid_out = len(self.items) <= MOST_NODES and self.span <= MOST_SPAN

    def checked(self, fitting_depth: int | None = None) -> Folding:
        if not self.can_be_laid_out:
            raise _too_big(len(self.items), self.span, fitting_depth)
        return self


def _extent(edges: Sequence[Edge]) -> tuple[int, int]:
    """The longest chain of nodes, and how many rows the edges cross, with each node as late as it can be."""
    rows: dict[Item, int] = {}
    for edge in reversed(edges):
        rows[edge.tail] = max(rows.get(edge.tail, 0), rows.setdefault(edge.head, 0) + 1)
    return max(rows.values(), default=0) + 1, sum(abs(rows[edge.tail] - rows[edge.head]) for edge in edges)


def fold(outline: Outline, depth: int | None) -> Folding:
    """Open `depth` levels of modules. By default, open the outermost and as many more as fit a screen."""
    if depth is not None and (type(depth) is not int or depth < 0):
        raise ValueError(f"depth is how many levels of modules to open: 0, 1, 2 and so on, not {depth!r}")
    levels = max(box.depth for box in outline.home.values())
    foldings = [Folding(outline, outline.page, level) for level in range(levels + 1)]
    possible = [level for level, folding in enumerate(foldings) if folding.can_be_laid_out]
    if depth is None:
        depth = max((level for level in possible if level <= 1 or foldings[level].fits_a_screen), default=0)
    return foldings[min(depth, levels)].checked(max(possible, default=None))


def require_foldable(outputs: Sequence[Value]) -> None:
    """Ops outside every module cannot be folded. Counting them first refuses a huge graph at once."""
    if (loose := sum(not node.is_leaf and node.scope is None for node in nodes_behind(outputs))) > MOST_NODES:
        raise _too_big(loose)


def _too_big(count: int, span: int = 0, depth: int | None = None) -> ValueError:
    """`depth` is one at which the graph does fit."""
    size = f"{count:,} nodes or more, and the limit is {MOST_NODES}"
    if count <= MOST_NODES:
        size = f"edges that cross {span:,} rows of nodes in all, and the limit is {MOST_SPAN:,}"
    fix = "put its repeated parts in an nn.Module, which folds into one node"
    if depth is not None:
        fix = f"fold its modules with depth={depth}"
    return ValueError(f"this graph is too big to lay out: it has {size}. Run fewer steps, or {fix}")

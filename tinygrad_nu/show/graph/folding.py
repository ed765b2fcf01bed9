"""Which nodes and edges are left when some boxes are folded, and whether Graphviz can lay them out."""

from __future__ import annotations

from collections.abc import Sequence
from string import digits
from typing import Literal, NamedTuple

from ...value import Value
from .outline import Box, Item, Outline

# Graphviz's time grows steeply with the nodes, and with the rows of nodes that the edges have to pass.
MOST_NODES, MOST_SPAN = 600, 6000
MOST_IN_A_ROW = 6  # steps, where all of a short repetition are shown
Which = Literal["none", "first", "all"]


class Edge(NamedTuple):
    """`value`, which `tail` stands for or holds, goes into `head`."""

    tail: Item
    head: Item
    value: Value
    uses: list[tuple[Value, int]]  # the nodes that read it, and as which input; several only inside a box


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
        if box.is_one_formula or (
            self.is_sparing and box.role == "module" and box.depth > 1 and _adds_little(box)
        ):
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

    def __init__(self, outline: Outline, box: Box, opening: Opening | int | None = None) -> None:
        self.outline = outline
        opening = Opening(opening) if isinstance(opening, int) else opening
        hidden_by: dict[Box, Box | None] = {}
        for inner in box.inwards():
            is_open = inner is box or (opening is not None and opening.opens(inner))
            hidden_by[inner] = (inner.parent and hidden_by.get(inner.parent)) or (None if is_open else inner)
        wholes = {node: outline.wholes.get(node, node) for node in box.nodes}
        self.stands_for = {node: hidden_by[outline.home[x]] or x for node, x in wholes.items()}
        self.items = list(dict.fromkeys(self.stands_for.values()))
        edges: dict[tuple[Value, Item, int | None], Edge] = {}
        for node, head in self.stands_for.items():
            for position, value in outline.inputs(node):
                tail = self.stands_for.get(value, value)
                if tail is not head:
                    key = (value, head, None if isinstance(head, Box) else position)
                    edges.setdefault(key, Edge(tail, head, value, [])).uses.append((node, position))
        self.edges = list(edges.values())
        self.shared_by: dict[Item, int] = {}
        self._counted: dict[Item, set[Box]] = {}
        if opening is not None:
            self._bundle()
        self.length, self.span = _extent(self.edges)
        self.can_be_laid_out = len(self.items) <= MOST_NODES and self.span <= MOST_SPAN

    def _bundle(self) -> None:
        """What all steps read has edges to the first alone, and one edge joins a group to its neighbour."""
        for box in self.outline.page.inwards():
            if box.role == "repetition" and box.shared:
                self._share(box)
        bundles: dict[object, Edge] = {}
        for edge in self.edges:
            is_group = isinstance(edge.tail, Box) and (
                edge.tail.steps or edge.tail.role in ("weights", "formulas")
            )
            key = (edge.tail, edge.head) if is_group or edge.value in self.outline.wholes else id(edge)
            bundles.setdefault(key, edge._replace(uses=[])).uses.extend(edge.uses)
        self.edges = list(bundles.values())

    def _share(self, repetition: Box) -> None:
        step_of = {node: step.steps[0] for step in repetition.each_step() for node in step.nodes}
        shared = {self.outline.wholes.get(x, x) for x in repetition.shared}
        fans: dict[Item, list[Edge]] = {}
        for edge in self.edges:
            is_inside = isinstance(edge.head, Value) or repetition in list(edge.head.outwards())[1:]
            if (
                is_inside
                and edge.uses[0][0] in step_of
                and self.outline.wholes.get(edge.value, edge.value) in shared
            ):
                fans.setdefault(edge.tail, []).append(edge)
        dropped: set[int] = set()
        for tail, fan in fans.items():
            steps = [{step_of[node] for node, _ in edge.uses if node in step_of} for edge in fan]
            first = min(map(min, steps))
            kept = next(edge for edge, numbers in zip(fan, steps) if first in numbers)
            for edge in [edge for edge, numbers in zip(fan, steps) if first not in numbers]:
                kept.uses.extend(edge.uses)
                dropped.add(id(edge))
            if self.outline.result(tail).is_leaf or any(edge.value in repetition.shared for edge in fan):
                counted = self._counted.setdefault(tail, set())
                if counted.isdisjoint(repetition.outwards()):  # an inner loop's steps are not counted again
                    self.shared_by[tail] = self.shared_by.get(tail, 0) + len(set().union(*steps))
                    counted.add(repetition)
        self.edges = [edge for edge in self.edges if id(edge) not in dropped]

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
    fix = "put its parts in an nn.Module each, which folds into one node"
    if depth is not None:
        fix = f"fold its modules with depth={depth}"
    return ValueError(f"this graph is too big to lay out: it has {size}. Run fewer steps, or {fix}")

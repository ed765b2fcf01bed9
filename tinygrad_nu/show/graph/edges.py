"""The edges of a picture, and how the fans around a repetition shrink to an edge or two."""

from typing import NamedTuple

from ...value import Value
from .outline import Box, Item, Outline

MOST_IN_A_ROW = 6  # steps, where all of a short repetition are shown, each with its own edges


class Edge(NamedTuple):
    """`value`, which `tail` stands for or holds, goes into `head`."""

    tail: Item
    head: Item
    value: Value
    uses: list[tuple[Value, int]]  # the nodes that read it, and as which input; several only inside a box


class Bundles:
    """Fewer `edges`, which carry all the uses of those given. `shared_by` counts an item's reading steps."""

    def __init__(self, outline: Outline, edges: list[Edge]) -> None:
        self.outline, self.edges = outline, edges
        self.shared_by: dict[Item, int] = {}
        self._counted: dict[Item, set[Box]] = {}
        for box in [box for box in outline.page.inwards() if box.role == "repetition"]:
            step_of = {node: step.steps[0] for step in box.each_step() for node in step.nodes}
            self._share(box, step_of)
            self._gather(step_of)
        self._join()

    def _share(self, repetition: Box, step_of: dict[Value, int]) -> None:
        """What all steps read has edges to the first alone."""
        wholes = self.outline.wholes
        shared = {wholes.get(x, x) for x in repetition.shared}
        fans: dict[Item, list[Edge]] = {}
        for edge in self.edges:
            is_open = isinstance(edge.head, Value) or repetition in list(edge.head.outwards())[1:]
            if is_open and edge.uses[0][0] in step_of and wholes.get(edge.value, edge.value) in shared:
                fans.setdefault(edge.tail, []).append(edge)
        for tail, fan in fans.items():
            steps = [{step_of[node] for node, _ in edge.uses if node in step_of} for edge in fan]
            first = min(map(min, steps))
            kept = next(edge for edge, numbers in zip(fan, steps) if first in numbers)
            self._redirect([edge for edge, numbers in zip(fan, steps) if first not in numbers], kept)
            counted = self._counted.setdefault(tail, set())
            if counted.isdisjoint(repetition.outwards()):  # an inner loop's steps are not counted again
                self.shared_by[tail] = self.shared_by.get(tail, 0) + len(set().union(*steps))
                counted.add(repetition)

    def _gather(self, step_of: dict[Value, int]) -> None:
        """What reads many steps, as a stack does, has edges from the first and the last of them alone."""
        fans: dict[Item, list[Edge]] = {}
        for edge in self.edges:
            if edge.value in step_of and edge.uses[0][0] not in step_of:
                fans.setdefault(edge.head, []).append(edge)
        for fan in [fan for fan in fans.values() if len({edge.tail for edge in fan}) > MOST_IN_A_ROW]:
            _, *between, last = sorted(fan, key=lambda edge: step_of[edge.value])
            self._redirect(between, last)

    def _redirect(self, dropped: list[Edge], kept: Edge) -> None:
        kept.uses.extend(use for edge in dropped for use in edge.uses)
        gone = set(map(id, dropped))
        self.edges = [edge for edge in self.edges if id(edge) not in gone]

    def _join(self) -> None:
        """One edge leads from a group, or from a weight's slices, to each of its readers."""
        joined: dict[object, Edge] = {}
        for edge in self.edges:
            tail = edge.tail
            is_group = isinstance(tail, Box) and (tail.steps or tail.role in ("weights", "formulas"))
            key = (tail, edge.head) if is_group or edge.value in self.outline.wholes else id(edge)
            joined.setdefault(key, edge._replace(uses=[])).uses.extend(edge.uses)
        self.edges = list(joined.values())

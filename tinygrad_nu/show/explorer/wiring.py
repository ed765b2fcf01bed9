"""The edges inside each box of the explorer, and the places that they join."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..graph.folding import Edge, Folding
from ..graph.outline import Box, Item, Outline
from . import layout
from .loops import Use, fans


class Wiring:
    def __init__(self, outline: Outline, index: Mapping[Item, int], step_numbers: Mapping[Use, int]) -> None:
        self.outline, self.index, self.step_numbers = outline, index, step_numbers
        self.loose = dict.fromkeys(fans(outline))

    def inside(self, box: Box) -> dict[str, Any]:
        """A value that crosses the box's border gets a place on that border, where its edge continues."""
        inside, contents = set(box.nodes), Folding(self.outline, box).checked()
        places: dict[tuple[str, Item], int] = {}

        def place(role: str, item: Item) -> int:
            return places.setdefault((role, item), len(places))

        for item in contents.items:
            place("node", item)
        edges = [
            (place("node" if edge.value in inside else "in", edge.tail), place("node", edge.head), edge)
            for edge in contents.edges
            if self._is_drawn(edge.uses)
        ]
        for node in box.nodes:
            users = [user for user in dict.fromkeys(self.outline.users[node]) if user not in inside]
            uses = [(user, n) for user in users for n, value in enumerate(user.inputs) if value is node]
            if self._is_drawn(uses):
                tail = self.outline.member(node, box)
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

    def loose_edges(self) -> list[tuple[int, int, list[int]]]:
        """The value, the user and the steps of each edge that has no place in the layout."""
        return [
            (self.index[user.inputs[n]], self.index[user], self._steps([(user, n)])) for user, n in self.loose
        ]

    def _is_drawn(self, uses: Sequence[Use]) -> bool:
        return any(use not in self.loose for use in uses)

    def _carried(self, edge: Edge) -> dict[str, Any]:
        return {"value": self.index[edge.value], "steps": self._steps(edge.uses)}

    def _steps(self, uses: Sequence[Use]) -> list[int]:
        return [self.step_numbers[use] for use in uses if use in self.step_numbers]

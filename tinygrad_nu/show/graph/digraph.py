"""A sheet and its arrangement as a Graphviz graph."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import graphviz

from ...value import Value
from ..naming import is_numbered
from . import nodes
from .arrangement import SLIDE, frames_around
from .captions import note
from .flows import Flow
from .outline import Box, Item
from .rendering import Picture
from .views import LEGIBLE, View

FONT = "Helvetica,Arial,sans-serif"
DIRECTIONS = {"right": "LR", "down": "TB", "left": "RL", "up": "BT"}
PAGE_SCALE = 0.6  # a picture that a slide would shrink further is for a page


def picture(view: View) -> Picture:
    return _Builder(view, view.sheet.flow, view.sheet.labels).graph


def frames(view: View) -> list[Picture]:
    """The pass before its first step, and after each edge. Nodes have one size in all, so nothing moves."""
    sheet = view.sheet
    moments = [sheet.flow.after(n) for n in sorted({0, *map(sheet.flow.last_step, sheet.folding.edges)})]
    moments[-1] = sheet.flow.after(len(sheet.flow.steps))  # steps inside a folded node may come last
    rooms = {
        item: nodes.room_for([sheet.label(item, now) for now in moments]) for item in sheet.folding.items
    }
    pictures = []
    for number, now in enumerate(moments):
        labels = {item: sheet.label(item, now, room) for item, room in rooms.items()}
        pictures.append(_Builder(view, now, labels, f"step {number} of {len(moments) - 1}").graph)
    return pictures


class _Place(NamedTuple):
    row: int
    rank: int
    frames: list[Box]


class _Builder:
    def __init__(self, view: View, now: Flow, labels: dict[Item, str], remark: str = "") -> None:
        self.sheet, self.arrangement = sheet, arrangement = view
        self.folding = sheet.folding
        self.ids = {item: f"n{index}" for index, item in enumerate(sheet.folding.items)}
        self.places = {
            name: _Place(arrangement.rows[item], arrangement.ranks[item], frames_around(sheet.outline, item))
            for item, name in self.ids.items()
        }
        self.looks = {name: {"label": labels[item]} for item, name in self.ids.items()}
        self.graph = _blank_picture(DIRECTIONS[arrangement.direction])
        output = sheet.outline.outputs[0]
        is_summed = bool(now.steps) and not now.is_forward_mode and output.size != 1
        for words in note(remark, f"gradients of the sum of {sheet.captions.short_name(output)}" * is_summed):
            self.graph.attr(label=f"<{nodes.text(words, 11, nodes.FAINT)}>")

        # Graphviz ranks the nodes of a small graph, and of one so long that it runs down a page.
        is_page = arrangement.row_count == 1 and arrangement.scale < PAGE_SCALE and not sheet.is_small
        keeps_ranks = arrangement.row_count > 1 or not (sheet.is_small or is_page)
        edges = self._edges(now)
        self.skipped_into = self._skipped_into([ends for ends, _ in edges])
        numbers = itertools.count()
        for row in range(arrangement.row_count):
            self._add(
                self.graph, [name for name, place in self.places.items() if place.row == row], 0, numbers
            )
        for (tail, head), style in edges:
            distance = self.places[head].rank - self.places[tail].rank
            spacing = {"minlen": str(distance)} if distance > 0 else {"constraint": "false"}
            self.graph.edge(tail, head, **style, **(spacing if keeps_ranks else {}))
        if keeps_ranks or is_page:
            self.graph.graph_attr["newrank"] = "true"  # or ranks are chosen in each box by itself
        if is_page:
            self._stack_boxes()
        elif keeps_ranks:
            self._order_siblings()
            self._spread()
        if arrangement.row_count > 1:
            self._stack_rows([ends for ends, _ in edges])

    def _edges(self, now: Flow) -> list[tuple[tuple[str, str], dict[str, str]]]:
        """An edge between rows is cut in two, and each half gets a connector with the same letter."""
        edges = []
        letters: dict[str, str] = {}
        names = set(map(self.sheet.captions.short_name, self.sheet.outline.nodes))
        free = (letter for letter in map(_letter, itertools.count()) if letter not in names)
        for edge in self.folding.edges:
            tail, head, style = self.ids[edge.tail], self.ids[edge.head], self.sheet.edge_style(edge, now)
            start, end = self.places[tail], self.places[head]
            if _are_steps(edge.tail, edge.head):
                style["weight"] = "20"  # so that they stand in line
            if start.row != end.row:
                letter = letters[tail] = letters.get(tail) or next(free)
                shared = [box for box, other in zip(start.frames, end.frames) if box is other]
                leaving, arriving = f"{tail}_out", f"{tail}_in{end.row}"
                if leaving not in self.places:
                    self.places[leaving] = _Place(start.row, start.rank + 1, shared)
                    edges.append(((tail, leaving), {k: x for k, x in style.items() if k != "label"}))
                before = _Place(end.row, end.rank - 1, shared)
                self.places[arriving] = min(self.places.get(arriving, before), before, key=lambda x: x.rank)
                self.looks[leaving] = self.looks[arriving] = nodes.connector(letter)
                tail = arriving
            edges.append(((tail, head), style))
        return edges

    def _skipped_into(self, edges: list[tuple[str, str]]) -> set[tuple[Box, int]]:
        """The frames, each with its row, that an edge enters over the corner where a title would stand."""
        found: set[tuple[Box, int]] = set()
        for tail, head in edges if self.arrangement.direction == "right" else ():
            start, end = self.places[tail], self.places[head]
            entered = [box for box in end.frames if box not in start.frames]
            found.update((box, end.row) for box in entered[0 if end.rank - start.rank > 1 else 1 :])
        return found

    def _add(self, graph: graphviz.Digraph, names: list[str], level: int, numbers: Iterator[int]) -> None:
        """Add nodes with the same frames down to this level. A box that wraps has a frame in each row."""
        inner: dict[Box, list[str]] = {}
        for name in names:
            if len(self.places[name].frames) > level:
                inner.setdefault(self.places[name].frames[level], []).append(name)
            else:
                graph.node(name, **self.looks[name])
        for box, held in inner.items():
            first_row = min(place.row for place in self.places.values() if box in place.frames)
            row = self.places[held[0]].row
            style = _box_style(box, row > first_row, "right" if (box, row) in self.skipped_into else "left")
            cluster = graphviz.Digraph(f"cluster_{next(numbers)}", graph_attr=style)
            self._add(cluster, held, level + 1, numbers)
            graph.subgraph(cluster)

    def _order_siblings(self) -> None:
        """Named results of one rank stand in the order in which they are used: q, k, v, and f, i, g, o."""
        used: dict[Item, int] = {}
        entering = Counter(edge.head for edge in self.folding.edges)
        for edge in reversed(self.folding.edges):
            rank = self.arrangement.ranks[edge.head]
            rank = (
                used.get(edge.head, rank) if entering[edge.head] == 1 else rank
            )  # as k is used through k.mT
            used[edge.tail] = min(used.get(edge.tail, rank), rank)
        siblings: dict[object, list[str]] = {}
        for item in sorted([item for item in self.ids if item in used], key=used.__getitem__):
            result, place = self.sheet.outline.result(item), self.places[self.ids[item]]
            if result.inputs and not is_numbered(result, self.sheet.captions.name(result)):
                siblings.setdefault((place.row, place.rank, *place.frames), []).append(self.ids[item])
        for names in siblings.values():
            _, rank, around = place = self.places[names[0]]
            column = [x for x in self.places.values() if x.rank == rank and x.frames[: len(around)] == around]
            if len([x for x in column if x.row == place.row or not around]) > len(names):
                continue  # Graphviz may fail to route an edge within a rank, past another node
            is_turned = around and self.arrangement.direction in ("right", "left")
            for pair in itertools.pairwise(names[::-1] if is_turned else names):  # as Graphviz turns a frame
                self.graph.edge(*pair, style="invis", minlen="0")
                self.graph.graph_attr["remincross"] = "false"  # a second pass would shuffle them again

    def _spread(self) -> None:
        """Edges get the length that a slide has left over."""
        if self.arrangement.direction in ("right", "left"):
            spare = 0.93 * SLIDE[0] / LEGIBLE - self.arrangement.length
            gaps = max(self.arrangement.ranks.values()) / self.arrangement.row_count + 2
            self.graph.graph_attr["ranksep"] = f"{0.3 + min(max(spare / gaps / 72, 0), 0.5):.2f}"

    def _stack_rows(self, edges: list[tuple[str, str]]) -> None:
        """Each row starts at an invisible point, and these stand one below another."""
        point = {"shape": "point", "style": "invis", "width": "0"}
        starts = graphviz.Digraph(graph_attr={"rank": "same"}, node_attr=point)
        for row in range(self.arrangement.row_count):
            starts.node(f"row{row}")
            if row:
                starts.edge(f"row{row - 1}", f"row{row}", style="invis")
        self.graph.subgraph(starts)
        parts = {
            name: {name} for name in self.places
        }  # the connected ones, each of which is tied to its point
        for tail, head in edges:
            joined = parts[tail] | parts[head]
            parts |= dict.fromkeys(joined, joined)
        for name, place in self.places.items():
            if place.rank == min(self.places[other].rank for other in parts[name]):
                first = min(other.rank for other in self.places.values() if other.row == place.row)
                self.graph.edge(f"row{place.row}", name, style="invis", minlen=str(place.rank - first + 1))

    def _stack_boxes(self) -> None:
        """Graphviz sets boxes side by side if their ranks overlap, so a box's leaves wait for its input."""
        homes = self.folding.outline.home
        inputs: dict[Box, Item] = {}
        for edge in self.folding.edges:
            around_value = set(homes[edge.value].outwards())
            for box in homes[edge.uses[0][0]].outwards():
                if box not in around_value:
                    inputs.setdefault(box, edge.tail)
        for item in self.ids:
            if isinstance(item, Value) and item.is_leaf and homes[item] in inputs:
                self.graph.edge(self.ids[inputs[homes[item]]], self.ids[item], style="invis", weight="0")


def _are_steps(tail: Item, head: Item) -> bool:
    return all(isinstance(item, Box) and item.steps for item in (tail, head))


def _letter(number: int) -> str:
    return chr(ord("A") + number) if number < 26 else str(number + 1)


def _blank_picture(rankdir: str) -> Picture:
    page = {"rankdir": rankdir, "nodesep": "0.25", "ranksep": "0.3", "pad": "0.15"}
    return Picture(
        "computation",
        graph_attr={"fontname": FONT, "labeljust": "l", **page},
        node_attr={"fontname": FONT, "shape": "plain"},
        edge_attr={"fontname": FONT, "color": nodes.LINE, "arrowsize": "0.7", "penwidth": "1.2"},
    )


def _box_style(box: Box, is_continued: bool, side: str) -> dict[str, str]:
    is_module = box.role == "module"
    words = [
        nodes.text(
            box.title + ", continued" * is_continued, 13, "#4b3a7c" if is_module else "#1d5c4d", bold=True
        )
    ]
    if is_module and not is_continued:
        words += [nodes.text(x, 11, nodes.FAINT) for x in note(box.kind if box.path else "", box.parameters)]
    tints = (
        ("#f0ecf9", "#f9f7fd")[box.depth % 2]
        if is_module
        else "#f3faf7"
        if box.role == "repetition"
        else "#e4f3ed"
    )
    return {
        "label": f"<{nodes.lines(words, align=side)}>",
        "style": "rounded,filled",
        "color": "#b3a7d6" if is_module else "#8fc1b2",
        "fillcolor": tints,
        "margin": "10",
        "labeljust": "c" if box.role == "repetition" else side[0],
    }

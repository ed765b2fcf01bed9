"""Which column each node stands in, where a long chain wraps, and how large the picture will be.

Sizes are estimates in points, so that DOT text needs no Graphviz. The words are those of a picture that runs
to the right: a *column* holds the nodes of one rank, and a *row* is one line of a wrapped chain.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .folding import Folding
from .outline import Box, Item, Outline

SLIDE = 1920, 1080
COLUMN_GAP, NODE_GAP, MARGIN = 22, 18, 22
CONNECTOR = 22.0 + COLUMN_GAP
FRAME, FRAME_TITLE = 22, 34  # what an open box adds to the length, and besides to the breadth
CUT_EDGE, CUT_BOX, CUT_STEPS = 100, 40, 200  # how much longer a row may get, to spare one of these


class Arrangement(NamedTuple):
    direction: str
    scale: float  # pixels to the point, on a slide
    ranks: dict[Item, int]
    rows: dict[Item, int]
    length: float  # of the longest row

    @property
    def row_count(self) -> int:
        return max(self.rows.values()) + 1


class Arranger:
    """`sizes` are the (width, height) of each item, and `gaps` the width of the words on each edge."""

    def __init__(
        self, folding: Folding, sizes: Mapping[Item, tuple[float, float]], gaps: list[float]
    ) -> None:
        self.folding, self.sizes = folding, sizes
        self.ranks = _ranks(folding)
        self.columns: list[list[Item]] = [[] for _ in range(max(self.ranks.values()) + 1)]
        for item, rank in self.ranks.items():
            self.columns[rank].append(item)
        self.frames = {item: frames_around(folding.outline, item) for item in folding.items}
        self.gaps = [0.0] * len(self.columns)
        self.crossing: Counter[int] = Counter()  # the edges that enter or pass each column
        self.passing: Counter[int] = Counter()
        for edge, gap in zip(folding.edges, gaps):
            self.gaps[self.ranks[edge.head]] = max(self.gaps[self.ranks[edge.head]], gap)
            self.crossing.update(range(self.ranks[edge.tail] + 1, self.ranks[edge.head] + 1))
            self.passing.update(range(self.ranks[edge.tail] + 1, self.ranks[edge.head]))
        heads = {edge.head for edge in folding.edges}
        self.readers_of_leaves: dict[Item, list[Item]] = {}
        for edge in [edge for edge in folding.edges if edge.tail not in heads]:
            self.readers_of_leaves.setdefault(edge.tail, []).append(edge.head)
        self.spans: dict[Box, range] = {}
        for rank, column in enumerate(self.columns):
            for box in {box for item in column for box in self.frames[item]}:
                self.spans[box] = range(self.spans.get(box, range(rank, rank)).start, rank + 1)

    def straight(self, direction: str) -> Arrangement:
        return self._arranged(direction, [range(len(self.columns))])

    def wrapped(self, enough: float, most_rows: int) -> Arrangement:
        """In the fewest rows whose scale is `enough`, or else in those with the greatest."""
        best = self.straight("right")
        counts = range(2, min(most_rows, len(self.columns) // 2) + 1)
        for count, care in [*((n, 5) for n in counts[:2]), *((n, 1) for n in counts)]:
            if best.scale < enough:
                best = max(
                    best, self._arranged("right", self._cut(count, care)), key=lambda found: found.scale
                )
        return best

    def _cut(self, count: int, care: int) -> list[range]:
        """Rows of about one length. With more `care`, they rather end where few edges and boxes go on."""
        ends = [0.0, *itertools.accumulate(self._length(rank, 0) for rank in range(len(self.columns)))]
        cuts = [0]
        for left in range(count, 1, -1):
            target = ends[cuts[-1]] + (ends[-1] - ends[cuts[-1]]) / left
            costs = {}
            for rank in range(cuts[-1] + 1, len(self.columns) - left + 2):
                cut = [box for box, span in self.spans.items() if rank in span[1:]]
                boxes = sum(CUT_STEPS if box.steps else CUT_BOX for box in cut)
                costs[rank] = abs(ends[rank] - target) + care * (CUT_EDGE * self.crossing[rank] + boxes)
            cuts.append(min(costs, key=costs.__getitem__))
        return [range(*pair) for pair in itertools.pairwise([*cuts, len(self.columns)])]

    def _arranged(self, direction: str, rows: list[range]) -> Arrangement:
        along = 0 if direction in ("right", "left") else 1
        row_of = {item: n for n, row in enumerate(rows) for rank in row for item in self.columns[rank]}
        # Rows share their ranks. Each but the first begins with one for its connectors, and for leaves.
        lengths = [
            [CONNECTOR] * (n > 0) + [self._length(rank, along) for rank in row] for n, row in enumerate(rows)
        ]
        for leaf, readers in self.readers_of_leaves.items():
            row_of[leaf] = row = min(row_of[reader] for reader in readers)
            if self.ranks[leaf] < rows[row].start:
                lengths[row][0] = max(lengths[row][0], self.sizes[leaf][along] + COLUMN_GAP)
        lengths = [[*row, CONNECTOR] for row in lengths[:-1]] + lengths[-1:]
        length = sum(map(max, itertools.zip_longest(*lengths, fillvalue=0.0))) + COLUMN_GAP * (len(rows) > 1)
        breadth = sum(self._breadth(None, row, 1 - along) for row in rows)
        scale = min(SLIDE[along] / (length + MARGIN), SLIDE[1 - along] / (breadth + MARGIN))
        filled = {row: n for n, row in enumerate(sorted(set(row_of.values())))}
        return Arrangement(
            direction, scale, self.ranks, {x: filled[row] for x, row in row_of.items()}, length + MARGIN
        )

    def _length(self, rank: int, axis: int) -> float:
        frames = sum(span.start == rank for span in self.spans.values()) * (FRAME + axis * FRAME_TITLE)
        words = self.gaps[rank] if axis == 0 else min(self.gaps[rank], 30)
        return max(self.sizes[item][axis] for item in self.columns[rank]) + COLUMN_GAP + frames + words

    def _breadth(self, box: Box | None, row: range, axis: int) -> float:
        """Of what `box` holds in this row. A box inside is everywhere as broad as its broadest column."""
        totals: dict[int, float] = defaultdict(float)
        inner: dict[Box, None] = {}
        for rank in row:
            for item in self.columns[rank]:
                frames = [None, *self.frames[item]]
                if frames[-1] is box:
                    totals[rank] += self.sizes[item][axis] + NODE_GAP
                elif box in frames:
                    inner[self.frames[item][frames.index(box)]] = None
        for frame in inner:
            has_two_lines = frame.role == "module" and self.spans[frame].start in row
            breadth = self._breadth(frame, row, axis) + FRAME + axis * FRAME_TITLE / (2 - has_two_lines)
            for rank in set(row).intersection(self.spans[frame]):
                totals[rank] += breadth
        if box is None:  # edges that pass a column need room in it
            for rank in row:
                totals[rank] += NODE_GAP * self.passing[rank]
        return max(totals.values())


def frames_around(outline: Outline, item: Item) -> list[Box]:
    """The open boxes around an item that are drawn, from the outermost inwards."""
    home = item.parent if isinstance(item, Box) else outline.home[item]
    around = list(home.outwards())[-2::-1] if home else []
    return [box for box in around if box.role != "middle"]


def _waits_for(folding: Folding) -> dict[Item, list[Item]]:
    """Each item's inputs. The leaves of a step wait for the step before, or Graphviz would make stairs."""
    inputs: dict[Item, list[Item]] = {item: [] for item in folding.items}
    steps = {
        item: next(
            (x for x in frames_around(folding.outline, item) if x.steps and x.role != "repetition"), None
        )
        for item in folding.items
    }
    carried: dict[Box | None, list[Item]] = defaultdict(list)
    for edge in folding.edges:
        inputs[edge.head].append(edge.tail)
        if steps[edge.tail] and steps[edge.head] and steps[edge.tail] is not steps[edge.head]:
            carried[steps[edge.head]].append(edge.tail)
    return {item: found or carried[steps[item]] for item, found in inputs.items()}


def _ranks(folding: Folding) -> dict[Item, int]:
    """Each item as early as it can be; but a weight, and what is made of it alone, just before its reader."""
    entering = _waits_for(folding)
    ranks: dict[Item, int] = {}
    readers: dict[Item, set[Item]] = defaultdict(set)
    started, pending = set[Item](), folding.items[::-1]
    while pending:  # a depth-first search, which passes over the cycles that folded gradients may form
        item = pending[-1]
        started.add(item)
        if waiting := [x for x in entering[item] if x not in started]:
            pending.append(waiting[0])
        elif pending.pop() not in ranks:
            before = [x for x in entering[item] if x in ranks]
            ranks[item] = 1 + max((ranks[x] for x in before), default=-1)
            for x in before:
                readers[x].add(item)
    loose: set[Item] = set()
    for item in ranks:
        if all(x in loose and len(readers[x]) == 1 for x in entering[item]):
            loose.add(item)
    for item in reversed(ranks):
        if item in loose and readers[item]:
            ranks[item] = min(ranks[x] for x in readers[item]) - 1
    used = {rank: n for n, rank in enumerate(sorted(set(ranks.values())))}
    return {item: used[rank] for item, rank in ranks.items()}

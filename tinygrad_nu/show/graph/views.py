"""Choosing how much of a graph to show: as much as is legible on a 16:9 slide."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ...value import Value
from ..derivative_names import original
from ..naming import is_numbered, preferred_names
from . import nodes
from .arrangement import Arrangement, frames_around
from .captions import Captions
from .columns import sources_of_columns
from .flows import Flow
from .folding import Folding, Opening, Which, too_big
from .grouping import condensed, grouped
from .numbering import numbered_by_step
from .outline import Box, Outline
from .sheet import SMALL_NODES, Sheet

MOST_ROWS = 24
OPENED_LENGTH = 16  # nodes in a chain, at most, after opening more than the outermost module
MOST_ON_A_SLIDE = 80
LEGIBLE = 14 / nodes.SMALLEST_FONT  # the scale at which the smallest text is 14 pixels high
TOLERABLE = 1.1  # down to this scale, a small graph stays in one row, and derivatives keep their numbers


class View(NamedTuple):
    sheet: Sheet
    arrangement: Arrangement


def _is_brief(sheet: Sheet) -> bool:
    return len(sheet.folding.items) <= SMALL_NODES and sheet.folding.length <= OPENED_LENGTH


class Views:
    """The ways of drawing one graph. `numbers` and `direction` are the caller's, or `None` if free."""

    def __init__(self, outputs: list[Value], flow: Flow, numbers: bool | None, direction: str | None) -> None:
        self.outputs, self.flow, self.numbers, self.direction = outputs, flow, numbers, direction
        self.names = preferred_names(outputs, "out" if flow.is_forward_mode else "loss")
        self.nameless = {x for x, name in self.names.items() if is_numbered(x, name)}
        self.in_loops = numbered_by_step(outputs, self.names)
        self.plain = Captions(self._outline(), self.names, self.in_loops)
        self.levels = max(box.depth for box in self.plain.outline.home.values())

    def _outline(self) -> Outline:
        """A transform's copy of its argument is drawn as the argument, and columns as their data."""
        outline = Outline(self.outputs)
        outline.wholes |= sources_of_columns(outline)
        if any(node.origin for node in outline.nodes):
            copies = [x for x in outline.nodes if x in self.nameless and original(x) is not x]
            outline.wholes |= {x: original(x) for x in copies}
        return outline

    @cached_property
    def by_op(self) -> Captions:
        return Captions(grouped(self._outline()), self.names, self.in_loops)

    @cached_property
    def by_formula(self) -> Captions:
        return Captions(
            condensed(self._outline(), self.nameless), self.names, self.in_loops, is_condensed=True
        )

    def folded(self, depth: int | None) -> View:
        """A small graph whole. Of a larger one, the deepest legible level, and at least the outermost."""
        whole = self._sheet(self.plain, Opening(self.levels if depth is None else depth))
        if whole.is_small:
            return self._arranged(whole, TOLERABLE)
        if depth is not None:
            return self._at(depth)
        for level in range(self.levels, 1, -1):
            sheets = [sheet for sheet in self._sheets(level, "first", is_optional=True) if _is_brief(sheet)]
            if not self.flow.derivatives:
                sheets += self._without_numbers([sheet for sheet in sheets if sheet.has_open_step])
            for sheet in sheets:
                if (view := self._arranged(sheet, most_rows=3)).arrangement.scale >= LEGIBLE:
                    return view
        return self._outermost(1)

    def unfolded(self, depth: int | None) -> View:
        """Every step. Every op too, unless that is more than a slide holds and no `depth` asks for it."""
        opening = Opening(self.levels if depth is None else depth)
        by_op = Captions(grouped(self._outline(), reshapes=False), self.names, self.in_loops)
        sheet = self._sheet(by_op, opening)
        has_steps = any(box.steps for box in by_op.outline.page.inwards())
        if depth is None and has_steps and len(sheet.folding.items) > MOST_ON_A_SLIDE:
            repetitions = [box for box in by_op.outline.page.inwards() if box.role == "repetition"]
            level = max(1, min(box.depth for box in repetitions))
            sheet = self._sheet(self.by_formula, Opening(level, "none", "none"))
        if not sheet.folding.can_be_laid_out:
            sheet.folding.checked(self._fitting_depth(opening.depth, by_op))
        return self._arranged(sheet)

    def _at(self, depth: int) -> View:
        """The caller's depth is kept even if it is too much for a slide. It then runs down a page."""
        sheets = list(self._sheets(depth, "all"))
        for sheet in [sheet for sheet in sheets if len(sheet.folding.items) <= MOST_ON_A_SLIDE]:
            if (view := self._arranged(sheet)).arrangement.scale >= LEGIBLE:
                return view
        if not sheets[0].folding.can_be_laid_out:
            sheets[0].folding.checked(self._fitting_depth(depth, self.by_op))
        return View(sheets[0], sheets[0].arranger.straight(self.direction or "down"))

    def _outermost(self, depth: int) -> View:
        """Numbers give way to an open step, unless they are the derivatives that the caller wants to see."""
        sheets = [sheet for sheet in self._sheets(depth, "first") if sheet.folding.can_be_laid_out]
        if not sheets and depth:
            return self._outermost(0)
        if not sheets:
            folding = self._sheet(self.by_formula, Opening(0, "none", "none", "none")).folding
            raise too_big(len(folding.items), folding.span)
        sheets += self._without_numbers(sheets)
        if not self.flow.derivatives:
            sheets.sort(key=lambda sheet: not sheet.has_open_step)
        views: list[View] = []
        for sheet in [x for x in sheets if len(x.folding.items) <= MOST_ON_A_SLIDE] or sheets[-1:]:
            will_do = any(view.sheet.numbers and view.arrangement.scale >= TOLERABLE for view in views)
            if self.flow.derivatives and will_do and not sheet.numbers:
                break
            views.append(self._arranged(sheet))
            if views[-1].arrangement.scale >= LEGIBLE:
                break
        return max(views, key=lambda view: view.arrangement.scale)

    def _sheets(self, depth: int, blocks: Which, is_optional: bool = False) -> Iterator[Sheet]:
        """From the most detailed to the least. A level that `is_optional` has its first step open."""
        opening = Opening(depth, "first", blocks, "none", is_sparing=blocks == "first")
        by_formula = self._sheet(self.by_formula, opening)
        if any(isinstance(item, Box) and item.steps for item in by_formula.folding.items):
            yield from self._in_one_row(opening._replace(middles="short"), by_formula)
            yield by_formula
            if not is_optional:
                closed = opening._replace(steps="none", blocks="all" if blocks == "all" else "none")
                folded = self._sheet(self.by_formula, closed)
                yield from self._in_one_row(closed._replace(middles="short"), folded)
                yield folded
            return
        if blocks == "all" or not any(frames_around(by_formula.outline, x) for x in by_formula.folding.items):
            yield self._sheet(self.by_op, opening)  # ops outside modules keep a node each, if they fit
        yield by_formula

    def _in_one_row(self, opening: Opening, shorter: Sheet) -> Iterator[Sheet]:
        """The few steps of a short loop are all shown, unless that would make the picture wrap."""
        middles = [x for x in shorter.folding.items if isinstance(x, Box) and x.role == "middle"]
        if any(map(opening.opens, middles)):
            sheet = self._sheet(self.by_formula, opening)
            if _is_brief(sheet) and self._arranged(sheet, most_rows=1).arrangement.scale >= LEGIBLE:
                yield sheet

    def _without_numbers(self, sheets: list[Sheet]) -> list[Sheet]:
        return [Sheet(x.captions, x.folding, self.flow, False) for x in sheets if self.numbers is None]

    def _sheet(self, captions: Captions, opening: Opening) -> Sheet:
        folding = Folding(captions.outline, captions.outline.page, opening)
        return Sheet(captions, folding, self.flow, self.numbers is not False)

    def _arranged(self, sheet: Sheet, enough: float = LEGIBLE, most_rows: int = MOST_ROWS) -> View:
        if self.direction is not None:
            return View(sheet, sheet.arranger.straight(self.direction))
        return View(sheet, sheet.arranger.wrapped(enough, most_rows))

    def _fitting_depth(self, below: int, captions: Captions) -> int | None:
        levels = reversed(range(min(below, self.levels)))
        return next((n for n in levels if self._sheet(captions, Opening(n)).folding.can_be_laid_out), None)

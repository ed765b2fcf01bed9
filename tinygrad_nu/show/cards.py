"""One node of a drawing, as one of Graphviz's HTML-like tables. Text gets in only through `text`."""

from __future__ import annotations

import html
from typing import NamedTuple

from ..dtypes import Array
from . import summaries

INK, FAINT, LINE, GRADIENT = "#1f2933", "#616e7c", "#7b8794", "#b8420a"
TINTS = {"op": "#e8ecf1", "leaf": "#d5e8f7", "data": "#ffffff", "module": "#e4def3"}
GRADIENT_TINT, ZERO_TINT, ALARM = "#fff3e8", "#0072b2", "#f0e442"
LONGEST_TEXT = 80
HEAT_ROWS, HEAT_COLUMNS, HEAT_CELL = 6, 10, 5


class Card(NamedTuple):
    kind: str  # a key of TINTS
    title: str
    detail: str  # what follows the title, such as its formula
    notes: list[str]
    value: Array
    gradient: Array | None
    reached: bool = True  # False if no gradient can ever arrive
    shares: int = 0  # how many contributions add up to the gradient
    warning: str | None = None


def text(words: str, size: int = 11, colour: str = INK, bold: bool = False) -> str:
    """Words that show as typed: Graphviz reads both entities and backslashes in a label."""
    if len(words) > LONGEST_TEXT:
        words = words[: LONGEST_TEXT - 1] + "…"
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in words) or " "
    escaped = html.escape(printable, quote=False).replace("\\", "\\\\")
    return f'<FONT POINT-SIZE="{size}" COLOR="{colour}">{f"<B>{escaped}</B>" if bold else escaped}</FONT>'


def _tag(name: str, content: str, attributes: dict[str, object]) -> str:
    listed = "".join(f' {key.upper()}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{content}</{name}>"


def cell(content: str, **attributes: object) -> str:
    return _tag("TD", content, attributes)


def table(rows: list[str], **attributes: object) -> str:
    plain = {"border": 0, "cellspacing": 0, "cellpadding": 0}
    return _tag("TABLE", "".join(f"<TR>{row}</TR>" for row in rows), plain | attributes)


def lines(*parts: str) -> str:
    return table([cell(part, align="left") for part in parts])


def label(card: Card) -> str:
    heading = cell(text(card.title, 14, bold=True), align="left")
    if card.detail:
        heading += cell(text(f" {card.detail}", 13), align="left")
    top = table([cell(table([heading])), *(cell(text(note, 10, FAINT)) for note in card.notes)])
    rows = [
        cell(top, colspan=2, bgcolor=TINTS[card.kind], cellpadding=4),
        _row("value", _contents(card.value, INK), FAINT, _tint(card.value, "white")),
        *_gradient_rows(card),
    ]
    if card.warning:
        rows.append(cell(text(card.warning, 11, bold=True), colspan=2, bgcolor=ALARM))
    return "<" + table(rows, border=1, color=LINE, cellpadding=3, bgcolor="white") + ">"


def _gradient_rows(card: Card) -> list[str]:
    if not card.reached:
        return [cell(text("no gradient reaches here", 9, FAINT), colspan=2)]
    if card.gradient is None:
        return []
    if card.gradient.size and not card.gradient.any():
        words = "0" if card.gradient.size == 1 else "all zero"
        rows = [_row("grad", text(words, 12, "white", bold=True), "white", ZERO_TINT)]
    else:
        rows = [
            _row("grad", _contents(card.gradient, GRADIENT), GRADIENT, _tint(card.gradient, GRADIENT_TINT))
        ]
    if card.shares > 1:
        rows.append(
            cell(text(f"+ {card.shares} gradients add up", 10, "white", True), colspan=2, bgcolor=GRADIENT)
        )
    return rows


def _tint(array: Array, usual: str) -> str:
    return ALARM if summaries.trouble(array) else usual


def _row(name: str, contents: str, colour: str, tint: str) -> str:
    return cell(text(name, 10, colour), align="left", bgcolor=tint) + cell(contents, bgcolor=tint)


def _contents(array: Array, colour: str) -> str:
    if not array.size:
        return text("empty", 11, FAINT)
    trouble = summaries.trouble(array)
    colour = INK if trouble else colour
    if summaries.is_small(array):
        rows = summaries.numbers(array)
        align = "right" if len(rows) > 1 else "center"
        return table(["".join(cell(text(f" {x}", 12, colour), align=align) for x in row) for row in rows])
    facts = [text(f" {name} {x}", 10, colour) for name, x in list(summaries.statistics(array).items())[:2]]
    facts += [text(f" {trouble}", 10, bold=True)] if trouble else []
    return table(
        [
            cell(_heat_map(array), align="left", width=HEAT_COLUMNS * HEAT_CELL + 4)
            + cell(lines(*facts), width=66)
        ]
    )


def _heat_map(array: Array) -> str:
    shades = summaries.shades(array, HEAT_ROWS, HEAT_COLUMNS)
    width = HEAT_COLUMNS * HEAT_CELL // shades.shape[1]
    height = min(HEAT_ROWS * HEAT_CELL // shades.shape[0], 12)
    size = {"width": width, "height": height, "fixedsize": "true"}
    rows = ["".join(cell("", bgcolor=summaries.colour(x), **size) for x in row) for row in shades]
    whole = {
        "width": width * shades.shape[1] + 2,
        "height": height * shades.shape[0] + 2,
        "fixedsize": "true",
    }
    return table(rows, border=1, color="#cbd2d9", **whole)

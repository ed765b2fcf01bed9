"""One node of a drawing, as one of Graphviz's HTML-like tables. Text gets in only through `text`."""

import html

from ...ir import python_text
from ...support.dtypes import Array
from .. import summaries
from .captions import Caption

INK, FAINT, LINE, GRADIENT = "#1f2933", "#52606d", "#8793a1", "#b8420a"
TINTS = {"op": "#e6eaef", "leaf": "#cfe5f7", "data": "#fafbfc", "module": "#e1daf3", "backward": "#fbdfc6"}
GRADIENT_TINT, ZERO_TINT, ALARM = "#fff1e4", "#0072b2", "#f0e442"
LONGEST_TEXT, LONGEST_TITLE = 120, 22
HEAT_ROWS, HEAT_COLUMNS, HEAT_CELL = 6, 10, 5


def text(words: str, size: int = 11, colour: str = INK, bold: bool = False) -> str:
    """Words that show as typed: Graphviz reads both entities and backslashes in a label."""
    if len(words) > LONGEST_TEXT:
        words = words[: LONGEST_TEXT - 1] + "…"
    escaped = html.escape(python_text.comment(words) or " ", quote=False).replace("\\", "\\\\")
    return _tag("FONT", f"<B>{escaped}</B>" if bold else escaped, {"point-size": size, "color": colour})


def _tag(name: str, content: str, attributes: dict[str, object]) -> str:
    listed = "".join(f' {key.upper()}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{content}</{name}>"


def cell(content: str, **attributes: object) -> str:
    return _tag("TD", content, attributes)


def table(rows: list[str], **attributes: object) -> str:
    plain = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0}
    return _tag("TABLE", "".join(f"<TR>{row}</TR>" for row in rows), plain | attributes)


def lines(parts: list[str], **attributes: object) -> str:
    return table([cell(part, **attributes) for part in parts])


def label(caption: Caption, value: Array, gradient_rows: list[str], hides_nan: bool) -> str:
    kind, title, notes = caption
    name, equals, formula = title.partition(" = ")
    words = [text(title, 14, bold=True)]
    if equals and len(title) > LONGEST_TITLE:
        words = [text(f"{name} =", 14, bold=True), text(formula, 12, bold=True)]
    heading = lines(words + [text(note, 10, FAINT) for note in notes])
    rows = [cell(heading, colspan=2), _numbers_row("value", value, INK, "white"), *gradient_rows]
    if hides_nan:
        rows.append(_banner("NaN inside", INK, ALARM))
    frame = {"border": 1, "style": "rounded", "color": LINE, "bgcolor": TINTS[kind], "cellpadding": 4}
    return f"<{table([cell(table(rows, cellpadding=2))], **frame)}>"


def gradient_rows(gradient: Array | None, is_reached: bool, contributions: int) -> list[str]:
    """A node `is_reached` if the backward pass can get there. Its `contributions` add up to its gradient."""
    if not is_reached:
        return [cell(text("no gradient", 10, FAINT), colspan=2)]
    if gradient is None:
        return []
    if summaries.is_zero(gradient):
        zero = text("all zero" if gradient.size > 1 else "0", 12, "white", bold=True)
        row = _row("grad", zero, "white", ZERO_TINT)
    else:
        row = _numbers_row("grad", gradient, GRADIENT, GRADIENT_TINT)
    banner = _banner(f"+  {contributions} gradients add up", "white", GRADIENT)
    return [row, banner] if contributions > 1 else [row]


def _banner(words: str, colour: str, tint: str) -> str:
    return cell(text(words, 10, colour, bold=True), colspan=2, bgcolor=tint)


def _row(name: str, contents: str, colour: str, tint: str) -> str:
    return cell(text(name, 9, colour), align="left", bgcolor=tint) + cell(contents, bgcolor=tint)


def _numbers_row(name: str, array: Array, colour: str, tint: str) -> str:
    if trouble := summaries.trouble(array):
        colour, tint = INK, ALARM
    if not array.size:
        return _row(name, text("empty", 11, FAINT), colour, tint)
    if summaries.is_small(array):
        rows = summaries.numbers(array)
        place = {
            "align": "right" if len(rows) > 1 else "center",
            "width": 7 * max(len(x) for r in rows for x in r) + 6,
        }
        entries = ["".join(cell(text(x, 12, colour), **place) for x in row) for row in rows]
        return _row(name, table(entries), colour, tint)
    facts = [text(f"{fact} {x}", 10, colour) for fact, x in list(summaries.statistics(array).items())[:2]]
    facts += [text(trouble, 10, bold=True)] if trouble else []
    picture = cell(_heat_map(array), align="left", width=HEAT_COLUMNS * HEAT_CELL + 6)
    return _row(name, table([picture + cell(lines(facts, align="left"), width=70)]), colour, tint)


def _heat_map(array: Array) -> str:
    shades = summaries.shades(array, HEAT_ROWS, HEAT_COLUMNS)
    width = HEAT_COLUMNS * HEAT_CELL // shades.shape[1]
    height = min(HEAT_ROWS * HEAT_CELL // shades.shape[0], 12)
    cells = [[cell("", bgcolor=summaries.colour(x), **_fixed(width, height)) for x in row] for row in shades]
    whole = _fixed(width * shades.shape[1] + 2, height * shades.shape[0] + 2)
    return table(list(map("".join, cells)), border=1, color="#cbd2d9", **whole)


def _fixed(width: int, height: int) -> dict[str, object]:
    return {"width": width, "height": height, "fixedsize": "true"}

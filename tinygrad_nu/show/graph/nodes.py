"""One node of a drawing, as one of Graphviz's HTML-like tables. Text gets in only through `text`."""

import html
import re
import textwrap
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree

from ...ir import python_text
from ...support.dtypes import Array
from .. import summaries
from .captions import Caption

INK, FAINT, LINE, PENDING = "#1f2933", "#52606d", "#8793a1", "#cbd2d9"
TINTS = {"op": "#e6eaef", "leaf": "#cfe5f7", "data": "#fafbfc", "module": "#e1daf3", "backward": "#fbdfc6"}
TINTS["steps"] = "#cfe9df"
ZERO_TINT, ALARM = "#0072b2", "#f0e442"
LONGEST_TEXT, LONGEST_TITLE, LONGEST_LINE = 120, 22, 30
SMALLEST_FONT = 11
Size = tuple[int, int]  # a width and a height in points
HEAT_ROWS, HEAT_COLUMNS, HEAT_CELL = 6, 10, 5


class Mode(NamedTuple):
    """How the derivatives of one mode of differentiation look."""

    noun: str
    heading: str
    colour: str
    tint: str


REVERSE_MODE = Mode("gradient", "grad", "#b8420a", "#fff1e4")
FORWARD_MODE = Mode("tangent", "tangent", "#00684a", "#e3f6ee")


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


def wrapped(words: str, width: int) -> list[str]:
    """In lines that keep each shape whole, and each product."""
    joined = re.sub(r"(?<=\d,) (?=\d)| @ |\+ ", lambda found: found[0].replace(" ", "\0"), words)
    parts = textwrap.wrap(joined, width, break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in parts]


def _even_lines(formula: str) -> list[str]:
    """In as few lines as will do, of about one length."""
    longest = max(LONGEST_LINE, min(len(formula) * 4 // 7, 48))
    count = len(wrapped(formula, longest))
    widths = range(min(len(formula) // count, longest), longest + 1)
    return next(found for width in widths if len(found := wrapped(formula, width or 1)) <= count)


def label(caption: Caption, rows: list[str], is_gap: bool, room: Size | None) -> str:
    """A node that `is_gap` stands for steps that are left out. It fills the `room`, if it has one."""
    kind, title, notes = caption
    name, equals, formula = title.partition(" = ")
    words = [text(title, 20 if is_gap else 14, bold=True)]
    if equals and len(title) > LONGEST_TITLE:
        words = [text(f"{name} =", 14, bold=True)]
        words += [text(line, 12, bold=True) for line in _even_lines(formula)]
    heading = lines(words + [text(note, SMALLEST_FONT, FAINT) for note in notes])
    frame = {"border": 1, "style": "rounded", "color": LINE, "bgcolor": TINTS[kind], "cellpadding": 4}
    frame |= {"style": "rounded,dashed", "bgcolor": "white"} if is_gap else {}
    frame |= _fixed(*room) if room else {}
    return f"<{table([cell(table([cell(heading, colspan=2), *rows], cellpadding=2))], **frame)}>"


def value_rows(value: Array, numbers: bool, heading: str, is_masked: bool) -> list[str]:
    if numbers:
        return [_numbers_row(heading, value, INK, "white", is_masked)]
    return [banner(trouble, INK, ALARM)] if (trouble := summaries.trouble(value)) and not is_masked else []


def derivative_rows(array: Array, mode: Mode, numbers: bool, arrived: int, contributions: int) -> list[str]:
    """Of the `contributions` that add up to a gradient or a tangent, so many have `arrived`."""
    rows = []
    if summaries.is_zero(array):
        zero = text("all zero" if array.size > 1 else "0", 12, "white", bold=True)
        rows.append(_row(mode.heading, zero, "white", ZERO_TINT))
    elif numbers:
        rows.append(_numbers_row(mode.heading, array, mode.colour, mode.tint))
    elif trouble := summaries.trouble(array):
        rows.append(banner(f"{mode.noun}: {trouble}", INK, ALARM))
    if contributions > 1:
        words = (
            f"{contributions} {mode.noun}s add up"
            if arrived == contributions
            else f"{arrived} of {contributions} so far"
        )
        rows.append(banner(f"+  {words}", "white", mode.colour))
    return rows


def remark(words: str) -> str:
    return cell(text(words, SMALLEST_FONT, FAINT), colspan=2)


def banner(words: str, colour: str, tint: str) -> str:
    return cell(text(words, SMALLEST_FONT, colour, bold=True), colspan=2, bgcolor=tint)


def connector(letter: str) -> dict[str, str]:
    """The attributes of a small circle: an edge that ends at one goes on from its twin, in a later row."""
    look = {"shape": "circle", "fixedsize": "true", "width": "0.3", "style": "filled", "color": FAINT}
    return look | {"label": f"<{text(letter, 12, 'white', bold=True)}>"}


def blank(row: str) -> str:
    """An empty row that is as high as this one."""
    return cell("", colspan=2, height=round(size(f"<{table([row])}>")[1]))


def edge_label(words: list[str], room: Size | None = None) -> str:
    fixed = _fixed(*room) if room else {}
    return f"<{table([cell(lines(words) if words else '')], cellpadding=3, **fixed)}>"


def room_for(labels: list[str]) -> Size:
    """A size that holds any of the labels, with some to spare, since fonts differ."""
    widths, heights = zip(*map(size, labels))
    return int(1.1 * max(widths)) + 4, int(1.05 * max(heights)) + 4


@lru_cache(maxsize=256)  # the views of one graph have most nodes in common
def size(label: str) -> tuple[float, float]:
    """About the width and height that Graphviz will give a label, in points."""
    return _size(ElementTree.fromstring(label[1:-1]))


def _size(part: ElementTree.Element) -> tuple[float, float]:
    if part.tag == "FONT":
        points = int(part.attrib["POINT-SIZE"])
        ems = sum(
            0.3 if c in " .,:()[]ilftjr1·" else 1 if c in "@WMmw…" else 0.59 for c in "".join(part.itertext())
        )
        return points * ems * (0.99 if len(part) else 0.93), points * 1.12
    width = height = 0.0
    if part.tag == "TABLE" and "FIXEDSIZE" not in part.attrib:
        padding, border = (2 * int(part.attrib[key]) for key in ("CELLPADDING", "BORDER"))
        rows = [[_size(entry) for entry in row] for row in part]
        width = border + max(sum(w + padding for w, _ in row) for row in rows)
        height = border + sum(max(h for _, h in row) + padding for row in rows)
    elif part.tag == "TD" and len(part):
        width, height = _size(part[0])
    return max(width, int(part.get("WIDTH", 0))), max(height, int(part.get("HEIGHT", 0)))


def _row(name: str, contents: str, colour: str, tint: str) -> str:
    if not name:
        return cell(contents, colspan=2, bgcolor=tint)
    return cell(
        text(name, SMALLEST_FONT if name.isascii() else 13, colour), align="left", bgcolor=tint
    ) + cell(contents, bgcolor=tint)


def _numbers_row(name: str, array: Array, colour: str, tint: str, is_masked: bool = False) -> str:
    trouble = summaries.masked(array) if is_masked else summaries.trouble(array)
    if trouble and not is_masked:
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
    facts = [
        text(f"{fact} {x}", SMALLEST_FONT, colour)
        for fact, x in list(summaries.statistics(array).items())[:2]
    ]
    facts += [text(trouble, SMALLEST_FONT, bold=True)] if trouble else []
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

"""Numbers as people write them: 0.5 or 0,5, and 1,234.5 or 1.234,5."""

import re
from enum import StrEnum

_GAPS = "' \u00a0\u202f"  # these separate thousands under either mark
_SIGNS = {"\u2212": "-"}


class Mark(StrEnum):
    """The decimal mark."""

    point = "point"
    comma = "comma"


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+|\d+)"
    return re.compile(rf"[-+\u2212]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+\u2212]?\d+)?")


_PATTERNS = {Mark.point: _pattern(".", ","), Mark.comma: _pattern(",", ".")}
_TO_PYTHON = {
    Mark.point: str.maketrans({**dict.fromkeys("," + _GAPS, ""), **_SIGNS}),
    Mark.comma: str.maketrans({**dict.fromkeys("." + _GAPS, ""), **_SIGNS, ",": "."}),
}


def marks(cell: str) -> list[Mark]:
    """The marks under which a cell is a number.

    >>> [[str(mark) for mark in marks(cell)] for cell in ("0,5", "1,234", "1,234.5", "five")]
    [['comma'], ['point', 'comma'], ['point'], []]
    """
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]


def number(cell: str, mark: Mark = Mark.point) -> float | None:
    """None where the cell is not a number. Unlike `float`, it does not take "nan", "inf" or "1_0"."""
    if not _PATTERNS[mark].fullmatch(cell):
        return None
    return float(cell.translate(_TO_PYTHON[mark]))

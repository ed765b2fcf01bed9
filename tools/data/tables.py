"""Finding the table in a text: its separator, its header, and its rows below any title."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ..messages import note, quoted
from .number_formats import marks, number
from .text_files import read_text

SEPARATORS = "\t;,| "  # a comma or a space may be part of a cell, so the others come first
LABEL_NAMES = ("label", "labels", "class", "target", "category", "y")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
PREVIEW = 200  # rows that the layout is judged by


class Row(NamedTuple):
    line: int
    cells: list[str]  # stripped, and without the empty ones at the end


class Table:
    """Iterating gives the rows of data, each `width` cells wide; a row that is not is an error."""

    def __init__(self, path: Path, encoding: str | None = None, header: bool | None = None) -> None:
        self.path = path
        self._pieces = read_text(path, encoding)
        self.separator = self._find_separator()
        preview = list(islice(self._rows(), PREVIEW))
        if not any(_is_numeric(row.cells) for row in preview):
            raise ValueError(f"{path} has no rows of numbers. Each row needs a label and a signal's samples.")
        self.width = Counter(len(row.cells) for row in preview if _is_numeric(row.cells)).most_common(1)[0][0]
        self.names: list[str] | None = None
        self.preview = self._read_top(preview, header)

    def __iter__(self) -> Iterator[Row]:
        for row in self._rows():
            if row.line >= self.preview[0].line and not self._is_comment(row):
                yield self._checked(row)

    def name(self, column: int) -> str:
        return self.names[column] if self.names and column < len(self.names) else ""

    def title(self, column: int) -> str:
        """For messages. `column` counts from 0, and is shown counting from 1."""
        return f"column {column + 1}" + (f" ({quoted(name)})" if (name := self.name(column)) else "")

    def mistake(self, line: int, column: int, problem: str) -> ValueError:
        """An error that points at a cell."""
        return ValueError(f"{self.path}, line {line}, {self.title(column)}: {problem}")

    def _rows(self) -> Iterator[Row]:
        lines = _lines(self._pieces)
        if self.separator == " ":
            lines = (line.replace("\t", " ") for line in lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        line = 1
        try:
            for raw in reader:
                cells = [cell.strip() for cell in raw]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{self.path}, line {line}: {error}. Is a quote left open?") from None

    def _find_separator(self) -> str:
        """The first that gives nearly as many rows of numbers as any."""
        lines = list(islice((line for line in _lines(self._pieces) if line.strip()), PREVIEW))
        counts = {
            separator: sum(_is_numeric(_rough_cells(line, separator)) for line in lines)
            for separator in SEPARATORS
        }
        return next(separator for separator in SEPARATORS if 2 * counts[separator] >= max(counts.values()))

    def _read_top(self, rows: list[Row], header: bool | None) -> list[Row]:
        """Set `names` if there is a header, and return the rows below it and below any title."""
        start = next(
            i for i, row in enumerate(rows) if len(row.cells) == self.width and _is_numeric(row.cells)
        )
        if header is not False and start + 1 < len(rows) and self._is_numeric_header(rows[start:]):
            start += 1
            self.names = rows[start - 1].cells
            if header is None:
                line = rows[start - 1].line
                note(f"{self.path}: taking line {line} as the header. If it is a signal, add --no-header.")
        elif header is not False and (found := self._find_header(rows[:start])) is not None:
            start, self.names = found + 1, rows[found].cells
        elif header:
            start, self.names = start + 1, rows[start].cells
        else:
            labels = {row.cells[0] for row in rows[start:]}
            start = next((i for i in range(start) if self._is_damaged_data(rows[i], labels)), start)
        above = rows[: start - bool(self.names)]
        if above:
            note(f"{self.path}: skipping the title above line {rows[len(above)].line}.")
        body = [self._checked(row) for row in rows[start:] if not self._is_comment(row)]
        if not body:
            raise ValueError(f"{self.path} has a header but no rows below it.")
        return body

    def _find_header(self, rows: list[Row]) -> int | None:
        """The last of these rows that is wide and made of words. A row of units below it is an error."""
        for index, row in enumerate(rows):
            words = sum(not marks(cell) and cell.lower() not in MISSING for cell in row.cells)
            wide = len(row.cells) == self.width or (
                self.separator != " " and 2 * len(row.cells) >= self.width and index == len(rows) - 1
            )
            if wide and words > 1 and 2 * words > len(row.cells) and not self._is_comment(row):
                self.width = len(row.cells)
                return index
        return None

    def _is_numeric_header(self, rows: list[Row]) -> bool:
        """Such as `label,0,1,2`, `0,1,2,3` or `class,400,410,425`, as against a first row of data."""
        first, below = rows[0].cells, {cell for row in rows[1:] for cell in row.cells[:1] + row.cells[-1:]}
        if any(cell.lower() in LABEL_NAMES and cell not in below for cell in (first[0], first[-1])):
            return True
        if _counts_up(first):
            return not any(_counts_up(row.cells) for row in rows[1:])
        titled = any(not marks(cell) and cell not in below for cell in (first[0], first[-1]))
        return titled and _is_axis(first) and not any(_is_axis(row.cells) for row in rows[1:])

    def _is_damaged_data(self, row: Row, labels: set[str]) -> bool:
        """A first row that is short or has gaps must be reported, not taken for a title."""
        numbers = sum(bool(marks(cell)) for cell in row.cells)
        damaged = row.cells[0] in labels or (numbers > 1 and 2 * numbers >= len(row.cells))
        return (damaged or numbers == len(row.cells)) and not self._is_comment(row)

    def _is_comment(self, row: Row) -> bool:
        """A label may begin with # too, but is followed by numbers."""
        return row.cells[0].startswith("#") and 2 * sum(map(bool, map(marks, row.cells))) < self.width - 1

    def _checked(self, row: Row) -> Row:
        if len(row.cells) != self.width:
            others = "the header has" if self.names else "other rows have"
            problem = f"this row ends after {len(row.cells)} cells, but {others} {self.width}."
            fix = "Fill it in or remove it." if len(row.cells) < self.width else "Remove what is extra."
            raise self.mistake(row.line, min(len(row.cells), self.width), f"{problem} {fix}")
        return row


def _lines(pieces: list[str]) -> Iterator[str]:
    unfinished = ""
    for piece in pieces:
        for line in io.StringIO(unfinished + piece):
            unfinished = "" if line.endswith("\n") else line
            if not unfinished:
                yield line
    yield unfinished


def _rough_cells(line: str, separator: str) -> list[str]:
    """Good enough to count numbers by, and safe with a wrong separator, where quotes would not pair up."""
    if separator == " ":
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip().strip('"') for cell in line.split(separator)]


def _is_numeric(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell][:50]
    return len(filled) > 1 and 2 * sum(bool(marks(cell)) for cell in filled) > len(filled)


def _counts_up(cells: list[str]) -> bool:
    """Whether these are column numbers, from 0 or 1, with at most one word or gap at each end."""
    numbers = [value for cell in cells if cell.isdecimal() and (value := number(cell)) is not None]
    inside = all(cell.isdecimal() for cell in cells[1:-1])
    return inside and len(numbers) > 2 and numbers[0] <= 1 and all(b == a + 1 for a, b in pairwise(numbers))


def _is_axis(cells: list[str]) -> bool:
    """Whether these rise in even steps, as times or wavelengths do, apart from one word."""
    numbers = [value for cell in cells if (value := number(cell.replace(",", "."))) is not None]
    steps = [b - a for a, b in pairwise(numbers)]
    return len(numbers) == len(cells) - 1 > 3 and 0 < max(steps) < 1.1 * min(steps)

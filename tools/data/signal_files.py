"""Labelled signals from a user's table."""

from array import array
from pathlib import Path

import numpy as np

from ...support.dtypes import Array
from ..messages import listed, note, quoted
from . import column_hints
from .examples import Examples, Layout
from .number_formats import Mark, marks, number
from .tables import LABEL_NAMES, MISSING, Row, Table

LARGEST = float(np.finfo(np.float32).max)
SURE_LABELS = set(LABEL_NAMES) - {"y"}  # which may be a coordinate


def read_signals(
    path: Path, layout: Layout, samples: int | None = None, names: list[str] | None = None
) -> Examples:
    """For a trained model, give its number of `samples` and their column `names`. Labels are optional."""
    table = Table(path, layout.encoding, layout.header)
    ignored = {_find_column(table, name, "--ignore") for name in layout.ignore}
    margin = _margin(table)
    columns = [column for column in range(table.width) if column not in ignored | margin]
    if named := _columns_named(table, names):
        others = [column for column in columns if column not in named]
        label, columns = _label_column(table, layout.label, others) if others else None, named
    elif len(columns) == samples:
        label = None
    else:
        _require_width(table, len(columns), samples)
        label = _label_column(table, layout.label, columns)
        columns = [column for column in columns if column != label]
    if not columns:
        raise ValueError(f"{path} has no columns left for samples.")
    mark = layout.decimal or _decimal_mark(table, columns)
    values, labels = array("f"), []
    for row in table:
        values.extend(_samples(table, row, columns, mark))
        for column in margin:
            if row.cells[column] and not table.names:
                raise table.mistake(
                    row.line, column, "this column is empty in the rows above. Remove the cell."
                )
        if label is not None:
            labels.append(row.cells[label])
            if not labels[-1] and samples is None:
                raise table.mistake(row.line, label, "the label is missing. Fill it in or remove the row.")
    names = table.names and [table.names[column] for column in columns]
    x = np.frombuffer(values, np.float32).reshape(-1, len(columns))
    if samples is None and label is not None:
        _note_odd_columns(table, columns, x)
        guessed = layout.label is None and table.name(label).lower() not in SURE_LABELS
        if guessed and (found := column_hints.likelier_label(labels, mark, x)) is not None:
            _note_likelier_label(table, label, columns[found], len(set(labels)))
    return Examples(x, labels or None, names)


def _note_odd_columns(table: Table, columns: list[int], x: Array) -> None:
    """Sample columns that are probably no part of the signal."""
    doubts = dict.fromkeys(column_hints.dwarfing_columns(x), column_hints.DOUBT)
    doubts |= dict.fromkeys(column_hints.row_counters(x)[:1], "counts the rows")
    for index, doubt in doubts.items():
        column = columns[index]
        note(f"{table.path}: {table.title(column)} {doubt}. If it is no sample, add --ignore {column + 1}.")


def _note_likelier_label(table: Table, guess: int, column: int, distinct: int) -> None:
    note(
        f"{table.path}: the labels, taken from {table.title(guess)}, have {distinct:,} distinct values, "
        f"as measurements or ids do. If the classes are in {table.title(column)}, "
        f"add --label {'last' if column == table.width - 1 else column + 1}."
    )


def _margin(table: Table) -> set[int]:
    """Empty columns left of the table, and the unnamed row numbers that pandas and R put there."""
    margin: set[int] = set()
    for column in range(table.width):
        cells = [row.cells[column] for row in table.preview]
        unnamed = table.names is not None and not table.names[column]
        if unnamed and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells):
            note(f"{table.path}: skipping the row numbers in column {column + 1}.")
        elif any(cells) or (table.names and not unnamed):
            break
        margin.add(column)
    return margin


def _find_column(table: Table, wanted: str, option: str) -> int:
    names = table.names or []
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if name.casefold() == wanted.strip().casefold()]
    if wanted.isdecimal() and 1 <= int(wanted) <= table.width:
        return int(wanted) - 1
    if len(found) == 1:
        return found[0]
    if wanted in ("last", "-1") and not found:
        return table.width - 1
    known = f"Its columns are {listed(names)}." if names else "It has no header."
    raise ValueError(
        f"{table.path} has {'several columns' if found else 'no column'} {quoted(wanted)}. {known} "
        f"{option} takes a name, a position from 1 to {table.width}, or 'last'."
    )


def _columns_named(table: Table, names: list[str] | None) -> list[int] | None:
    """Where the training file's sample columns are, if both files name them."""
    if not names or not table.names or len(set(names)) < len(names):
        return None
    indices = {name: column for column, name in enumerate(table.names)}
    lacking = [name for name in names if name not in indices]
    if len(lacking) == len(names):
        note(f"{table.path} names its columns differently from the training file. Taking them in order.")
        return None
    if lacking:
        raise ValueError(f"{table.path} lacks columns that the model was trained on: {listed(lacking)}.")
    return [indices[name] for name in names]


def _require_width(table: Table, width: int, samples: int | None) -> None:
    if samples is not None and width != samples + 1:
        raise ValueError(
            f"{table.path} has {width} columns, but the model takes {samples} samples and perhaps a label."
            + " Leave out the others with --ignore." * (width > samples)
        )


def _label_column(table: Table, wanted: str | None, columns: list[int]) -> int:
    if wanted is not None:
        return _find_column(table, wanted, "--label")
    names = [name.lower() for name in table.names or []]
    named = (names.index(name) for name in LABEL_NAMES if name in names)
    return next((column for column in named if column in columns), columns[0] if columns else 0)


def _decimal_mark(table: Table, columns: list[int]) -> Mark:
    """The first cell that can be read only one way decides for the whole file.

    Without one, 1,234 is in doubt. So is 1.234 between semicolons, which go with decimal commas.
    """
    doubt = None
    for line, cells in table:
        for column in columns:
            if "." in (cell := cells[column]) or "," in cell:
                if len(possible := marks(cell)) == 1:
                    return possible[0]
                if possible and not doubt and ("," in cell or table.separator == ";"):
                    problem = f"the mark in {quoted(cell)} may set off decimals or thousands."
                    doubt = table.mistake(line, column, f"{problem} Add --decimal comma or --decimal point.")
    if doubt:
        raise doubt
    return Mark.point


def _samples(table: Table, row: Row, columns: list[int], mark: Mark) -> list[float]:
    values = []
    for column in columns:
        value = number(row.cells[column], mark)
        if value is None or abs(value) > LARGEST:
            raise table.mistake(row.line, column, _fault(row.cells[column], mark))
        values.append(value)
    return values


def _fault(cell: str, mark: Mark) -> str:
    if cell.lower() in MISSING:
        return f"the sample is missing{f' ({quoted(cell)})' if cell else ''}. Fill it in or remove the row."
    if mark in marks(cell):
        return f"{quoted(cell)} is too large for float32. Scale the data down."
    if marks(cell):
        return f"{quoted(cell)} does not use the decimal {mark}, as this file does. Use one mark throughout."
    return (
        f"{quoted(cell)} is not a number. Fix it; or if this column holds no samples, "
        "name it with --label or --ignore."
    )

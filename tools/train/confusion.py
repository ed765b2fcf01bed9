"""A confusion matrix, and its text for a terminal."""

import numpy as np
from rich.cells import cell_len, set_cell_size

from ...support.dtypes import Array

LINE, NAME = 100, 24  # the most characters in each
WORST = 10  # classes that are listed where the matrix does not fit


def confusion_matrix(true: Array, predicted: Array, classes: int) -> Array:
    """counts[i, j] is how many of class i were taken for class j."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def confusion_text(counts: Array, labels: list[str]) -> str:
    """The matrix, or if that is too wide, the classes that are missed most often.

    >>> print(confusion_text(np.array([[9, 1], [0, 10]]), ["cat", "dog"]))
    Confusion matrix: a row is the true class, and a column the predicted one.
         cat dog  right
    cat    9   1    90%
    dog    .  10   100%
    """
    names = _names(labels)
    numbers = [str(number) for number in range(1, len(names) + 1)]
    numbered = [f"{number:>{len(numbers[-1])}} {name}" for number, name in zip(numbers, names)]
    for heads, rows in ((names, names), (numbers, numbered)):
        cell, left = max(len(str(counts.max())), *map(cell_len, heads)) + 1, max(map(cell_len, rows)) + 1
        if left + cell * len(heads) + 7 <= LINE:
            lines = ["Confusion matrix: a row is the true class, and a column the predicted one."]
            lines.append(" " * left + "".join(" " * (cell - cell_len(h)) + h for h in heads) + "  right")
            for index, (name, row) in enumerate(zip(rows, counts)):
                cells = "".join(f"{count or '.':>{cell}}" for count in row.tolist())
                lines.append(f"{set_cell_size(name, left)}{cells}{_recall(row, index):>7}")
            return "\n".join(lines)
    return _worst_classes(counts, names)


def _worst_classes(counts: Array, names: list[str]) -> str:
    wrong = counts - np.diag(np.diag(counts))
    missed = wrong.sum(1) / np.maximum(counts.sum(1), 1)
    worst = [int(index) for index in np.argsort(-missed, kind="stable")[:WORST] if missed[index]]
    lines = [f"The confusion matrix of {len(names):,} classes is too wide to print."]
    lines[0] += " These are missed most:" if worst else " It has no mistakes."
    left = max((cell_len(names[index]) for index in worst), default=0)
    for index in worst:
        others = [other for other in np.argsort(-wrong[index], kind="stable")[:2] if wrong[index, other]]
        taken = ", ".join(f"{names[other]} ({wrong[index, other]:,})" for other in others)
        right = f"{_recall(counts[index], index):>4} of {counts[index].sum():,} right"
        lines.append(f"{set_cell_size(names[index], left)} {right}; taken for {taken}")
    return "\n".join(lines)


def _recall(row: Array, index: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{100 * row[index] // row.sum()}%" if row.any() else "-"


def _names(labels: list[str]) -> list[str]:
    """Each on one line. A long one loses its middle, unless two would then look the same."""
    names = ["".join(letter if letter.isprintable() else " " for letter in label) for label in labels]
    short = [name if len(name) <= NAME else f"{name[:8]}...{name[11 - NAME :]}" for name in names]
    return short if len(set(short)) == len(short) else names

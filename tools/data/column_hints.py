"""Columns that are probably in the wrong role: ids among the samples, or a measurement as the label."""

from __future__ import annotations

from collections import Counter

import numpy as np

from ...support.dtypes import Array
from .number_formats import Mark, number

ROWS = 5000  # the most that are looked at
DWARFS = 20  # times the scale of every other column
DOUBT = "is on a far larger scale than the others, as a timestamp or an id is, and will drown them out"
MOST_DWARFING = 3  # columns; four in a row may be a channel, which is standardised by itself
FEW_CLASSES = 10


def row_counters(x: Array) -> list[int]:
    """The columns of (rows, samples) that rise by 1 from each row to the next."""
    return [int(i) for i in np.flatnonzero((np.diff(x[:200], axis=0) == 1).all(0))] if len(x) > 4 else []


def dwarfing_columns(x: Array) -> list[int]:
    """A signal is standardised as a whole, so beside these columns the others would look constant."""
    x = _some_rows(x).astype(np.float64)
    scales = np.sqrt(np.mean((x - np.median(x)) ** 2, axis=0))
    order = np.argsort(-scales)
    for count in range(min(MOST_DWARFING, (len(order) - 1) // 2), 0, -1):
        if scales[order[count - 1]] > DWARFS * scales[order[count]] > 0:
            return sorted(map(int, order[:count]))
    return []


def likelier_label(labels: list[str], mark: Mark, x: Array) -> int | None:
    """If the labels look like measurements or ids, the column of x that looks like classes, if any does."""
    classes, x = len(set(labels)), _some_rows(x)
    counts = [np.unique(column, return_counts=True)[1] for column in x.T]
    whole, typical = (x == np.round(x)).all(0), float(np.median(list(map(len, counts))))
    resemble_samples = bool(whole.mean() > 0.5 and typical / 2 < classes < 2 * typical)
    if _look_like_classes(labels, mark, resemble_samples):
        return None
    most = min(classes / 2, typical / 2, len(x) / 4)
    candidates = [i for i, count in enumerate(counts) if whole[i] and 2 <= len(count) <= most]
    if len(counts) - 1 in candidates:
        return len(counts) - 1
    varied = [i for i in candidates if counts[i].max() < 0.95 * len(x)]
    return min(varied, key=lambda i: len(counts[i]), default=None)


def _look_like_classes(labels: list[str], mark: Mark, resemble_samples: bool) -> bool:
    counts = Counter(labels)
    numbers = [value for label in counts if (value := number(label, mark)) is not None]
    if 2 * len(counts) > len(labels):  # most are unique
        return False
    if 2 * len(numbers) <= len(counts) or max(counts.values()) - min(counts.values()) <= 1:  # words; balanced
        return True
    if not all(value.is_integer() for value in numbers):
        return False
    numbered = min(numbers) in (0, 1) and max(numbers) - min(numbers) + 1 == len(numbers)
    return len(numbers) <= FEW_CLASSES or (numbered and not resemble_samples)


def _some_rows(x: Array) -> Array:
    return x[np.random.default_rng(0).choice(len(x), ROWS, replace=False)] if len(x) > ROWS else x

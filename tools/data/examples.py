"""What every reader is told about a file, and what it returns."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...support.dtypes import Array, Shape
from .number_formats import Mark

WHOLE, TRAIN, TEST, VALIDATION = "", "training", "test", "validation"
BYTES = (0.0, 255.0)
_RANGES = ((0.0, 1.0), (-0.5, 0.5), (-1.0, 1.0), BYTES, (0.0, 65535.0))
_SPLITS = {
    TRAIN: {"train", "training", "trainset"},
    TEST: {"test", "testing", "testset", "t10k"},
    VALIDATION: {"val", "valid", "validation", "dev", "eval", "evaluation"},
}


@dataclass(frozen=True)
class Layout:
    """What the user has said about a file. None leaves it to be found."""

    label: str | None = None  # a column's name; a column's or a folder's position from 1, or "last"
    ignore: tuple[str, ...] = ()
    header: bool | None = None
    decimal: Mark | None = None
    encoding: str | None = None
    images: bool | None = None  # whether rows and arrays hold images, as against signals
    channels_last: bool | None = None
    size: tuple[int, int] | None = None  # of an image: rows, columns

    def or_as_saved(self, saved: Any) -> Layout:
        """With what was not said this time taken from `asdict` of the layout that a run began with."""
        if not isinstance(saved, dict):
            return self
        label, encoding = (str(saved[name]) if saved.get(name) else None for name in ("label", "encoding"))
        size = saved.get("size")
        return Layout(
            self.label or label,
            self.ignore or tuple(texts_or_none(saved.get("ignore")) or ()),
            saved.get("header") if self.header is None else self.header,
            self.decimal or (Mark(saved["decimal"]) if saved.get("decimal") else None),
            self.encoding or encoding,
            saved.get("images") if self.images is None else self.images,
            saved.get("channels_last") if self.channels_last is None else self.channels_last,
            self.size or ((int(size[0]), int(size[1])) if size else None),
        )


def texts_or_none(saved: Any) -> list[str] | None:
    """A list of texts from a checkpoint's notes."""
    return [str(item) for item in saved] if isinstance(saved, list) else None


@dataclass
class Examples:
    """Signals (N, channels, length) or images (N, channels, rows, columns). A table's rows start out flat."""

    samples: Array
    labels: list[str] | None
    names: list[str] | None = None  # of a table's sample columns
    files: list[str] | None = None  # one for each picture
    padded: bool = False  # the signals had unequal lengths

    @cached_property
    def form(self) -> Form:
        x = self.samples
        if x.ndim == 3:
            return Form(x.shape[1:], self.names, self.padded)
        (low, high), brightness = ((float(part.min()), float(part.max())) for part in (x, x.mean((1, 2, 3))))
        pixels = BYTES if self.files else usual_range(x) or (low, high)
        return Form(x.shape[1:], self.names, pixels=pixels, brightness=brightness)


def usual_range(x: Array) -> tuple[float, float] | None:
    """The usual values of black and white that these pixels lie between. They need not reach either."""
    low, high = float(x.min()), float(x.max())
    fitting = (pair for pair in _RANGES if pair[0] <= low and high <= pair[1] < 4 * max(high, -low))
    return next(fitting, None)


@dataclass(frozen=True)
class Form:
    """What a model's training data was like. A reader brings new data into that form."""

    shape: Shape  # of one example
    columns: list[str] | None = None
    padded: bool = False
    pixels: tuple[float, float] | None = None  # the values of black and of white
    brightness: tuple[float, float] | None = None  # the least and the greatest mean of an image

    def notes(self) -> dict[str, Any]:
        """For a checkpoint, whose model knows the shape."""
        return {name: item for name, item in vars(self).items() if name != "shape"}

    @classmethod
    def from_notes(cls, shape: Shape, saved: dict[str, Any]) -> Form:
        ranges = (saved.get(name) for name in ("pixels", "brightness"))
        pixels, brightness = ((float(pair[0]), float(pair[1])) if pair else None for pair in ranges)
        return cls(shape, texts_or_none(saved.get("columns")), bool(saved.get("padded")), pixels, brightness)


# For each split of a data set, or for the WHOLE, a function that reads it. Without a form it is for training.
Splits = dict[str, Callable[[Form | None], Examples]]


def words_of(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def split_of(name: str) -> str:
    """The split that the name of a file, a folder or an array speaks of.

    >>> [split_of(name) for name in ("x_train", "GunPoint_TEST.ts", "t10k-images", "valSet", "trains")]
    ['training', 'test', 'test', 'validation', '']
    """
    found = [split for split, words in _SPLITS.items() if words & words_of(name)]
    return found[0] if len(found) == 1 else WHOLE

"""The .ts files of the time-series classification archive, as sktime and aeon write them.

Lines such as `@dimensions 2` come first. After `@data`, a line is one signal: `1,2,3:4,?,6:walk` has two
channels, a missing sample and a label.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...support.dtypes import Array
from ..messages import note, quoted
from .examples import Examples, Form, Layout
from .number_formats import number
from .signal_files import LARGEST
from .text_files import MAX_BYTES, read_text

MISSING = ("?", "nan")
Lines = Iterator[tuple[int, str]]


def read_series(path: Path, layout: Layout, form: Form | None) -> Examples:
    text = "".join(read_text(path, layout.encoding))
    stripped = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = ((n, line) for n, line in stripped if line and not line.startswith(("#", "%")))
    header = _header(path, lines)
    labelled, classes = _is_true(header, "classlabel"), header.get("classlabel", [])[1:]
    if form is None and not labelled:
        raise ValueError(f"{path} has no labels to train on: its header lacks `@classLabel true`.")
    signals: list[list[Array]] = []
    labels = []
    for n, line in lines:
        try:
            parts = line.split(":")
            if labelled:
                labels.append(_label(parts.pop().strip() if len(parts) > 1 else "", classes))
            signals.append([_channel(part) for part in parts])
            _require_shape(signals[-1], signals[0], header)
        except ValueError as fault:
            raise ValueError(f"{path}, line {n}: {fault}") from None
    if not signals:
        raise ValueError(f"{path} has no signals after @data.")
    samples, padded = _of_one_length(path, _without_gaps(path, signals), form)
    return Examples(samples, labels or None, padded=padded)


def _header(path: Path, lines: Lines) -> dict[str, list[str]]:
    """From each tag, in lower case, to the words after it. It takes the lines up to @data."""
    header: dict[str, list[str]] = {}
    for n, line in lines:
        tag, *words = line.split()
        if not tag.startswith("@"):
            raise ValueError(
                f"{path}, line {n}: {quoted(line)} comes before @data, where a line begins with @, "
                "or with # for a comment."
            )
        if tag.lower() == "@data":
            if words:
                raise ValueError(f"{path}, line {n}: @data needs a line of its own.")
            break
        header[tag[1:].lower()] = words
    if _is_true(header, "timestamps"):
        raise ValueError(
            f"{path} has timestamps (@timeStamps true), which are not supported. "
            "Resample its signals at even steps, and save them without."
        )
    if _is_true(header, "targetlabel"):
        raise ValueError(
            f"{path} has regression targets (@targetLabel true), and a classifier needs classes. "
            "Group the targets into classes, or train a models.ConvNet in Python."
        )
    return header


def _is_true(header: dict[str, list[str]], tag: str) -> bool:
    return [word.lower() for word in header.get(tag, [])[:1]] == ["true"]


def _label(label: str, classes: list[str]) -> str:
    """The header lists the classes between spaces, which a label may hold too."""
    if not label:
        raise ValueError("the label is missing. A line ends in a colon and its label.")
    is_listed = (
        not classes or f" {' '.join(label.split())} ".casefold() in f" {' '.join(classes)} ".casefold()
    )
    if not is_listed and (number(label) is None or number(label) not in map(number, classes)):
        raise ValueError(f"the label {quoted(label)} is not among those after @classLabel. Fix either.")
    return label


def _channel(text: str) -> Array:
    """With NaN for a missing sample."""
    values: list[float] = []
    for cell in map(str.strip, text.split(",")):
        value = math.nan if cell.lower() in MISSING else number(cell)
        if value is None or abs(value) > LARGEST:
            raise ValueError(
                f"sample {len(values) + 1} of a channel is {quoted(cell)}, not a number that float32 holds. "
                "Commas part the samples, and ? stands for a missing one."
            )
        values.append(value)
    if all(map(math.isnan, values)):
        raise ValueError("all samples of a channel are missing. Fill them in or remove the line.")
    return np.array(values, np.float32)


def _require_shape(signal: list[Array], first: list[Array], header: dict[str, list[str]]) -> None:
    def declared(tag: str, otherwise: int) -> int:
        word = "".join(header.get(tag, []))
        return int(word) if word.isdecimal() and int(word) else otherwise

    channels = declared(
        "dimensions", declared("dimension", 1 if _is_true(header, "univariate") else len(first))
    )
    if len(signal) != channels:
        raise ValueError(
            f"it has {len(signal)} channels between colons, and the file's signals have {channels}. "
            "Fix the line, or @univariate, @dimensions or @classLabel above."
        )
    length = declared("serieslength", len(first[0]))
    if _is_true(header, "equallength") and (others := {len(channel) for channel in signal} - {length}):
        raise ValueError(
            f"a channel has {min(others)} samples, but the file says that all have {length}. "
            "Fix the line, or write `@equalLength false` above."
        )


def _without_gaps(path: Path, signals: list[list[Array]]) -> list[list[Array]]:
    gaps = [channel for signal in signals for channel in signal if np.isnan(channel).any()]
    if gaps:
        count = sum(int(np.isnan(channel).sum()) for channel in gaps)
        note(f"{path}: filling in {count:,} missing samples, on a straight line between their neighbours.")
    for channel in gaps:
        missing = np.isnan(channel)
        channel[missing] = np.interp(np.flatnonzero(missing), np.flatnonzero(~missing), channel[~missing])
    return signals


def _of_one_length(path: Path, signals: list[list[Array]], form: Form | None) -> tuple[Array, bool]:
    """(N, channels, length), and whether the lengths differed. A model that saw no padding gets none."""
    lengths = {len(channel) for signal in signals for channel in signal}
    length = form.shape[-1] if form and (form.padded or len(lengths) > 1) else max(lengths)
    if len(signals) * len(signals[0]) * length > MAX_BYTES:
        raise ValueError(f"{path} is too large with every signal padded to {length:,}. Cut the longest ones.")
    if min(lengths) < length:
        note(
            f"{path} has signals of {min(lengths):,} to {max(lengths):,} samples. "
            f"Each is padded to {length:,} by repeating its last sample."
        )
    if cut := sum(max(map(len, signal)) > length for signal in signals):
        note(f"{path}: cutting the end off {cut:,} of its signals, since the model takes {length:,} samples.")
    positions = np.arange(length)
    rows = [[channel.take(positions, mode="clip") for channel in signal] for signal in signals]
    return np.array(rows), len(lengths) > 1

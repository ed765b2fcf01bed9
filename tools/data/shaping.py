"""From a file's rows or array to signals (N, channels, length) or images (N, channels, rows, columns)."""

import math
from pathlib import Path

import numpy as np

from ...support.dtypes import Array, Shape
from ..messages import note
from .examples import BYTES, Form, Layout, usual_range

COLOURS = (1, 3, 4)  # the channels of grey, RGB and RGBA
_IF_STEPS_FIRST = "If each signal is (length, channels), add --channels-last."


def as_signals(path: Path, x: Array, layout: Layout, channels: int) -> Array:
    if x.ndim == 4:
        raise ValueError(f"{path} holds images {x.shape}, not signals. Leave --signals out.")
    if x.ndim == 2:
        channels = channels or 1
        if x.shape[1] % channels:
            raise ValueError(
                f"{path} has {x.shape[1]} samples a row, which --channels {channels} does not divide."
            )
        x = _unflattened(x, (channels, x.shape[1] // channels), layout)
    elif layout.channels_last:
        x = x.swapaxes(1, 2)
    _require_channels(path, x, channels)
    if x.shape[2] < 4:
        raise ValueError(
            f"{path} has {x.shape[1]} channels of {x.shape[2]} samples, and the network needs "
            "4 samples or more. A row is one whole signal; an array is (rows, channels, length)."
            + f" {_IF_STEPS_FIRST}"
            * (x.shape[1] >= 4)
        )
    return x.astype(np.float32, copy=False)


def note_if_like_images(path: Path, x: Array) -> None:
    if x.ndim == 3 and min(x.shape[1:]) >= 4:
        note(
            f"{path}: reading {x.shape} as signals, with {x.shape[1]} channels of {x.shape[2]} samples. "
            f"If these are images of {x.shape[1]} x {x.shape[2]}, add --images."
            + f" {_IF_STEPS_FIRST}"
            * (x.shape[1] > x.shape[2])
        )
    elif (
        x.ndim == 2 and (side := math.isqrt(x.shape[1])) >= 8 and side**2 == x.shape[1] and x[:99].min() >= 0
    ):
        note(f"{path}: reading each row as a signal. If it is an image of {side} x {side}, add --images.")


def as_images(path: Path, x: Array, layout: Layout, channels: int) -> Array:
    """The layout's size is that of the image in a flat row, and otherwise what to resize to."""
    if x.ndim == 2:
        channels = channels or 1
        size = layout.size or (math.isqrt(x.shape[1] // channels),) * 2
        if channels * math.prod(size) != x.shape[1]:
            raise ValueError(
                f"{path} has {x.shape[1]:,} samples a row, which are not {channels} x {size[0]} x {size[1]}. "
                "Give the image's --size ROWSxCOLUMNS, and for colour --channels 3."
            )
        if channels > 1 and layout.channels_last is None:
            raise ValueError(
                f"{path} has {channels} channels in a row. Add --channels-first if all of one comes before "
                "the next, or --channels-last if each pixel's are together."
            )
        return _unflattened(x, (channels, *size), layout)
    x = x[:, None] if x.ndim == 3 else _channels_first(path, x, layout, (channels,) if channels else COLOURS)
    _require_channels(path, x, channels)
    return _resized(x, layout.size or x.shape[2:])


def in_form(path: Path, x: Array, layout: Layout, form: Form) -> Array:
    """Rows or an array, for a trained model."""
    given, shape = x.shape[1:], form.shape
    if given == (math.prod(shape),):
        x = _unflattened(x, shape, layout)
    elif len(shape) == 2 and given == shape[::-1] and layout.channels_last:
        x = x.swapaxes(1, 2)
    elif len(shape) == 3 and x.ndim == 4:
        x = _resized(_channels_first(path, x, layout, shape[:1], prefer_shape=True), shape[1:])
    elif len(shape) == 3 and x.ndim == 3 and min(given) > max(COLOURS) * (given != shape[1:]):
        x = _resized(x[:, None], shape[1:])
    if x.shape[1:] != shape:
        kind = "images" if len(shape) == 3 else "signals"
        raise ValueError(
            f"{path} has examples of shape {given}, but the model takes {kind} of {shape}."
            + f" {_IF_STEPS_FIRST}" * (len(shape) == 2 and given == shape[::-1])
        )
    return x if len(shape) == 3 else x.astype(np.float32, copy=False)


def in_training_units(path: Path, x: Array, form: Form, from_pictures: bool) -> Array:
    """A picture's pixels run from 0 to 255. An array's range is a guess, so it must be far off to count."""
    low, high = form.pixels or BYTES
    given = BYTES if from_pictures else usual_range(x)
    if not given or given == (low, high):
        return x
    factor = (high - low) / (given[1] - given[0])
    if not from_pictures and (1 / 8 < factor < 8 or not _odd_brightness(x, form)):
        return x
    note(
        f"{path}: scaling the pixels from [{given[0]:g}, {given[1]:g}] to [{low:g}, {high:g}], "
        "as in the training data."
    )
    return low + (x.astype(np.float32) - given[0]) * factor


def note_odd_brightness(path: Path, x: Array, form: Form) -> None:
    """Images in other units, or with dark and light swapped, get confident and wrong answers."""
    if form.brightness and (word := _odd_brightness(x, form)):
        low, high = form.brightness
        note(
            f"{path} is {word} than any image that the model was trained on: its mean pixel is "
            f"{np.median(x.mean((1, 2, 3))):.3g}, against {low:.3g} to {high:.3g}. "
            "Check that the units and the background are the same."
        )


def _odd_brightness(x: Array, form: Form) -> str | None:
    """Whether most images are "darker" or "brighter" than all in training."""
    (low, high), means = form.brightness or (-math.inf, math.inf), x.mean((1, 2, 3))
    sides = {"darker": means < low, "brighter": means > high}
    return next((word for word, odd in sides.items() if odd.mean() > 0.5), None)


def _unflattened(x: Array, shape: Shape, layout: Layout) -> Array:
    if layout.channels_last:
        return np.moveaxis(x.reshape(-1, *shape[1:], shape[0]), -1, 1)
    return x.reshape(-1, *shape)


def _channels_first(path: Path, x: Array, layout: Layout, counts: Shape, prefer_shape: bool = False) -> Array:
    """`counts` are the likely numbers of channels."""
    first, last = x.shape[1] in counts, x.shape[3] in counts
    if layout.channels_last is not None and not (prefer_shape and first != last):
        last = layout.channels_last
    elif first == last and (first or not prefer_shape):
        raise ValueError(
            f"{path} holds images {x.shape}, whose channels could be the {x.shape[1]} or the {x.shape[3]}. "
            "Add --channels-first or --channels-last."
        )
    return np.moveaxis(x, -1, 1) if last else x


def _require_channels(path: Path, x: Array, channels: int) -> None:
    if channels not in (0, x.shape[1]):
        raise ValueError(f"{path} has {x.shape[1]} channels, not {channels}. Leave --channels out.")


def _resized(x: Array, size: Shape) -> Array:
    if x.shape[2:] == size:
        return x
    from .pictures import resized

    note(f"Resizing the images from {x.shape[2]} x {x.shape[3]} to {size[0]} x {size[1]}.")
    return resized(x, size)

"""From a file's rows or array to signals (N, channels, length) or images (N, channels, rows, columns)."""

import math
from pathlib import Path

import numpy as np

from ...support.dtypes import Array, Shape
from ..messages import note
from .examples import Form, Layout

COLOURS = (1, 3, 4)  # the channels of grey, RGB and RGBA


def as_signals(path: Path, x: Array, channels: int) -> Array:
    if x.ndim == 4:
        raise ValueError(f"{path} holds images {x.shape}, not signals. Leave --signals out.")
    if x.ndim == 2:
        channels = channels or 1
        if x.shape[1] % channels:
            raise ValueError(
                f"{path} has {x.shape[1]} samples a row, which --channels {channels} does not divide."
            )
        x = x.reshape(len(x), channels, -1)
    _require_channels(path, x, channels)
    if x.shape[2] < 4:
        raise ValueError(
            f"{path} has {x.shape[1]} channels of {x.shape[2]} samples, and the network needs "
            "4 samples or more. A row is one whole signal; an array is (rows, channels, length)."
        )
    return x.astype(np.float32, copy=False)


def note_if_like_images(path: Path, x: Array) -> None:
    if x.ndim == 3 and min(x.shape[1:]) >= 4:
        note(
            f"{path}: reading {x.shape} as signals, with {x.shape[1]} channels of {x.shape[2]} samples. "
            f"If these are images of {x.shape[1]} x {x.shape[2]}, add --images."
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
        x = _unflattened(x, shape, layout) if len(shape) == 3 else x.reshape(-1, *shape)
    elif len(shape) == 3 and x.ndim == 4:
        x = _resized(_channels_first(path, x, layout, shape[:1], prefer_shape=True), shape[1:])
    elif len(shape) == 3 and x.ndim == 3 and min(given) > max(COLOURS) * (given != shape[1:]):
        x = _resized(x[:, None], shape[1:])
    if x.shape[1:] != shape:
        kind = "images" if len(shape) == 3 else "signals"
        raise ValueError(f"{path} has examples of shape {given}, but the model takes {kind} of {shape}.")
    return x if len(shape) == 3 else x.astype(np.float32, copy=False)


def in_training_units(pixels: Array, form: Form) -> Array:
    """An image file's pixels run from 0 to 255, and those of an array that was trained on may not."""
    low, high = form.pixels or (0, 255)
    if (low, high) == (0, 255):
        return pixels
    note(f"Scaling the pixels to run from {low:.3g} to {high:.3g}, as in the training data.")
    return low + pixels.astype(np.float32) * ((high - low) / 255)


def note_odd_brightness(path: Path, x: Array, form: Form) -> None:
    """Images in other units, or with dark and light swapped, get confident and wrong answers."""
    if not form.brightness:
        return
    (low, high), means = form.brightness, x.mean((1, 2, 3))
    for word, odd in (("darker", means < low), ("brighter", means > high)):
        if odd.mean() > 0.5:
            note(
                f"{path} is {word} than any image that the model was trained on: its mean pixel is "
                f"{np.median(means):.3g}, against {low:.3g} to {high:.3g}. "
                "Check that the units and the background are the same."
            )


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

"""What can be said of a wrong gradient when no mistake explains it: how its entries differ from the right."""

from collections.abc import Iterator

import numpy as np

from ..ops.axes import broadcasts_to
from ..support.dtypes import Array, Shape


def wrong_shape(given: Shape, shape: Shape) -> str:
    """Why the shapes may differ, as far as the shapes alone can tell."""
    hint = f"it has shape {given} in place of {shape}. A gradient has the shape of its tensor"
    if sorted(given) == sorted(shape):
        return f"{hint}, and these axes are in another order: check the transposes and the order of operands"
    if broadcasts_to(shape, given):
        return f"{hint}: sum over the axes that the tensor lacks, and over those where it has size 1"
    if len(given) < len(shape):
        return f"{hint}: an axis was summed away that the tensor has"
    return f"{hint}: check which axes are summed over, and that every step of the forward is undone"


def differences(given: Array, expected: Array, wrong: Array) -> str:
    """Which entries are `wrong`, and by what pattern."""
    if wrong.size == 1:
        return "it matches none of the usual mistakes, though one number shows little: try larger inputs"
    count = "every entry is" if wrong.all() else f"{wrong.sum()} of its {wrong.size} entries are"
    return "; ".join([f"{count} wrong", *_places(given, expected, wrong), *_relation(given, expected, wrong)])


def _places(given: Array, expected: Array, wrong: Array) -> Iterator[str]:
    for axis, size in enumerate(wrong.shape):
        slices = np.moveaxis(wrong, axis, 0).reshape(size, -1)
        indices = np.flatnonzero(slices.any(1))
        if len(indices) <= min(6, size - 1) and (2 * len(indices) <= size or slices[indices].all()):
            yield f"they are at {indices.tolist()} along axis {axis}"
    if not expected[wrong].any():
        yield "they should be 0"
    elif not given[wrong].any():
        yield "they are 0"
    elif given[expected == 0].any():
        yield "some that should be 0 are not"


def _relation(given: Array, expected: Array, wrong: Array) -> Iterator[str]:
    """At most one: the first of these that holds."""
    if not (expected[wrong].any() and given[wrong].any()):
        return
    given, expected = given.astype(float), expected.astype(float)
    gap, ratio = given - expected, given / np.where(expected == 0, np.nan, expected)
    size = np.linalg.norm(gap.ravel()) / np.linalg.norm(expected.ravel())
    if wrong.sum() > 2 and not np.any(given % 1) and np.all(expected[wrong] % 1):
        yield "all its entries are whole numbers, as in an array of integers"
    elif size < 1e-2:
        yield f"the error is only {size:.1g} of the gradient, as from a wrong eps or an approximation"
    elif np.allclose(given[wrong], -expected[wrong]):
        yield "they have the right size and the wrong sign"
    elif wrong.sum() > 2 and np.allclose(np.sort(given, None), np.sort(expected, None)):
        yield "it has the right numbers in the wrong places"
    elif wrong.sum() > 2 and np.allclose(gap, gap.flat[0]):
        yield f"{gap.flat[0]:.4g} is added to each"
    elif axes := _constant_axes(ratio):
        yield f"it is off by a factor that is constant along {axes}: look at what multiplies a whole slice"
    elif axes := _constant_axes(gap):
        yield f"it is off by a term that is constant along {axes}: look at what is added to a whole slice"
    elif wrong.sum() > 7 and np.array_equal(np.sign(given), np.sign(expected)):
        yield "every sign is right, so look at a positive factor, such as a slope"


def _constant_axes(x: Array) -> str:
    """The axes along which x does not vary, in words. NaN stands for any number."""
    known = np.isfinite(x)
    axes = []
    for axis in (axis for axis in range(x.ndim) if (known.sum(axis) > 1).any()):
        spread = x.max(axis, where=known, initial=-np.inf) - x.min(axis, where=known, initial=np.inf)
        if np.all(spread <= 1e-4 * np.abs(x).max(where=known, initial=0)):
            axes.append(axis)
    return f"axis {' and '.join(map(str, axes))}" if axes else ""

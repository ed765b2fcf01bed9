"""What a picture says about an array: its numbers if they are few, or else statistics and a heat map."""

import numpy as np

from ..support.dtypes import Array

# Blue, white and vermilion stay apart under every common kind of colour blindness.
NEGATIVE, ZERO, POSITIVE = (33, 102, 172), (247, 247, 247), (202, 72, 14)
NOT_FINITE = "#000000"


def number(x: float, digits: int = 3) -> str:
    if isinstance(x, int):
        return str(x)
    text = f"{x + 0.0:.{digits}g}" if not 10**digits <= abs(x) < 1e6 else f"{x:.0f}"  # + 0.0 unsigns a zero
    return text.replace("nan", "NaN").replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def as_matrix(array: Array) -> Array:
    """The array with its leading axes merged into rows."""
    return array.reshape(-1, array.shape[-1]) if array.ndim and array.size else array.reshape(1, -1)


def numbers(array: Array, digits: int = 3) -> list[list[str]]:
    return [[number(x, digits) for x in row] for row in as_matrix(array).tolist()]


def is_small(array: Array) -> bool:
    rows, columns = as_matrix(array).shape
    return bool(rows <= 4 and columns <= 4)


def is_zero(array: Array) -> bool:
    return bool(array.size and not array.any())


def trouble(array: Array) -> str | None:
    """How many entries are NaN or infinite, in words, if any are."""
    counts = {"NaN": np.count_nonzero(np.isnan(array)), "inf": np.count_nonzero(np.isinf(array))}
    found = [f"{count:,} {kind}" if array.size > 1 else kind for kind, count in counts.items() if count]
    return ", ".join(found) or None


def masked(array: Array) -> str:
    return f"{np.count_nonzero(np.isneginf(array)):,} masked by -inf"


def statistics(array: Array) -> dict[str, str]:
    """Of the finite entries."""
    finite = array[np.isfinite(array)]
    if not finite.size:
        return {}
    if array.dtype.kind == "b":
        return {"True": f"{np.count_nonzero(finite):,}", "False": f"{np.count_nonzero(~finite):,}"}
    ends = {"min": number(finite.min().item()), "max": number(finite.max().item())}
    if array.dtype.kind != "f":
        return ends
    largest = float(np.abs(finite).max()) or 1.0
    scaled = finite.astype(np.float64) / largest  # so that no square overflows
    return {
        "mean": number(float(scaled.mean()) * largest),
        "std": number(float(scaled.std()) * largest),
        **ends,
    }


def shades(array: Array, rows: int, columns: int) -> Array:
    """At most rows x columns means of blocks, scaled into [-1, 1]. A block with a NaN or an inf is NaN."""
    matrix = as_matrix(array).astype(np.float64)
    matrix = _scaled(np.where(np.isfinite(matrix), matrix, np.nan))
    for axis, limit in enumerate((rows, columns)):
        if (size := matrix.shape[axis]) > limit:
            bounds = np.arange(limit + 1) * size // limit
            matrix = np.add.reduceat(matrix, bounds[:-1], axis) / np.expand_dims(np.diff(bounds), 1 - axis)
    return _scaled(matrix)


def _scaled(matrix: Array) -> Array:
    return matrix / (float(np.nanmax(np.abs(matrix), initial=0)) or 1.0)


def colour(shade: float) -> str:
    if np.isnan(shade):
        return NOT_FINITE
    end = POSITIVE if shade > 0 else NEGATIVE
    return "#" + "".join(f"{round(zero + (full - zero) * abs(shade)):02x}" for zero, full in zip(ZERO, end))

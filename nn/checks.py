"""What layers and losses demand of their arguments, and how they say so."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..errors import here
from ..value import Value, as_value


def mistake(message: str) -> ValueError:
    """An error that names the module and the user's line."""
    return ValueError(f"{here()}: {message}")


def require(holds: bool, message: str) -> None:
    if not holds:
        raise mistake(message)


def require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        require(
            isinstance(size, int | np.integer) and size > 0,
            f"{name} must be a whole number above 0, not {size!r}",
        )


def cast_like(x: Any, weight: Value) -> Value:
    """A layer's input in the dtype of its weights, so that float64 data does not widen a float32 model."""
    return as_value(x).astype(weight.dtype)

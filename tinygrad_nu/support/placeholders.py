"""Arrays that have a shape and a dtype, and whose numbers are computed only if somebody asks for them.

A trace for `jit` puts these in place of large results: see `ir/sketching.py`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .modes import setting

if TYPE_CHECKING:
    from .dtypes import Array, Shape


class _Recipe(bytearray):
    """A placeholder's memory, which is one entry, and the way to get the real numbers."""

    compute: Callable[[list[Array]], Array]
    operands: Sequence[Array]
    result: Array | None = None


def placeholder(
    shape: Shape, dtype: np.dtype[Any], compute: Callable[[list[Array]], Array], operands: Sequence[Array]
) -> Array:
    """Stands for `compute(operands)`. It repeats a NaN, or a 0, which is in range as an index."""
    recipe = _Recipe(np.array(np.nan if dtype.kind == "f" else 0, dtype).tobytes())
    recipe.compute, recipe.operands = compute, operands
    return np.ndarray(shape, dtype, recipe, strides=(0,) * len(shape))


def is_placeholder(array: Any) -> bool:
    return type(array) is np.ndarray and isinstance(array.base, _Recipe)


def computed(array: Any) -> Any:
    """The numbers that a placeholder stands for. Anything else is returned as it is."""
    if not is_placeholder(array):
        return array
    stack = [array.base]
    with setting(shortcut=None), np.errstate(all="ignore"):
        while stack:
            recipe = stack[-1]
            if missing := [x.base for x in recipe.operands if is_placeholder(x) and x.base.result is None]:
                stack += missing
            elif stack.pop().result is None:
                recipe.result, recipe.operands = recipe.compute(list(map(computed, recipe.operands))), ()
    return array.base.result

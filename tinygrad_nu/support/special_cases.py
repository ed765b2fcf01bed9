"""The two cases in which an op's forward does not simply run on the arrays that it is given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import half_precision
from .dtypes import Array
from .modes import state

if TYPE_CHECKING:
    from ..operation import Op


def special_case(op: Op, arrays: Sequence[Array]) -> Callable[[Op, Any, Any], Array] | None:
    """What to call in place of `Op.compute`, if anything."""
    if state.shortcut:  # while `jit` traces, it skips large results
        return state.shortcut
    may_be_half = op.built_in and (arrays[0].itemsize == 2 or arrays[-1].itemsize == 2)
    return half_precision.compute if may_be_half and half_precision.applies(op, arrays) else None

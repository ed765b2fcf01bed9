"""Argument checks for layers, losses and optimizers."""

import dis
import sys
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from ..operation import CONSTANT
from ..ops.sliding import Sizes, per_axis
from ..support import errors
from ..support.dtypes import Shape
from ..support.errors import mistake as mistake
from ..value import Value, as_value, holds_values


def warn(message: str) -> None:
    errors.warn(message, UserWarning)


def require(holds: bool, message: str) -> None:
    """For set-up. Code that runs on every step raises `mistake` itself, and words it only on failure."""
    if not holds:
        raise mistake(message)


def require_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        require(
            isinstance(size, int | np.integer) and size > 0,
            f"{name} must be a whole number above 0, not {size!r}",
        )


def require_non_negative(**settings: float) -> None:
    for name, setting in settings.items():
        require(np.asarray(setting).dtype.kind in "fiub", f"{name} must be a number, not {setting!r}")
        require(0 <= setting < np.inf, f"{name} must be a finite number, 0 or more, not {setting}")


def require_parameters(params: Any, caller: str) -> None:
    if callable(params):
        given = "the model" if hasattr(params, "parameters") else "a function: add the parentheses"
        raise mistake(f"{caller} takes model.parameters(), not {given}")


def require_probability(p: float, name: str = "a dropout probability") -> None:
    if not 0 <= p <= 1:
        raise mistake(f"{name} lies in [0, 1], not {p}")


def require_result_is_used(calls_up: int) -> None:
    """For `inplace=True`. In PyTorch such a call works as a statement, and here that would do nothing."""
    frame = sys._getframe(calls_up + 1)
    if _is_statement(frame.f_code, frame.f_lasti):
        raise mistake("inplace=True changes nothing in place here. Keep the result, as in x = relu(x)")


@lru_cache(maxsize=256)
def _is_statement(code: CodeType, call: int) -> bool:
    return next(step.opname for step in dis.get_instructions(code) if step.offset > call) == "POP_TOP"


def sizes_per_axis(axes: int, least: int, **sizes: Sizes) -> list[Shape]:
    """Each of these settings as one size for each spatial axis."""
    try:
        return [per_axis(name, size, axes, least) for name, size in sizes.items()]
    except ValueError as error:
        raise mistake(str(error)) from None


def is_unclaimed(value: Value) -> bool:
    """Did this come from an op, `.data` or `.detach()`, with nobody saying since whether it is trained?"""
    return type(value) is Value and "requires_grad" not in vars(value)  # `vars` would slow a Parameter down


def as_input(x: Any) -> Value:
    if type(x) is tuple and holds_values(x):
        raise mistake(
            "this is a tuple of Values, not one tensor. Unpack it, as in `output, state = lstm(x)`", TypeError
        )
    return as_value(x)


def cast_like(x: Any, weight: Value) -> Value:
    """A layer's input in the dtype of its weights, so that float64 data does not widen a float32 model.

    A bare array also goes to their device. A `Value` stays where its owner put it.
    """
    value = x if isinstance(x, Value) else as_input(x)
    return (value.to(weight.device) if value.op is CONSTANT else value).astype(weight.dtype)


def floats(x: Value) -> Value:
    """x itself if it holds floats, and otherwise as floats of at least 32 bits."""
    return x if x.dtype.kind == "f" else x.astype(np.promote_types(x.dtype, np.float32))


def widened(x: Value) -> Value:
    """x in a dtype for squares and sums: integers would wrap around, and float16 overflows at 65,504."""
    if x.dtype.kind != "f":
        return x.astype(np.float64)
    return x.astype(np.float32) if x.dtype.itemsize == 2 else x


def for_product(x: Value, other: Value) -> Value:
    """x for a matrix product with `other`. That of two small integer or boolean tensors would wrap around."""
    return x if x.dtype.kind == "f" or other.dtype.kind == "f" else x.astype(np.int64)

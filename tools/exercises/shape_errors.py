"""What an error's own line tells about it: the shapes of its arrays, and a likely cause."""

import ast
import inspect
import re
from typing import Any

import numpy as np

from ...support.dtypes import Shape
from ...value import Value


def shapes_in(statement: ast.stmt | None, variables: dict[str, Any]) -> dict[str, Shape]:
    """Of each `x`, `x.T` and `self.data`, from left to right. No code of the student's is run."""
    found = {}
    parts = ast.walk(statement) if statement else []
    paths = [part for part in parts if isinstance(part, ast.Name | ast.Attribute)]
    for path in sorted(paths, key=lambda part: (part.lineno, part.end_col_offset or 0)):
        first, *attributes = (text := ast.unparse(path)).split(".")
        value = variables.get(first)
        for name in attributes:
            is_view = isinstance(value, np.ndarray) and (name == "T" or (name == "mT" and value.ndim > 1))
            value = getattr(value, name) if is_view else inspect.getattr_static(value, name, None)
        if isinstance(value, np.ndarray | Value):
            found[text] = value.shape
    return found


def likely_cause(error: BaseException, shapes: dict[str, Shape]) -> str | None:
    if isinstance(error, TypeError) and "bitwise_xor" in str(error):
        return "in Python a power is `**`, and `^` is exclusive or"
    if not isinstance(error, ValueError):
        return None
    for text, shape in shapes.items():
        if text.endswith(".T") and len(shape) > 2:
            return (
                f"{text} reverses all {len(shape)} axes. To exchange only the last two, write {text[:-2]}.mT"
            )
    if "not aligned" in str(error) and any(len(shape) > 2 for shape in shapes.values()):
        return "np.dot does not pair the batch axes of its operands. `@` does"
    if operands := re.search(r"broadcast together with shapes \(([\d,]+)\) \(([\d,]+)\)", str(error)):
        short, long = sorted((tuple(map(int, re.findall(r"\d+", x))) for x in operands.groups()), key=len)
        if any(short == long[:axis] + long[axis + 1 :] for axis in range(1, len(long))):
            return (
                f"{short} lacks an axis of {long}, and broadcasting lines shapes up from the right. "
                "Keep that axis with keepdims=True, or put it back with None"
            )
    return None

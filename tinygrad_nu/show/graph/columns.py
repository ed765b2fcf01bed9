"""A convolution of data records no `im2col`, so its columns are a leaf that seems to be a second input."""

from typing import Any

import numpy as np

from ... import ops
from ...value import Value
from ..naming import as_name
from .outline import Outline


def columns_note(outline: Outline, leaf: Value) -> str:
    """Where a convolution's columns came from. Any other leaf has no note."""
    user = _convolution_of(outline, leaf)
    if user is None:
        return ""
    layer = as_name(str(user.scope)) if user.scope else "the convolution"
    return f"im2col of {layer}'s input"


def sources_of_columns(outline: Outline) -> dict[Value, Value]:
    """For columns whose data is in the graph too, as in a residual block, that data."""
    data = [x for x in outline.nodes if x.is_leaf and not x.requires_grad]
    sources: dict[Value, Value] = {}
    for columns in data:
        if (user := _convolution_of(outline, columns)) is not None and user.scope:
            found = [x for x in data if _is_source(outline, x, columns, user.scope.module)]
            sources |= {columns: found[0]} if len(found) == 1 else {}
    return sources


def _convolution_of(outline: Outline, leaf: Value) -> Value | None:
    if leaf.name != "columns" or leaf.requires_grad:
        return None
    return next((user for user in outline.users[leaf] if user._layer_site), None)


def _is_source(outline: Outline, x: Value, columns: Value, layer: Any) -> bool:
    if not hasattr(layer, "kernel_size") or x.ndim != len(layer.kernel_size) + 2:
        return False
    windows = {"stride": layer.stride, "padding": layer.padding, "dilation": layer.dilation}
    if layer.padding == "valid":
        windows["padding"] = 0
    elif layer.padding == "same":
        windows["padding"] = tuple(np.multiply(layer.dilation, np.subtract(layer.kernel_size, 1)) // 2)
    try:
        made = ops.im2col.plain_forward(outline.arrays[x], kernel=layer.kernel_size, **windows)
    except ValueError:  # it is smaller than a window
        return False
    return bool(np.array_equal(made.astype(columns.dtype), outline.arrays[columns]))

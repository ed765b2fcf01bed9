"""Initial weights. Each function refills a tensor, follows `tn.seed`, and returns the tensor."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import ops
from ..backward import gradients
from ..operation import CONSTANT
from ..support.dtypes import Array, Shape
from ..support.leaves import owner_of
from ..support.randomness import generator
from ..value import Value
from .checks import is_unclaimed, mistake, require, warn
from .module import Buffer, Parameter

__all__ = [
    "calculate_gain", "constant_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_", "skipped",
    "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

_skipping = ContextVar("skipping", default=False)


@contextmanager
def skipped() -> Iterator[None]:
    """Layers made in this block get weights of zero that take no time or memory, for a load to replace."""
    token = _skipping.set(True)
    try:
        yield
    finally:
        _skipping.reset(token)


def _fill(tensor: Value, numbers: Callable[[Shape], Array]) -> Value:
    if not isinstance(tensor, Value):
        raise mistake(f"nn.init fills a Value, such as layer.weight, not {type(tensor).__name__}", TypeError)
    if not _skipping.get():
        _write(tensor, Value._wrap(np.asarray(numbers(tensor.shape), tensor.dtype)).to(tensor.device))
    return tensor


def _write(tensor: Value, new: Value) -> None:
    """Give `tensor` these numbers, and also the leaf of which it is the `.data` or a recorded view."""
    owner = owner_of(tensor)
    if tensor.inputs and tensor.op.name in ("getitem", "reshape", "transpose"):
        whole = tensor.inputs[0]  # backpropagation carries each number to its entry of the whole
        counts, sums = (gradients(tensor, [whole], g)[0] for g in (ops.ones_like(new), new))
        _write(whole, ops.where(counts > 0, sums / ops.maximum(counts, 1), _current(whole)).detach())
        tensor._array = new._array
        return
    if owner is not None and owner.is_leaf and owner._array is tensor._array and is_unclaimed(tensor):
        _write(owner, new)
    elif is_unclaimed(tensor) and tensor.op is not CONSTANT and _is_view_of_another(tensor):
        warn(
            "this fills a copy. The tensor that it was detached, sliced or transposed from does not change. "
            "Give nn.init the parameter, or a slice of it outside no_grad(), or write "
            "w.data = w.at[index].set(numbers). To fill a copy, pass Value(copy)"
        )
    tensor.data = new


def _current(view: Value) -> Value:
    """A recorded view, taken again from its leaf as that is now."""
    return view.op.apply((_current(view.inputs[0]), *view.inputs[1:]), view.options) if view.inputs else view


def _is_view_of_another(tensor: Value) -> bool:
    """An unrecorded view does not know its source, so look for a living Value with the same memory."""

    def memory(value: Value) -> Any:
        return value._array if (base := getattr(value._array, "base", None)) is None else base

    values = [item for item in gc.get_objects() if issubclass(type(item), Value) and hasattr(item, "_array")]
    grads = [value._grad for value in values if value._grad is not None]
    if any(grad is tensor for grad in grads):
        return False
    owners = [value for value in values if value.is_leaf and not is_unclaimed(value)] + grads
    return not tensor.ndim or any(memory(owner) is memory(tensor) for owner in owners)  # x[0] is a 0-d copy


def constant_(tensor: Value, val: float) -> Value:
    """Set every entry to one number."""
    return _fill(tensor, lambda shape: np.full(shape, val, tensor.dtype))


def zeros_(tensor: Value) -> Value:
    """Set every entry to 0."""
    return constant_(tensor, 0)


def ones_(tensor: Value) -> Value:
    """Set every entry to 1."""
    return constant_(tensor, 1)


def uniform_(tensor: Value, a: float = 0.0, b: float = 1.0) -> Value:
    """Draw every entry uniformly from [a, b)."""
    return _fill(tensor, lambda shape: generator().random(shape, np.float32) * float(b - a) + float(a))


def normal_(tensor: Value, mean: float = 0.0, std: float = 1.0) -> Value:
    """Draw every entry from the normal distribution N(mean, std^2)."""
    return _fill(
        tensor, lambda shape: generator().standard_normal(shape, np.float32) * float(std) + float(mean)
    )


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on the weights' standard deviation with which this activation preserves variance."""
    slope = 0.01 if param is None else param
    gains = dict.fromkeys(["linear", "conv1d", "conv2d", "sigmoid"], 1.0)
    gains |= {"tanh": 5 / 3, "relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + slope**2))}
    require(nonlinearity in gains, f"nonlinearity is one of {', '.join(gains)}, not {nonlinearity!r}")
    return gains[nonlinearity]


def _fans(tensor: Value) -> dict[str, int]:
    require(tensor.ndim >= 2, f"fan-in and fan-out need a weight (out, in, ...), not shape {tensor.shape}")
    window = math.prod(tensor.shape[2:])
    return {"fan_in": tensor.shape[1] * window, "fan_out": tensor.shape[0] * window}


def _xavier_std(tensor: Value, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Value, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    require(mode in fans, f'mode is "fan_in" or "fan_out", not {mode!r}')
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def xavier_uniform_(tensor: Value, gain: float = 1.0) -> Value:
    """Uniform, with variance gain^2 * 2 / (fan_in + fan_out)."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound)


def xavier_normal_(tensor: Value, gain: float = 1.0) -> Value:
    """Normal, with variance gain^2 * 2 / (fan_in + fan_out)."""
    return normal_(tensor, std=_xavier_std(tensor, gain))


def kaiming_uniform_(
    tensor: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    """Uniform, with variance gain^2 / fan. `a` is the leaky ReLU's slope."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound)


def kaiming_normal_(
    tensor: Value, a: float = 0.0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Value:
    """Normal, with variance gain^2 / fan. `a` is the leaky ReLU's slope."""
    return normal_(tensor, std=_kaiming_std(tensor, a, mode, nonlinearity))


def blank(shape: Shape, dtype: DTypeLike, kind: type[Parameter | Buffer] = Parameter) -> Value:
    """A leaf for one of the functions above to fill. Until then it is a single zero, repeated."""
    require(np.dtype(dtype).kind == "f", f"a layer's dtype must be a float, not {np.dtype(dtype)}")
    leaf = kind(0, dtype=dtype)
    leaf._assign(ops.broadcast_to(leaf.detach(), shape=shape))
    return leaf


def fan_in_parameter(shape: Shape, fan_in: int, dtype: DTypeLike) -> Value:
    """The layers' default: uniform in +-1 / sqrt(fan_in)."""
    return uniform_(blank(shape, dtype), -(fan_in**-0.5), fan_in**-0.5)

"""Calling a submodule that the user may have replaced by another module of the same shape."""

from __future__ import annotations

import inspect
from functools import reduce
from typing import Any

from ..operation import Op
from ..value import Value
from . import activations
from .checks import as_input, cast_like, warn
from .containers import Sequential
from .hooks import call_with_hooks
from .linear import Embedding, Linear
from .module import Module
from .normalization import LayerNorm, RMSNorm

# Each of these treats every position of a sequence by itself, so it needs neither a mask nor a cache.
POSITIONWISE = {
    Embedding, LayerNorm, Linear, Sequential, activations.Dropout, activations.GELU, activations.Identity,
    activations.LeakyReLU, activations.ReLU, activations.Sigmoid, activations.Softplus, activations.Tanh,
    activations.ELU, activations.SiLU, RMSNorm,
}  # fmt: skip
_FUNCTIONS = (activations.elu, activations.leaky_relu, activations.relu, activations.silu)


def cast_for(x: Any, module: Module, part: Any) -> Value:
    """`cast_like` the weight of `part` or, if that has none, the first float parameter of `module`."""
    weight = getattr(part, "weight", None)
    if not isinstance(weight, Value):
        weight = module._first_leaf(floats=True)
    return as_input(x) if weight is None else cast_like(x, weight)


def call_with_mask(part: Any, x: Value, mask: Any, cache: Any = None) -> Any:
    """`part(x, mask, cache)`, where `part` stands in the place of attention and may take only x."""
    if vars(type(part)).get("_takes_mask"):  # declared by this very class, and not by its base
        return part(x, mask, cache)
    if type(part) is Sequential and (cache is None or sum(not _is_positionwise(p) for p in part) == 1):
        layers = list(part)
        return call_with_hooks(
            part,
            lambda x: reduce(lambda y, layer: call_with_mask(layer, y, mask, cache), layers, x),
            (x,),
            {},
        )
    if _is_positionwise(part):
        return part(x)
    options = {"mask": mask, "cache": cache}
    given = {name: option for name, option in options.items() if option is not None}
    signature = inspect.signature(getattr(part, "forward", part))
    for arguments, keywords in [((x,), given), ((x,), options), ((x, mask, cache), {})]:
        try:
            signature.bind(*arguments, **keywords)
        except TypeError:
            continue
        return part(*arguments, **keywords)
    if given:
        warn(
            f"{type(part).__name__} cannot take the {' and the '.join(given)}, and runs without. "
            "Write its forward as forward(self, x, mask=None, cache=None)"
        )
    return part(x)


def _is_positionwise(part: Any) -> bool:
    if type(part) is Sequential:
        return all(map(_is_positionwise, part))
    return type(part) in POSITIONWISE or isinstance(part, Op) or part in _FUNCTIONS

"""The size of each layer's gradient. It is computed by ops, so it can be part of a compiled step."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from .. import ops
from ..support.modes import no_grad
from ..value import Value


def gradient_sizes(model: Any, depth: int | None = None) -> dict[str, Value]:
    """For each layer, sqrt(mean(g^2)) over the `.grad` of all its parameters. Call it after `backward()`.

    A layer is a module that holds parameters itself, or with `depth`, one that far below the model. In place
    of a module, give a dict of names to parameters. A layer with no gradient, as a frozen one, is left out.
    """
    layers: dict[str, list[Value]] = {}
    for name, parameter in _by_layer(model, depth):
        if (gradient := parameter.grad) is not None and gradient.size:
            layers.setdefault(name, []).append(gradient)
    if not layers:
        raise ValueError(
            "no parameter has a .grad: call gradient_sizes after backward() and before zero_grad(). "
            "If a compiled step ends in zero_grad(), call it inside the step and return its result"
        )
    with no_grad():
        return {name: _root_mean_square(gradients) for name, gradients in layers.items()}


def _root_mean_square(gradients: list[Value]) -> Value:
    # A vanishing gradient's square is 0 in float32. A compiled step shares these sums with clip_grad_norm.
    total = reduce(ops.add, [ops.square(g.astype(np.float64)).sum() for g in gradients])
    return ops.sqrt(total / sum(g.size for g in gradients))


def _by_layer(model: Any, depth: int | None) -> list[tuple[str, Value]]:
    if depth is not None and depth < 0:
        raise ValueError(f"depth counts levels of modules from 0 up, so it cannot be {depth}")
    if isinstance(model, Mapping) and all(isinstance(item, Value) for item in model.values()):
        return [(str(name), parameter) for name, parameter in model.items()]
    if not hasattr(model, "named_parameters"):
        raise TypeError(f'give a module, or parameters as in {{"w1": w1}}, not this {type(model).__name__}')
    modules = {path: module for path, module in model.named_modules() if path}
    layers = []
    for path, parameter in model.named_parameters():
        parts = path.split(".")
        owners = [owner for n in range(1, len(parts)) if (owner := ".".join(parts[:n])) in modules][:depth]
        name = owners[-1] if owners else type(model).__name__ if depth == 0 else path
        numbered = name in modules and name.isdigit()
        layers.append((f"{name} {type(modules[name]).__name__}" if numbered else name, parameter))
    return layers

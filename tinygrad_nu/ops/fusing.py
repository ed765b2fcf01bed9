"""Fused ops: one quick NumPy forward in place of several ops, with no derivative of its own."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from ..operation import Forward, Op
from ..support.modes import setting
from ..value import Value
from .copies import identity


def fused(composition: Callable[..., Value]) -> Callable[[Forward], Op]:
    """Declare an op that computes the same as `composition`, a function of plain ops.

    That is its definition, from which the walk, the compiler and `to_source` take its rules and its meaning.
    """

    def declare(forward: Forward) -> Op:
        op = Op(forward)
        op.composition = composition
        for first, name in enumerate([*op.signature.inputs, *filter(None, [op.signature.rest])]):
            op.rule(name)(partial(_differentiate, composition, first))
        return op

    return declare


def _differentiate(
    composition: Callable[..., Value],
    first: int,
    g: Value,
    out: Value,
    *inputs: Value,
    position: int = 0,
    **options: Any,
) -> Value:
    from ..backward import gradients  # the walk is built on the ops

    arguments = list(inputs)
    with setting(recording=True):
        wanted = arguments[first + position]
        wanted = identity(wanted) if wanted.requires_grad else wanted.detach().requires_grad_()
        arguments[first + position] = wanted
        result = composition(*arguments, **options)
    return gradients(result, [wanted], g)[0]

"""Giving an op its tuned forward."""

from __future__ import annotations

from collections.abc import Callable

from ...operation import Forward, Op


def tunes(op: Op) -> Callable[[Forward], Forward]:
    def install(forward: Forward) -> Forward:
        forward.__kwdefaults__ = op.signature.option_defaults
        op.forward = forward
        return forward

    return install

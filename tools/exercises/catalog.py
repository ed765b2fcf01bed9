"""The exercises, and the inputs that each is graded on."""

import importlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from ...support.dtypes import Array, Shape

# From four sizes to the forward's inputs. A shape stands for random floats, and an array for itself.
Inputs = Callable[[int, int, int, int], dict[str, Shape | Array]]


class Exercise(NamedTuple):
    name: str
    inputs: Inputs
    op: str | None = None  # the op that is to get rules, where the task is not a function `backward`

    @property
    def file_name(self) -> str:
        return f"{self.name.replace('-', '_')}.py"

    @property
    def starter(self) -> ModuleType:
        return importlib.import_module(f".starters.{self.file_name.removesuffix('.py')}", __package__)

    @property
    def text(self) -> str:
        return inspect.getsource(self.starter)

    @property
    def summary(self) -> str:
        return self.text.removeprefix('"""').partition("\n")[0]


def _ids(shape: Shape, size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=shape)


EXERCISES = {
    exercise.name: exercise
    for exercise in [
        Exercise("chain-rule", lambda a, b, c, d: {"x": (a,), "w": (a,)}),
        Exercise("broadcasting", lambda a, b, c, d: {"x": (a, b, c), "scale": (b, 1), "bias": (c,)}),
        Exercise("matmul", lambda a, b, c, d: {"x": (a, b, c), "w": (c, d), "v": (a, d, a)}),
        Exercise("gather", lambda a, b, c, d: {"table": (d, c), "positions": (b, c), "ids": _ids((a, b), d)}),
        Exercise("pooling", lambda a, b, c, d: {"x": (a, b, c + d + 1)}),
        Exercise(
            "masked-softmax",
            lambda a, b, c, d: {"scores": (a, b, b), "v": (a, b, c), "mask": np.tri(b, dtype=bool)},
        ),
        Exercise("layernorm", lambda a, b, c, d: {"x": (a, b, c), "weight": (c,), "bias": (c,)}),
        Exercise("own-op", lambda a, b, c, d: {"x": (a, b), "beta": (b,)}, op="swish"),
        Exercise("lost-residual", lambda a, b, c, d: {"x": (a, b), "up": (b, c), "down": (c, b)}),
        Exercise(  # B and T differ, so that the report can tell which of them the divisor lacks
            "small-loss",
            lambda a, b, c, d: {"h": (a, a + b, c), "head": (c, 5 * d), "targets": _ids((a, a + b), 5 * d)},
        ),
    ]
}

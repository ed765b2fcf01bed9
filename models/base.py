"""What the ready-made models share: a configuration, a loss, an optimizer and a training step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import tinygrad_nu as tn

from .. import nn
from ..support.modes import consult, no_grad
from ..value import Value, holds_values


class Model(nn.Module):
    """A module that can train itself, and be rebuilt from `config()`.

    Assign to `optimizer` to train with another one. With a `backend` ("c", "numpy", or "auto" for the best
    one here) the training step is compiled; with `None` it runs eagerly.
    """

    optimizer: nn.optim.Optimizer
    backend: str | None = None
    _settings: dict[str, Any]  # the constructor's arguments
    _compiled: tuple[str, Callable[..., Value]] | None = None

    def loss(self, x: Any, y: Any) -> Value:
        raise NotImplementedError

    def train_step(self, x: Any, y: Any) -> float:
        """Update the weights once, and return the loss from before the update."""
        if self.backend is None:
            return float(self._step(x, y))
        if self._compiled is None or self._compiled[0] != self.backend:
            self._compiled = (
                self.backend,
                tn.jit(self._step, None if self.backend == "auto" else self.backend),
            )
        return float(self._compiled[1](_tensor(x), _tensor(y)))

    def _step(self, x: Any, y: Any) -> Value:
        consult(vars(self))
        self.optimizer.zero_grad()
        loss = self.loss(x, y)
        loss.backward(keep_inner=False)
        self.optimizer.step()
        return loss

    def config(self) -> dict[str, Any]:
        """Plain data from which `models.from_config` builds a model like this one, with new weights."""
        config = {"type": type(self).__name__, **copy.deepcopy(getattr(self, "_settings", {}))}
        for parameter in self.parameters()[:1]:
            config["dtype"] = parameter.dtype.name  # `astype` may have changed it
        return config

    @classmethod
    def _build(cls, **settings: Any) -> Model:
        return cls(**settings)

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        """How many numbers `state_dict()` would hold, worked out without building anything."""
        raise NotImplementedError

    def _describe(self) -> dict[str, Any]:
        """What `nn.save` stores beside the weights."""
        return {"model": self.config()}

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles its own step: this one's would go on training the original."""
        return {name: item for name, item in vars(self).items() if name != "_compiled"}


def _tensor(data: Any) -> Any:
    """To `jit`, a list of ids would be a constant, and each new one a new program."""
    return data if holds_values(data) else np.asarray(data)


@contextmanager
def evaluating(model: nn.Module | list[nn.Module]) -> Iterator[None]:
    """No graph, no dropout and no batch statistics inside the block; afterwards each module is as it was.

    A caller that comes often passes `model.modules()`, which saves finding them each time.
    """
    training = [part for part in (model if isinstance(model, list) else model.modules()) if part.training]
    for part in training:
        part.training = False
    try:
        with no_grad():
            yield
    finally:
        for part in training:
            part.training = True

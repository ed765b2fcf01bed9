"""What the ready-made models share: a configuration, a loss, an optimizer and a training step."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

import tinygrad_nu as tn

from .. import nn
from ..nn.checks import warn
from ..nn.module import Assignments, this_thread
from ..support.modes import consult, no_grad, state
from ..value import Value, holds_values


class _KnownParameters:
    """The parameters that a model had when it was given its optimizer, which does not train later ones."""

    def __init__(self, model: nn.Module) -> None:
        self.known = {parameter for _, parameter in model.named_parameters()}
        self.checked_at = -1  # the search is repeated only when some module has gained a part

    def check(self, model: Model) -> None:
        if self.checked_at == Assignments.count and not state.observers:
            return
        trained = self.known.union(*(group["params"] for group in model.optimizer.param_groups))
        if new := [name for name, p in model.named_parameters() if p.requires_grad and p not in trained]:
            warn(
                f"{', '.join(new)} joined the model after its optimizer was made, and will not be trained. "
                "Make a new one, as in model.optimizer = nn.optim.Adam(model.parameters()), or freeze them "
                "with requires_grad_(False)"
            )
        self.checked_at = Assignments.count


class Model(nn.Module):
    """A module that can train itself, and be rebuilt from `config()`.

    Assign to `optimizer` to train with another one. With a `backend` ("c", "numpy", or "auto" for the best
    one here) the training step and generation are compiled; with `None` they run eagerly.
    """

    optimizer: nn.optim.Optimizer
    backend: str | None = None
    _settings: dict[str, Any]  # the constructor's arguments
    _compiled: tuple[str, Callable[..., Value]] | None = None
    _known_parameters: _KnownParameters | None = None

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, new: Any) -> None:
            super().__setattr__(name, new)
            if name == "optimizer":
                self._known_parameters = _KnownParameters(self)

    def loss(self, x: Any, y: Any) -> Value:
        """The scalar that training lowers, for a batch of inputs x and targets y. A model defines it."""
        raise NotImplementedError

    def train_step(self, x: Any, y: Any) -> float:
        """Update the weights once, and return the loss from before the update."""
        if self.backend is None:
            return float(self._step(x, y).item())
        if self._compiled is None or self._compiled[0] != self.backend:
            self._compiled = (
                self.backend,
                tn.jit(self._step, None if self.backend == "auto" else self.backend),
            )
        return float(self._compiled[1](_tensor(x), _tensor(y)))

    def _step(self, x: Any, y: Any) -> Value:
        consult(vars(self))
        if self._known_parameters and isinstance(self.optimizer, nn.optim.Optimizer):
            self._known_parameters.check(self)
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
        return {"model": self.config(), "modules": self._module_types()}

    def _module_types(self) -> dict[str, str]:
        return {path: type(module).__name__ for path, module in self.named_modules()}

    def __getstate__(self) -> dict[str, Any]:
        """A copy compiles its own steps: this one's would go on running the original."""
        return {name: item for name, item in vars(self).items() if name not in ("_compiled", "_idle_steps")}


def _tensor(data: Any) -> Any:
    """To `jit`, a list of ids would be a constant, and each new one a new program."""
    return data if holds_values(data) else np.asarray(data)


@contextmanager
def evaluating(model: nn.Module | list[nn.Module]) -> Iterator[None]:
    """No graph, no dropout and no batch statistics inside the block. Other threads see no change.

    A caller that comes often passes `model.modules()`, which saves finding them each time.
    """
    modes = this_thread.training
    consult(modes)
    before = modes.copy()
    modes.update((id(part), False) for part in (model if isinstance(model, list) else model.modules()))
    try:
        with no_grad():
            yield
    finally:
        modes.clear()
        modes.update(before)

"""What a trainer hands to the training loop: a `Job`, usually built from a `Recipe`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np

from ... import nn
from ...models import Model
from ...support.dtypes import Array

Batches = Callable[[int], tuple[Array, Array]]  # of the step alone, so a resumed run sees the same
# Its argument, `thorough`, is True at the end. Then a classifier adds its "classes" and "confusion".
Evaluate = Callable[[bool], dict[str, Any]]

MAX_PARAMETERS = 200_000_000
MAX_ACTIVATIONS = 1_000_000_000  # numbers in one forward pass


@dataclass
class Job:
    """A model with its optimizer, and the data to train it on."""

    model: Model
    steps: int
    batch: Batches
    evaluate: Evaluate = lambda thorough: {}
    schedule: nn.optim.Schedule | None = None
    clip: float | None = None  # the largest gradient norm
    epoch: int | None = None  # in steps, where progress is told in epochs
    notes: dict[str, Any] = field(default_factory=dict)  # plain data that is saved with each checkpoint


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """AdamW with decay on matrices only, a linear warm-up, a cosine decay, and a clipped gradient."""

    steps: int
    batch: int
    lr: float
    warmup: float = 0.05  # as a fraction of the steps
    final_factor: float = 0.0  # the last learning rate over `lr`
    beta1: float = 0.9
    beta2: float = 0.99
    weight_decay: float = 0.1
    clip: float = 1.0
    holdout: float = 0.1  # as a fraction of the data
    seed: int = 0

    def given(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Those of a command's options that belong to the recipe, and that the user gave."""
        return {name: value for name, value in options.items() if name in vars(self) and value is not None}

    def changed(self, options: Mapping[str, Any]) -> Self:
        return replace(self, **self.given(options))

    def resumed(self, saved: Any, options: Mapping[str, Any]) -> Self:
        """The recipe that a checkpoint holds. Only its number of steps may be changed."""
        kinds = {name: type(value) for name, value in vars(self).items()}
        if not isinstance(saved, dict) or {name: type(value) for name, value in saved.items()} != kinds:
            raise ValueError("this command did not write that checkpoint, so it cannot resume from it.")
        for name, value in self.given(options).items():
            if name != "steps" and value != saved[name]:
                option = "--" + name.replace("_", "-")
                raise ValueError(
                    f"the checkpoint's run has {option} {saved[name]}, not {value}. "
                    f"Leave {option} out, or start a new run without --resume."
                )
        return replace(self, **saved).changed(options)

    def job(self, model: Model, batch: Batches, evaluate: Evaluate, **notes: Any) -> Job:
        """It gives the model its optimizer."""
        parameters = model.parameters()
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": self.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        model.optimizer = nn.optim.AdamW(groups, self.lr, (self.beta1, self.beta2))
        warmup_steps = math.floor(self.warmup * self.steps)
        schedule = nn.optim.WarmupCosineLR(model.optimizer, warmup_steps, self.steps, self.final_factor)
        notes = {"recipe": asdict(self), **notes}
        return Job(model, self.steps, batch, evaluate, schedule, self.clip, notes=notes)


def require_room(parameters: int, activations: int) -> None:
    """Refuse a model or a batch that is past the limits, before it is allocated."""
    if parameters > MAX_PARAMETERS:
        raise ValueError(
            f"the model would have {parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Make it narrower or shallower, or give it fewer outputs."
        )
    if activations > MAX_ACTIVATIONS:
        raise ValueError(
            f"a step would compute about {activations:,} activations, and the limit is {MAX_ACTIVATIONS:,}. "
            "Use a smaller --batch, or a smaller model."
        )


def shuffled(rows: int, batch: int, seed: int) -> Callable[[int], Array]:
    """From a step to its rows. Each epoch has its own order, and leaves out what does not fill a batch."""
    per_epoch = rows // batch

    @lru_cache(maxsize=1)
    def order(epoch: int) -> Array:
        return np.random.default_rng([seed, epoch]).permutation(rows)

    def rows_at(step: int) -> Array:
        epoch, index = divmod(step, per_epoch)
        return order(epoch)[index * batch : (index + 1) * batch]

    return rows_at

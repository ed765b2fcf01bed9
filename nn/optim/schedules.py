"""Learning-rate schedules. They count steps in a tensor, so `step()` works inside a compiled function too."""

import math
from collections.abc import Mapping
from typing import Any

from ... import ops
from ...support.modes import consult, no_grad
from ...value import Value
from ..checks import require, require_sizes
from .optimizer import Optimizer


class Schedule:
    """Sets each group's learning rate from the rate that it started with and the number of steps taken.

    Call `step()` after each `optimizer.step()`. A subclass writes `rate` in `Value` ops.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.base_lrs = [group["lr"] for group in optimizer.param_groups]
        self._steps = Value(0)
        self._apply()

    def rate(self, base_lr: float, t: Value) -> Value:
        """The learning rate after t steps."""
        raise NotImplementedError

    def step(self) -> None:
        self._steps.data += 1
        self._apply()

    def _apply(self) -> None:
        consult(vars(self))
        with no_grad():
            rates = {base_lr: self.rate(base_lr, self._steps) for base_lr in set(self.base_lrs)}
        for group, base_lr in zip(self.optimizer.param_groups, self.base_lrs):
            group["lr"] = rates[base_lr]

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps.item(), "base_lrs": list(self.base_lrs)}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        require(
            len(saved["base_lrs"]) == len(self.base_lrs), "the saved schedule is for other parameter groups"
        )
        self._steps.data, self.base_lrs = saved["steps"], list(saved["base_lrs"])
        self._apply()


def _half_cosine(progress: Value) -> Value:
    """From 1 down to 0 as progress goes from 0 to 1, and level outside that."""
    return (1 + ops.cos(math.pi * ops.clip(progress, 0, 1))) / 2


class LinearLR(Schedule):
    """A warm-up: the rate's factor goes evenly from `start_factor` to `end_factor` in `total_iters` steps."""

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        require_sizes(total_iters=total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer)

    def rate(self, base_lr: float, t: Value) -> Value:
        progress = ops.minimum(t / self.total_iters, 1)
        return base_lr * (self.start_factor + (self.end_factor - self.start_factor) * progress)


class CosineAnnealingLR(Schedule):
    """Half a cosine down to `eta_min` in `T_max` steps. It then stays there."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        require_sizes(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    def rate(self, base_lr: float, t: Value) -> Value:
        return self.eta_min + (base_lr - self.eta_min) * _half_cosine(t / self.T_max)


class WarmupCosineLR(Schedule):
    """Up in a line for `warmup_steps`, then half a cosine down to `final_factor` at `total_steps`."""

    def __init__(
        self, optimizer: Optimizer, warmup_steps: int, total_steps: int, final_factor: float = 0.0
    ) -> None:
        require(
            0 <= warmup_steps <= total_steps, f"warmup_steps={warmup_steps} must lie in [0, {total_steps}]"
        )
        self.warmup_steps, self.total_steps, self.final_factor = warmup_steps, total_steps, final_factor
        super().__init__(optimizer)

    def rate(self, base_lr: float, t: Value) -> Value:
        rising = ops.minimum((t + 1) / (self.warmup_steps + 1), 1)
        falling = _half_cosine((t - self.warmup_steps) / max(self.total_steps - self.warmup_steps, 1))
        return base_lr * rising * (self.final_factor + (1 - self.final_factor) * falling)

"""Learning-rate schedules. They count steps in a tensor, so `step()` works inside a compiled function too."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ... import ops
from ...support.modes import consult, no_grad, setting, state
from ...value import Value, as_value
from ..checks import require, require_non_negative, require_sizes
from .optimizer import Optimizer


class Schedule:
    """Sets each group's learning rate from the rate that it started with and the number of steps taken.

    Call `step()` after each `optimizer.step()`. A subclass writes `rate` in `Value` ops.

    If another schedule or the user has changed a group's rate, a step scales it by rate(t) / rate(t - 1).
    Schedules therefore compose, as PyTorch's do.
    """

    _proportional: ClassVar[bool] = False  # is `rate - _floor` a multiple of `base_lr - _floor`?
    _runs_python = False  # does it give the step count to a function of the user's, as an int?
    _previous: list[Value]  # for each group, what `rate` gave last

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.base_lrs = [group["lr"] for group in optimizer.param_groups]
        for group, base_lr in zip(optimizer.param_groups, self.base_lrs):
            group.setdefault("initial_lr", base_lr)
        self._steps = Value(0)
        self._previous = [Value(self._reference(base_lr), dtype=float) for base_lr in self.base_lrs]
        self._apply()

    def rate(self, base_lr: float, t: Value) -> Value:
        """The learning rate after t steps."""
        raise NotImplementedError

    @property
    def _floor(self) -> float:
        """The learning rate that the scaling is measured from."""
        return 0.0

    def _reference(self, base_lr: float) -> float:
        """The base for the ratios. One on the floor gives 0 / 0, and any other gives the right ones."""
        return self._floor + 1 if self._proportional and math.isclose(base_lr, self._floor) else base_lr

    def step(self) -> None:
        """Go on by one step, and set the optimizer's rates."""
        self._adopt_new_groups()
        self._steps.data = self._steps + 1
        self._apply()

    def _adopt_new_groups(self) -> None:
        """A group that was added later follows the schedule from the rate that it has."""
        groups, previous = self.optimizer.param_groups, vars(self).setdefault("_previous", [])
        if len(previous) != len(groups):
            self.base_lrs = list(self.base_lrs)[: len(groups)]
            del previous[len(groups) :]
            with setting(observers=(), recording=False):  # this happens once, and is no part of a trace
                self.base_lrs += [group["lr"] for group in groups[len(self.base_lrs) :]]
                for base_lr in self.base_lrs[len(previous) :]:
                    previous.append(Value(self.rate(self._reference(base_lr), self._steps), dtype=float))

    def _apply(self) -> None:
        groups, rates = self.optimizer.param_groups, {}
        if state.observers:
            for settings in (vars(self), groups, self.base_lrs, self._previous):
                consult(settings)
        with no_grad():
            for group, base_lr, previous in zip(groups, self.base_lrs, self._previous):
                if (reference := self._reference(base_lr)) not in rates:
                    rates[reference] = self.rate(reference, self._steps)
                if not state.observers and group.lr.item() == previous.item():  # nobody else has changed it
                    group["lr"] = rates[reference]
                elif state.observers or float(rates[reference]) != previous.item():  # else it stays exact
                    rate = as_value(rates[reference]).astype(np.float64)
                    group["lr"] = self._rescaled(group.lr, previous, rate, reference == base_lr)
                previous.data = rates[reference]

    def _rescaled(self, lr: Value, previous: Value, rate: Value, may_restart: bool) -> Value:
        """lr * rate / previous. From a previous of 0 there is no ratio, so lr restarts at a rate above 0."""
        if floor := self._floor:
            lr, previous, rate = lr - floor, previous - floor, rate - floor
        stuck = previous == 0
        restarted = ops.where(rate == 0, lr, rate) if may_restart else lr
        lr = ops.where(stuck, restarted, rate * (lr / ops.where(stuck, 1, previous)))
        return lr + floor if floor else lr

    def _next(self, number: int, base_lr: float, lr: Value, t: Value) -> Value:
        """For `SequentialLR`: the rate of group `number` after t steps, given `lr`, that after t - 1."""
        reference = self._reference(base_lr)
        first, previous, rate = (
            as_value(self.rate(base, steps)).astype(np.float64)
            for base, steps in [(base_lr, t), (reference, ops.maximum(t - 1, 0)), (reference, t)]
        )
        return ops.where(t == 0, first, self._rescaled(lr, previous, rate, reference == base_lr))

    def get_last_lr(self) -> list[float]:
        """Each group's current rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """The step count and the rates, as JSON data."""
        self._adopt_new_groups()
        return {
            "steps": self._steps.item(),
            "base_lrs": list(self.base_lrs),
            "lrs": self.get_last_lr(),
            "previous": [previous.item() for previous in self._previous],
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Continue from `state_dict()`, which also restores the groups' learning rates."""
        groups, base_lrs = self.optimizer.param_groups, list(saved["base_lrs"])
        require(
            len(base_lrs) in (len(self.base_lrs), len(groups)),
            "the saved schedule is for other parameter groups",
        )
        lrs = saved.get("lrs", base_lrs)  # without these two, `_apply` gives `rate` itself
        self._previous = [Value(float(x)) for x in saved.get("previous", map(self._reference, base_lrs))]
        self._steps.data, self.base_lrs = saved["steps"], base_lrs
        for group, lr in zip(groups, lrs):
            group["lr"] = lr
        self._apply()  # this schedule may be longer or shorter than the saved one


def _half_cosine(progress: Value) -> Value:
    """From 1 down to 0 as progress goes from 0 to 1, and level outside that."""
    return (1 + ops.cos(math.pi * ops.clip(progress, 0, 1))) / 2


class LinearLR(Schedule):
    """A warm-up: the rate's factor goes evenly from `start_factor` to `end_factor` in `total_iters` steps."""

    _proportional = True

    def __init__(
        self, optimizer: Optimizer, start_factor: float = 1 / 3, end_factor: float = 1.0, total_iters: int = 5
    ) -> None:
        require_sizes(total_iters=total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer)

    def rate(self, base_lr: float, t: Value) -> Value:
        progress = ops.minimum(t / self.total_iters, 1)
        return base_lr * (self.start_factor + (self.end_factor - self.start_factor) * progress)


class StepLR(Schedule):
    """Multiplies the rate by `gamma` every `step_size` steps."""

    _proportional = True

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        require_sizes(step_size=step_size)
        require_non_negative(gamma=gamma)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer)

    def rate(self, base_lr: float, t: Value) -> Value:
        return base_lr * float(self.gamma) ** (t // self.step_size)


class CosineAnnealingLR(Schedule):
    """Half a cosine down to `eta_min` in `T_max` steps. It then stays there."""

    _proportional = True

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        require_sizes(T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    @property
    def _floor(self) -> float:
        return self.eta_min

    def rate(self, base_lr: float, t: Value) -> Value:
        return self.eta_min + (base_lr - self.eta_min) * _half_cosine(t / self.T_max)


class WarmupCosineLR(Schedule):
    """Up in a line for `warmup_steps`, then half a cosine down to `final_factor` at `total_steps`."""

    _proportional = True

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

"""Every schedule, under PyTorch's name for this module. Those defined here are not one formula in t."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import ops
from ...support.modes import consult, no_grad, setting
from ...value import Value, as_value
from ..alternatives import suggesting
from ..checks import mistake, require, require_non_negative
from .optimizer import Optimizer
from .schedules import CosineAnnealingLR, LinearLR, Schedule, StepLR, WarmupCosineLR

__all__ = [
    "CosineAnnealingLR", "LambdaLR", "LinearLR", "ReduceLROnPlateau", "SequentialLR", "StepLR",
    "WarmupCosineLR",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = suggesting(__name__)


class _FromInitialRates(Schedule):
    """Starts from the rates that the groups had before any schedule. A subclass writes `_next`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.base_lrs, self._steps = optimizer, [], Value(0)
        self._adopt_new_groups()
        self._apply()

    def _adopt_new_groups(self) -> None:
        groups = self.optimizer.param_groups
        if len(groups) != len(self.base_lrs):
            with setting(observers=()):  # this happens once, and is no part of a trace
                new = [group.setdefault("initial_lr", group["lr"]) for group in groups[len(self.base_lrs) :]]
            self.base_lrs = self.base_lrs[: len(groups)] + new

    def _apply(self) -> None:
        groups = self.optimizer.param_groups
        for settings in (vars(self), groups, self.base_lrs):
            consult(settings)
        with no_grad():
            for number, (group, base_lr) in enumerate(zip(groups, self.base_lrs)):
                group["lr"] = self._next(number, base_lr, group.lr, self._steps)

    def state_dict(self) -> dict[str, Any]:
        self._adopt_new_groups()
        return {"steps": self._steps.item(), "base_lrs": list(self.base_lrs), "lrs": self.get_last_lr()}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        _restore_rates(self.optimizer, saved["lrs"])
        self._steps.data, self.base_lrs = saved["steps"], [float(lr) for lr in saved["base_lrs"]]


def _restore_rates(optimizer: Optimizer, lrs: Sequence[float]) -> None:
    require(len(lrs) == len(optimizer.param_groups), "the saved schedule is for other parameter groups")
    for group, lr in zip(optimizer.param_groups, lrs):
        group["lr"] = lr


def _for_group(setting: Any, name: str, number: int, optimizer: Optimizer) -> Any:
    """A setting is one for all groups, or a list with one for each."""
    if not isinstance(setting, list | tuple):
        return setting
    if len(setting) != len(optimizer.param_groups):
        raise mistake(
            f"{name} has {len(setting)} entries, for {len(optimizer.param_groups)} parameter groups"
        )
    return setting[number]


def _count(t: Value) -> int:
    try:
        return int(t)
    except RuntimeError:  # `jit` refuses to read a Value
        raise mistake(
            "LambdaLR runs Python on every step, so call its step() outside the compiled function. To "
            "compile it, write the formula in ops, as the `rate` of a subclass of nn.optim.Schedule",
            RuntimeError,
        ) from None


class LambdaLR(_FromInitialRates):
    """The initial rate times `lr_lambda(t)`. That is plain Python, so call `step()` outside `jit`."""

    _runs_python = True

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Callable[[int], Any] | Sequence[Callable[[int], Any]]
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer)

    def _next(self, number: int, base_lr: float, lr: Value, t: Value) -> Value:
        factor = _for_group(self.lr_lambda, "lr_lambda", number, self.optimizer)(_count(t))
        require_non_negative(**{"what lr_lambda returns": factor})
        return Value(base_lr * float(factor))


class SequentialLR(_FromInitialRates):
    """Runs each schedule in turn. At a milestone the next one starts, from the initial rates."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[Schedule], milestones: Sequence[int]
    ) -> None:
        require(
            len(schedulers) == len(milestones) + 1,
            f"{len(schedulers)} schedules need {len(schedulers) - 1} milestones, not {len(milestones)}",
        )
        require(
            all(a <= b for a, b in itertools.pairwise([0, *milestones])),
            f"milestones are step counts in rising order, not {list(milestones)}",
        )
        for part in schedulers:
            require(not isinstance(part, ReduceLROnPlateau), "SequentialLR cannot run a ReduceLROnPlateau")
            require(part.optimizer is optimizer, f"this {type(part).__name__} is for another optimizer")
        self.schedulers, self.milestones = tuple(schedulers), tuple(milestones)
        self._runs_python = any(part._runs_python for part in schedulers)
        super().__init__(optimizer)

    def _next(self, number: int, base_lr: float, lr: Value, t: Value) -> Value:
        phases = list(zip(self.schedulers, (0, *self.milestones)))
        if self._runs_python:  # the user's function must be asked only about its own steps
            phases = [phase for phase in phases if phase[1] <= _count(t)][-1:]
        new = lr
        for part, start in phases:
            consult(vars(part))
            new = ops.where(t >= start, part._next(number, base_lr, lr, ops.maximum(t - start, 0)), new)
        return new


class ReduceLROnPlateau(Schedule):
    """Multiplies the rates by `factor` once `step(metric)` has seen no improvement for over `patience` steps.

    An improvement beats the best metric so far by `threshold`, which is relative ("rel") or absolute ("abs").
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        require(mode in ("min", "max"), f'mode is "min" or "max", not {mode!r}')
        require(threshold_mode in ("rel", "abs"), f'threshold_mode is "rel" or "abs", not {threshold_mode!r}')
        require(0 <= factor < 1, f"factor must lie in [0, 1), not {factor}")
        require_non_negative(patience=patience, threshold=threshold, cooldown=cooldown)
        _for_group(min_lr, "min_lr", 0, optimizer)
        self.optimizer, self.mode, self.factor, self.patience = optimizer, mode, factor, patience
        self.threshold, self.threshold_mode, self.cooldown = threshold, threshold_mode, cooldown
        self.min_lr, self.eps = min_lr, eps
        self.best = Value(math.inf if mode == "min" else -math.inf)
        self.num_bad_epochs, self.cooldown_counter = Value(0), Value(0)

    def step(self, metrics: Any = None) -> None:
        """`metrics` is one number, such as the validation loss."""
        if metrics is None or as_value(metrics).size != 1:
            raise mistake("ReduceLROnPlateau steps on one number, as in schedule.step(validation_loss)")
        consult(vars(self))
        consult(self.optimizer.param_groups)
        with no_grad():
            metric = as_value(metrics).to("cpu").reshape(()).astype(np.float64)
            improved, cooling = self._beats_the_best(metric), self.cooldown_counter > 0
            bad = ops.where(improved | cooling, 0, self.num_bad_epochs + 1)
            due = bad > self.patience
            self.best.data = ops.where(improved, metric, self.best)
            self.num_bad_epochs.data = ops.where(due, 0, bad)
            self.cooldown_counter.data = ops.where(
                due, self.cooldown, ops.maximum(self.cooldown_counter - 1, 0)
            )
            for number, group in enumerate(self.optimizer.param_groups):
                least = _for_group(self.min_lr, "min_lr", number, self.optimizer)
                lower = ops.maximum(group.lr * self.factor, least)
                group["lr"] = ops.where(due & (group.lr - lower > self.eps), lower, group.lr)

    def _beats_the_best(self, metric: Value) -> Value:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < goal if self.mode == "min" else metric > goal

    def state_dict(self) -> dict[str, Any]:
        """The best metric, the counts and the rates, as JSON data."""
        return {
            "best": repr(self.best.item()),  # as text, since JSON has no infinity
            "num_bad_epochs": self.num_bad_epochs.item(),
            "cooldown_counter": self.cooldown_counter.item(),
            "lrs": self.get_last_lr(),
        }

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        best, bad, cooling = (
            float(saved["best"]),
            int(saved["num_bad_epochs"]),
            int(saved["cooldown_counter"]),
        )
        _restore_rates(self.optimizer, saved["lrs"])
        self.best.data, self.num_bad_epochs.data, self.cooldown_counter.data = best, bad, cooling

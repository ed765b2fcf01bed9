"""When a run writes its checkpoint."""

import math
import time

import numpy as np

from ... import nn
from ...models.base import evaluating
from .jobs import Job
from .runs import Run

SAVE_SECONDS = 10


class Checkpointer:
    """Writes checkpoints, but only of weights that are in good health."""

    def __init__(self, job: Job, run: Run) -> None:
        self.job, self.run, self.history = job, run, run.history
        self.saved_step = self.history.step if run.resume and run.out == run.resume else None
        self.next_time = time.monotonic() + SAVE_SECONDS

    def is_due(self) -> bool:
        if self.run.save_every:
            return self.history.step % self.run.save_every == 0
        return time.monotonic() > self.next_time

    def save(self) -> None:
        job, out, started = self.job, self.run.out, time.monotonic()
        if not out:
            return
        if self.history.step and self.history.has_exploded(loss := self._next_loss()):
            if self.history.step == job.steps or not math.isfinite(loss):
                raise self.diverged(loss)
        else:
            self.history.setting = self.run.setting
            extra = {**job.notes, "history": vars(self.history)}
            try:
                nn.save(out, job.model, job.model.optimizer, schedule=job.schedule, extra=extra)
            except OSError as error:
                raise OSError(f"{error}.{self._kept()}") from None
            self.saved_step = self.history.step
        # A large model is saved less often, so that saving takes at most a tenth of the time.
        self.next_time = time.monotonic() + max(SAVE_SECONDS, 9 * (time.monotonic() - started))

    def _next_loss(self) -> float:
        """The loss that a step returns is from before its update, which may have wrecked the weights."""
        model = self.job.model
        if not all(np.isfinite(tensor).all() for tensor in model.state_dict().values()):
            return math.nan
        with evaluating(model):
            return float(model.loss(*self.job.batch(self.history.step)))

    def whereabouts(self) -> str:
        if not self.run.out:
            return "Nothing was saved: use --out to keep a run."
        if self.saved_step is None:
            return f"{self.run.out} is as it was."
        resumable = "recipe" in self.job.notes  # the demos have no --resume
        return self._kept().lstrip() + (f" Continue with --resume {self.run.out}." if resumable else "")

    def diverged(self, loss: float) -> ValueError:
        return ValueError(
            f"training diverged at step {self.history.step:,}: the loss is {loss:.3g}, "
            f"from {self.history.first_loss:.3g} at the start. "
            f"Start again with a lower learning rate, such as a tenth of this one.{self._kept()}"
        )

    def _kept(self) -> str:
        return "" if self.saved_step is None else f" {self.run.out} holds step {self.saved_step:,}."

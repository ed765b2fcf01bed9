"""When a run writes its checkpoint, and what becomes of the file that was there."""

import math
import time
from pathlib import Path

import numpy as np

from ... import nn
from ...models.base import evaluating
from ...nn.checkpoints import read_extra
from ..messages import note
from ..output_files import back_up, backups, same_file
from .history import History
from .jobs import Job
from .runs import Run

SAVE_SECONDS = 10


class Checkpointer:
    """Writes checkpoints, but only of weights that are in good health."""

    def __init__(self, job: Job, run: Run) -> None:
        self.job, self.run, self.history = job, run, run.history
        self.saved_step = (
            self.history.step if run.out and run.resume and same_file(run.out, run.resume) else None
        )
        self.next_time = time.monotonic() + SAVE_SECONDS
        self.earlier = ""  # says where the file that was at `out` is kept

    def begin(self) -> None:
        """Back up what this run will replace, unless that is its own unfinished self."""
        if not (out := self.run.out):
            return
        continues = self.saved_step is not None
        extends = continues and self.run.saved["recipe"]["steps"] == self.saved_step != self.job.steps
        if not out.exists():
            self.save()
        elif (extends or not continues) and (backup := back_up(out)):
            self.earlier = f" The earlier {out} is kept as {_with_step(backup)}."
            if (longest := max([backup, *backups(out).values()], key=_step_of)) != backup:
                self.earlier += f" A longer run is in {_with_step(longest)}."
            note(self.earlier.lstrip())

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
        return self._kept(f" Continue with --resume {self.run.out}." if resumable else "").lstrip()

    def diverged(self, loss: float) -> ValueError:
        return ValueError(
            f"training diverged at step {self.history.step:,}: the loss is {loss:.3g}, "
            f"from {self.history.first_loss:.3g} at the start. "
            f"Start again with a lower learning rate, such as a tenth of this one.{self._kept()}"
        )

    def _kept(self, advice: str = "") -> str:
        if self.saved_step is None:
            return ""
        return f" {self.run.out} holds step {self.saved_step:,}.{advice}{self.earlier}"


def _step_of(path: Path) -> int:
    """0 for a file that no trainer wrote."""
    try:
        return History.restore(read_extra(path).get("history")).step
    except (ValueError, OSError):
        return 0


def _with_step(path: Path) -> str:
    return f"{path} (step {step:,})" if (step := _step_of(path)) else str(path)

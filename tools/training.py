"""The one training loop: a compiled step, checkpoints, Ctrl-C and divergence."""

from __future__ import annotations

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import typer

import tinygrad_nu as tn

from .. import nn
from ..dtypes import Array
from ..value import Value
from .history import History
from .jobs import Job
from .messages import note
from .outputs import require_plottable, require_writable
from .reporting import plot_losses, progress_bar, progress_line

SAVE_SECONDS = 10
POINTS = 50  # on the curve of a run that has no epochs
REPORTS = 10
PATIENCE = 20  # steps with a wild loss before a run counts as diverged


@dataclass
class Run:
    """How to run a job, as against what it trains. Making one checks that its files can be written."""

    backend: str | None = None  # None is the fastest one here
    out: Path | None = None
    resume: Path | None = None
    plot: Path | None = None
    save_every: int | None = None  # in steps
    inputs: tuple[Path | None, ...] = ()  # files that must not be overwritten

    def __post_init__(self) -> None:
        self.out = self.out or self.resume
        self.saved = nn.checkpoints.read_extra(self.resume) or {} if self.resume else {}
        self.history = History.restore(self.saved.get("history")) if self.resume else History()
        if self.out:
            require_writable(self.out, "--out", self.inputs)
        elif self.save_every:
            raise ValueError("--save-every needs a place to save: add --out CHECKPOINT.")
        if self.plot:
            require_plottable(self.plot, (*self.inputs, self.out))


def train(job: Job, run: Run) -> dict[str, Any]:
    """Take the job's remaining steps, evaluate it, and return what `--json` prints."""
    started, history = time.perf_counter(), run.history
    step, backend = runnable(_update(job), run.backend)
    if run.resume:
        _restore(job, run, run.resume, backend)
    history.backend = backend
    job.model.train()
    with np.errstate(all="ignore"):  # divergence is reported once, with advice
        _take_steps(job, run, step)
        scores = job.evaluate(True)
    if not all(map(math.isfinite, scores.values())):
        raise ValueError(
            "the model's outputs on the held-out data are not finite. Try a lower learning rate."
        )
    if run.plot:
        plot_losses(history, run.plot)
    result = {"steps": history.step, "seconds": time.perf_counter() - started, "backend": backend}
    return {**result, "train_loss": history.loss, **scores}


def runnable(function: Callable[..., Value], backend: str | None) -> tuple[Callable[..., Value], str]:
    """The function on a back end, and the name of that."""
    if backend == "eager":
        return function, "eager"
    try:
        compiled = tn.jit(function, backend and str(backend))
        return compiled, str(compiled.backend)
    except RuntimeError as error:
        raise ValueError(f"{error}\nOr choose another --backend.") from None


def _update(job: Job) -> Callable[[Array, Array], Value]:
    """All that happens in one step. The schedule and the clipping are ops too, so they compile with it."""
    model, optimizer = job.model, job.model.optimizer

    def update(x: Array, y: Array) -> Value:
        optimizer.zero_grad()
        loss = model.loss(x, y)
        loss.backward(keep_inner=False)
        if job.clip:
            nn.clip_grad_norm(model.parameters(), job.clip)
        optimizer.step()
        if job.schedule:
            job.schedule.step()
        return loss

    return update


def _restore(job: Job, run: Run, path: Path, backend: str) -> None:
    history = run.history
    if run.saved.get("data") != job.notes.get("data"):
        raise ValueError(f"{path} was trained on other data. Resume with the same file, or start a new run.")
    if not 0 <= history.step <= job.steps:
        raise ValueError(f"{path} has taken {history.step:,} steps already: --steps cannot be {job.steps:,}.")
    nn.load(path, job.model, job.model.optimizer, schedule=job.schedule)
    note(f"Resuming {path} at step {history.step:,} of {job.steps:,}.")
    if history.backend != backend:
        note(f"It began on the {history.backend} back end. On {backend} the rounding will differ.")


def _take_steps(job: Job, run: Run, step: Callable[..., Value]) -> None:
    history, saver = run.history, _Saver(job, run)
    period = job.epoch or max(1, job.steps // POINTS)
    report_period = period * max(1, job.steps // period // REPORTS)
    with _deferred_signals() as signals, progress_bar(job.steps, history.step) as advance:
        if run.out and not run.out.exists():
            saver.save()
        while history.step < job.steps and not signals:
            loss = float(step(*job.batch(history.step)))
            history.record(loss)
            remaining = job.steps - history.step  # periods are counted from the end, so the last is whole
            if not math.isfinite(loss) or history.wild_steps >= (PATIENCE if remaining else 1):
                raise saver.diverged(f"the loss is {loss:.3g}, from {history.first_loss:.3g} at the start")
            if remaining % period == 0:
                history.close_period()
            if remaining % report_period == 0:
                _report(job, history)
            if saver.is_due():
                saver.save()
            advance(history.step)
        saver.save()
    if signals:
        note(f"Stopped at step {history.step:,} of {job.steps:,}. {saver.whereabouts()}")
        raise typer.Exit(128 + signals[0])
    if run.out:
        note(f"Saved {run.out}.")


def _report(job: Job, history: History) -> None:
    scores = job.evaluate(False)
    if math.isfinite(scores.get("val_loss", math.nan)):
        history.held_out.append((history.step, scores["val_loss"]))
    note(progress_line(job, history, scores))


class _Saver:
    """Writes checkpoints, but only of a run that is in good health."""

    def __init__(self, job: Job, run: Run) -> None:
        self.job, self.run, self.history = job, run, run.history
        self.saved_step = self.history.step if run.resume and run.out == run.resume else None
        self.next_time = time.monotonic() + SAVE_SECONDS

    def is_due(self) -> bool:
        if self.run.save_every:
            return self.history.step % self.run.save_every == 0
        return time.monotonic() > self.next_time

    def save(self) -> None:
        job, started = self.job, time.monotonic()
        if not all(np.isfinite(tensor).all() for tensor in job.model.state_dict().values()):
            raise self.diverged("some weights are no longer finite")
        if self.run.out and not self.history.wild_steps:
            extra = {**job.notes, "history": vars(self.history)}
            nn.save(self.run.out, job.model, job.model.optimizer, schedule=job.schedule, extra=extra)
            self.saved_step = self.history.step
        # A large model is saved less often, so that saving takes at most a tenth of the time.
        self.next_time = time.monotonic() + max(SAVE_SECONDS, 9 * (time.monotonic() - started))

    def whereabouts(self) -> str:
        if not self.run.out:
            return "Nothing was saved: use --out to keep a run."
        if self.saved_step is None:
            return f"{self.run.out} is as it was."
        resumable = f" Continue with --resume {self.run.out}." if "recipe" in self.job.notes else ""
        return f"{self.run.out} holds step {self.saved_step:,}.{resumable}"

    def diverged(self, symptom: str) -> ValueError:
        kept = (
            ""
            if self.saved_step is None
            else f" {self.run.out} keeps step {self.saved_step:,}, the last good one saved."
        )
        return ValueError(
            f"training diverged at step {self.history.step:,}: {symptom}. "
            f"Start again with a lower learning rate, such as a tenth of this one.{kept}"
        )


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Ctrl-C and `kill` are noted and wait for the step to end. A second one acts at once."""
    caught: list[int] = []
    allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if allowed}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        restore()

    for number in before:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        restore()

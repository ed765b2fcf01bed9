"""The one training loop: a compiled step, resuming, Ctrl-C and divergence."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import typer

from ... import nn
from ...nn.distributed import DataParallel
from ...support.dtypes import Array
from ...value import Value
from .. import ranks
from ..messages import note
from .checkpointing import Checkpointer
from .history import History
from .jobs import Job
from .reporting import plot_losses, print_result, progress_bar, progress_line, summarize
from .runs import Run

POINTS = 50  # on the curve of a run that has no epochs
REPORTS = 10
PATIENCE = 20  # steps with an exploded loss before a run counts as diverged


def train_and_report(job: Job, run: Run, as_json: bool, sample: Callable[[], str] | None = None) -> None:
    """What a trainer prints: the parameters, the progress, the result, and a language model's sample."""
    summarize(job.model)
    result = train(job, run)
    print_result({**result, "sample": sample()} if sample else result, as_json)


def train(job: Job, run: Run) -> dict[str, Any]:
    """Take the job's remaining steps, evaluate it, and return what `--json` prints."""
    started, history = time.perf_counter(), run.history
    job.model.to(run.device).train()
    if run.resume:
        _restore(job, run, run.resume)
    with np.errstate(all="ignore"):  # divergence is reported once, with advice
        _take_steps(job, run, _step(job, run))
        scores = job.evaluate(True)
    if not all(map(math.isfinite, scores.values())):
        raise ValueError("the model's held-out loss is not finite. Try a lower learning rate.")
    if run.plot:
        plot_losses(history, run.plot)
    result = {"steps": history.step, "seconds": time.perf_counter() - started, "backend": run.backend_name}
    return {**result, "train_loss": history.loss, **scores}


def _step(job: Job, run: Run) -> Callable[[Array, Array], Value | float]:
    """From a batch to its loss. The schedule and the clipping are ops too, so they compile with the rest."""
    model, optimizer = job.model, job.model.optimizer

    def update() -> None:
        if job.clip:
            nn.clip_grad_norm(model.parameters(), job.clip)
        optimizer.step()
        if job.schedule:
            job.schedule.step()

    def step(x: Array, y: Array) -> Value:
        loss = model.loss(x, y)
        loss.backward(keep_inner=False)
        update()
        optimizer.zero_grad()
        return loss

    return DataParallel(model, model.loss, update, run.compile) if ranks.size() > 1 else run.compile(step)


def _restore(job: Job, run: Run, path: Path) -> None:
    history = run.history
    if run.saved.get("data") != job.notes.get("data"):
        raise ValueError(f"{path} was trained on other data. Resume with the same file, or start a new run.")
    if not 0 <= history.step <= job.steps:
        raise ValueError(f"{path} has taken {history.step:,} steps already: --steps cannot be {job.steps:,}.")
    nn.load(path, job.model, job.model.optimizer, schedule=job.schedule)
    note(f"Resuming {path} at step {history.step:,} of {job.steps:,}.")
    if history.setting != run.setting:
        note(f"It ran on {history.setting}. On {run.setting} it will not continue bit for bit.")


def _take_steps(job: Job, run: Run, step: Callable[[Array, Array], Value | float]) -> None:
    history, checkpoints = run.history, Checkpointer(job, run)
    period = job.epoch or max(1, job.steps // POINTS)
    report_period = period * max(1, job.steps // period // REPORTS)
    with _deferred_signals() as caught, progress_bar(job.steps, history.step) as advance:
        if run.out and not run.out.exists():
            checkpoints.save()
        stop = 0
        while history.step < job.steps and not (stop := _agreed(caught)):
            loss = float(step(*job.batch(history.step)))
            history.record(loss)
            remaining = job.steps - history.step  # periods are counted from the end, so the last is whole
            if not math.isfinite(loss) or history.wild_steps >= (PATIENCE if remaining else 1):
                raise checkpoints.diverged(loss)
            if remaining % period == 0:
                history.close_period()
            if remaining % report_period == 0:
                _report(job, history)
            if checkpoints.is_due():
                checkpoints.save()
            advance(history.step)
        checkpoints.save()
    if stop:
        ranks.total(0)  # a rank that left while rank 0 was still saving would abort the job
        note(f"Stopped at step {history.step:,} of {job.steps:,}. {checkpoints.whereabouts()}")
        raise typer.Exit(128 + stop)
    if run.out:
        note(f"Saved {run.out}.")


def _agreed(caught: list[int]) -> int:
    """The signal that any rank has caught, or 0. Ranks must stop after the same step."""
    interrupted, terminated = ranks.total(signal.SIGINT in caught, signal.SIGTERM in caught)
    return signal.SIGINT if interrupted else signal.SIGTERM if terminated else 0


def _report(job: Job, history: History) -> None:
    scores = job.evaluate(False)
    if math.isfinite(scores.get("val_loss", math.nan)):
        history.held_out.append((history.step, scores["val_loss"]))
    note(progress_line(job, history, scores))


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

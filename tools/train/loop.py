"""The one training loop: a compiled step, resuming, signals and divergence."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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
from ..output_files import locked
from .checkpointing import Checkpointer
from .confusion import confusion_text
from .gradient_meter import GradientMeter, GradientProbe
from .history import History
from .jobs import Job
from .reporting import draw_plots, print_result, progress_bar, progress_line, summarize
from .runs import Run

POINTS = 50  # on the curve of a run that has no epochs
REPORTS = 10
PATIENCE = 20  # steps with an exploded loss before a run counts as diverged
# Ctrl-C, `kill`, a terminal that hangs up, and Windows's Ctrl-Break.
STOPS = [stop for stop in signal.Signals if stop.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]


def train_and_report(job: Job, run: Run, as_json: bool, sample: Callable[[], str] | None = None) -> None:
    """What a trainer prints: the parameters, the progress, the result, and a language model's sample."""
    summarize(job.model)
    result = train(job, run)
    if "confusion" in result:
        note(confusion_text(np.array(result["confusion"]), result["classes"]))
    print_result({**result, "sample": sample()} if sample else result, as_json)


def train(job: Job, run: Run) -> dict[str, Any]:
    """Take the job's remaining steps, evaluate it, and return what `--json` prints."""
    started = time.perf_counter()
    job.model.to(run.device).train()
    with ExitStack() as locks:
        for option, path in {"--out": run.out, **run.pictures}.items():
            locks.enter_context(locked(path, option))
        if run.resume:
            _restore(job, run, run.resume)
        with np.errstate(all="ignore"):  # divergence is reported once, with advice
            _take_steps(job, run)
            scores = job.evaluate(True)
        if not math.isfinite(scores.get("val_loss", 0)):
            raise ValueError("the model's held-out loss is not finite. Try a lower learning rate.")
        draw_plots(run, scores)
    history = run.history
    result = {"steps": history.step, "seconds": time.perf_counter() - started, "backend": run.backend_name}
    return {**result, "train_loss": history.loss, **scores}


def _step(job: Job, run: Run, meter: GradientMeter | None) -> Callable[[Array, Array], Value | float]:
    """From a batch to its loss. The schedule and the clipping are ops too, so they compile with the rest."""
    model, optimizer = job.model, job.model.optimizer

    def update() -> None:
        if meter:
            meter.measure()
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
    if nn.load(path, job.model, job.model.optimizer, schedule=job.schedule) != run.saved:
        raise ValueError(
            f"{path} changed while this command was starting. Stop its trainer, or resume a copy."
        )
    note(f"Resuming {path} at step {history.step:,} of {job.steps:,}.")
    if history.setting != run.setting:
        note(f"It ran on {history.setting}. On {run.setting} it will not continue bit for bit.")


def _take_steps(job: Job, run: Run) -> None:
    history, checkpoints = run.history, Checkpointer(job, run)
    period = job.epoch or max(1, job.steps // POINTS)
    report_period = period * max(1, job.steps // period // REPORTS)
    meter = None
    if run.measures_gradients:
        meter = GradientMeter(job, period, run.backend == "eager") if job.clip else GradientProbe(job)
    step = _step(job, run, meter if isinstance(meter, GradientMeter) else None)
    with _deferred_signals() as caught, progress_bar(job.steps, history.step) as advance:
        checkpoints.begin()
        stop = 0
        while history.step < job.steps and not (stop := _agreed(caught)):
            loss = float(step(*job.batch(history.step)))
            history.record(loss)
            remaining = job.steps - history.step  # periods are counted from the end, so the last is whole
            if not math.isfinite(loss) or history.wild_steps >= (PATIENCE if remaining else 1):
                raise checkpoints.diverged(loss)
            if remaining % period == 0:
                history.close_period()
            if meter:
                meter.after_step(history)
            if remaining % report_period == 0:
                try:
                    _report(job, history)
                except Exception:  # such as a compiler that got the same Ctrl-C. The weights are whole.
                    checkpoints.save()
                    raise
            if checkpoints.is_due():
                checkpoints.save()
            advance(history.step)
        checkpoints.save()
    if stop:
        ranks.total(0)  # a rank that left while rank 0 was still saving would abort the job
        note(f"Stopped at step {history.step:,} of {job.steps:,}. {checkpoints.whereabouts()}")
        raise typer.Exit(128 + stop)
    if run.out:
        note(f"Saved {run.out}.{checkpoints.earlier}")


def _agreed(caught: list[int]) -> int:
    """The signal that any rank has caught, or 0. Ranks must stop after the same step."""
    counts = ranks.total(*(stop in caught for stop in STOPS))
    return next((stop for stop, count in zip(STOPS, counts) if count), 0)


def _report(job: Job, history: History) -> None:
    scores = job.evaluate(False)
    if math.isfinite(scores.get("val_loss", math.nan)):
        history.held_out.append((history.step, scores["val_loss"]))
    note(progress_line(job, history, scores))


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """A signal to stop is noted, and waits for the step to end. Only a second Ctrl-C acts at once.

    The others often come twice: a hang-up, for one, from both the terminal and the shell.
    """
    caught: list[int] = []
    allowed = threading.current_thread() is threading.main_thread()
    before = {stop: signal.getsignal(stop) for stop in STOPS if allowed}

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        if number == signal.SIGINT:
            signal.signal(number, before[signal.SIGINT])

    for stop, handler in before.items():
        if not (stop.name == "SIGHUP" and handler == signal.SIG_IGN):  # under nohup, the run goes on
            signal.signal(stop, catch)
    try:
        yield caught
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)

"""What the user sees of a run: the parameters, the progress, the curve and the result."""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

import tinygrad_nu as tn

from ... import nn
from .. import ranks
from ..messages import note
from ..output_files import PLOT, back_up_unless_marked
from .history import History
from .jobs import Job
from .runs import Run

_SCORES = {
    "train_loss": "train loss {:.4f}",
    "val_loss": "held-out loss {:.4f}",
    "test_accuracy": "test accuracy {:.1%}",
}


def summarize(model: nn.Module) -> None:
    """The number of parameters in each part: `blocks.0`, `head` and so on."""
    counts: Counter[str] = Counter()
    for path, parameter in model.named_parameters():
        first, second, *_ = [*path.split("."), ""]
        counts[f"{first}.{second}" if second.isdigit() else first] += parameter.size
    note(f"{type(model).__name__}, {counts.total():,} parameters")
    for part, count in counts.items():
        note(f"  {part:<16}{count:>12,}")


@contextmanager
def progress_bar(
    total: int, done: int = 0, name: str = "training", shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how much is done. The bar shows only on a terminal."""
    if not (shown and ranks.rank() == 0 and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, drawn = bar.add_task(name, total=total, completed=done), 0.0

        def advance(done: int) -> None:
            nonlocal drawn
            if time.monotonic() > drawn + 0.1:  # drawing takes longer than a small model's step
                bar.update(task, completed=done, refresh=True)
                drawn = time.monotonic()

        yield advance


def progress_line(job: Job, history: History, scores: Mapping[str, float]) -> str:
    unit, size = ("epoch", job.epoch) if job.epoch else ("step", 1)
    total = f"{job.steps // size:,}"
    position = f"{unit} {history.step // size:>{len(total)},}/{total}"
    return "   ".join([position, *_scores({"train_loss": history.loss, **scores})])


def _scores(result: Mapping[str, Any]) -> list[str]:
    return [wording.format(result[name]) for name, wording in _SCORES.items() if name in result]


def print_result(result: Mapping[str, Any], as_json: bool = False) -> None:
    if ranks.rank():
        return
    if as_json:
        print(json.dumps(result))
        return
    print(f"{result['steps']:,} steps in {result['seconds']:.1f} s ({result['backend']}): ", end="")
    print(", ".join(_scores(result)), flush=True)
    if "sample" in result:
        print(f"\n{result['sample']}", flush=True)


def draw_plots(run: Run, scores: Mapping[str, Any]) -> None:
    history = run.history
    if run.plot:
        curves = {"train": history.train, "held out": history.held_out}
        points = {name: np.reshape(curve, (-1, 2)) for name, curve in curves.items()}
        with _drawing(run.plot):
            tn.plots.losses({name: (curve[:, 0], curve[:, 1]) for name, curve in points.items()}, run.plot)
    if run.plot_gradients and not history.gradients:
        note(f"{run.plot_gradients} is not drawn: no step of this run was taken with --plot-gradients.")
    elif run.plot_gradients:
        steps, sizes = zip(*history.gradients)
        with _drawing(run.plot_gradients):
            tn.plots.gradients(sizes, run.plot_gradients, steps)
    if run.plot_confusion:
        with _drawing(run.plot_confusion):
            tn.plots.confusion(scores["confusion"], scores["classes"], run.plot_confusion)


@contextmanager
def _drawing(path: Path) -> Iterator[None]:
    back_up_unless_marked(path, PLOT)
    yield
    note(f"Drew {path}.")

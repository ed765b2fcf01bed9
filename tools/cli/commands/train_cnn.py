"""`tinygrad-nu train-cnn`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ...data.signal_files import Layout
from ...messages import note
from ...train.classifier_job import DEFAULT, classifier_job
from ...train.loop import train_and_report
from ...train.runs import Run
from .. import options


def command(
    invocation: Context,
    file: Annotated[Path, Argument(help="A table with a label and a signal in each row, or an .npz file.")],
    test: Annotated[Path | None, Option(metavar="FILE", help="Test on this, not on a part of FILE.")] = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    channels: Annotated[int | None, Option(min=1, help="A row holds this many, one after the other.")] = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    width: Annotated[int | None, Option(min=1, help="Filters in each convolution.")] = None,
    steps: options.Steps = None,
    batch: options.Batch = None,
    lr: options.Rate = None,
    holdout: options.Holdout = None,
    seed: options.SeedOrSaved = None,
    backend: options.BackendChoice = None,
    device: options.DeviceChoice = options.Device.cpu,
    distributed: options.Distributed = False,
    out: options.Out = None,
    resume: options.Resume = None,
    save_every: options.SaveEvery = None,
    plot: options.Plot = None,
    json: options.Json = False,
) -> None:
    """Train a convolutional classifier on labelled signals.

    By default it has 32 filters, takes 1,500 steps of 32 signals at a rate of 0.01, and holds out a fifth.
    """
    run = Run(backend, device, distributed, out, resume, plot, save_every, inputs=(file, test))
    if test and holdout:
        raise ValueError("--test and --holdout both choose the test data. Leave one of them out.")
    given = invocation.params | {"holdout": 0.0 if test and not resume else holdout}
    recipe = DEFAULT.resumed(run.saved.get("recipe"), given) if resume else DEFAULT.changed(given)
    layout = Layout(label, tuple(ignore or ()), header, decimal, encoding)
    job = classifier_job(file, test, layout.or_as_saved(run.saved.get("layout")), recipe)
    if resume and not (test or recipe.holdout):
        note("Nothing is held out, so no accuracy will be reported. To get one, give --test FILE again.")
    train_and_report(job, run, json)

"""`tinygrad-nu train-cnn`"""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from ....support.dtypes import Array
from ...data.datasets import Dataset
from ...data.examples import Examples, Layout
from ...messages import note, quoted
from ...train.classifier_job import SIGNALS, classifier_job, default_recipe
from ...train.loop import train_and_report
from ...train.runs import Run
from .. import options


def command(
    invocation: Context,
    file: Annotated[
        Path,
        Argument(
            help="A table, a .ts, .npz or IDX file, or a folder with a folder of images for each class."
        ),
    ],
    test: Annotated[Path | None, Option(metavar="FILE", help="Test on this, not on a part of FILE.")] = None,
    label: options.Label = None,
    ignore: options.Ignore = None,
    channels: Annotated[
        int | None, Option(min=1, help="How many a row holds. For images, 1 is grey.")
    ] = None,
    images: Annotated[
        bool | None, Option("--images/--signals", help="What a row, or an array with three axes, holds.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="ROWSxCOLUMNS", help="Resize images to this.  [default: at most 64x64]")
    ] = None,
    channels_last: options.ChannelsLast = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    width: Annotated[int | None, Option(min=1, help="Filters in the first convolution.")] = None,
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
    plot_gradients: options.PlotGradients = None,
    plot_confusion: Annotated[
        Path | None, Option(metavar="PICTURE", help="Draw the confusion matrix of the test data.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Train a convolutional classifier on labelled signals or images.

    By default it starts with 32 filters. It takes 1,500 steps of 32 signals at a rate of 0.01, or up to 5,000
    steps of 64 images at 0.003. Unless there is test data, it holds out a fifth.
    """
    run = Run(
        backend,
        device,
        distributed,
        out,
        resume,
        plot,
        save_every,
        (file, test),
        plot_gradients,
        plot_confusion,
    )
    if test and holdout:
        raise ValueError("--test and --holdout both choose the test data. Leave one of them out.")
    saved = SIGNALS.resumed(run.saved.get("recipe"), invocation.params) if resume else None
    layout = Layout(label, tuple(ignore or ()), header, decimal, encoding, images, channels_last, _size(size))
    data = Dataset(
        file, layout.or_as_saved(run.saved.get("layout")), saved.channels if saved else channels or 0
    )
    examples = data.for_training()
    tested = None if not test and (saved.holdout if saved else holdout) else _test(data, test, examples)
    recipe = saved or default_recipe(examples).changed(
        invocation.params | ({"holdout": 0.0} if tested else {})
    )
    job = classifier_job(data, examples, tested, recipe, run)
    if resume and not (tested or recipe.holdout):
        note("Nothing is held out, so no accuracy will be reported. To get one, give --test FILE again.")
    train_and_report(job, run, json)


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    found = re.fullmatch(r"([1-9]\d*)(?:\s*[xX×,]\s*([1-9]\d*))?", text)
    if not found:
        raise ValueError(f"--size takes ROWSxCOLUMNS, such as 48x64, or one number, and not {quoted(text)}.")
    return int(found[1]), int(found[2] or found[1])


def _test(data: Dataset, path: Path | None, training: Examples) -> tuple[Array, list[str], Path] | None:
    """From --test, or else from the data set's own test split."""
    examples = Dataset(path, data.layout).for_model(training.form) if path else data.own_test(training)
    if examples is None:
        return None
    if not (examples.labels and (examples.files is None or all(examples.labels))):
        lack = "images outside any class's folder" if examples.files else "no label column"
        raise ValueError(f"--test {path} has {lack}. To label it, use `predict` afterwards.")
    return examples.samples, examples.labels, path or data.path

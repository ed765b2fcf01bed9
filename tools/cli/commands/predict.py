"""`tinygrad-nu predict`"""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from .... import models
from ....models.classifier import Classifier
from ....nn.checkpoints import read_extra
from ....support.atomic_writes import replacing
from ....support.dtypes import Array
from ...data.datasets import read_for_model
from ...data.examples import Layout, texts_or_none
from ...data.number_formats import marks
from ...messages import note
from ...output_files import PREDICTIONS, inert, require_writable, writing
from ...train.classifier_job import MOST_CONFUSED, class_ids, outputs
from ...train.confusion import confusion_matrix, confusion_text
from .. import options


def command(
    checkpoint: Annotated[Path, Argument(help="A classifier that train-cnn or cnn-seq saved.")],
    file: Annotated[Path, Argument(help="What train-cnn reads, with or without labels, or one image.")],
    label: options.Label = None,
    ignore: options.Ignore = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    channels_last: options.ChannelsLast = None,
    out: Annotated[Path | None, Option(metavar="CSV", help="Write here, not to standard output.")] = None,
) -> None:
    """Write CSV with each example's most likely label, and the probability of every label."""
    if out:
        require_writable(out, "--out", (checkpoint, file))
    model = models.load(checkpoint)
    if not isinstance(model, Classifier | models.ConvNet):
        raise ValueError(f"{checkpoint} holds a language model. Use `tinygrad-nu generate` with it.")
    saved = read_extra(checkpoint)
    layout = Layout(label, tuple(ignore or ()), header, decimal, encoding, channels_last=channels_last)
    examples = read_for_model(file, layout, model.input_shape, saved)
    with np.errstate(all="ignore"):
        values = outputs(model.predict, examples.samples)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        noun = "signal" if len(model.input_shape) == 2 else "image"
        raise ValueError(
            f"{file}: {noun} {finite.argmin() + 1} overflows the model. Is it in the training data's units?"
        )

    if isinstance(model, Classifier):
        classes, kind = model.labels, "p"
    else:  # a ConvNet's outputs need not add up to 1
        classes, kind = texts_or_none(saved.get("labels")) or list(map(str, range(values.shape[1]))), "output"
    table = _csv(classes, kind, values, examples.files)
    if out:
        with writing(out, "--out", PREDICTIONS), replacing(out, "table") as partial:
            partial.write_text(table, "utf-8")
    else:
        sys.stdout.write(table)
    if examples.labels and all(examples.labels):
        _report_accuracy(values, examples.labels, classes, file)


def _csv(classes: list[str], kind: str, values: Array, files: list[str] | None) -> str:
    cells = [_as_text(label) for label in classes]
    rows = [["label", *(f"{kind}({label})" for label in classes)]]
    rows += [[cells[row.argmax()], *(f"{value:.6g}" for value in row)] for row in values]
    if files:
        rows = [[_as_text(file), *row] for file, row in zip(["file", *files], rows)]
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows(rows)
    return table.getvalue()


def _as_text(label: str) -> str:
    """A number or a lone sign is no formula, and stays as it is.

    >>> [_as_text(label) for label in ("=1+1", "-1", "+", "cat")]
    ["'=1+1", '-1', '+', 'cat']
    """
    return inert(label) if len(label) > 1 and not marks(label) else label


def _report_accuracy(values: Array, labels: list[str], classes: list[str], file: Path) -> None:
    try:
        true, predicted = class_ids(labels, classes, file), values.argmax(1)
    except ValueError as unknown_labels:
        note(f"No accuracy: {unknown_labels}")
    else:
        if len(classes) <= MOST_CONFUSED:
            note(confusion_text(confusion_matrix(true, predicted, len(classes)), classes))
        right = int(np.sum(predicted == true))
        note(f"{right:,} of {len(labels):,} agree with the file's own labels ({right / len(labels):.1%}).")

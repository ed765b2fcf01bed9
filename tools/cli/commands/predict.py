"""`tinygrad-nu predict`"""

import csv
import io
import sys
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from .... import models
from ....nn.checkpoints import read_extra
from ....support.atomic_writes import replacing
from ....support.dtypes import Array
from ...data.number_formats import marks
from ...data.signal_files import Layout, texts_or_none
from ...messages import note
from ...output_files import PREDICTIONS, require_writable, writing
from ...train.classifier_job import class_ids, outputs, read_inputs
from .. import options


def command(
    checkpoint: Annotated[Path, Argument(help="A classifier that train-cnn or cnn-seq saved.")],
    file: Annotated[Path, Argument(help="Signals, with or without labels: a table or an .npz file.")],
    label: options.Label = None,
    ignore: options.Ignore = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    out: Annotated[Path | None, Option(metavar="CSV", help="Write here, not to standard output.")] = None,
) -> None:
    """Write CSV with each signal's most likely label, and the probability of every label."""
    if out:
        require_writable(out, "--out", (checkpoint, file))
    model = models.load(checkpoint)
    if not isinstance(model, models.SignalClassifier | models.ConvNet):
        raise ValueError(f"{checkpoint} holds a language model. Use `tinygrad-nu generate` with it.")
    saved = read_extra(checkpoint)
    label = label or Layout().or_as_saved(saved.get("layout")).label
    layout = Layout(label, tuple(ignore or ()), header, decimal, encoding)
    signals = read_inputs(file, layout, (model.channels, model.length), texts_or_none(saved.get("columns")))
    with np.errstate(all="ignore"):
        values = outputs(model, signals.samples)
    if not (finite := np.isfinite(values).all(axis=1)).all():
        raise ValueError(
            f"{file}: signal {finite.argmin() + 1} overflows the model. Is it in the training data's units?"
        )

    if isinstance(model, models.SignalClassifier):
        classes, kind = model.labels, "p"
    else:  # a ConvNet's outputs need not add up to 1
        classes, kind = texts_or_none(saved.get("labels")) or list(map(str, range(values.shape[1]))), "output"
    table = _csv(classes, kind, values)
    if out:
        with writing(out, "--out", PREDICTIONS), replacing(out, "table") as partial:
            partial.write_text(table, "utf-8")
    else:
        sys.stdout.write(table)
    if signals.labels and all(signals.labels):
        _report_accuracy(values, signals.labels, classes, file)


def _csv(classes: list[str], kind: str, values: Array) -> str:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(["label", *(f"{kind}({label})" for label in classes)])
    cells = [_as_text(label) for label in classes]
    writer.writerows([cells[row.argmax()], *(f"{value:.6g}" for value in row)] for row in values)
    return table.getvalue()


def _as_text(label: str) -> str:
    """A spreadsheet would run a cell such as =1+1. After an apostrophe it stays text.

    >>> [_as_text(label) for label in ("=1+1", "-1", "+", "cat")]
    ["'=1+1", '-1', '+', 'cat']
    """
    is_formula = len(label) > 1 and label.lstrip().startswith(("=", "+", "-", "@")) and not marks(label)
    return "'" + label if is_formula else label


def _report_accuracy(values: Array, labels: list[str], classes: list[str], file: Path) -> None:
    try:
        right = int(np.sum(values.argmax(1) == class_ids(labels, classes, file)))
    except ValueError as unknown_labels:
        note(f"No accuracy: {unknown_labels}")
    else:
        note(f"{right:,} of {len(labels):,} agree with the file's own labels ({right / len(labels):.1%}).")

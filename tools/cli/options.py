"""The options that several commands share."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from ..data.number_formats import Mark


class Backend(StrEnum):
    eager = "eager"
    numpy = "numpy"
    c = "c"


class Device(StrEnum):
    cpu = "cpu"
    cuda = "cuda"


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"{value} is not a finite number above 0.")
    return value


def fraction(value: float | None) -> float | None:
    if value is not None and not 0 <= value < 1:
        raise typer.BadParameter(f"{value} is not a fraction from 0 to below 1, such as 0.1.")
    return value


Seed = Annotated[int, Option(min=0, help="The same seed gives the same run.")]
SeedOrSaved = Annotated[int | None, Option(min=0, help="The same seed gives the same run.  [default: 0]")]
Epochs = Annotated[int, typer.Argument(min=1, help="Passes over the training data.")]
DemoRate = Annotated[float, typer.Argument(callback=positive, help="The learning rate of plain SGD.")]
Steps = Annotated[int | None, Option(min=1, max=10**9, help="How many updates the whole run has.")]
Batch = Annotated[int | None, Option(min=1, help="Examples in one update.")]
Rate = Annotated[float | None, Option(callback=positive, help="The highest learning rate.")]
Holdout = Annotated[float | None, Option(callback=fraction, help="The fraction of FILE kept for evaluation.")]

Out = Annotated[
    Path | None, Option(metavar="CHECKPOINT", help="Save here: at intervals, on Ctrl-C and at the end.")
]
Resume = Annotated[Path | None, Option(metavar="CHECKPOINT", help="Continue this run to its planned steps.")]
SaveEvery = Annotated[
    int | None, Option(min=1, metavar="STEPS", help="Save this often, not every 10 seconds.")
]
Plot = Annotated[Path | None, Option(metavar="PICTURE", help="Draw the loss curve: .png, .svg or .pdf.")]
PlotGradients = Annotated[
    Path | None, Option(metavar="PICTURE", help="Draw the size of each layer's gradient over the run.")
]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
BackendChoice = Annotated[
    Backend | None, Option(help="How a step runs.  [default: c, or numpy without a C compiler]")
]
DeviceChoice = Annotated[Device, Option(help="cuda is an NVIDIA GPU, through CuPy.")]
Distributed = Annotated[
    bool, Option("--distributed", help="Split each batch among the processes that mpiexec started.")
]

Encoding = Annotated[str | None, Option(help="Such as utf-8 or cp1252.  [default: detected]")]
Label = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="The label column: a name, a position from 1, or 'last'. For nested folders, 1 or 'last'.",
    ),
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave a column out. May be repeated.")]
Header = Annotated[
    bool | None,
    Option("--header/--no-header", help="Whether the first row names the columns.  [default: detected]"),
]
Decimal = Annotated[Mark | None, Option(help="The decimal mark.  [default: detected]")]
ChannelsLast = Annotated[
    bool | None,
    Option("--channels-last/--channels-first", help="Which axis holds the channels.  [default: detected]"),
]

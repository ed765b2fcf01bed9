"""`tinygrad-nu transformer-char`"""

from typing import Annotated

import typer

from ...prompting import MAX_LENGTH, sample
from ...train import demos
from ...train.loop import train_and_report
from ...train.runs import Run
from .. import options


def command(
    epochs: options.Epochs = 100,
    lr: options.DemoRate = 0.005,
    length: Annotated[
        int, typer.Argument(min=0, max=MAX_LENGTH, help="Characters to write at the end.")
    ] = 80,
    seed: options.Seed = 0,
    backend: options.BackendChoice = None,
    device: options.DeviceChoice = options.Device.cpu,
    out: options.Out = None,
    plot: options.Plot = None,
    plot_gradients: options.PlotGradients = None,
    json: options.Json = False,
) -> None:
    """Teach a small transformer a text of 300 characters, one window at a time, and let it continue it."""
    run = Run(backend, device, out=out, plot=plot, plot_gradients=plot_gradients)
    job, model = demos.text_job(epochs, lr, seed)
    train_and_report(job, run, json, lambda: sample(model, demos.PROMPT, length, seed))

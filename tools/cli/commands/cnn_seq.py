"""`tinygrad-nu cnn-seq`"""

from typing import Annotated

import typer

from ...train import demos
from ...train.loop import train_and_report
from ...train.runs import Run
from .. import options


def command(
    epochs: options.Epochs = 500,
    lr: options.DemoRate = 0.005,
    samples: Annotated[int, typer.Argument(min=1, max=10**6, help="Training signals per class.")] = 100,
    seed: options.Seed = 0,
    backend: options.BackendChoice = None,
    device: options.DeviceChoice = options.Device.cpu,
    out: options.Out = None,
    plot: options.Plot = None,
    plot_gradients: options.PlotGradients = None,
    json: options.Json = False,
) -> None:
    """Teach a small ConvNet to tell noisy sines of one cycle from those of two, one signal at a time."""
    run = Run(backend, device, out=out, plot=plot, plot_gradients=plot_gradients)
    train_and_report(demos.sine_job(epochs, lr, samples, seed), run, json)

"""Our side of the benchmark: the library's own models and optimizers, used as the manual shows."""

from collections.abc import Callable
from typing import Any

import numpy as np

import tinygrad_nu as tn

from ... import models, nn
from ...value import Value
from .workloads import LEARNING_RATES, WORKLOADS, Batch, Classifier, Entry, Weights, Workload, materials

ACTIVATIONS = {"linear": nn.Identity, "relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
LOSSES: dict[str, Callable[..., Value]] = {
    "mse": nn.functional.mse_loss,
    "cross_entropy": nn.functional.cross_entropy,
}
OPTIMIZERS = {"sgd": nn.optim.SGD, "adam": nn.optim.Adam}


def training_step(workload: str, backend: str = "c") -> tuple[Callable[..., Any], Batch]:
    """A workload's step and its arguments, for a profiler. `backend` is "eager", "numpy" or "c"."""
    weights, batches = materials(WORKLOADS[workload])
    return enter(WORKLOADS[workload], weights, backend).step, batches[0]


def enter(workload: Workload, weights: Weights, backend: str) -> Entry:
    model = _model(workload)
    for parameter, weight in zip(model.parameters(), weights.values(), strict=True):
        parameter.data = weight
    optimizer = OPTIMIZERS[workload.optimizer](model.parameters(), LEARNING_RATES[workload.optimizer])
    criterion = LOSSES[workload.loss if isinstance(workload, Classifier) else "cross_entropy"]

    def step(x: Any, y: Any) -> Value:
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward(keep_inner=False)
        optimizer.step()
        return loss

    return Entry(step if backend == "eager" else tn.jit(step, backend=backend), np.asarray)


def _model(workload: Workload) -> nn.Module:
    if isinstance(workload, Classifier):
        return _conv_net(workload) if len(workload.sample) == 2 else _sequential(workload)
    sizes = workload.context, workload.width, workload.heads, workload.feed_forward, workload.blocks
    return models.MiniTransformer(workload.vocabulary, *sizes)


def _conv_net(workload: Classifier) -> nn.Module:
    model = models.ConvNet(*workload.sample)
    for filters, kernel, activation, pool in workload.convolutions:
        model.add_conv1d(filters, kernel, activation)
        model.add_max_pool1d(pool)
    model.set_fc_head([model.flat_feature_size, *workload.dense])
    return model


def _sequential(workload: Classifier) -> nn.Module:
    shapes = (shape for shape, _ in workload.layers())
    layers: list[nn.Module] = []
    for (filters, kernel, activation, pool), shape in zip(workload.convolutions, shapes):
        layers += [nn.Conv2d(shape[1], filters, kernel), ACTIVATIONS[activation](), nn.MaxPool2d(pool)]
    if layers:
        layers.append(nn.Flatten())
    for (width, activation), shape in zip(workload.dense, shapes):
        layers += [nn.Linear(shape[1], width), ACTIVATIONS[activation]()]
    return nn.Sequential(*layers)

"""Our side of the benchmark: the library's own models and optimizers, used as the manual shows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tinygrad_nu as tn

from ... import models, nn
from ...value import Value
from .forward_only import Generation, Product
from .inference import GaussianProcess, Hamiltonian, Library
from .networks import Batch, Classifier, Recurrent, ResNet, Unit, Weights
from .workloads import LEARNING_RATES, Entry, Network, Training, Workload, materials, named

ACTIVATIONS = {"linear": nn.Identity, "relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh}
LOSSES: dict[str, Callable[..., Value]] = {
    "mse": nn.functional.mse_loss,
    "cross_entropy": nn.functional.cross_entropy,
}
OPTIMIZERS = {"sgd": nn.optim.SGD, "adam": nn.optim.Adam}
LIBRARY = Library(
    tn,
    Value,
    tn.gammaln,
    tn.linalg.cholesky,
    partial(tn.linalg.solve_triangular, lower=True),
    tn.grad,
    tn.scan,
)


def training_step(workload: str, backend: str = "c") -> tuple[Callable[..., Any], Batch]:
    """A workload's step and its arguments, for a profiler. `backend` is "eager", "numpy" or "c"."""
    weights, batches = materials(named(workload))
    return enter(named(workload), weights, backend).step, batches[0]


def enter(workload: Workload, weights: Weights, backend: str, device: str = "cpu") -> Entry:
    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        return function if backend == "eager" else tn.jit(function, backend=backend)

    if isinstance(workload, Generation):
        model = workload.model()
        model.backend = None if backend == "eager" else backend
        return Entry(lambda prompt, _: workload.generate(model, prompt), np.ndarray.tolist, read=list)
    if isinstance(workload, Hamiltonian):
        return Entry(workload.step(LIBRARY, weights, compiled), Value)
    if isinstance(workload, Product):
        weight = Value(weights["weight"])
        return Entry(compiled(lambda x, _: (x @ weight.T)[0, 0]), Value)
    step = compiled(_training(workload, weights, device))
    return Entry(step, np.asarray if device == "cpu" else lambda array: Value(array).to(device))


def _training(workload: Training, weights: Weights, device: str) -> Callable[[Any, Any], Value]:
    parameters, compute_loss = _objective(workload, weights, device)
    optimizer = OPTIMIZERS[workload.optimizer](parameters, LEARNING_RATES[workload.optimizer])

    def step(x: Any, y: Any) -> Value:
        optimizer.zero_grad()
        loss = compute_loss(x, y)
        loss.backward(keep_inner=False)
        optimizer.step()
        return loss

    return step


def _objective(workload: Training, weights: Weights, device: str) -> tuple[list[Any], Callable[..., Value]]:
    """The parameters, and the loss as a function of a batch."""
    if isinstance(workload, GaussianProcess):
        parameters = {name: Value(array, requires_grad=True) for name, array in weights.items()}
        return list(parameters.values()), workload.loss(LIBRARY, parameters)
    model = _model(workload)
    for parameter, weight in zip(model.parameters(), weights.values(), strict=True):
        parameter.data = weight
    criterion = LOSSES[workload.loss if isinstance(workload, Classifier) else "cross_entropy"]
    return model.to(device).parameters(), lambda x, y: criterion(model(x), y)


def _model(workload: Network) -> nn.Module:
    if isinstance(workload, Classifier):
        return _conv_net(workload) if len(workload.sample) == 2 else _sequential(workload)
    if isinstance(workload, Recurrent):
        return CharacterLSTM(workload)
    if isinstance(workload, ResNet):
        return _resnet(workload)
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


class CharacterLSTM(nn.Module):
    def __init__(self, workload: Recurrent) -> None:
        self.embedding = nn.Embedding(workload.vocabulary, workload.embedding)
        self.lstm = nn.LSTM(workload.embedding, workload.hidden)
        self.head = nn.Linear(workload.hidden, workload.vocabulary)

    def forward(self, tokens: Any) -> Any:
        states, _ = self.lstm(self.embedding(tokens))
        return self.head(states)


class ResidualBlock(nn.Module):
    def __init__(self, first: Unit, second: Unit, shortcut: Unit | None) -> None:
        self.first, self.second = _unit(first), _unit(second)
        self.shortcut = _unit(shortcut) if shortcut else nn.Identity()

    def forward(self, x: Value) -> Value:
        return tn.relu(self.second(tn.relu(self.first(x))) + self.shortcut(x))


class MeanOverPositions(nn.Module):
    def forward(self, x: Value) -> Value:
        return x.mean(axis=(2, 3))


def _unit(unit: Unit) -> nn.Module:
    _, inputs, outputs, kernel, stride = unit
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _resnet(workload: ResNet) -> nn.Module:
    blocks = [ResidualBlock(*units) for units in workload.residual_blocks()]
    head = nn.Linear(workload.units()[-1].outputs, workload.classes)
    return nn.Sequential(_unit(workload.stem), nn.ReLU(), *blocks, MeanOverPositions(), head)

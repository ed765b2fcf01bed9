"""The workloads in PyTorch, with its fused optimizers, LSTM and attention, and one product for q, k and v."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from ..by_hand.transformer import positions
from .inference import GaussianProcess, Hamiltonian, Library
from .networks import Classifier, Recurrent, ResNet, Transformer, Unit, Weights
from .workloads import LEARNING_RATES, Entry, Training

Tensor = Any
Loss = Callable[[Tensor, Tensor], Tensor]

ACTIVATIONS: dict[str, Any] = {
    "linear": lambda x: x,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
LOSSES: dict[str, Loss] = {"mse": functional.mse_loss, "cross_entropy": functional.cross_entropy}
OPTIMIZERS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}


def _grad(f: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Quicker in eager runs than `torch.func.grad`, which is the one that compiles."""

    def gradient(x: Tensor) -> Tensor:
        x = x.detach().requires_grad_()
        return torch.autograd.grad(f(x), x)[0]

    return gradient


def _scan(f: Callable[..., Any], carry: Any, xs: None, length: int) -> tuple[Any, None]:
    for _ in range(length):
        carry, _ = f(carry, xs)
    return carry, None


_solve_lower = partial(torch.linalg.solve_triangular, upper=False)
LIBRARY = Library(torch, torch.tensor, torch.lgamma, torch.linalg.cholesky, _solve_lower, _grad, _scan)


def enter(
    workload: Training | Hamiltonian,
    weights: Weights,
    compiled: bool,
    channels_last: bool = True,
    device: str = "cpu",
) -> Entry:
    def tensor(array: Any) -> Tensor:
        layout = torch.channels_last if channels_last and array.ndim == 4 else torch.contiguous_format
        return torch.tensor(array).to(device, memory_format=layout)

    def compile_if_asked(function: Any) -> Any:
        """The backward pass is compiled with it. The fused LSTM runs between two compiled graphs."""
        whole = not isinstance(workload, Recurrent)
        return torch.compile(function, fullgraph=whole, dynamic=False) if compiled else function

    if isinstance(workload, Hamiltonian):
        library = LIBRARY._replace(grad=torch.func.grad) if compiled else LIBRARY
        return Entry(workload.step(library, weights, compile_if_asked), tensor)

    parameters = {name: torch.nn.Parameter(tensor(array)) for name, array in _pack_qkv(weights).items()}
    rate = LEARNING_RATES[workload.optimizer]
    optimizer = OPTIMIZERS[workload.optimizer](parameters.values(), rate, fused=True)
    compute_loss = compile_if_asked(MODELS[type(workload)](workload, parameters))

    def step(x: Tensor, y: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = compute_loss(x, y)
        loss.backward()
        optimizer.step()
        return loss

    return Entry(step, tensor)


def _pack_qkv(weights: Weights) -> Weights:
    packed = dict(weights)
    for name in weights:
        if ".query." in name:
            parts = [packed.pop(name.replace("query", part)) for part in ("query", "key", "value")]
            packed[name.replace("query", "qkv")] = np.concatenate(parts)
    return packed


def _layers(parameters: dict[str, Tensor]) -> dict[str, tuple[Tensor, Tensor]]:
    """Each layer's weight and bias, by the layer's name."""
    names = [name.removesuffix(".bias") for name in parameters if name.endswith(".bias")]
    return {name: (parameters[f"{name}.weight"], parameters[f"{name}.bias"]) for name in names}


def _classifier(workload: Classifier, parameters: dict[str, Tensor]) -> Loss:
    layers = list(_layers(parameters).values())
    convolve = functional.conv1d if len(workload.sample) == 2 else functional.conv2d
    max_pool = functional.max_pool1d if len(workload.sample) == 2 else functional.max_pool2d

    def compute_loss(x: Tensor, y: Tensor) -> Tensor:
        for convolution, layer in zip(workload.convolutions, layers):
            x = max_pool(ACTIVATIONS[convolution.activation](convolve(x, *layer)), convolution.pool)
        x = x.flatten(1)
        for dense, layer in zip(workload.dense, layers[len(workload.convolutions) :]):
            x = ACTIVATIONS[dense.activation](functional.linear(x, *layer))
        return LOSSES[workload.loss](x, y)

    return compute_loss


def _transformer(workload: Transformer, parameters: dict[str, Tensor]) -> Loss:
    layers = _layers(parameters)
    batch, context, width, heads = workload.batch, workload.context, workload.width, workload.heads
    table = torch.from_numpy(positions(context, width)).to(parameters["embedding.weight"])

    def block(x: Tensor, name: str) -> Tensor:
        h = functional.layer_norm(x, (width,), *layers[f"{name}.attention_norm"])
        qkv = functional.linear(h, *layers[f"{name}.attention.qkv"]).split(width, dim=-1)
        q, k, v = (part.view(batch, context, heads, -1).transpose(1, 2) for part in qkv)
        h = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + functional.linear(h.transpose(1, 2).reshape(x.shape), *layers[f"{name}.attention.output"])
        h = functional.layer_norm(x, (width,), *layers[f"{name}.feed_forward_norm"])
        h = functional.linear(h, *layers[f"{name}.feed_forward.up"]).relu()
        return x + functional.linear(h, *layers[f"{name}.feed_forward.down"])

    def compute_loss(tokens: Tensor, targets: Tensor) -> Tensor:
        x = (functional.embedding(tokens, parameters["embedding.weight"]) + table).flatten(0, 1)
        for number in range(workload.blocks):
            x = block(x, f"blocks.{number}")
        return functional.cross_entropy(functional.linear(x, *layers["head"]), targets.flatten())

    return compute_loss


def _recurrent(workload: Recurrent, parameters: dict[str, Tensor]) -> Loss:
    lstm, head = torch.nn.LSTM(workload.embedding, workload.hidden), _layers(parameters)["head"]
    for name in dict(lstm.named_parameters()):
        setattr(lstm, name, parameters[f"lstm.{name}"])
    fused = torch.compiler.disable(lstm.forward)  # on meeting an LSTM, torch.compile would compile nothing

    def compute_loss(tokens: Tensor, targets: Tensor) -> Tensor:
        states, _ = fused(functional.embedding(tokens, parameters["embedding.weight"]))
        return functional.cross_entropy(functional.linear(states.flatten(0, 1), *head), targets.flatten())

    return compute_loss


def _resnet(workload: ResNet, parameters: dict[str, Tensor]) -> Loss:
    layers, stem, blocks = _layers(parameters), workload.stem, list(workload.residual_blocks())
    running = {unit.name: (torch.zeros(unit.outputs), torch.ones(unit.outputs)) for unit in workload.units()}

    def apply(unit: Unit, x: Tensor) -> Tensor:
        x = functional.conv2d(x, parameters[f"{unit.name}.weight"], None, unit.stride, unit.kernel // 2)
        return functional.batch_norm(x, *running[unit.name], *layers[f"{unit.name}.norm"], training=True)

    def compute_loss(images: Tensor, labels: Tensor) -> Tensor:
        x = apply(stem, images).relu_()  # in place, as in torchvision, which saves time and memory
        for first, second, shortcut in blocks:
            x = apply(second, apply(first, x).relu_()).add_(apply(shortcut, x) if shortcut else x).relu_()
        features = functional.adaptive_avg_pool2d(x, 1).flatten(1)
        return functional.cross_entropy(functional.linear(features, *layers["head"]), labels)

    return compute_loss


MODELS: dict[type, Callable[..., Loss]] = {
    Classifier: _classifier,
    Transformer: _transformer,
    Recurrent: _recurrent,
    ResNet: _resnet,
    GaussianProcess: lambda workload, parameters: workload.loss(LIBRARY, parameters),
}

"""What is compared: each hand-written function or model beside the library's, on random float64 tensors."""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import tinygrad_nu as tn

from ... import models
from ...nn import functional
from ...nn.activations import activation_named
from ...value import Value
from ..train import demos
from . import layers, ops
from .convnet import ConvNet
from .network import Network, Weights
from .ops import Array, Shape
from .transformer import Transformer


class Case(NamedTuple):
    title: str
    output: Value  # as the library computed it from `leaves`
    leaves: dict[str, Value]
    forward: Callable[[Weights], Array]  # by hand, from arrays in place of the leaves
    backward: Callable[[Array, Weights], Weights]  # by hand, from the output's gradient and those arrays


def all_cases(rng: np.random.Generator) -> Iterator[Case]:
    """The five named ops, the layers and losses, and the two demo models."""
    yield from _ops(rng)
    yield from _layers(rng)
    yield _conv_net(rng)
    yield _transformer(rng)


def _function(
    rng: np.random.Generator,
    title: str,
    library: Callable[..., Value],
    forward: Callable[..., Array],
    *rest: Any,
    **shapes: Shape,
) -> Case:
    """Every function takes tensors of these `shapes`, then the `rest`. By hand, `f` has its `f_backward`."""
    backward = getattr(inspect.getmodule(forward), f"{forward.__name__}_backward")
    leaves = {name: Value(rng.standard_normal(shape), requires_grad=True) for name, shape in shapes.items()}

    def gradients(dy: Array, arrays: Weights) -> Weights:
        result = backward(dy, *arrays.values(), *rest)
        return dict(zip(arrays, result if isinstance(result, tuple) else [result], strict=True))

    output = library(*leaves.values(), *rest)
    return Case(title, output, leaves, lambda arrays: forward(*arrays.values(), *rest), gradients)


def _ops(rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_function, rng)
    yield case("matmul", tn.matmul, ops.matmul, a=(3, 4), b=(4, 5))
    yield case("matmul, broadcast", tn.matmul, ops.matmul, a=(2, 1, 3, 4), b=(3, 4, 5))
    yield case("im2col, 1-D", tn.im2col, ops.im2col, (3,), x=(2, 2, 7))
    title = "im2col, 2-D, strided, padded, dilated"
    yield case(title, tn.im2col, ops.im2col, (3, 2), 2, 1, 2, x=(2, 2, 7, 6))
    repeats = np.array([[2, 0, 2], [4, 2, 0]])
    yield case("gather", tn.gather, ops.gather, repeats, x=(5, 3))
    mask = np.tri(4, 5, -1, dtype=bool)  # the first row keeps nothing
    yield case("masked_softmax", tn.masked_softmax, ops.masked_softmax, mask, x=(2, 4, 5))
    yield case("layernorm", tn.layernorm, ops.layernorm, x=(2, 3, 6), weight=(6,), bias=(6,))


def _layers(rng: np.random.Generator) -> Iterator[Case]:
    case = partial(_function, rng)
    for name in ("sigmoid", "tanh", "relu", "leaky_relu"):
        yield case(name, lambda x, name: activation_named(name)(x), layers.activation, name, x=(3, 4))
    yield case("linear", functional.linear, layers.linear, x=(2, 3, 4), weight=(5, 4), bias=(5,))

    conv, title = layers.convolution, "conv2d, strided, padded, dilated"
    yield case("conv1d", functional.conv1d, conv, x=(2, 3, 9), weight=(4, 3, 3), bias=(4,))
    yield case(title, functional.conv2d, conv, 2, 1, 2, x=(2, 2, 7, 6), weight=(3, 2, 3, 2), bias=(3,))
    yield case("max_pool1d", functional.max_pool1d, layers.max_pool, 3, x=(2, 2, 8))
    yield case("max_pool2d", functional.max_pool2d, layers.max_pool, 2, x=(2, 2, 5, 4))
    yield case("avg_pool1d", functional.avg_pool1d, layers.average_pool, 3, x=(2, 2, 8))
    yield case("avg_pool2d", functional.avg_pool2d, layers.average_pool, 2, x=(2, 2, 5, 4))

    shape = (2, 2, 5, 3)
    for title, causal in [("attention", False), ("attention, causal", True)]:
        yield case(title, _attention, layers.attention, causal, q=shape, k=shape, v=shape)

    classes = rng.integers(5, size=(2, 3))
    yield case("cross_entropy", functional.cross_entropy, layers.cross_entropy, classes, logits=(2, 3, 5))
    targets = rng.random((3, 2))
    yield case("mse_loss", functional.mse_loss, layers.mean_squared_error, targets, prediction=(3, 2))


def _attention(q: Value, k: Value, v: Value, causal: bool) -> Value:
    return functional.attention(q, k, v, causal=causal)


def model_case(
    rng: np.random.Generator,
    model: models.ConvNet | models.MiniTransformer,
    by_hand: Callable[[Weights], Network],
    x: Array,
    target: Array,
) -> Case:
    """Every weight is drawn afresh, as a layernorm that starts at 1 and 0 would hide a mistake."""
    leaves = dict(model.astype(np.float64).named_parameters())
    for leaf in leaves.values():
        leaf.data = rng.standard_normal(leaf.shape) / math.sqrt(math.prod(leaf.shape[1:]))

    def gradients(dloss: Array, weights: Weights) -> Weights:
        network = by_hand(weights)
        network.loss(x, target)
        return network.backward(dloss)

    output = model.loss(x, target)
    return Case(type(model).__name__, output, leaves, lambda w: by_hand(w).loss(x, target), gradients)


def _conv_net(rng: np.random.Generator) -> Case:
    model = demos.sine_network()
    by_hand = partial(ConvNet, features=["tanh", 4], head=["tanh", "sigmoid"])
    return model_case(rng, model, by_hand, rng.standard_normal((4, 1, 16)), np.eye(2)[[0, 1, 1, 0]])


def _transformer(rng: np.random.Generator) -> Case:
    model = demos.text_model(vocab_size=30)
    text = rng.integers(30, size=(2, 13))
    return model_case(rng, model, partial(Transformer, heads=4, blocks=2), text[:, :-1], text[:, 1:])

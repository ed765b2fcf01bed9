"""The models that are timed, described as plain data, with the weights and batches that everyone gets."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ...support.dtypes import Array, Shape

LEARNING_RATES = {"sgd": 0.1, "adam": 1e-3}  # large enough for a wrong update to show in the next loss
BATCHES = 32  # the timed steps go round these

Batch = tuple[Array, Array]
Weights = dict[str, Array]


class Entry(NamedTuple):
    """What a contestant brings to a workload."""

    step: Callable[[Any, Any], Any]  # inputs and targets in; trains, and returns the loss as a tensor
    tensor: Callable[[Array], Any]  # an array as the kind of tensor that `step` takes


class Convolution(NamedTuple):
    """A convolution without padding, an activation, and max pooling."""

    filters: int
    kernel: int
    activation: str
    pool: int


class Dense(NamedTuple):
    width: int
    activation: str


@dataclass(frozen=True)
class Classifier:
    """Convolutions, then dense layers. Layer i has the weights `i.weight` and `i.bias`."""

    batch: int
    sample: Shape
    convolutions: tuple[Convolution, ...]
    dense: tuple[Dense, ...]
    loss: Literal["mse", "cross_entropy"]
    optimizer: Literal["sgd", "adam"]

    def layers(self) -> Iterator[tuple[Shape, int]]:
        """Each layer's weight shape, and at how many positions of a sample it is applied."""
        channels, *space = self.sample
        for filters, kernel, _, pool in self.convolutions:
            space = [size - kernel + 1 for size in space]
            yield (filters, channels, *[kernel] * len(space)), math.prod(space)
            channels, space = filters, [size // pool for size in space]
        features = channels * math.prod(space)
        for width, _ in self.dense:
            yield (width, features), 1
            features = width

    def weights(self, rng: np.random.Generator) -> Weights:
        weights: Weights = {}
        for number, (shape, _) in enumerate(self.layers()):
            weights |= _layer(str(number), shape, rng)
        return weights

    def example(self, rng: np.random.Generator) -> Batch:
        classes = self.dense[-1].width
        labels = rng.integers(classes, size=self.batch)
        targets = np.eye(classes, dtype=np.float32)[labels] if self.loss == "mse" else labels
        return rng.standard_normal((self.batch, *self.sample), np.float32), targets

    def flops(self) -> int:
        """Of a step's matrix products: one forward and two backward, but the data needs no gradient."""
        forward = [2 * self.batch * math.prod(shape) * positions for shape, positions in self.layers()]
        return 3 * sum(forward) - forward[0]


@dataclass(frozen=True)
class Transformer:
    """A `MiniTransformer`. Its weights have that model's names, in that model's order."""

    batch: int
    vocabulary: int
    context: int
    width: int
    heads: int
    feed_forward: int
    blocks: int
    optimizer: Literal["sgd", "adam"] = "adam"

    def weights(self, rng: np.random.Generator) -> Weights:
        weights: Weights = {
            "embedding.weight": rng.standard_normal((self.vocabulary, self.width), np.float32)
        }
        for block in (f"blocks.{number}" for number in range(self.blocks)):
            weights |= _norm(f"{block}.attention_norm", self.width)
            for part in ("query", "key", "value", "output"):
                weights |= _layer(f"{block}.attention.{part}", (self.width, self.width), rng)
            weights |= _norm(f"{block}.feed_forward_norm", self.width)
            weights |= _layer(f"{block}.feed_forward.up", (self.feed_forward, self.width), rng)
            weights |= _layer(f"{block}.feed_forward.down", (self.width, self.feed_forward), rng)
        return weights | _layer("head", (self.vocabulary, self.width), rng)

    def example(self, rng: np.random.Generator) -> Batch:
        text = rng.integers(self.vocabulary, size=(self.batch, self.context + 1))
        return text[:, :-1].copy(), text[:, 1:].copy()

    def flops(self) -> int:
        """Of a step's matrix products: one forward and two backward. Masked scores count too."""
        block = self.width * (4 * self.width + 2 * self.feed_forward + 2 * self.context)
        return 3 * 2 * self.batch * self.context * (self.blocks * block + self.width * self.vocabulary)


def _layer(name: str, shape: Shape, rng: np.random.Generator) -> Weights:
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    return {
        f"{name}.weight": rng.uniform(-bound, bound, shape).astype(np.float32),
        f"{name}.bias": rng.uniform(-bound, bound, shape[0]).astype(np.float32),
    }


def _norm(name: str, width: int) -> Weights:
    return {f"{name}.weight": np.ones(width, np.float32), f"{name}.bias": np.zeros(width, np.float32)}


Workload = Classifier | Transformer

_SINES = (1, 16), (Convolution(8, 5, "tanh", 4),), (Dense(16, "tanh"), Dense(2, "sigmoid"))
_IMAGES = (
    (1, 28, 28),
    (Convolution(8, 5, "relu", 2), Convolution(16, 5, "relu", 2)),
    (Dense(64, "relu"), Dense(10, "linear")),
)
_ODD_SIZES = (203,), (), (Dense(157, "relu"), Dense(83, "tanh"), Dense(11, "linear"))

WORKLOADS: dict[str, Workload] = {
    "cnn1": Classifier(1, *_SINES, "mse", "sgd"),
    "cnn64": Classifier(64, *_SINES, "mse", "sgd"),
    "char1": Transformer(1, vocabulary=65, context=32, width=64, heads=4, feed_forward=128, blocks=2),
    "char32": Transformer(32, vocabulary=65, context=32, width=64, heads=4, feed_forward=128, blocks=2),
    "word": Transformer(32, vocabulary=500, context=10, width=128, heads=8, feed_forward=512, blocks=1),
    "nano": Transformer(12, vocabulary=65, context=64, width=128, heads=4, feed_forward=512, blocks=4),
    "image": Classifier(64, *_IMAGES, "cross_entropy", "adam"),
    "mlp": Classifier(37, *_ODD_SIZES, "cross_entropy", "adam"),
}


def materials(workload: Workload) -> tuple[Weights, list[Batch]]:
    """The starting weights and the batches, the same in every process."""
    rng = np.random.default_rng(0)
    return workload.weights(rng), [workload.example(rng) for _ in range(BATCHES)]

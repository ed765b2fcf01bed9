"""The networks that are trained, as plain data: their weights, their batches and their arithmetic."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ...support.dtypes import Array, Shape

Batch = tuple[Array, Array]
Weights = dict[str, Array]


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
        return _text(self.vocabulary, self.batch, self.context, rng)

    def flops(self) -> int:
        """Of a step's matrix products: one forward and two backward. Masked scores count too."""
        block = self.width * (4 * self.width + 2 * self.feed_forward + 2 * self.context)
        return 3 * 2 * self.batch * self.context * (self.blocks * block + self.width * self.vocabulary)


@dataclass(frozen=True)
class Recurrent:
    """An embedding, one LSTM layer, and a dense layer that predicts the next token at every step."""

    batch: int
    vocabulary: int
    steps: int
    embedding: int
    hidden: int
    optimizer: Literal["sgd", "adam"] = "adam"

    def weights(self, rng: np.random.Generator) -> Weights:
        gates, bound = 4 * self.hidden, 1 / math.sqrt(self.hidden)
        shapes: dict[str, Shape] = {"weight_ih": (gates, self.embedding), "weight_hh": (gates, self.hidden)}
        shapes |= {"bias_ih": (gates,), "bias_hh": (gates,)}
        weights = {"embedding.weight": rng.standard_normal((self.vocabulary, self.embedding), np.float32)}
        for name, shape in shapes.items():
            weights[f"lstm.{name}_l0"] = rng.uniform(-bound, bound, shape).astype(np.float32)
        return weights | _layer("head", (self.vocabulary, self.hidden), rng)

    def example(self, rng: np.random.Generator) -> Batch:
        """Time comes first, as `LSTM` has it by default."""
        tokens, targets = _text(self.vocabulary, self.batch, self.steps, rng)
        return tokens.T.copy(), targets.T.copy()

    def flops(self) -> int:
        """Of a step's matrix products: one forward and two backward."""
        token = self.hidden * (4 * (self.embedding + self.hidden) + self.vocabulary)
        return 3 * 2 * self.batch * self.steps * token


class Unit(NamedTuple):
    """A convolution without bias, padded by half its kernel, and then BatchNorm."""

    name: str
    inputs: int
    outputs: int
    kernel: int
    stride: int


@dataclass(frozen=True)
class ResNet:
    """A stem, stages of residual blocks, the mean over positions, and a dense layer, on RGB images.

    Each stage after the first doubles the channels, and halves the height and the width.
    """

    batch: int
    size: int
    channels: int  # of the first stage
    stages: int
    blocks: int  # in each stage
    classes: int = 10
    optimizer: Literal["sgd", "adam"] = "adam"

    @property
    def stem(self) -> Unit:
        return Unit("stem", 3, self.channels, 3, 1)

    def residual_blocks(self) -> Iterator[tuple[Unit, Unit, Unit | None]]:
        """Each is relu(second(relu(first(x))) + shortcut(x)). A shortcut of `None` is the identity."""
        for number in range(self.stages * self.blocks):
            name, outputs = f"blocks.{number}", self.channels * 2 ** (number // self.blocks)
            stride = 2 if number and number % self.blocks == 0 else 1
            yield (
                Unit(f"{name}.first", outputs // stride, outputs, 3, stride),
                Unit(f"{name}.second", outputs, outputs, 3, 1),
                Unit(f"{name}.shortcut", outputs // 2, outputs, 1, 2) if stride == 2 else None,
            )

    def units(self) -> list[Unit]:
        return [self.stem, *(unit for block in self.residual_blocks() for unit in block if unit)]

    def weights(self, rng: np.random.Generator) -> Weights:
        weights: Weights = {}
        for name, inputs, outputs, kernel, _ in self.units():
            weights |= _layer(name, (outputs, inputs, kernel, kernel), rng) | _norm(f"{name}.norm", outputs)
            del weights[f"{name}.bias"]
        return weights | _layer("head", (self.classes, self.units()[-1].outputs), rng)

    def example(self, rng: np.random.Generator) -> Batch:
        images = rng.standard_normal((self.batch, 3, self.size, self.size), np.float32)
        return images, rng.integers(self.classes, size=self.batch)

    def flops(self) -> int:
        """Of a step's matrix products: one forward and two backward, but the data needs no gradient."""
        forward = [
            inputs * outputs * (kernel * math.ceil(self.size * self.channels / outputs)) ** 2
            for _, inputs, outputs, kernel, _ in self.units()
        ]
        forward.append(self.units()[-1].outputs * self.classes)
        return 2 * self.batch * (3 * sum(forward) - forward[0])


def _text(vocabulary: int, batch: int, length: int, rng: np.random.Generator) -> Batch:
    text = rng.integers(vocabulary, size=(batch, length + 1))
    return text[:, :-1].copy(), text[:, 1:].copy()


def _layer(name: str, shape: Shape, rng: np.random.Generator) -> Weights:
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    return {
        f"{name}.weight": rng.uniform(-bound, bound, shape).astype(np.float32),
        f"{name}.bias": rng.uniform(-bound, bound, shape[0]).astype(np.float32),
    }


def _norm(name: str, width: int) -> Weights:
    return {f"{name}.weight": np.ones(width, np.float32), f"{name}.bias": np.zeros(width, np.float32)}

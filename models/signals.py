"""Convolutional networks for 1-D signals: the `ConvNet` builder and the ready-made `SignalClassifier`."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from .. import nn, ops
from ..nn.activations import activation_named
from ..nn.checks import cast_like, mistake, require, require_non_negative, require_sizes
from ..nn.replaced import cast_for
from ..support.dtypes import Array, Shape
from ..value import Value, as_value
from .base import Model, evaluating
from .classifier import Classifier


def _as_signals(x: Any, channels: int, length: int) -> Value:
    """x as (channels, length) or (N, channels, length). A flat signal has one channel after the other."""
    signals = as_value(x)
    shape = signals.shape
    if len(shape) in (2, 3) and shape[-2:] == (channels, length):
        return signals
    if len(shape) in (1, 2) and shape[-1] == channels * length:
        return signals.reshape(*shape[:-1], channels, length)
    raise mistake(
        f"x {shape} must be one signal, ({channels * length},) or ({channels}, {length}), or a batch"
    )


class ConvNet(Model):
    """Convolutions and poolings, then a dense head, trained by plain SGD on the mean squared error.

    >>> cnn = ConvNet(1, 16).add_conv1d(8, 5, "tanh").add_max_pool1d(4)
    >>> cnn.flat_feature_size
    24
    >>> cnn.set_fc_head([24, (16, "tanh"), (2, "sigmoid")]).predict(np.zeros(16)).shape
    (2,)
    """

    def __init__(
        self, channels: int, length: int, *, dtype: DTypeLike = np.float32, backend: str | None = None
    ) -> None:
        require_sizes(channels=channels, length=length)
        self.channels, self.length, self.backend = channels, length, backend
        self.feature_shape = (channels, length)  # what the layers so far make of one signal
        self.features: list[nn.Conv1d | nn.MaxPool1d] = []
        self.head: list[nn.Linear] = []
        self._settings = {"channels": channels, "length": length, "dtype": np.dtype(dtype).name}
        self._settings |= {"features": [], "head": None}

    @property
    def input_shape(self) -> Shape:
        """Of one signal."""
        return (self.channels, self.length)

    @property
    def flat_feature_size(self) -> int:
        """How many numbers the head receives from the layers added so far."""
        return self.feature_shape[0] * self.feature_shape[1]

    def add_conv1d(self, filters: int, kernel: int, activation: str = "relu", lr: float = 0.01) -> Self:
        """y[o, t] = activation(b[o] + sum over c, k of W[o, c, k] x[c, t + k]), learning at rate lr."""
        require_sizes(filters=filters)
        channels, length = self._shape_before("kernel", kernel)
        activation_named(activation)
        require_non_negative(lr=lr)
        layer = {"filters": filters, "kernel": kernel, "activation": activation, "lr": float(lr)}
        self.features.append(nn.Conv1d(channels, filters, kernel, dtype=self.config()["dtype"]))
        self._settings["features"].append(layer)
        self.feature_shape = (filters, length - kernel + 1)
        return self

    def add_max_pool1d(self, window: int) -> Self:
        """The largest entry of each window. Windows do not overlap, and a remainder is dropped."""
        channels, length = self._shape_before("window", window)
        self.features.append(nn.MaxPool1d(window))
        self._settings["features"].append({"window": window})
        self.feature_shape = (channels, length // window)
        return self

    def _shape_before(self, role: str, size: int) -> tuple[int, int]:
        require_sizes(**{role: size})
        require(not self.head, "the head is already set: add convolutions and poolings before set_fc_head")
        length = self.feature_shape[1]
        require(size <= length, f"a {role} of {size} is longer than its input of {length}: use a shorter one")
        return self.feature_shape

    def set_fc_head(self, sizes: Sequence[int | tuple[int, str]], lr: float = 0.01) -> Self:
        """`flat_feature_size`, then `(size, activation)` for each dense layer. A bare size is linear."""
        layers: list[list[Any]] = [
            list(size) if isinstance(size, tuple | list) else [size, "linear"] for size in sizes
        ]
        require(
            len(layers) > 1 and all(len(layer) == 2 for layer in layers),
            f'a head is its input size and then its layers, as in [{self.flat_feature_size}, (2, "sigmoid")]',
        )
        require(
            layers[0][0] == self.flat_feature_size,
            f"the head starts with size {layers[0][0]}, but flat_feature_size is {self.flat_feature_size} "
            f"({self.feature_shape[0]} channels of length {self.feature_shape[1]})",
        )
        for _, activation in layers:
            activation_named(activation)
        require_non_negative(lr=lr)
        dtype = self.config()["dtype"]
        self.head = [nn.Linear(before[0], after[0], dtype=dtype) for before, after in pairwise(layers)]
        self._settings["head"] = {"sizes": layers, "lr": float(lr)}
        groups = [
            {"params": layer.parameters(), "lr": settings["lr"]}
            for layer, settings in zip(self.features, self._settings["features"])
            if "lr" in settings
        ]
        groups.append({"params": [p for layer in self.head for p in layer.parameters()], "lr": lr})
        self.optimizer = nn.optim.SGD(groups)
        return self

    def forward(self, x: Any) -> Value:
        """One signal to (outputs,), or a batch to (N, outputs)."""
        self._require_head()
        x = _as_signals(cast_for(x, self, self.head[0]), self.channels, self.length)
        for layer, settings in zip(self.features, self._settings["features"]):
            x = activation_named(settings.get("activation", "linear"))(layer(x))
        x = x.reshape(*x.shape[:-2], self.flat_feature_size)
        for dense, (_, activation) in zip(self.head, self._settings["head"]["sizes"][1:]):
            x = activation_named(activation)(dense(x))
        return as_value(x)

    def _require_head(self) -> None:
        if not self.head:
            raise mistake(
                f"this ConvNet has no head: call set_fc_head([{self.flat_feature_size}, ...]) first"
            )

    def loss(self, x: Any, y: Any) -> Value:
        """The mean squared error, over outputs and signals."""
        prediction = self(x)
        y = as_value(y)
        if y.shape == (1, *prediction.shape):  # x (1, length) was a batch of one, not one channel
            y = y.reshape(prediction.shape)
        return nn.functional.mse_loss(prediction, y)

    def train_step(self, x: Any, y: Any) -> float:
        self._require_head()
        return super().train_step(x, y)

    def predict(self, x: Any) -> Array:
        """The outputs, as an array."""
        with evaluating(self):
            return np.array(self(x))

    @classmethod
    def _build(cls, **settings: Any) -> Model:
        features, head = settings.pop("features"), settings.pop("head")
        model = cls(**settings)
        for layer in features:
            (model.add_max_pool1d if "window" in layer else model.add_conv1d)(**layer)
        return model if head is None else model.set_fc_head(**head)

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        size, channels = 0, config["channels"]
        for layer in config["features"]:
            if "window" not in layer:
                size += (channels * layer["kernel"] + 1) * layer["filters"]
                channels = layer["filters"]
        dense = config["head"]["sizes"] if config["head"] else []
        return int(size + sum((before[0] + 1) * after[0] for before, after in pairwise(dense)))


class SignalClassifier(Classifier):
    """Signals to class logits, trained by AdamW on the cross-entropy.

    Three convolutions of widths 7, 5 and 5, each with BatchNorm and ReLU, and max pooling by 2 between them;
    then a mean over time and a linear layer. `classes` is their number, or a list of their labels.
    """

    def __init__(
        self,
        channels: int,
        length: int,
        classes: int | Sequence[str],
        width: int = 32,
        lr: float = 0.01,
        *,
        dtype: DTypeLike = np.float32,
        backend: str | None = None,
    ) -> None:
        require_sizes(channels=channels, length=length, width=width)
        require(length >= 4, f"pooling twice needs signals of 4 samples or more, not {length}")
        self._set_labels(classes)
        self.channels, self.length, self.backend = channels, length, backend
        self._settings = {"channels": channels, "length": length, "classes": self.labels, "width": width}
        self._settings |= {"lr": lr, "dtype": np.dtype(dtype).name}

        self.input_mean = nn.Buffer(np.zeros((channels, 1), dtype))
        self.input_std = nn.Buffer(np.ones((channels, 1), dtype))
        self.convolutions = [
            nn.Conv1d(inputs, width, kernel, padding=kernel // 2, bias=False, dtype=dtype)
            for inputs, kernel in [(channels, 7), (width, 5), (width, 5)]
        ]
        self.norms = [nn.BatchNorm1d(width, dtype=dtype) for _ in self.convolutions]
        self.pool = nn.MaxPool1d(2)
        self.head = nn.Linear(width, len(self.labels), dtype=dtype)
        self.optimizer = nn.optim.AdamW(self.parameters(), lr)

    @property
    def input_shape(self) -> Shape:
        return (self.channels, self.length)

    def scale_inputs_like(self, x: Any) -> Self:
        """From now on, standardise each channel by its mean and standard deviation in these signals."""
        self._fit_scaling(_as_signals(x, self.channels, self.length))
        return self

    def forward(self, x: Any) -> Value:
        """One signal to logits (classes,), or a batch to (N, classes)."""
        signals = _as_signals(cast_like(x, self.input_mean), self.channels, self.length)
        x = (signals.reshape(-1, self.channels, self.length) - self.input_mean) / self.input_std
        for depth, (convolution, norm) in enumerate(zip(self.convolutions, self.norms)):
            x = ops.relu(norm(convolution(self.pool(x) if depth else x)))
        return as_value(self.head(x.mean(-1))).reshape(*signals.shape[:-2], len(self.labels))

    @staticmethod
    def _size(config: dict[str, Any]) -> int:
        channels, width, classes = config["channels"], config["width"], config["classes"]
        convolutions, norms = width * (7 * channels + 10 * width), 3 * (4 * width + 1)
        head = (width + 1) * (len(classes) if isinstance(classes, Sequence) else classes)
        return int(2 * channels + convolutions + norms + head)

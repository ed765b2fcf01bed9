"""The whole of `ConvNet` in plain NumPy."""

from collections.abc import Sequence

from . import layers
from .network import Network, Weights
from .ops import Array


class ConvNet(Network):
    """`features` has an activation's name for each convolution and a window's size for each pooling.

    `head` has an activation's name for each dense layer.
    """

    def __init__(self, weights: Weights, features: Sequence[str | int], head: Sequence[str]) -> None:
        super().__init__(weights)
        self.features = {f"features.{number}": step for number, step in enumerate(features)}
        self.head = {f"head.{number}": activation for number, activation in enumerate(head)}

    def loss(self, x: Array, target: Array) -> Array:
        """The mean squared error, for signals (N, channels, length) and targets (N, outputs)."""
        for name, step in self.features.items():
            if isinstance(step, int):
                self.read[name] = x
                x = layers.max_pool(x, step)
            else:
                x = self.activate(name, step, self.layer(name, layers.convolution, x))
        self.read["flatten"] = x
        x = x.reshape(len(x), -1)
        for name, activation in self.head.items():
            x = self.activate(name, activation, self.layer(name, layers.linear, x))
        self.read["prediction"], self.read["target"] = x, target
        return layers.mean_squared_error(x, target)

    def backward(self, dloss: Array) -> Weights:
        dx = layers.mean_squared_error_backward(dloss, self.read["prediction"], self.read["target"])
        for name, activation in reversed(self.head.items()):
            dx = self.activate_backward(name, activation, dx)
            dx = self.layer_backward(name, layers.linear_backward, dx)
        dx = dx.reshape(self.read["flatten"].shape)
        for name, step in reversed(self.features.items()):
            if isinstance(step, int):
                dx = layers.max_pool_backward(dx, self.read[name], step)
            else:
                dx = self.activate_backward(name, step, dx)
                dx = self.layer_backward(name, layers.convolution_backward, dx)
        return self.gradients

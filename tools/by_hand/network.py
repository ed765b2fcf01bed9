"""The bookkeeping that a hand-written network needs, and that a graph does by itself."""

from collections.abc import Callable

from . import layers
from .ops import Array

Weights = dict[str, Array]


class Network:
    """`loss` keeps what each step read. `backward` then takes the steps in reverse and fills `gradients`.

    Weights and gradients have the names that the library's model gives them.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.gradients: Weights = {}
        self.read: dict[str, Array] = {}

    def loss(self, x: Array, target: Array) -> Array:
        raise NotImplementedError

    def backward(self, dloss: Array) -> Weights:
        raise NotImplementedError

    def layer(self, name: str, forward: Callable[..., Array], x: Array) -> Array:
        """Apply `forward` with the weight and bias of the layer `name`."""
        self.read[name] = x
        return forward(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def layer_backward(self, name: str, backward: Callable[..., tuple[Array, ...]], dy: Array) -> Array:
        """Store the gradients of the layer's weight and bias, and return that of its input."""
        weight, bias = f"{name}.weight", f"{name}.bias"
        dx, self.gradients[weight], self.gradients[bias] = backward(
            dy, self.read[name], self.weights[weight], self.weights[bias]
        )
        return dx

    def activate(self, name: str, activation: str, x: Array) -> Array:
        self.read[f"{name}.activation"] = x
        return layers.activation(x, activation)

    def activate_backward(self, name: str, activation: str, dy: Array) -> Array:
        return layers.activation_backward(dy, self.read[f"{name}.activation"], activation)

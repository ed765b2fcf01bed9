"""The workloads written once for the peers that imitate NumPy. Each overrides what it does better."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...support.dtypes import Array
from ..by_hand.transformer import positions
from .networks import Classifier, Transformer, Weights
from .workloads import LEARNING_RATES, Workload

Tensor = Any
Parameters = dict[str, Tensor]
Activation = Callable[..., Tensor]
BETAS, EPS = (0.9, 0.999), 1e-8


def inputs_first(weights: Weights) -> Weights:
    """Dense weights as (in, out), which is how these libraries' users keep them."""
    return {
        name: array.T.copy() if array.ndim == 2 and name != "embedding.weight" else array.copy()
        for name, array in weights.items()
    }


class Model:
    """A workload's loss in the functions of `xp`, a module like NumPy. Constants stay float32."""

    xp: Any
    relu: Activation
    sigmoid: Activation
    softmax: Activation
    log_softmax: Activation

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        if isinstance(workload, Transformer):
            self.positions = positions(workload.context, workload.width).astype(np.float32)
            self.future = np.triu(np.full((workload.context,) * 2, -1e30, np.float32), 1)

    def loss(self, parameters: Parameters, x: Tensor, y: Tensor) -> Tensor:
        if isinstance(self.workload, Classifier):
            return self._classifier(self.workload, parameters, x, y)
        assert isinstance(self.workload, Transformer)
        return self._transformer(self.workload, parameters, x, y)

    def _classifier(self, workload: Classifier, parameters: Parameters, x: Tensor, y: Tensor) -> Tensor:
        for number, (_, _, activation, pool) in enumerate(workload.convolutions):
            x = self.convolve(x, parameters[f"{number}.weight"], parameters[f"{number}.bias"])
            x = self.max_pool(self.activate(x, activation), pool)
        x = self.xp.reshape(x, (workload.batch, -1))
        for number, (_, activation) in enumerate(workload.dense, len(workload.convolutions)):
            x = self.activate(self._linear(x, parameters, str(number)), activation)
        return self.xp.mean(self.xp.square(x - y)) if workload.loss == "mse" else self.cross_entropy(x, y)

    def _transformer(self, workload: Transformer, parameters: Parameters, x: Tensor, y: Tensor) -> Tensor:
        by_head = workload.batch, workload.context, workload.heads, -1
        x = parameters["embedding.weight"][x] + self.positions
        x = self.xp.reshape(x, (-1, workload.width))  # tokens as rows, so that each layer is one 2-D product
        for block in (f"blocks.{number}" for number in range(workload.blocks)):
            h = self._layernorm(x, parameters, f"{block}.attention_norm")
            q, k, v = (
                self.xp.reshape(self._linear(h, parameters, f"{block}.attention.{part}"), by_head)
                for part in ("query", "key", "value")
            )
            h = self.xp.reshape(self.attend(q, k, v), x.shape)
            x = x + self._linear(h, parameters, f"{block}.attention.output")
            h = self._layernorm(x, parameters, f"{block}.feed_forward_norm")
            h = self.relu(self._linear(h, parameters, f"{block}.feed_forward.up"))
            x = x + self._linear(h, parameters, f"{block}.feed_forward.down")
        return self.cross_entropy(self._linear(x, parameters, "head"), y.reshape(-1))

    def _linear(self, x: Tensor, parameters: Parameters, name: str) -> Tensor:
        return x @ parameters[f"{name}.weight"] + parameters[f"{name}.bias"]

    def _layernorm(self, x: Tensor, parameters: Parameters, name: str) -> Tensor:
        centred = x - self.xp.mean(x, axis=-1, keepdims=True)
        variance = self.xp.mean(centred * centred, axis=-1, keepdims=True)
        normal = centred * self.xp.reciprocal(self.xp.sqrt(variance + np.float32(1e-5)))
        return normal * parameters[f"{name}.weight"] + parameters[f"{name}.bias"]

    def activate(self, x: Tensor, name: str) -> Tensor:
        functions = {"relu": self.relu, "sigmoid": self.sigmoid, "tanh": self.xp.tanh}
        return x if name == "linear" else functions[name](x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Causal attention on (batch, context, heads, d)."""
        q, k, v = (self.xp.swapaxes(part, 1, 2) for part in (q, k, v))
        scores = (q * np.float32(1 / math.sqrt(q.shape[-1]))) @ self.xp.swapaxes(k, 2, 3)
        return self.xp.swapaxes(self.softmax(scores + self.future) @ v, 1, 2)

    def convolve(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """As one product of the filters and the shifted copies of x."""
        kernel = weight.shape[2:]
        space = [size - k + 1 for size, k in zip(x.shape[2:], kernel)]
        taps = itertools.product(*map(range, kernel))
        shifted = [x[(..., *(slice(k, k + size) for k, size in zip(tap, space)))] for tap in taps]
        columns = self.xp.reshape(self.xp.stack(shifted, axis=2), (x.shape[0], -1, math.prod(space)))
        y = self.xp.reshape(weight, (weight.shape[0], -1)) @ columns + self.xp.reshape(bias, (-1, 1))
        return self.xp.reshape(y, (*y.shape[:2], *space))

    def max_pool(self, x: Tensor, size: int) -> Tensor:
        tiled = (*x.shape[:2], *(n for length in x.shape[2:] for n in (length // size, size)))
        return self.xp.max(self.xp.reshape(x, tiled), axis=tuple(range(3, len(tiled), 2)))

    def cross_entropy(self, logits: Tensor, targets: Tensor) -> Tensor:
        return -self.xp.mean(self.log_softmax(logits)[np.arange(len(targets)), targets])


class InPlaceOptimizer:
    """SGD or Adam on NumPy arrays, for the peers that have no optimizers of their own."""

    def __init__(self, method: str, weights: Weights) -> None:
        self.method, self.rate, self.weights, self.steps = method, LEARNING_RATES[method], weights, 0
        self.moments = {name: (np.zeros_like(w), np.zeros_like(w)) for name, w in weights.items()}

    def step(self, gradients: dict[str, Array]) -> None:
        self.steps += 1
        for name, g in gradients.items():
            self.weights[name] -= (
                self.rate * g if self.method == "sgd" else self._adam(g, *self.moments[name])
            )

    def _adam(self, g: Array, m: Array, v: Array) -> Array:
        m += (1 - BETAS[0]) * (g - m)
        v += (1 - BETAS[1]) * (g * g - v)
        root = math.sqrt(1 - BETAS[1] ** self.steps)
        change: Array = self.rate * root / (1 - BETAS[0] ** self.steps) * m / (np.sqrt(v) + EPS * root)
        return change

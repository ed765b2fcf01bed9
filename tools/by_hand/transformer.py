"""The whole of `MiniTransformer` in plain NumPy. Read each backward method beside the one above it."""

import numpy as np

from . import layers, ops
from .network import Network, Weights
from .ops import Array

PROJECTIONS = ("query", "key", "value")


def positions(length: int, width: int) -> Array:
    """Row t has sin(t / 10000^(2i / width)) in column 2i, and the cosine in column 2i + 1."""
    angles = np.outer(np.arange(length), 10000.0 ** (-np.arange(0, width, 2) / width))
    table = np.empty((length, width))
    table[:, 0::2], table[:, 1::2] = np.sin(angles), np.cos(angles[:, : width // 2])
    return table


class Transformer(Network):
    """It has a final layernorm if the weights include one."""

    def __init__(self, weights: Weights, heads: int, blocks: int) -> None:
        super().__init__(weights)
        self.heads, self.blocks = heads, [f"blocks.{number}" for number in range(blocks)]

    def loss(self, x: Array, target: Array) -> Array:
        """The mean cross-entropy per token, for ids (B, T) and the ids (B, T) that follow them."""
        self.read["tokens"], self.read["target"] = x, target
        x = ops.gather(self.weights["embedding.weight"], x)  # (B, T, D)
        x = x + positions(*x.shape[1:])
        for block in self.blocks:
            x = x + self.attention(f"{block}.attention", x)
            x = x + self.feed_forward(f"{block}.feed_forward", x)
        if "norm.weight" in self.weights:
            x = self.layer("norm", ops.layernorm, x)
        self.read["logits"] = self.layer("head", layers.linear, x)  # (B, T, vocabulary)
        return layers.cross_entropy(self.read["logits"], target)

    def backward(self, dloss: Array) -> Weights:
        dlogits = layers.cross_entropy_backward(dloss, self.read["logits"], self.read["target"])
        dx = self.layer_backward("head", layers.linear_backward, dlogits)
        if "norm.weight" in self.weights:
            dx = self.layer_backward("norm", ops.layernorm_backward, dx)
        for block in reversed(self.blocks):  # x + f(x) uses x twice, so its gradient has two terms
            dx = dx + self.feed_forward_backward(f"{block}.feed_forward", dx)
            dx = dx + self.attention_backward(f"{block}.attention", dx)
        table = self.weights["embedding.weight"]
        self.gradients["embedding.weight"] = ops.gather_backward(dx, table, self.read["tokens"])
        return self.gradients

    def attention(self, name: str, x: Array) -> Array:
        x = self.layer(f"{name}_norm", ops.layernorm, x)
        q, k, v = (self._split(self.layer(f"{name}.{part}", layers.linear, x)) for part in PROJECTIONS)
        self.read[name] = np.stack([q, k, v])
        y = layers.attention(q, k, v, causal=True)
        return self.layer(f"{name}.output", layers.linear, self._merge(y))

    def attention_backward(self, name: str, dy: Array) -> Array:
        dy = self._split(self.layer_backward(f"{name}.output", layers.linear_backward, dy))
        q, k, v = self.read[name]
        dx = np.zeros_like(self.read[f"{name}_norm"])  # x was used three times
        for part, dpart in zip(PROJECTIONS, layers.attention_backward(dy, q, k, v, causal=True)):
            dx += self.layer_backward(f"{name}.{part}", layers.linear_backward, self._merge(dpart))
        return self.layer_backward(f"{name}_norm", ops.layernorm_backward, dx)

    def feed_forward(self, name: str, x: Array) -> Array:
        x = self.layer(f"{name}_norm", ops.layernorm, x)
        hidden = self.activate(name, "relu", self.layer(f"{name}.up", layers.linear, x))
        return self.layer(f"{name}.down", layers.linear, hidden)

    def feed_forward_backward(self, name: str, dy: Array) -> Array:
        dhidden = self.layer_backward(f"{name}.down", layers.linear_backward, dy)
        dhidden = self.activate_backward(name, "relu", dhidden)
        dx = self.layer_backward(f"{name}.up", layers.linear_backward, dhidden)
        return self.layer_backward(f"{name}_norm", ops.layernorm_backward, dx)

    # These two only move entries, so each is the other's backward pass.

    def _split(self, x: Array) -> Array:
        """(B, T, D) to (B, heads, T, D / heads)"""
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

    def _merge(self, x: Array) -> Array:
        """(B, heads, T, D / heads) to (B, T, D)"""
        return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)

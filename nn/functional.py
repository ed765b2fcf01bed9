"""The layers and losses as plain functions, which take their weights as arguments."""

from ..ops import gelu, leaky_relu, log_softmax, relu, sigmoid, softmax, softplus, tanh
from .activations import dropout
from .convolution import conv1d, conv2d
from .linear import embedding, linear
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_loss,
    mse_loss,
)
from .pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from .transformer import attention
from .transposed import conv_transpose1d, conv_transpose2d

__all__ = [
    "gelu", "leaky_relu", "log_softmax", "relu", "sigmoid", "softmax", "softplus", "tanh", "dropout",
    "attention", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "embedding", "linear",
    "avg_pool1d", "avg_pool2d", "max_pool1d", "max_pool2d",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "hinge_loss", "mse_loss",
]  # fmt: skip

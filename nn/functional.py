"""The layers and losses as plain functions, which take their weights as arguments."""

from typing import TYPE_CHECKING

from ..ops import gelu, sigmoid, softplus, tanh
from .activations import dropout, elu, leaky_relu, log_softmax, relu, silu, softmax
from .alternatives import suggesting
from .convolution import conv1d, conv2d
from .linear import embedding, linear
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_loss,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from .normalization import group_norm, layer_norm, rms_norm
from .pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from .resizing import adaptive_avg_pool1d, adaptive_avg_pool2d, interpolate
from .transformer import attention
from .transposed import conv_transpose1d, conv_transpose2d

__all__ = [
    "gelu", "leaky_relu", "log_softmax", "relu", "sigmoid", "softmax", "softplus", "tanh", "elu", "silu",
    "dropout", "group_norm", "layer_norm", "rms_norm",
    "attention", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "embedding", "linear",
    "avg_pool1d", "avg_pool2d", "max_pool1d", "max_pool2d",
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "interpolate",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "hinge_loss", "mse_loss",
    "huber_loss", "kl_div", "l1_loss", "nll_loss", "smooth_l1_loss",
]  # fmt: skip

if not TYPE_CHECKING:
    __getattr__ = suggesting(__name__)

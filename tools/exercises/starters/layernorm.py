"""Layer normalisation, where x also acts through its mean and variance.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor.
"""

import numpy as np  # noqa: F401

import tinygrad_nu as tn


def forward(x, weight, bias):  # (B, T, D), (D,), (D,)
    normal = tn.layernorm(x, eps=1e-5)  # (x - mean) / sqrt(var + eps), over the last axis
    y = normal * weight + bias
    return {"normal": normal, "y": y}


def backward(d_y, x, weight, bias, normal):
    d_bias = ...
    d_weight = ...
    d_normal = ...
    d_x = ...
    return {"bias": d_bias, "weight": d_weight, "normal": d_normal, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a, b, c), "weight": (c,), "bias": (c,)}

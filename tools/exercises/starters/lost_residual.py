"""Find the fault in the backward pass of a transformer's feed-forward half.

A model with this backward pass still trains, but its early layers learn slowly. Have the file graded, read
the report, and fix the one line that is wrong.
"""

import numpy as np

import tinygrad_nu as tn


def forward(x, up, down):  # (T, D), (D, H), (H, D)
    normal = tn.layernorm(x, eps=1e-5)
    hidden = tn.relu(normal @ up)
    y = x + hidden @ down
    return {"normal": normal, "hidden": hidden, "y": y}


def layernorm_backward(d_normal, x, normal):
    sigma = np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    along = normal * (d_normal * normal).mean(-1, keepdims=True)
    return (d_normal - d_normal.mean(-1, keepdims=True) - along) / sigma


def backward(d_y, x, up, down, normal, hidden):
    d_down = hidden.T @ d_y
    d_hidden = d_y @ down.T
    d_product = d_hidden * (hidden > 0)
    d_up = normal.T @ d_product
    d_normal = d_product @ up.T
    d_x = layernorm_backward(d_normal, x, normal)
    return {"down": d_down, "hidden": d_hidden, "up": d_up, "normal": d_normal, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a, b), "up": (b, c), "down": (c, b)}

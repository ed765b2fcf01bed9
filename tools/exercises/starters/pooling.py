"""Max pooling over windows that overlap: im2col, then a maximum.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor. No two entries of x are equal. Loops are welcome.
"""

import numpy as np  # noqa: F401

import tinygrad_nu as tn


def forward(x):  # (N, C, L)
    n, c, _ = x.shape
    # windows[:, :, k, p] is x[:, :, 2 * p + k]
    windows = tn.im2col(x, kernel=3, stride=2).reshape(n, c, 3, -1)
    y = windows.max(axis=2)  # (N, C, P)
    return {"windows": windows, "y": y}


def backward(d_y, x, windows, y):
    d_windows = ...
    d_x = ...  # start from np.zeros_like(x), and hand each window's gradient back to its positions
    return {"windows": d_windows, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a, b, c + d + 1)}

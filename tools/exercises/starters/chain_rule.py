"""The chain rule, entry by entry, with one tensor that is used twice.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor, from the top down. You can have the file graded after every line.
"""

import tinygrad_nu as tn


def forward(x, w):  # both (N,)
    z = x * w
    h = tn.tanh(z)
    y = h * z
    return {"z": z, "h": h, "y": y}


def backward(d_y, x, w, z, h):
    d_h = ...
    d_z = ...  # z reaches y in two ways
    d_w = ...
    d_x = ...
    return {"h": d_h, "z": d_z, "w": d_w, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a,), "w": (a,)}

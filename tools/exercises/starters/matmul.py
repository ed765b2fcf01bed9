"""Two matrix products: one by a shared weight, and one batch by batch.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor. `a.mT` exchanges the last two axes of a.
"""


def forward(x, w, v):  # (B, T, D), (D, H), (B, H, E)
    h = x @ w  # (B, T, H)
    y = h @ v  # (B, T, E)
    return {"h": h, "y": y}


def backward(d_y, x, w, v, h):
    d_v = ...
    d_h = ...
    d_w = ...  # every sequence of the batch met the same w
    d_x = ...
    return {"v": d_v, "h": d_h, "w": d_w, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    e = c + d - a  # a fifth size, which equals the others only when they all do
    return {"x": (a, b, c), "w": (c, d), "v": (a, d, e)}

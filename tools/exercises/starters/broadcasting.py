"""A scale and a bias: what broadcasting repeats, the gradient sums.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor, which has the tensor's own shape.
"""


def forward(x, scale, bias):  # (N, C, L), (C, 1), (L,)
    scaled = x * scale
    y = scaled + bias
    return {"scaled": scaled, "y": y}


def backward(d_y, x, scale, bias):
    d_bias = ...
    d_scaled = ...
    d_scale = ...
    d_x = ...
    return {"bias": d_bias, "scaled": d_scaled, "scale": d_scale, "x": d_x}


# --- grading ---


def inputs(a, b, c, d):
    return {"x": (a, b, c), "scale": (b, 1), "bias": (c,)}

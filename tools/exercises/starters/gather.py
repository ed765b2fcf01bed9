"""Token and position embeddings, where a token may come twice.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor. Loops are welcome.
"""

import numpy as np

import tinygrad_nu as tn


def forward(table, positions, ids):  # (V, D), (T, D), and (B, T) integers from 0 to V - 1
    tokens = tn.gather(table, ids)  # (B, T, D)
    y = tokens + positions
    return {"tokens": tokens, "y": y}


def backward(d_y, table, positions, ids):
    d_positions = ...
    d_tokens = ...
    d_table = ...  # start from np.zeros_like(table), and hand each token's gradient back to its row
    return {"positions": d_positions, "tokens": d_tokens, "table": d_table}


# --- grading ---


def inputs(a, b, c, d):
    return {"table": (d, c), "positions": (b, c), "ids": np.random.default_rng(0).integers(d, size=(a, b))}

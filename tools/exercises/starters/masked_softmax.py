"""Attention: a softmax over the visible keys, then a sum of values.

`backward` gets NumPy arrays, where d_y is the gradient of some loss for y. Replace each `...` by the gradient
for that tensor. `a.mT` exchanges the last two axes of a.
"""

import tinygrad_nu as tn


def forward(scores, v, mask):  # (B, T, T), (B, T, D), and (T, T) booleans, where True keeps a score
    p = tn.masked_softmax(scores, mask)  # each row is exp(score) over the sum of its kept exp(score)
    y = p @ v
    return {"p": p, "y": y}


def backward(d_y, scores, v, mask, p):
    d_v = ...
    d_p = ...
    d_scores = ...  # one score changes every probability of its row
    return {"v": d_v, "p": d_p, "scores": d_scores}


# --- grading ---


def inputs(a, b, c, d):
    return {"scores": (a, b, b), "v": (a, b, c), "mask": [[j <= i for j in range(b)] for i in range(b)]}

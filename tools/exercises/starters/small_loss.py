"""Find the fault in the backward pass of a language model's loss.

With this backward pass, the best learning rate changes whenever the vocabulary does. Have the file graded,
read the report, and fix the one line that is wrong.
"""

import numpy as np

from tinygrad_nu import nn


def forward(h, head, targets):  # (B, T, D), (D, V), and (B, T) integers from 0 to V - 1
    logits = h @ head
    loss = nn.functional.cross_entropy(logits, targets)  # the mean of -log softmax(logits)[target]
    return {"logits": logits, "loss": loss}


def backward(h, head, targets, logits):
    p = np.exp(logits - logits.max(-1, keepdims=True))
    p /= p.sum(-1, keepdims=True)
    one_hot = np.eye(logits.shape[-1])[targets]
    d_logits = (p - one_hot) / (logits.shape[0] * logits.shape[-1])
    d_head = (h.mT @ d_logits).sum(0)
    d_h = d_logits @ head.T
    return {"logits": d_logits, "head": d_head, "h": d_h}


# --- grading ---


def inputs(a, b, c, d):
    t = a + b  # B and T always differ, so that the report can tell which of them the divisor lacks
    targets = np.random.default_rng(0).integers(5 * d, size=(a, t))
    return {"h": (a, t, c), "head": (c, 5 * d), "targets": targets}

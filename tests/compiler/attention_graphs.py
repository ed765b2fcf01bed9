"""Attention as users write it from ops, in random variations, and small enough to be quick."""

import numpy as np

import tinygrad_nu as tn
from tests.compiler.graphs import with_gradients
from tinygrad_nu import nn
from tinygrad_nu.compiler.loops import blocking, regions

# Tiles so small that a few dozen positions make several of them
SMALL = [
    (blocking, "ROWS", 16),
    (blocking, "KEYS", 8),
    (regions, "FEWEST_ROWS", 16),
    (regions, "FEWEST_KEYS", 16),
    (regions, "FEWEST_SCORES", 256),
]

MASKS = {  # of the positions of queries (T, 1) and keys (S,)
    "causal": lambda i, j: j <= i,
    "causal with empty rows": lambda i, j: j <= i - 19,
    "window": lambda i, j: abs(i - j) < 6,
    "window and first keys": lambda i, j: (abs(i - j) < 4) | (j < 2),
    "documents": lambda i, j: i // 11 == j // 11,
    "first keys": lambda i, j: j < 9,
    "scattered": lambda i, j: (i * 7 + j * j) % 3 > 0,
}


def _by_hand(scores, mask):
    scores = tn.where(mask, scores, -np.inf)
    weights = tn.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


WEIGHTS = {
    "masked_softmax": tn.masked_softmax,
    "where -inf": lambda s, mask: tn.softmax(tn.where(mask, s, -np.inf)),
    "where -1e9": lambda s, mask: tn.softmax(tn.where(mask, s, -1e9)),
    "plus -inf": lambda s, mask: tn.softmax(s + tn.where(mask, 0, -np.inf).astype(s.dtype)),
    "plus -1e9": lambda s, mask: tn.softmax(s + tn.where(mask, 0, -1e9).astype(s.dtype)),
    "capped": lambda s, mask: tn.masked_softmax(5 * tn.tanh(s / 5), mask),
    "by hand": _by_hand,
    "by columns": lambda s, mask: tn.masked_softmax(s.mT, tn.broadcast_to(mask, s.shape[-2:]).mT, axis=-2).mT,
    "unmasked": lambda s, mask: tn.softmax(s),
}

EXTRAS = ["scale first", "bias", "padding", "dropout", "grouped", "joined", "returned", "second order"]


def attention_graph(weights, mask, extras=(), sizes=(2, 2, 37, 37, 5), dtype=np.float32, seed=0):
    """A function that returns attention's result and gradients, and its arguments: q, k, v and others."""
    batch, heads, queries, keys, width = sizes
    rng = np.random.default_rng(seed)
    shared = 1 if "grouped" in extras else heads
    shapes = (batch, heads, queries, width), (batch, shared, keys, width), (batch, shared, keys, width + 1)
    arrays = [rng.normal(size=shape).astype(dtype) for shape in (*shapes, (heads, queries, keys))]
    arrays += [rng.random((batch, 1, 1, keys)) < 0.8, np.array(seed)]
    seen = MASKS[mask](np.arange(queries)[:, None], np.arange(keys))

    def attend(q, k, v, bias, kept, key):
        scores = (q * 0.4) @ k.mT if "scale first" in extras else q @ k.mT / 2.5
        scores = scores + bias if "bias" in extras else scores
        if "joined" in extras and "padding" not in extras:
            p = WEIGHTS[weights](scores.reshape(-1, queries, keys), seen).reshape(scores.shape)
        else:
            padded = "padding" in extras and weights != "by columns"
            p = WEIGHTS[weights](scores, kept & seen if padded else seen)
        if "dropout" in extras:
            p = tn.where(tn.ops.uniform(key, shape=p.shape) < 0.7, p / 0.7, 0)
        results = {"result": tn.tanh(p @ v)} | ({"weights": p} if "returned" in extras else {})
        if "second order" in extras:
            results |= dict(zip("qk", tn.gradients(tn.square(results["result"]).sum(), [q, k])))
        return results

    return with_gradients(attend), arrays


def random_attention(seed):
    rng = np.random.default_rng(seed)
    weights, mask = list(WEIGHTS)[seed % len(WEIGHTS)], rng.choice(list(MASKS))
    extras = [extra for extra in EXTRAS if rng.random() < 0.25]
    choices = (1, 2, 3), (1, 2, 4), (16, 33, 48, 50), (24, 33, 41), (1, 3, 8)
    sizes = [int(rng.choice(sizes)) for sizes in choices]
    return attention_graph(weights, mask, extras, sizes, [np.float32, np.float64][seed // 2 % 2], seed)


def library_attention(**options):
    return with_gradients(lambda q, k, v: {"result": tn.tanh(nn.functional.attention(q, k, v, **options))})

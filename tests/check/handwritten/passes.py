"""Short forward passes with their backward passes as lines of NumPy, any of which a test can replace."""

from typing import NamedTuple

import numpy as np

import tinygrad_nu as tn
from tinygrad_nu import Value, nn


def scattered(table, ids, rows, put=np.add.at):
    table = np.array(table)
    put(table, ids, rows)
    return table


def assign(table, ids, rows):
    table[ids] += rows


def unwindowed(x, windows, stride=2, start=0, count=None, taps=3, put=np.add.at):
    total = np.zeros_like(x)
    for p in range(windows.shape[-1])[:count]:
        for k in range(taps):
            put(total, (..., (start + stride * p + k) % x.shape[-1]), windows[:, :, k, p])
    return total


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


HELPERS = {
    "np": np,
    "tn": tn,
    "nn": nn,
    "M": lambda x, axis=-1: x.mean(axis, keepdims=True),
    "S": lambda x, axis=-1: x.sum(axis, keepdims=True),
    "written": lambda ids, rows: scattered(np.zeros((6, 5)), ids, rows, assign),
    "overwrite": lambda table, ids, rows: table.__setitem__(ids, rows),
    **{f.__name__: f for f in (scattered, assign, unwindowed, softmax)},
}


class Pass(NamedTuple):
    inputs: object  # from a generator and four sizes to shapes, or to arrays that need no gradient
    forward: str
    backward: str

    def run(self, replaced, sizes=(3, 4, 5, 6), dtype=np.float64, seed=0):
        """The last tensor, the gradients that the lines give with some `replaced`, and the upstream one."""
        rng = np.random.default_rng(seed)
        values = {
            name: Value(rng.normal(size=x), True, name, dtype)
            if isinstance(x, tuple)
            else Value(x, name=name)
            for name, x in self.inputs(rng, *sizes).items()
        }
        for name, text in lines(self.forward).items():
            values[name] = out = eval(text, HELPERS | values).named(name)
        upstream = (rng.normal(size=out.shape) if out.ndim else np.ones(())).astype(dtype)
        arrays = HELPERS | {name: x.numpy() for name, x in values.items()} | {f"d_{out.name}": upstream}
        steps = lines(self.backward) | lines(replaced)
        for name, text in steps.items():
            arrays[name] = eval(text, arrays)
        return out, {values[n[2:]]: arrays[n] for n in steps if n[:2] == "d_" and n[2:] in values}, upstream

    def report(self, replaced="", **options):
        return tn.compare_gradients(*self.run(replaced, **options))


def lines(text):
    return dict(line.strip().split(" = ", 1) for line in text.replace(";", "\n").splitlines() if line.strip())


PASSES = {
    "chain": Pass(
        lambda rng, a, b, c, d: {"x": (c,), "w": (c,)},
        "z = x * w; h = tn.tanh(z); y = h * z",
        "d_h = d_y * z; d_z = d_y * h + d_h * (1 - h**2); d_w = d_z * x; d_x = d_z * w",
    ),
    "broadcast": Pass(
        lambda rng, a, b, c, d: {"x": (a, b, c), "scale": (b, 1), "bias": (c,)},
        "scaled = x * scale; y = scaled + bias",
        """d_bias = d_y.sum((0, 1)); d_scaled = d_y
        d_scale = (d_scaled * x).sum((0, 2))[:, None]; d_x = d_scaled * scale""",
    ),
    "matmul": Pass(
        lambda rng, a, b, c, d: {"x": (a, b, c), "w": (c, d), "v": (a, d, a)},
        "h = x @ w; y = h @ v",
        "d_v = h.mT @ d_y; d_h = d_y @ v.mT; d_w = (x.mT @ d_h).sum(0); d_x = d_h @ w.T",
    ),
    "gather": Pass(
        lambda rng, a, b, c, d: {"table": (d, c), "positions": (b, c), "ids": rng.integers(d, size=(a, b))},
        "tokens = tn.gather(table, ids); y = tokens + positions",
        """reads = np.bincount(ids.flat); d_positions = d_y.sum(0); d_tokens = d_y
        d_table = scattered(0 * table, ids, d_tokens)""",
    ),
    "pooling": Pass(
        lambda rng, a, b, c, d: {"x": (a, b, c + d + 1)},
        "windows = tn.im2col(x, kernel=3, stride=2).reshape(*x.shape[:2], 3, -1); y = windows.max(axis=2)",
        """g = d_y[:, :, None]; top = y[:, :, None]
        d_windows = g * (windows == top); d_x = unwindowed(x, d_windows)""",
    ),
    "softmax": Pass(
        lambda rng, a, b, c, d: {"scores": (a, b, b), "v": (a, b, c), "mask": np.tri(b, dtype=bool)},
        "p = tn.masked_softmax(scores, mask); y = p @ v",
        "d_v = p.mT @ d_y; d_p = d_y @ v.mT; d_scores = p * (d_p - S(d_p * p))",
    ),
    "layernorm": Pass(
        lambda rng, a, b, c, d: {"x": (a, b, c), "weight": (c,), "bias": (c,)},
        "normal = tn.layernorm(x, eps=1e-5); y = normal * weight + bias",
        """d_bias = d_y.sum((0, 1)); d_weight = (d_y * normal).sum((0, 1)); d_normal = d_y * weight
        g = d_normal; n = normal; D = x.shape[-1]; var = x.var(-1, keepdims=True); s = np.sqrt(var + 1e-5)
        d_x = (g - M(g) - n * M(g * n)) / s""",
    ),
    "residual": Pass(
        lambda rng, a, b, c, d: {"x": (a, b), "up": (b, c), "down": (c, b)},
        "normal = tn.layernorm(x, eps=1e-5); hidden = tn.relu(normal @ up); y = x + hidden @ down",
        """d_down = hidden.T @ d_y; d_hidden = d_y @ down.T; d_product = d_hidden * (hidden > 0)
        d_up = normal.T @ d_product; d_normal = d_product @ up.T; g = d_normal
        inner = (g - M(g) - normal * M(g * normal)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        d_x = d_y + inner""",
    ),
    "loss": Pass(
        lambda rng, a, b, c, d: {"h": (a, b, c), "head": (c, d), "targets": rng.integers(d, size=(a, b))},
        "logits = h @ head; loss = nn.functional.cross_entropy(logits, targets)",
        """p = softmax(logits); hot = np.eye(logits.shape[-1], dtype=p.dtype)[targets]; N = targets.size
        d_logits = (p - hot) / N; d_head = (h.mT @ d_logits).sum(0); d_h = d_logits @ head.T""",
    ),
}

"""Ops that a student might write, each with its right rules and with mistaken ones written out in full.

A model wrote them, and labelled each mistake, before it had read the checker.
"""

from dataclasses import dataclass

import numpy as np

import tinygrad_nu as tn

CASES = []


@dataclass
class Case:
    forward: object
    draw: object  # (rng, n, m, k) -> the op's inputs
    rules: dict  # input -> rule
    mistakes: list  # (input, cause, rule)

    def build(self, **replaced):
        op = tn.op(self.forward)
        for name, rule in (self.rules | replaced).items():
            op.rule(name)(rule)
        return op


def case(draw, rules, *mistakes):
    return lambda forward: CASES.append(Case(forward, draw, rules, list(mistakes)))


def normal(*shapes):
    """Draws one normal array for each word, whose letters n, m and k stand for the random sizes."""
    return lambda rng, *sizes: [rng.normal(size=[sizes["nmk".index(c)] for c in word]) for word in shapes]


def positive(*shapes):
    return lambda *args: [0.3 + np.abs(x) for x in normal(*shapes)(*args)]


def at_kinks(shape):
    """Halves, so that many entries lie exactly on 0, 1 or -1."""
    return lambda *args: [np.round(2 * x) / 2 for x in normal(shape)(*args)]


def ones(x):
    return tn.Value(np.ones(x.shape))


def rows(x):
    return x.sum(axis=-1, keepdims=True)


def unit(x):
    return x / tn.sqrt(rows(x * x))


def silu_slope(x):
    return tn.sigmoid(x) * (1 + x * (1 - tn.sigmoid(x)))


@case(
    normal("nm"),
    {"x": lambda g, out, x: g * silu_slope(x)},
    ("x", "sign", lambda g, out, x: -g * silu_slope(x)),
    ("x", "upstream", lambda g, out, x: silu_slope(x)),
    ("x", "zero", lambda g, out, x: g * 0),
    ("x", "unknown", lambda g, out, x: g * tn.sigmoid(x)),
    ("x", "unknown", lambda g, out, x: g * silu_slope(out)),
)
def silu(x):
    return x / (1 + np.exp(-x))


@case(
    normal("nmk"),
    {"x": lambda g, out, x: -2 * x * out * g},
    ("x", "sign", lambda g, out, x: 2 * x * out * g),
    ("x", "factor", lambda g, out, x: -x * out * g),
    ("x", "upstream", lambda g, out, x: -2 * x * out),
    ("x", "unknown", lambda g, out, x: out * g),
)
def bell(x):
    return np.exp(-x * x)


@case(
    at_kinks("nmk"),
    {"x": lambda g, out, x: tn.where(tn.abs(x) < 1, g, 0.0)},
    ("x", "sign", lambda g, out, x: tn.where(tn.abs(x) < 1, -g, 0.0)),
    ("x", "upstream", lambda g, out, x: tn.where(tn.abs(x) < 1, ones(x), 0.0)),
    ("x", "zero", lambda g, out, x: tn.where((x < -1) & (x > 1), g, 0.0)),
)
def hard_tanh(x):
    return np.clip(x, -1, 1)


@case(
    at_kinks("nmk"),
    {"x": lambda g, out, x: g * tn.where(x > 0, 1.0, 0.5 * tn.exp(x))},
    ("x", "factor", lambda g, out, x: g * tn.where(x > 0, 2.0, tn.exp(x))),
    ("x", "upstream", lambda g, out, x: tn.where(x > 0, 1.0, 0.5 * tn.exp(x))),
    ("x", "unknown", lambda g, out, x: g * tn.where(x > 0, 1.0, out)),
)
def elu(x):
    return np.where(x > 0, x, 0.5 * np.expm1(x))


@case(
    normal("nm", "nm"),
    {
        "x": lambda g, out, x, y: g * tn.clip(x - y, -1, 1) / x.size,
        "y": lambda g, out, x, y: g * tn.clip(y - x, -1, 1) / x.size,
    },
    ("y", "sign", lambda g, out, x, y: g * tn.clip(x - y, -1, 1) / x.size),
    ("x", "factor", lambda g, out, x, y: g * tn.clip(x - y, -1, 1)),
    ("x", "factor", lambda g, out, x, y: g * tn.clip(x - y, -1, 1) / x.shape[0]),
    ("x", "upstream", lambda g, out, x, y: tn.clip(x - y, -1, 1) / x.size),
    ("y", "zero", lambda g, out, x, y: 0 * y),
)
def huber(x, y):
    gap = np.abs(x - y)
    return np.where(gap < 1, gap * gap / 2, gap - 0.5).mean()


@case(
    normal("nm", "m", "m"),
    {
        "x": lambda g, out, x, w, b: g * w,
        "w": lambda g, out, x, w, b: (g * x).sum(axis=0),
        "b": lambda g, out, x, w, b: g.sum(axis=0),
    },
    ("b", "broadcast", lambda g, out, x, w, b: g),
    ("b", "broadcast", lambda g, out, x, w, b: g[0]),
    ("w", "broadcast", lambda g, out, x, w, b: g * x),
    ("w", "broadcast", lambda g, out, x, w, b: g[-1] * x[-1]),
    ("b", "factor", lambda g, out, x, w, b: g.mean(axis=0)),
    ("b", "upstream", lambda g, out, x, w, b: ones(b)),
    ("w", "upstream", lambda g, out, x, w, b: x.sum(axis=0)),
    ("w", "unknown", lambda g, out, x, w, b: g.sum(axis=0) * x.sum(axis=0)),
    ("x", "unknown", lambda g, out, x, w, b: g * x),
)
def scale_and_shift(x, w, b):
    return x * w + b


@case(
    normal("nmk", "m"),
    {"x": lambda g, out, x, b: g, "b": lambda g, out, x, b: -g.sum(axis=(0, 2))},
    ("b", "broadcast", lambda g, out, x, b: -g.sum(axis=0)),
    ("b", "broadcast", lambda g, out, x, b: -g.sum(axis=2)),
    ("b", "broadcast", lambda g, out, x, b: -g[0].sum(axis=1)),
    ("b", "sign", lambda g, out, x, b: g.sum(axis=(0, 2))),
    ("b", "factor", lambda g, out, x, b: -g.mean(axis=(0, 2))),
    ("b", "zero", lambda g, out, x, b: b - b),
)
def center_channels(x, b):
    return x - b[:, None]


@case(
    positive("nm", ""),
    {"x": lambda g, out, x, t: g / t, "t": lambda g, out, x, t: -(g * out).sum() / t},
    ("t", "broadcast", lambda g, out, x, t: -g * out / t),
    ("t", "sign", lambda g, out, x, t: (g * out).sum() / t),
    ("t", "factor", lambda g, out, x, t: -(g * out).mean() / t),
    ("t", "upstream", lambda g, out, x, t: -out.sum() / t),
    ("t", "unknown", lambda g, out, x, t: g.sum() / t),
)
def temper(x, t):
    return x / t


@case(
    normal("nm"),
    {"x": lambda g, out, x: g[:, None] * unit(x)},
    ("x", "factor", lambda g, out, x: g[:, None] * unit(x) / 2),
    ("x", "upstream", lambda g, out, x: unit(x)),
    ("x", "transpose", lambda g, out, x: g * x.T / out),
    ("x", "unknown", lambda g, out, x: 2 * g[:, None] * x),
)
def row_norm(x):
    return np.sqrt((x * x).sum(axis=1))


@case(
    normal("nm"),
    {"x": lambda g, out, x: 2 * g * (x - x.mean(axis=0)) / (x.shape[0] - 1)},
    ("x", "factor", lambda g, out, x: 2 * g * (x - x.mean(axis=0)) / x.shape[0]),
    ("x", "sign", lambda g, out, x: 2 * g * (x.mean(axis=0) - x) / (x.shape[0] - 1)),
    ("x", "upstream", lambda g, out, x: 2 * (x - x.mean(axis=0)) / (x.shape[0] - 1)),
    ("x", "unknown", lambda g, out, x: 2 * g * x / (x.shape[0] - 1)),
)
def sample_variance(x):
    return x.var(axis=0, ddof=1)


@case(
    normal("nm"),
    {"x": lambda g, out, x: out * (rows(g * out) - g)},
    ("x", "sign", lambda g, out, x: out * (g - rows(g * out))),
    ("x", "zero", lambda g, out, x: out * (g * out - g * out)),
    ("x", "upstream", lambda g, out, x: out * (out - 1)),
    ("x", "unknown", lambda g, out, x: g * out * (out - 1)),
    ("x", "unknown", lambda g, out, x: out * (rows(g) - g)),
)
def softmin(x):
    return np.exp(-x) / np.exp(-x).sum(axis=-1, keepdims=True)


@case(
    normal("nm"),
    {"x": lambda g, out, x: tn.where(x == out, g, 0.0)},
    ("x", "upstream", lambda g, out, x: tn.where(x == out, ones(x), 0.0)),
    ("x", "factor", lambda g, out, x: tn.where(x == out, g, 0.0) / x.shape[0]),
    ("x", "zero", lambda g, out, x: tn.where(x > out, g, 0.0)),
    ("x", "unknown", lambda g, out, x: g * ones(x)),
)
def column_peak(x):
    return x.max(axis=0)


@case(
    normal("nm", "mm"),
    {"x": lambda g, out, x, w: g @ w, "w": lambda g, out, x, w: g.T @ x},
    ("x", "transpose", lambda g, out, x, w: g @ w.T),
    ("w", "transpose", lambda g, out, x, w: x.T @ g),
    ("w", "factor", lambda g, out, x, w: g.T @ x / x.shape[0]),
    ("w", "upstream", lambda g, out, x, w: ones(out).T @ x),
    ("x", "sign", lambda g, out, x, w: -g @ w),
)
def project(x, w):
    return x @ w.T


@case(
    normal("knm", "mn"),
    {"x": lambda g, out, x, w: g @ w.T, "w": lambda g, out, x, w: (x.swapaxes(1, 2) @ g).sum(axis=0)},
    ("w", "broadcast", lambda g, out, x, w: x.swapaxes(1, 2) @ g),
    ("w", "broadcast", lambda g, out, x, w: x[0].T @ g[0]),
    ("w", "transpose", lambda g, out, x, w: (g.swapaxes(1, 2) @ x).sum(axis=0)),
    ("x", "transpose", lambda g, out, x, w: g.swapaxes(1, 2) @ w.T),
    ("x", "transpose", lambda g, out, x, w: g @ w.reshape(w.shape[::-1])),
    ("w", "factor", lambda g, out, x, w: (x.swapaxes(1, 2) @ g).mean(axis=0)),
)
def shared_product(x, w):
    return x @ w


@case(
    normal("n", "n"),
    {"u": lambda g, out, u, v: g @ v, "v": lambda g, out, u, v: u @ g},
    ("u", "transpose", lambda g, out, u, v: v @ g),
    ("v", "transpose", lambda g, out, u, v: g @ u),
    ("u", "broadcast", lambda g, out, u, v: g * v),
    ("u", "upstream", lambda g, out, u, v: ones(u) * v.sum()),
    ("v", "unknown", lambda g, out, u, v: v @ g),
)
def outer(u, v):
    return np.outer(u, v)


@case(
    lambda rng, n, m, k: [rng.normal(size=(n, n)) + 2 * n * np.eye(n)],
    {"a": lambda g, out, a: -out.T @ g @ out.T},
    ("a", "sign", lambda g, out, a: out.T @ g @ out.T),
    ("a", "transpose", lambda g, out, a: -out @ g @ out),
    ("a", "transpose", lambda g, out, a: -out @ g.T @ out),
    ("a", "upstream", lambda g, out, a: -out.T @ out.T),
    ("a", "unknown", lambda g, out, a: -g * out * out),
)
def inverse(a):
    return np.linalg.inv(a)


@case(
    normal("nmk"),
    {"x": lambda g, out, x: g.transpose(2, 0, 1)},
    ("x", "transpose", lambda g, out, x: g.transpose(1, 2, 0)),
    ("x", "transpose", lambda g, out, x: g.reshape(x.shape)),
    ("x", "upstream", lambda g, out, x: ones(x)),
)
def channels_last(x):
    return x.transpose(1, 2, 0)


@case(
    lambda rng, n, m, k: [rng.normal(size=(n, m)), rng.integers(n, size=n + k)],
    {"table": lambda g, out, table, ids: (0 * table).at[ids].add(g)},
    ("table", "overwrite", lambda g, out, table, ids: (0 * table).at[ids].set(g)),
    ("table", "overwrite", lambda g, out, table, ids: (0 * table).at[ids[::-1]].set(g[::-1])),
    ("table", "sign", lambda g, out, table, ids: (0 * table).at[ids].add(-g)),
    ("table", "factor", lambda g, out, table, ids: (0 * table).at[ids].add(g) / ids.size),
    ("table", "upstream", lambda g, out, table, ids: (0 * table).at[ids].add(ones(g))),
    ("table", "zero", lambda g, out, table, ids: 0 * table),
    ("table", "unknown", lambda g, out, table, ids: table.at[ids].add(g)),
)
def lookup(table, ids):
    return table[ids]


@case(
    lambda rng, n, m, k: [rng.normal(size=n), rng.integers(n, size=n + k), rng.normal(size=n + k)],
    {
        "x": lambda g, out, x, ids, w: (0 * x).at[ids].add(g * w),
        "w": lambda g, out, x, ids, w: g * x[ids],
    },
    ("x", "overwrite", lambda g, out, x, ids, w: (0 * x).at[ids].set(g * w)),
    ("x", "unknown", lambda g, out, x, ids, w: (0 * x).at[ids].add(g)),
    ("w", "upstream", lambda g, out, x, ids, w: x[ids]),
)
def weighted_pick(x, ids, w):
    return x[ids] * w


@case(
    lambda rng, n, m, k: [rng.normal(size=(n + 1, m))],
    {"x": lambda g, out, x: (0 * x).at[1:].add(g).at[:-1].add(-g)},
    ("x", "overwrite", lambda g, out, x: (0 * x).at[1:].set(g).at[:-1].set(-g)),
    ("x", "sign", lambda g, out, x: (0 * x).at[1:].add(-g).at[:-1].add(g)),
    ("x", "unknown", lambda g, out, x: (0 * x).at[1:].add(g).at[:-1].add(g)),
)
def difference(x):
    return x[1:] - x[:-1]


@case(
    normal("nm"),
    {"x": lambda g, out, x: g.reshape(x.shape[0], 3, -1).sum(axis=1)},
    ("x", "factor", lambda g, out, x: g.reshape(x.shape[0], 3, -1).mean(axis=1)),
    ("x", "upstream", lambda g, out, x: 3 * ones(x)),
    ("x", "unknown", lambda g, out, x: g.reshape(3, x.shape[0], -1).sum(axis=0)),
)
def upsample(x):
    return np.repeat(x, 3, axis=0)


@case(
    normal("nm"),
    {"x": lambda g, out, x: tn.cumsum(g[::-1], axis=0)[::-1]},
    ("x", "upstream", lambda g, out, x: tn.cumsum(ones(x), axis=0)[::-1]),
    ("x", "sign", lambda g, out, x: tn.cumsum(-g[::-1], axis=0)[::-1]),
    ("x", "unknown", lambda g, out, x: tn.cumsum(g[::-1], axis=0)),
)
def running_total(x):
    return np.cumsum(x, axis=0)

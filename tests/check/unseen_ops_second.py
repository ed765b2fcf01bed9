"""A second set of ops that a student might write, each with its right rules and with mistaken ones.

A model wrote them, and labelled each mistake, without sight of the checker.
"""

import numpy as np

import tinygrad_nu as tn
from tests.check.unseen_ops import Case, normal, ones, positive, rows

CASES = []
zeros = tn.zeros_like


def case(draw, rules, *mistakes):
    return lambda forward: CASES.append(Case(forward, draw, rules, list(mistakes)))


def windows(x):
    """The positions in each window of three neighbours."""
    return np.arange(x.shape[0] - 2)[:, None] + np.arange(3)


def mirrored(x):
    return np.pad(np.arange(x.shape[0]), 1, mode="reflect")


@case(
    normal("nm"),
    {"x": lambda g, out, x: g / (1 + tn.abs(x)) ** 2},
    ("x", "upstream", lambda g, out, x: (1 - tn.abs(out)) ** 2),
    ("x", "sign", lambda g, out, x: g * (tn.abs(x) - (1 + tn.abs(x))) / (1 + tn.abs(x)) ** 2),
    ("x", "zero", lambda g, out, x: g * (1 // (1 + tn.abs(x)) ** 2)),
    ("x", "unknown", lambda g, out, x: g / (1 + tn.abs(x))),
)
def softsign(x):
    return x / (1 + np.abs(x))


@case(
    positive("nmk"),
    {"p": lambda g, out, p: -g / (p * np.log(2))},
    ("p", "factor", lambda g, out, p: -g / p),
    ("p", "sign", lambda g, out, p: g / (p * np.log(2))),
    ("p", "upstream", lambda g, out, p: -1 / (p * np.log(2))),
    ("p", "unknown", lambda g, out, p: -g / (out * np.log(2))),
)
def surprisal_in_bits(p):
    return -np.log2(p)


@case(
    positive("nm", "m"),
    {"x": lambda g, out, x, p: g * p * out / x, "p": lambda g, out, x, p: (g * out * tn.log(x)).sum(axis=0)},
    ("p", "broadcast", lambda g, out, x, p: g * out * tn.log(x)),
    ("p", "zero", lambda g, out, x, p: zeros(p)),
    ("p", "unknown", lambda g, out, x, p: (g * out * tn.log(p)).sum(axis=0)),
    ("x", "upstream", lambda g, out, x, p: p * x ** (p - 1)),
    ("x", "unknown", lambda g, out, x, p: g * p * x**p),
)
def gamma_curve(x, p):
    return x**p


@case(
    normal("nmk", ""),
    {"x": lambda g, out, x, a: tn.where(x > 0, g, a * g), "a": lambda g, out, x, a: (g * x * (x < 0)).sum()},
    ("a", "broadcast", lambda g, out, x, a: tn.where(x > 0, 0, g * x)),
    ("a", "factor", lambda g, out, x, a: (g * tn.minimum(x, 0)).mean()),
    ("a", "sign", lambda g, out, x, a: (g * tn.relu(-x)).sum()),
    ("a", "upstream", lambda g, out, x, a: tn.minimum(x, 0).sum()),
    ("a", "zero", lambda g, out, x, a: (g * tn.minimum(tn.relu(x), 0)).sum()),
)
def prelu(x, a):
    return np.where(x > 0, x, a * x)


@case(
    lambda rng, n, m, k: [rng.normal(size=(n, m)), rng.uniform(0.5, 2, size=(n, 1))],
    {"x": lambda g, out, x, s: g / s, "s": lambda g, out, x, s: -rows(g * x) / s**2},
    ("s", "broadcast", lambda g, out, x, s: -g * x / s**2),
    ("s", "sign", lambda g, out, x, s: rows(g * out / s)),
    ("s", "unknown", lambda g, out, x, s: -rows(g * x) / s),
    ("s", "transpose", lambda g, out, x, s: (-rows(g * x) / s**2).T),
    ("x", "upstream", lambda g, out, x, s: ones(x) / s),
)
def divide_rows(x, s):
    return x / s


@case(
    normal("nm", "m"),
    {"t": lambda g, out, t, p: g * tn.cos(t - p), "p": lambda g, out, t, p: -(g * tn.cos(t - p)).sum(axis=0)},
    ("p", "sign", lambda g, out, t, p: (g * tn.cos(t - p)).sum(axis=0)),
    ("p", "broadcast", lambda g, out, t, p: -g * tn.cos(t - p)),
    ("p", "factor", lambda g, out, t, p: -(g * tn.cos(t - p)).mean(axis=0)),
    ("t", "unknown", lambda g, out, t, p: g * tn.cos(out)),
)
def shifted_wave(t, p):
    return np.sin(t - p)


@case(
    normal("nm", "mm"),
    {"x": lambda g, out, x, a: g[:, None] * (x @ (a + a.T)), "a": lambda g, out, x, a: (x.T * g) @ x},
    ("x", "transpose", lambda g, out, x, a: g[:, None] * (x @ a + x @ a)),
    ("x", "unknown", lambda g, out, x, a: g[:, None] * (x @ a.T)),
    ("a", "upstream", lambda g, out, x, a: x.T @ x),
    ("a", "broadcast", lambda g, out, x, a: tn.einsum("b,bi,bj->bij", g, x, x)),
    ("a", "factor", lambda g, out, x, a: 2 * (x.T * g) @ x),
)
def quadratic_form(x, a):
    return np.einsum("bi,ij,bj->b", x, a, x)


@case(
    normal("nm", "nm"),
    {
        "q": lambda g, out, q, k: g @ k / q.shape[1] ** 0.5,
        "k": lambda g, out, q, k: g.T @ q / q.shape[1] ** 0.5,
    },
    ("k", "transpose", lambda g, out, q, k: g @ q / q.shape[1] ** 0.5),
    ("k", "transpose", lambda g, out, q, k: q.T @ g / q.shape[1] ** 0.5),
    ("q", "factor", lambda g, out, q, k: g @ k),
    ("q", "upstream", lambda g, out, q, k: ones(out) @ k / q.shape[1] ** 0.5),
)
def attention_scores(q, k):
    return q @ k.T / np.sqrt(q.shape[1])


@case(
    normal("nn", "knm"),
    {"a": lambda g, out, a, h: (g @ h.mT).sum(axis=0), "h": lambda g, out, a, h: g + a.T @ g},
    ("a", "broadcast", lambda g, out, a, h: g @ h.mT),
    ("a", "transpose", lambda g, out, a, h: (h @ g.mT).sum(axis=0)),
    ("a", "zero", lambda g, out, a, h: zeros(a)),
    ("h", "transpose", lambda g, out, a, h: g + a @ g),
    ("h", "unknown", lambda g, out, a, h: a.T @ g),
)
def residual_mixing(a, h):
    return h + a @ h


@case(
    normal("nm", "km"),
    {
        "x": lambda g, out, x, c: 2 * (rows(g) * x - g @ c),
        "c": lambda g, out, x, c: 2 * (rows(g.T) * c - g.T @ x),
    },
    ("x", "factor", lambda g, out, x, c: rows(g) * x - g @ c),
    ("x", "broadcast", lambda g, out, x, c: 2 * g[:, :, None] * (x[:, None] - c)),
    ("c", "sign", lambda g, out, x, c: 2 * (g[:, :, None] * (x[:, None] - c)).sum(axis=0)),
    ("c", "upstream", lambda g, out, x, c: -2 * (x[:, None] - c).sum(axis=0)),
    ("c", "unknown", lambda g, out, x, c: -2 * g.T @ x),
)
def squared_distances(x, c):
    return ((x[:, None] - c) ** 2).sum(axis=-1)


@case(
    normal("nm", "m"),
    {"x": lambda g, out, x, c: g * tn.sign(x - c), "c": lambda g, out, x, c: g * tn.sign(c - x).sum(axis=0)},
    ("c", "broadcast", lambda g, out, x, c: -g * tn.sign(x - c)),
    ("x", "sign", lambda g, out, x, c: tn.where(x < c, g, -g)),
    ("x", "upstream", lambda g, out, x, c: tn.sign(x - c)),
    ("x", "unknown", lambda g, out, x, c: g * (x - c)),
)
def total_manhattan_distance(x, c):
    return np.abs(x - c).sum()


@case(
    lambda rng, n, m, k: [rng.normal(size=(n, m)), np.eye(m, dtype=int)[rng.integers(m, size=n)]],
    {"z": lambda g, out, z, y: g * (tn.softmax(z, axis=1) - y) / z.shape[0]},
    ("z", "factor", lambda g, out, z, y: g * (tn.softmax(z, axis=1) - y)),
    ("z", "sign", lambda g, out, z, y: g * (y - tn.softmax(z, axis=1)) / z.shape[0]),
    ("z", "upstream", lambda g, out, z, y: (tn.softmax(z, axis=1) - y) / z.shape[0]),
    ("z", "unknown", lambda g, out, z, y: g * (tn.softmax(z, axis=0) - y) / z.shape[0]),
    ("z", "zero", lambda g, out, z, y: g * (1 // z.shape[0]) * (tn.softmax(z, axis=1) - y)),
)
def cross_entropy(z, y):
    return np.mean(np.log(np.exp(z).sum(axis=1)) - (z * y).sum(axis=1))


@case(
    positive("nm", "m"),
    {"p": lambda g, out, p, q: g * (tn.log(p / q) + 1), "q": lambda g, out, p, q: -g * p.sum(axis=0) / q},
    ("p", "unknown", lambda g, out, p, q: g * tn.log(p / q)),
    ("q", "sign", lambda g, out, p, q: g * (p / q).sum(axis=0)),
    ("q", "broadcast", lambda g, out, p, q: -g * p / q),
    ("q", "zero", lambda g, out, p, q: 0 * q),
)
def divergence_from_prior(p, q):
    return (p * np.log(p / q)).sum()


@case(
    positive("nn"),
    {"x": lambda g, out, x: (g - rows(g * out)) / rows(x)},
    ("x", "unknown", lambda g, out, x: g / rows(x)),
    ("x", "unknown", lambda g, out, x: g * (1 - out) / rows(x)),
    ("x", "zero", lambda g, out, x: (g - g * rows(out)) / rows(x)),
    ("x", "transpose", lambda g, out, x: (g - rows(g * out)) / rows(x).T),
)
def transition_matrix(x):
    return x / x.sum(axis=1, keepdims=True)


@case(
    normal("nm"),
    {"x": lambda g, out, x: (g - out * rows(g * out) / x.shape[1]) / tn.sqrt(rows(x * x) / x.shape[1])},
    ("x", "unknown", lambda g, out, x: (g - out * rows(g * out)) / tn.sqrt(rows(x * x) / x.shape[1])),
    ("x", "unknown", lambda g, out, x: (g + out * rows(g * out) / x.shape[1]) * out / x),
    ("x", "factor", lambda g, out, x: (g - out * rows(g * out) / x.shape[1]) / tn.sqrt(rows(x * x))),
    ("x", "upstream", lambda g, out, x: (1 - out * rows(out) / x.shape[1]) * out / x),
)
def rms_norm(x):
    return x / np.sqrt(np.mean(x * x, axis=1, keepdims=True))


@case(
    positive("nn"),
    {"x": lambda g, out, x: (g * out)[:, None] / (x.shape[1] * x)},
    ("x", "factor", lambda g, out, x: (g * out)[:, None] / x),
    ("x", "transpose", lambda g, out, x: (g * out)[None, :] / (x.shape[1] * x)),
    ("x", "upstream", lambda g, out, x: out[:, None] / (x.shape[1] * x)),
    ("x", "unknown", lambda g, out, x: g[:, None] * x ** (1 / x.shape[1] - 1) / x.shape[1]),
)
def geometric_mean(x):
    return np.exp(np.log(x).mean(axis=1))


@case(
    lambda rng, n, m, k: [rng.normal(size=(n + 2, m)), rng.integers(n + 2, size=(k + 1, 3))],
    {"table": lambda g, out, table, bags: zeros(table).at[bags].add(g[:, None] / 3)},
    ("table", "overwrite", lambda g, out, table, bags: zeros(table).at[bags].set(g[:, None] / 3)),
    ("table", "factor", lambda g, out, table, bags: zeros(table).at[bags].add(g[:, None])),
    ("table", "upstream", lambda g, out, table, bags: zeros(table).at[bags].add(1 / 3)),
    ("table", "zero", lambda g, out, table, bags: zeros(table)),
)
def embedding_bag(table, bags):
    return table[bags].mean(axis=1)


@case(
    lambda rng, n, m, k: [rng.normal(size=(n, n)), *rng.integers(n, size=(2, n * n + k))],
    {"w": lambda g, out, w, i, j: zeros(w).at[i, j].add(g)},
    ("w", "overwrite", lambda g, out, w, i, j: zeros(w).at[i, j].set(g)),
    ("w", "overwrite", lambda g, out, w, i, j: zeros(w).at[i[::-1], j[::-1]].set(g[::-1])),
    ("w", "transpose", lambda g, out, w, i, j: zeros(w).at[j, i].add(g)),
    ("w", "upstream", lambda g, out, w, i, j: zeros(w).at[i, j].add(1.0)),
)
def bigram_scores(w, i, j):
    return w[i, j]


@case(
    lambda rng, n, m, k: [rng.normal(size=(n + k, m)), rng.normal(size=n), rng.integers(n, size=n + k)],
    {"x": lambda g, out, x, b, ids: g, "b": lambda g, out, x, b, ids: zeros(b).at[ids].add(-g.sum(axis=1))},
    ("b", "overwrite", lambda g, out, x, b, ids: zeros(b).at[ids].set(-g.sum(axis=1))),
    ("b", "broadcast", lambda g, out, x, b, ids: -tn.scatter_add(g, ids, size=len(b))),
    ("b", "sign", lambda g, out, x, b, ids: tn.scatter_add(g.sum(axis=1), ids, size=len(b))),
    ("b", "zero", lambda g, out, x, b, ids: tn.Value(np.zeros(b.shape))),
    ("x", "upstream", lambda g, out, x, b, ids: ones(x)),
)
def remove_group_bias(x, b, ids):
    return x - b[ids, None]


@case(
    normal("nm"),
    {"x": lambda g, out, x: g[1:-1].at[1].add(g[0]).at[-2].add(g[-1])},
    ("x", "overwrite", lambda g, out, x: zeros(x).at[mirrored(x)].set(g)),
    ("x", "overwrite", lambda g, out, x: g[1:-1].at[1].set(g[0]).at[-2].set(g[-1])),
    ("x", "unknown", lambda g, out, x: g[1:-1].at[0].add(g[0]).at[-1].add(g[-1])),
    ("x", "upstream", lambda g, out, x: tn.scatter_add(ones(out), mirrored(x), size=len(x))),
)
def reflect_pad(x):
    return np.pad(x, ((1, 1), (0, 0)), mode="reflect")


@case(
    lambda rng, n, m, k: [rng.normal(size=(n + 3, m))],
    {"x": lambda g, out, x: zeros(x).at[:-2].add(g).at[1:-1].add(g).at[2:].add(g) / 3},
    ("x", "overwrite", lambda g, out, x: zeros(x).at[:-2].set(g).at[1:-1].set(g).at[2:].set(g) / 3),
    ("x", "overwrite", lambda g, out, x: zeros(x).at[windows(x)].set(g[:, None] / 3)),
    ("x", "factor", lambda g, out, x: zeros(x).at[windows(x)].add(g[:, None])),
    ("x", "unknown", lambda g, out, x: tn.pad(g, ((1, 1), (0, 0)))),
)
def moving_average(x):
    return (x[:-2] + x[1:-1] + x[2:]) / 3


@case(
    lambda rng, n, m, k: [rng.normal(size=n + m), rng.normal(size=3)],
    {
        "x": lambda g, out, x, w: zeros(x).at[windows(x)].add(tn.outer(g, w)),
        "w": lambda g, out, x, w: g @ x[windows(x)],
    },
    ("x", "overwrite", lambda g, out, x, w: zeros(x).at[windows(x)].set(tn.outer(g, w))),
    ("x", "unknown", lambda g, out, x, w: zeros(x).at[windows(x)].add(tn.outer(g, w[::-1]))),
    ("x", "zero", lambda g, out, x, w: zeros(x)),
    ("w", "broadcast", lambda g, out, x, w: g[:, None] * x[windows(x)]),
    ("w", "factor", lambda g, out, x, w: g @ x[windows(x)] / len(g)),
)
def correlate(x, w):
    return np.correlate(x, w)


@case(
    lambda rng, n, m, k: [rng.normal(size=(n + 1, m))],
    {"x": lambda g, out, x: zeros(x).at[1:].add(g * x[:-1]).at[:-1].add(g * x[1:])},
    ("x", "overwrite", lambda g, out, x: zeros(x).at[1:].set(g * x[:-1]).at[:-1].set(g * x[1:])),
    ("x", "overwrite", lambda g, out, x: tn.concatenate([g[:1] * x[1:2], g * x[:-1]])),
    ("x", "unknown", lambda g, out, x: zeros(x).at[1:].add(g * x[1:]).at[:-1].add(g * x[:-1])),
    ("x", "upstream", lambda g, out, x: zeros(x).at[1:].add(x[:-1]).at[:-1].add(x[1:])),
)
def neighbour_products(x):
    return x[1:] * x[:-1]


@case(
    normal("nn", "nn"),
    {"a": lambda g, out, a, b: g @ b.T - b.T @ g, "b": lambda g, out, a, b: a.T @ g - g @ a.T},
    ("a", "transpose", lambda g, out, a, b: g @ b - b @ g),
    ("b", "sign", lambda g, out, a, b: g @ a.T - a.T @ g),
    ("b", "zero", lambda g, out, a, b: a.T * g - g * a.T),
    ("a", "unknown", lambda g, out, a, b: g @ b.T + b.T @ g),
)
def commutator(a, b):
    return a @ b - b @ a


@case(
    normal("nn"),
    {"a": lambda g, out, a: 3 * g * (a @ a).T},
    ("a", "transpose", lambda g, out, a: 3 * g * (a @ a)),
    ("a", "factor", lambda g, out, a: g * a.T @ a.T),
    ("a", "upstream", lambda g, out, a: 3 * a.T @ a.T),
    ("a", "unknown", lambda g, out, a: 3 * g * a.T**2),
)
def trace_of_cube(a):
    return np.trace(a @ a @ a)


@case(
    lambda rng, n, m, k: [rng.uniform(-0.9, 0.9, size=(n, n)) / n],
    {"a": lambda g, out, a: out.T @ g @ out.T},
    ("a", "sign", lambda g, out, a: -out.T @ g @ out.T),
    ("a", "transpose", lambda g, out, a: out @ g @ out),
    ("a", "transpose", lambda g, out, a: out.T @ g.T @ out.T),
    ("a", "unknown", lambda g, out, a: g * out**2),
)
def resolvent(a):
    return np.linalg.inv(np.eye(len(a)) - a)

"""Mistakes as they are made in users' own ops, and the cause that `gradcheck` gives for each."""

import numpy as np
import pytest

import tinygrad_nu as tn

IDS = np.array([2, 0, 2, 2, 1])


def convolve(x, w):
    return np.correlate(x, w)


def windows(g, w, size, put):
    total = tn.zeros_like(np.zeros(size))
    for start in range(len(g)):
        total = put(total.at[start : start + len(w)], g[start] * w)
    return total


# Each row: a forward, its inputs or their shapes, the right rule for x, and wrong ones by cause.
OPS = {
    "linear": (
        lambda x, w: x @ w.T,
        [(3, 3), (3, 3)],
        lambda g, out, x, w: g @ w,
        [
            ("transpose", lambda g, out, x, w: g @ w.T),
            ("transpose", lambda g, out, x, w: w.T @ g.T),
            ("upstream", lambda g, out, x, w: w),
            ("operand", lambda g, out, x, w: g @ x),
        ],
    ),
    "weight": (
        lambda x, a: a @ x,
        [(3, 4), (5, 3)],
        lambda g, out, x, a: a.T @ g,
        [
            ("transpose", lambda g, out, x, a: g.T @ a),
            ("transpose", lambda g, out, x, a: a @ g),
            ("transpose", lambda g, out, x, a: (g.T @ a).reshape(3, 4)),
            ("transpose", lambda g, out, x, a: a.reshape(3, 5) @ g),
            ("factor", lambda g, out, x, a: a.T @ g / 5),
        ],
    ),
    "bias": (
        lambda x, a: a + x,
        [(4,), (4, 4)],
        lambda g, out, x, a: g.sum(0),
        [
            ("broadcast", lambda g, out, x, a: g),
            ("broadcast", lambda g, out, x, a: g[0]),
            ("broadcast", lambda g, out, x, a: g.sum(1)),
            ("factor", lambda g, out, x, a: g.mean(0)),
        ],
    ),
    "wide bias": (
        lambda x, a: a + x,
        [(4,), (3, 4)],
        lambda g, out, x, a: g.sum(0),
        [("broadcast", lambda g, out, x, a: g.sum(1))],
    ),
    "row bias": (
        lambda x, a: a + x[:, None],
        [(4,), (4, 4)],
        lambda g, out, x, a: g.sum(1),
        [("broadcast", lambda g, out, x, a: g.sum(0))],
    ),
    "outer": (
        lambda x, a: np.outer(a, x),
        [(4,), (4,)],
        lambda g, out, x, a: a @ g,
        [
            ("transpose", lambda g, out, x, a: g @ a),
            ("broadcast", lambda g, out, x, a: (g * a[:, None]).sum(1)),
        ],
    ),
    "peak": (
        lambda x: -np.abs(x).min(0),
        [(4, 3)],
        lambda g, out, x: tn.where(-tn.abs(x) == out, g * out / x, 0.0),
        [("zero", lambda g, out, x: tn.where(-tn.abs(x) > out, g * out / x, 0.0))],
    ),
    "channel scale": (
        lambda x, a: a * x[:, None],
        [(3,), (2, 3, 5)],
        lambda g, out, x, a: (g * a).sum((0, 2)),
        [
            ("broadcast", lambda g, out, x, a: (g * a).sum(0)),
            ("broadcast", lambda g, out, x, a: (g * a).sum(2)[-1]),
            ("upstream", lambda g, out, x, a: a.sum((0, 2))),
            ("term", lambda g, out, x, a: g.sum((0, 2))),
        ],
    ),
    "lookup": (
        lambda x: x[IDS],
        [(4, 3)],
        lambda g, out, x: tn.zeros_like(x).at[IDS].add(g),
        [("overwrite", lambda g, out, x: tn.zeros_like(x).at[IDS].set(g))],
    ),
    "weighted lookup": (
        lambda x, w: (np.tanh(x[IDS]) * w).sum(1),
        [(4, 3), (5, 3)],
        lambda g, out, x, w: tn.zeros_like(x).at[IDS].add(g[:, None] * w * (1 - tn.tanh(x[IDS]) ** 2)),
        [
            (
                "overwrite",
                lambda g, out, x, w: (
                    tn.zeros_like(x).at[IDS].set(g[:, None] * w * (1 - tn.tanh(x[IDS]) ** 2))
                ),
            )
        ],
    ),
    "bag": (
        lambda x, ids: np.tanh(x[ids].sum()),
        [(4, 3), IDS],
        lambda g, out, x, ids: tn.zeros_like(x).at[ids].add(g * (1 - out**2)),
        [("overwrite", lambda g, out, x, ids: tn.zeros_like(x).at[ids].set(g * (1 - out**2)))],
    ),
    "column": (
        lambda x, a: a * x,
        [(4, 1), (4, 3)],
        lambda g, out, x, a: (g * a).sum(1, keepdims=True),
        [("shape", lambda g, out, x, a: (g * a).sum(1))],
    ),
    "faint": (
        lambda x: 1e-9 * np.sin(x),
        [(6,)],
        lambda g, out, x: 1e-9 * g * tn.cos(x),
        [("sign", lambda g, out, x: -1e-9 * g * tn.cos(x))],
    ),
    "far from 0": (
        lambda x: 1e8 + np.sin(x),
        [(6,)],
        lambda g, out, x: g * tn.cos(x),
        [("sign", lambda g, out, x: -g * tn.cos(x)), ("factor", lambda g, out, x: 1.1 * g * tn.cos(x))],
    ),
    "convolution": (
        convolve,
        [(7,), (3,)],
        lambda g, out, x, w: windows(g, w, 7, lambda at, part: at.add(part)),
        [
            ("overwrite", lambda g, out, x, w: windows(g, w, 7, lambda at, part: at.set(part))),
            ("index", lambda g, out, x, w: windows(g, w[::-1], 7, lambda at, part: at.add(part))),
        ],
    ),
    "upsample": (
        lambda x: np.repeat(x, 2),
        [(4,)],
        lambda g, out, x: g.reshape(4, 2).sum(1),
        [("broadcast", lambda g, out, x: g[::2]), ("factor", lambda g, out, x: g.reshape(4, 2).mean(1))],
    ),
    "softmax": (
        lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
        [(4, 4)],
        lambda g, out, x: out * (g - (g * out).sum(-1, keepdims=True)),
        [
            ("diagonal", lambda g, out, x: g * out * (1 - out)),
            ("branch", lambda g, out, x: g * out),
            ("axis", lambda g, out, x: out * (g - (g * out).sum())),
            ("axis", lambda g, out, x: out * (g - (g * out).sum(0))),
            ("upstream", lambda g, out, x: out * (1 - out.sum(-1, keepdims=True))),
            ("sign", lambda g, out, x: out * ((g * out).sum(-1, keepdims=True) - g)),
        ],
    ),
    "squared error": (
        lambda x, y: np.mean((x - y) ** 2),
        [(2, 3), (2, 3)],
        lambda g, out, x, y: g * (x - y) / 3,
        [
            ("factor", lambda g, out, x, y: g * 2 * (x - y)),
            ("upstream", lambda g, out, x, y: (x - y) / 3),
            ("term", lambda g, out, x, y: g * x / 3),
        ],
    ),
    "solve": (
        lambda x, a: np.linalg.inv(a + 5 * np.eye(3)) @ x,
        [(3,), (3, 3)],
        lambda g, out, x, a: g @ np.linalg.inv(a.numpy() + 5 * np.eye(3)),
        [("transpose", lambda g, out, x, a: np.linalg.inv(a.numpy() + 5 * np.eye(3)) @ g)],
    ),
    "one number": (
        lambda x: np.sin(x),
        [()],
        lambda g, out, x: g * tn.cos(x),
        [("operator", lambda g, out, x: g * tn.sin(x)), ("factor", lambda g, out, x: g * tn.cos(x) * 1.001)],
    ),
    "float32 inside": (
        lambda x: np.tanh(x.astype(np.float32)),
        [(3, 4)],
        lambda g, out, x: g * (1 - out**2),
        [("sign", lambda g, out, x: g * (out**2 - 1)), ("operand", lambda g, out, x: g * (1 - x**2))],
    ),
    "sort": (
        lambda x: np.sort(x),
        [(9,)],
        lambda g, out, x: g[np.argsort(np.argsort(x.numpy()))],
        [("transpose", lambda g, out, x: g[np.argsort(x.numpy())])],
    ),
}
MISTAKES = [
    pytest.param(name, cause, rule, id=f"{name}-{cause}-{number}")
    for name, (*_, wrong) in OPS.items()
    for number, (cause, rule) in enumerate(wrong)
]


def check(name, rule, seed=0):
    forward, shapes, *_ = OPS[name]
    op = tn.op(forward)
    op.rule("x")(rule)
    rng = np.random.default_rng([seed, 1])
    x, *others = (rng.normal(size=shape) if isinstance(shape, tuple) else shape for shape in shapes)
    return tn.gradcheck(lambda x: op(x, *others), x, seed=seed)


@pytest.mark.parametrize("name", OPS)
def test_the_right_rule_passes(name):
    for seed in range(3):
        report = check(name, OPS[name][2], seed)
        assert report and not report.notes


@pytest.mark.parametrize(("name", "cause", "rule"), MISTAKES)
def test_the_cause_is_named(name, cause, rule):
    assert [[fault.cause for fault in check(name, rule, seed).faults] for seed in range(3)] == [[cause]] * 3


def test_a_mean_for_a_sum_gives_its_factor_and_axis():
    (fault,) = check("channel scale", lambda g, out, x, a: (g * a).sum(0).mean(1)).faults
    assert fault.factor == pytest.approx(1 / 5)
    assert "a mean in place of a sum over axis 2 of (2, 3, 5)" in fault.hint


@pytest.mark.parametrize(
    ("rule", "axes"),
    [(lambda g, out, x, a: g * a, (0, 2)), (lambda g, out, x, a: (g * a)[..., 0].sum(0), (2,))],
)
def test_a_missing_sum_gives_its_axes(rule, axes):
    assert [fault.axes for fault in check("channel scale", rule).faults] == [axes]


@pytest.mark.parametrize(("name", "summed", "missing"), [("bias", 1, (0,)), ("row bias", 0, (1,))])
def test_a_sum_over_the_wrong_axis_gives_the_right_one(name, summed, missing):
    assert [fault.axes for fault in check(name, lambda g, out, x, a: g.sum(summed)).faults] == [missing]


def test_a_mean_for_a_sum_names_the_shape_that_is_summed():
    (fault,) = check("bias", lambda g, out, x, a: g.mean(0)).faults
    assert "over axis 0 of (4, 4)" in fault.hint


def test_no_formula_cites_a_gradient_that_the_rules_author_never_met():
    @tn.op(broadcasts=True)
    def swish(x, beta):
        return x / (1 + np.exp(-beta * x))

    swish.rule("beta")(lambda g, out, x, beta: g * np.nan)
    x = np.linspace(-1, 2, 6).reshape(2, 3)
    [fault] = tn.gradcheck(lambda beta: swish(x, beta), [0.5, 1.0, 2.0]).faults
    assert "NaN" in fault.hint and "dv1" not in repr(fault)

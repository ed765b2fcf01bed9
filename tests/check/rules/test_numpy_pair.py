"""`check_backward` on layers that are written in plain NumPy, with a cache."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tinygrad_nu import check_backward


def affine(x, w, b):
    out = x.reshape(len(x), -1).dot(w) + b
    return out, {"x": x, "w": w, "rows": x.reshape(len(x), -1)}


def relu(x):
    x[x < 0] = 0
    return x, {"x": x}


def batchnorm(x, gamma, beta, bn_param):
    mu = x.mean(axis=0)
    centred = x - mu
    var = np.mean(centred**2, axis=0)
    std = np.sqrt(var + bn_param.get("eps", 1e-5))
    normal = centred / std
    bn_param["running_mean"] *= 0.9
    bn_param["running_var"] = var
    return gamma * normal + beta, {"normal": normal, "std": std, "var": var, "gamma": gamma, "x": x}


def dropout(x, p, seed=None):
    if seed is not None:
        np.random.seed(seed)
    mask = (np.random.rand(*x.shape) < p) / p
    return x * mask, {"mask": mask, "p": p, "x": x}


def convolution(x, w, conv_param):
    stride = conv_param["stride"]
    out = np.zeros((len(x), (x.shape[1] - len(w)) // stride + 1))
    for i in range(out.shape[1]):
        out[:, i] = x[:, stride * i : stride * i + len(w)] @ w
    return out, {"x": x, "w": w, "stride": stride}


def unconvolved(g, x, w, stride, adds=1):
    dx, dw = np.zeros_like(x), np.zeros_like(w)
    for i in range(g.shape[1]):
        window = np.s_[:, stride * i : stride * i + len(w)]
        dx[window] = adds * dx[window] + np.outer(g[:, i], w)
        dw += g[:, i] @ x[window]
    return dx, dw


def embedding(ids, table):
    return table[ids], {"ids": ids, "table": table}


def softmax(x):
    e = np.exp(x - np.max(x, axis=1, keepdims=True))
    p = e / np.sum(e, axis=1, keepdims=True)
    return p, {"p": p}


def rnn_step(x, params):
    h = np.tanh(x @ params["W"] + params["b"])
    return h, {"h": h, "x": x, "W": params["W"]}


def squared_error(x, y):
    return float(np.sum((x - y) ** 2)), {"x": x, "y": y}


def inputs_of(forward):
    rng = np.random.default_rng(0)
    x, w, b, other = (rng.normal(size=shape) for shape in [(5, 4), (4, 3), (3,), (2, 4)])
    return {
        affine: (x.reshape(5, 2, 2).astype(np.float32), w, b),
        batchnorm: (x, *other, {"mode": "train", "running_mean": np.ones(4)}),
        dropout: (x, 0.6),
        convolution: (x.reshape(2, 10), b, {"stride": 2}),
        embedding: (np.array([[1, 0, 1], [3, 1, 3]]), x),
        rnn_step: (x, {"W": w, "b": b}),
        squared_error: (x, x[::-1]),
    }.get(forward, (x,))


DX, DW = "(g @ w.T).reshape(x.shape)", "rows.T @ g"
BN, SCALES = "(g - g.mean(0) - normal * (g * normal).mean(0))", "(g * normal).sum(0), g.sum(0)"
DZ = "(g * (1 - h**2))"
# Each row: a forward, what its backward returns from g and the cache, and the faults or the right inputs
LAYERS = [
    (affine, f"{DX}, {DW}, g.sum(0)", "x w b"),
    (affine, f"dict(db=g.sum(0), w={DW}, d_x={DX})", "x w b"),
    (affine, f"g @ w.T, {DW}, g.sum(0)", {"x": "shape"}),
    (affine, f"{DX}, g.T @ rows, g.mean(0)", {"w": "transpose", "b": "factor"}),
    (affine, f"{DX}, {DW}, g", {"b": "broadcast"}),
    (affine, f"{DW}, {DX}, g.sum(0)", {"x": "operand"}),
    (relu, "np.multiply(g, x > 0, out=g)", "x"),
    (relu, "g", {"x": "term"}),
    (relu, "1.0 * (x > 0)", {"x": "upstream"}),
    (relu, "g * (g > 0)", {"x": "operator"}),
    (batchnorm, f"{BN} * gamma / std, {SCALES}", "x gamma beta"),
    (batchnorm, f"{BN} * gamma / std, {SCALES}, None", "x gamma beta"),
    (batchnorm, f"{BN} / std, {SCALES}", {"x": "term"}),
    (batchnorm, f"{BN} * gamma / std**2, {SCALES}", {"x": "term"}),
    (batchnorm, f"(g - g.mean(0)) * gamma / std, {SCALES}", {"x": "branch"}),
    (batchnorm, f"(g - normal * (g * normal).mean(0)) * gamma / std, {SCALES}", {"x": "branch"}),
    (batchnorm, f"g * gamma / std, {SCALES}", {"x": "term"}),
    (batchnorm, f"{BN} * gamma / std, (g * x).sum(0), g.sum(0)", {"gamma": "operand"}),
    (batchnorm, f"{BN} * gamma / std, g.sum(0), (g * normal).sum(0)", {"gamma": "operand"}),
    (dropout, "g * mask", "x"),
    (dropout, "g * mask * p", {"x": "factor"}),
    (dropout, "g * (np.random.rand(*x.shape) < p) / p", {"x": "unknown"}),
    (convolution, "unconvolved(g, x, w, stride)", "x w"),
    (convolution, "unconvolved(g, x, w, stride, adds=0)", {"x": "overwrite"}),
    (embedding, "np.eye(5)[ids.ravel()].T @ g.reshape(6, 4)", "table"),
    (embedding, "None, np.eye(5)[ids.ravel()].T @ g.reshape(6, 4)", "table"),
    (embedding, "(table.fill(0), table.__setitem__(ids, g), table)[2]", {"table": "overwrite"}),
    (softmax, "p * (g - (g * p).sum(1, keepdims=True))", "x"),
    (softmax, "g * p * (1 - p)", {"x": "diagonal"}),
    (rnn_step, f"{DZ} @ W.T, dict(W=x.T @ {DZ}, b={DZ}.sum(0))", "x W b"),
    (rnn_step, f"dict(b={DZ}.sum(0), W=x.T @ (g * (1 - h)))", {"W": "exponent"}),
    (squared_error, "2 * g * (x - y)", "x"),
    (squared_error, "g * (x - y)", {"x": "factor"}),
]


def check(forward, returned, inputs):
    return check_backward(forward, lambda g, cache: eval(returned, globals() | cache | {"g": g}), *inputs)


@pytest.mark.parametrize(
    ("forward", "returned", "expected"),
    [pytest.param(*row, marks=[pytest.mark.slow] * (row[0] is batchnorm)) for row in LAYERS],
)
def test_a_layer(forward, returned, expected):
    inputs, state = inputs_of(forward), np.random.get_state()
    report = check(forward, returned, inputs)
    if isinstance(expected, str):
        assert report and report.right == expected.split()
    else:
        assert {fault.input: fault.cause for fault in report.faults} == expected
        assert {fault.op for fault in report.faults} == {forward.__name__}
    np.testing.assert_equal((inputs, np.random.get_state()), (inputs_of(forward), state))


def test_a_seed_or_a_generator_may_be_an_input(rng):
    def noisy(x, generator):
        noise = generator.normal(size=x.shape)
        return x * noise, noise

    assert check(dropout, "g * mask", (rng.normal(size=9), 0.5, 123))
    assert check_backward(noisy, np.multiply, np.ones(3), rng)


def test_several_outputs_get_a_gradient_each(rng):
    def cell(x, scale):
        return np.sin(x), scale * x.sum(0), (x, scale)

    def backward(d_sine, d_sum, cache):
        return d_sine * np.cos(cache[0]) + cache[1] * d_sum, d_sum @ cache[0].sum(0)

    assert check_backward(cell, backward, rng.normal(size=(3, 2)), 1.5).right == ["x", "scale"]


def test_a_fault_names_the_step_of_the_forward_and_the_backward_function():
    def backward(dout, cache):
        return {"x": (dout - dout.mean(0)) * cache["gamma"] / cache["std"]}

    report = check_backward(batchnorm, backward, *inputs_of(batchnorm))
    (fault,) = report.faults
    assert "centred is used 2 times" in fault.hint and "def backward" in fault.rule.text
    assert [note.split()[0] for note in report.notes] == ["gamma", "beta"]


def test_a_list_of_weights_does_not_go_unchecked_in_silence():
    report = check_backward(lambda x, ws: (x * ws[0], ws), lambda g, ws: g * ws[0], np.ones(3), [np.ones(3)])
    assert report.right == ["x"] and "input 1 were not checked" in report.notes[0]


def test_no_entry_of_a_dict_goes_unchecked_in_silence():
    def forward(p, q):
        return p["w"] * q["w"] + p["b"], (p["w"], q["w"])

    p, q = {"w": np.arange(3.0), "b": np.ones(3)}, {"w": np.ones(3)}
    with pytest.raises(ValueError, match="several inputs are called w"):
        check_backward(forward, lambda g, cache: ({"w": 5 * g}, {"w": g * cache[0]}), p, q)
    report = check_backward(forward, lambda g, cache: {"b": g}, p, q)
    assert report.right == ["b"] and [note.split()[0] for note in report.notes] == ["w"]


@pytest.mark.parametrize(
    ("forward", "backward", "x", "error", "words"),
    [
        (np.sin, np.multiply, np.ones(2), TypeError, r"must return \(out, cache\)"),
        (lambda x: (x > 0, x), np.multiply, np.ones(2), TypeError, "must return floats"),
        (lambda x: (x, 1), None, np.ones(2), TypeError, "two functions"),
        (lambda x: (x, 1), np.multiply, tn.Value([1.0]), TypeError, "takes NumPy arrays"),
        (lambda x: (x, 1), lambda g, cache: None, np.ones(2), ValueError, "no gradient"),
        (lambda x: (x, 1), lambda g, cache: (g, g), np.ones(2), ValueError, "2 gradients, but .* are x"),
        (lambda x: (x, 1), lambda g, cache: {"dy": g}, np.ones(2), ValueError, "for 'dy'"),
        (lambda x: (np.exp(x), 1), np.multiply, [1.0, 2.0], ValueError, "arrays, .* in place of a list"),
        (lambda x: (x / 2, 1), np.multiply, np.arange(2), ValueError, "Write 2.0 for 2"),
        (
            lambda x: (x * np.random.default_rng().random(), 1),
            np.multiply,
            np.ones(2),
            ValueError,
            "each time",
        ),
    ],
)
def test_what_cannot_be_checked_is_an_error(forward, backward, x, error, words):
    with pytest.raises(error, match=words):
        check_backward(forward, backward, x)

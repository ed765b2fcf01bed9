"""An MLP with embeddings, BatchNorm and cross-entropy, written from small ops and differentiated by hand."""

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.check.handwritten.passes import Pass, lines
from tinygrad_nu import Value

N = 16  # the batch
MLP = Pass(
    lambda rng, vocabulary, context, width, hidden: {
        "C": (vocabulary, width),
        "W1": (context * width, hidden),
        "b1": (hidden,),
        "gain": (1, hidden),
        "shift": (1, hidden),
        "W2": (hidden, vocabulary),
        "b2": (vocabulary,),
        "ids": rng.integers(vocabulary, size=(N, context)),
        "targets": rng.integers(vocabulary, size=N),
    },
    """emb = C[ids]; flat = emb.reshape(16, -1); pre = flat @ W1 + b1
    mean = pre.sum(0, keepdims=True) / 16; diff = pre - mean; diff2 = diff**2
    var = diff2.sum(0, keepdims=True) / 15; inv = (var + 1e-5)**-0.5; raw = diff * inv
    act = gain * raw + shift; h = tn.tanh(act); logits = h @ W2 + b2
    top = logits.max(1, keepdims=True); norm = logits - top; counts = norm.exp()
    total = counts.sum(1, keepdims=True); share = total**-1; probs = counts * share; logp = probs.log()
    loss = -logp[np.arange(16), targets].mean()""",
    """hot = np.eye(logp.shape[1], dtype=logp.dtype)[targets]; d_logp = -hot / 16; d_probs = d_logp / probs
    d_share = S(d_probs * counts, 1); d_total = -d_share * total**-2; d_counts = d_probs * share + d_total
    d_norm = d_counts * counts; d_top = -S(d_norm, 1); d_logits = d_norm + (logits == top) * d_top
    d_h = d_logits @ W2.T; d_W2 = h.T @ d_logits; d_b2 = d_logits.sum(0); d_act = d_h * (1 - h**2)
    d_gain = S(d_act * raw, 0); d_shift = S(d_act, 0); d_raw = d_act * gain; d_inv = S(d_raw * diff, 0)
    d_var = -0.5 * (var + 1e-5)**-1.5 * d_inv; d_diff2 = np.ones_like(diff2) * d_var / 15
    d_diff = d_raw * inv + 2 * diff * d_diff2; d_mean = -S(d_diff, 0); d_pre = d_diff + d_mean / 16
    d_flat = d_pre @ W1.T; d_W1 = flat.T @ d_pre; d_b1 = d_pre.sum(0); d_emb = d_flat.reshape(emb.shape)
    d_C = scattered(0 * C, ids, d_emb)""",
)
SIZES = (7, 3, 4, 9)
# For each tensor, some wrong gradients and their causes
ERRORS = {
    "logp": {"hot / 16": "sign", "-hot": "factor"},
    "probs": {"d_logp * probs": "operator", "d_logp / logp": "operand", "d_logp": "term"},
    "share": {"M(d_probs * counts, 1)": "factor", "S(d_probs * share, 1)": "operand"},
    "total": {"d_share * total**-2": "sign", "-d_share * total**-1": "exponent"},
    "counts": {"d_probs * share": "branch", "d_probs * share * d_total": "operator"},
    "norm": {"d_counts * norm": "operand", "d_counts * np.exp(counts)": "operand"},
    "h": {"d_logits @ W2.T / 16": "factor", "logits @ W2.T": "operand"},
    "W2": {"d_logits.T @ h": "transpose", "act.T @ d_logits": "operand"},
    "b2": {"d_logits.mean(0)": "factor", "d_logits": "broadcast", "d_logits[0]": "broadcast"},
    "act": {"d_h * (1 - act**2)": "operand", "1 - h**2": "upstream", "d_h * (1 - h)": "exponent"},
    "gain": {"(d_act * raw).sum(0)": "shape", "S(d_act * gain, 0)": "operand"},
    "shift": {"S(d_act, 1)": "broadcast", "M(d_act, 0)": "factor"},
    "raw": {"d_act * raw": "operand", "d_act / gain": "operator"},
    "inv": {"S(d_raw, 0)": "term", "S(d_raw * diff2, 0)": "exponent"},
    "var": {"-0.5 * (var + 1e-5)**-0.5 * d_inv": "exponent", "-((var + 1e-5)**-1.5) * d_inv": "factor"},
    "diff2": {"np.ones_like(diff2) * d_var / 16": "factor"},
    "diff": {"d_raw * inv": "branch", "d_raw * inv + diff * d_diff2": "factor"},
    "mean": {"S(d_diff, 0)": "sign", "-M(d_diff, 0)": "factor"},
    "pre": {"d_diff": "branch", "d_diff + d_mean": "factor"},
    "W1": {"flat.T @ d_diff": "operand", "d_pre.T @ flat": "transpose"},
    "emb": {"d_flat.reshape(16, 4, 3).mT": "transpose"},
    "C": {"scattered(0 * C, ids, d_emb, assign)": "overwrite"},
}


def is_felt(planted, name, **options):
    """Does the error change its tensor's gradient, and leave it wrong? Errors above it may make it 0."""
    gradients = []
    for errors in (planted, {key: text for key, text in planted.items() if key != name}, {}):
        mine = MLP.run("; ".join(f"d_{key} = {text}" for key, text in errors.items()), **options)[1]
        gradients += [gradient for value, gradient in mine.items() if value.name == name]
    wrong, *others = gradients
    return all(
        x.shape != wrong.shape or not np.allclose(wrong, x, 1e-2, 1e-4 * abs(x).max() + 1e-5) for x in others
    )


def plant_five(seed):
    """The causes that were planted and those that were found, by tensor."""
    rng = np.random.default_rng(seed)
    options = {"sizes": SIZES, "dtype": (np.float32, np.float64)[seed % 2], "seed": seed}
    while True:
        planted = {str(name): str(rng.choice([*ERRORS[name]])) for name in rng.choice([*ERRORS], 5, False)}
        with np.errstate(all="ignore"):
            if all(is_felt(planted, name, **options) for name in planted):
                break
    report = MLP.report("; ".join(f"d_{name} = {text}" for name, text in planted.items()), **options)
    assert len(report.faults) == len({fault.input for fault in report.faults})
    return {name: ERRORS[name][text] for name, text in planted.items()}, {
        f.input: f.cause for f in report.faults
    }


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_right_pass_has_a_right_row_for_each_tensor(dtype):
    report = MLP.report(sizes=SIZES, dtype=dtype)
    assert {f"d_{row.name}": row.verdict for row in report.rows} == dict.fromkeys(
        [name for name in lines(MLP.backward) if name != "hot"], "right"
    )


@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.slow)])
def test_five_errors_are_five_faults_by_name(seeds):
    for seed in seeds:
        planted, found = plant_five(seed)
        assert found.keys() == planted.keys(), seed


@pytest.mark.slow
@pytest.mark.parametrize("name", ERRORS)
def test_each_error_alone_has_its_cause(name):
    for text, cause in ERRORS[name].items():
        report = MLP.report(f"d_{name} = {text}", sizes=SIZES, dtype=np.float32)
        assert [(fault.input, fault.cause) for fault in report.faults] == [(name, cause)]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("d_inv = (d_raw * diff).sum(0)", "shape"),
        ("d_inv = d_raw * diff; d_var = S(-0.5 * (var + 1e-5)**-1.5 * d_inv)", "broadcast"),
        ("d_diff2 = d_var / 15", "shape"),
        ("d_mean = -d_diff", "broadcast"),
        ("d_raw = d_act * gain * np.nan", "unknown"),
    ],
)
def test_what_follows_from_an_unusable_gradient_is_no_fault(error, cause):
    report = MLP.report(f"{error}; d_b2 = -d_logits.sum(0)", sizes=SIZES)
    assert [(fault.input, fault.cause) for fault in report.faults] == [
        ("b2", "sign"),
        (error.split()[0][2:], cause),
    ]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "error", ["1e3 * g", "1e-3 * g", "g + 300", "g * 10.0 ** np.arange(-2, 3)", "100 * g**2"]
)
def test_rounding_after_a_wrong_gradient_is_no_fault(error, dtype, rng):
    x, g = rng.normal(size=(2, 32, 5)).astype(dtype)
    b = Value(rng.normal(size=5), requires_grad=True, dtype=dtype)
    a = x + b
    c = a - a.mean(0)
    dc = eval(error).astype(dtype)
    da = dc - dc.mean(0)
    report = tn.compare_gradients(c * g, {c: dc, a: da, b: da.sum(0)}, np.ones_like(g))
    assert [fault.input for fault in report.faults] == ["c"]

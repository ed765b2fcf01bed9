"""Engine, stage 6: the ops of attention.

Add four functions. Composed from ops that you have, they need no rules:

    def softmax(x):
        raise NotImplementedError


    def layernorm(x):
        raise NotImplementedError


    def attention(q, k, v):
        raise NotImplementedError


    def cross_entropy(logits, targets):
        raise NotImplementedError

- `softmax(x)` works along the last axis, also on entries as large as 1000 or as small as -1000.
- `layernorm(x)` is `(x - mean) / sqrt(variance + 1e-5)` along the last axis, where the variance is the mean
  of the squared deviations. It has no weights.
- `attention(q, k, v)` takes three Tensors of shape (B, T, D), and gives that shape. The scores are
  `q[b, t] . k[b, s] / sqrt(D)`. Position t takes a softmax over the positions s <= t, and with those weights
  the mean of `v[b, s]`.
- `cross_entropy(logits, targets)` takes a Tensor of shape (B, T, V) and a NumPy array of integers of shape
  (B, T). It gives a scalar: the mean over all B * T positions of `-log softmax(logits)[target]`. It stays
  finite for logits of 1000.
"""

# --- grading ---
from functools import partial
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
check = probes.stage("attention")
CONSTANT = "A path is treated as a constant"


def probabilities(x):
    return np.exp(x - np.logaddexp.reduce(x, -1, keepdims=True))


def normalised(x, ddof=0, inside=1e-5, outside=0.0):
    spread = np.sqrt(x.var(-1, keepdims=True, ddof=ddof) + inside) + outside
    return (x - x.mean(-1, keepdims=True)) / spread


def attended(q, k, v, power=0.5, weigh=lambda s, past: probabilities(np.where(past, s, -np.inf))):
    return weigh(q @ k.mT / q.shape[-1] ** power, np.tri(q.shape[1], dtype=bool)) @ v


def surprise(logits, targets):
    return np.mean(
        np.logaddexp.reduce(logits, -1) - np.take_along_axis(logits, targets[..., None], -1)[..., 0]
    )


@check()
def check_softmax(work):
    """softmax"""
    square, batch = probes.random((3, 3), (2, 3, 4))
    rows = np.sum(work.softmax(work.Tensor(square)).data, -1)
    assert probes.close(rows, np.ones(3)), (
        f"The rows do not sum to 1: for a 3 by 3 input, they sum to {rows.round(3)}. Divide by the sum along "
        "the last axis, with keepdims=True so that it lines up with the rows."
    )
    backwards = {
        "Only the Jacobian's diagonal: one score changes every probability of its row.": (
            lambda g, x: [g * probabilities(x) * (1 - probabilities(x))]
        ),
        f"{CONSTANT}: the denominator depends on x too, so compute it with Tensor ops.": (
            lambda g, x: [g * probabilities(x)]
        ),
    }
    probes.verify(work, "softmax(x)", work.softmax, probabilities, {"x": square}, backwards=backwards)
    probes.verify(work, "softmax(x)", work.softmax, probabilities, {"x": batch})


@check(check_softmax)
def check_large_scores(work):
    """softmax of large scores"""
    x = probes.random((2, 3))[0] + [[1000], [-1000]]
    assert np.isfinite(work.softmax(work.Tensor(x)).data).all(), (
        "Overflow in exp: exp(1000) is inf, and exp(-1000) is 0. Subtract from each row its own maximum."
    )
    probes.verify(work, "softmax(x)", work.softmax, probabilities, {"x": x})


@check()
def check_layernorm(work):
    """layernorm"""

    def spread(x):
        return np.sqrt(x.var(-1, keepdims=True) + 1e-5)

    eps = "A misplaced epsilon: 1e-5 is added to the variance, inside the root."
    forwards = {
        "The sample variance: divide the squared deviations by D, not by D - 1.": partial(normalised, ddof=1),
        eps: partial(normalised, inside=0, outside=1e-5),
        f"{eps} Yours has none.": partial(normalised, inside=0),
    }
    backwards = {
        f"{CONSTANT}: the mean and the variance depend on x too, so compute them with Tensor ops.": (
            lambda g, x: [g / spread(x)]
        ),
        f"{CONSTANT}: the variance depends on x too, so compute it with Tensor ops.": (
            lambda g, x: [(g - g.mean(-1, keepdims=True)) / spread(x)]
        ),
        f"{CONSTANT}: the mean depends on x too, so compute it with Tensor ops.": (
            lambda g, x: [(g - normalised(x) * (g * normalised(x)).mean(-1, keepdims=True)) / spread(x)]
        ),
    }
    probes.verify(
        work,
        "layernorm(x)",
        work.layernorm,
        normalised,
        {"x": probes.random((2, 3, 4))[0]},
        forwards,
        backwards,
    )


@check(check_large_scores)
def check_attention(work):
    """attention"""
    scale, future = "Wrong scale: divide the scores by sqrt(D).", "The future leaks"
    weighings = {
        f"{future}: there is no mask.": lambda s, past: probabilities(s),
        f"{future}: a score of 0 still gets the weight exp(0). Make it very negative.": (
            lambda s, past: probabilities(s * past)
        ),
        f"{future}: the mask is transposed.": lambda s, past: probabilities(np.where(past.T, s, -np.inf)),
        f"{future}: masked after the softmax, it stays in the denominator. Mask the scores.": (
            lambda s, past: probabilities(s) * past
        ),
    }
    forwards = {message: partial(attended, weigh=weigh) for message, weigh in weighings.items()}
    forwards[f"{scale} Yours are not scaled."] = partial(attended, power=0)
    forwards[f"{scale} Yours are divided by D."] = partial(attended, power=1)
    forwards["Queries and keys are swapped: row t holds the scores of query t."] = lambda q, k, v: attended(
        k, q, v
    )
    inputs = dict(zip("qkv", probes.random(*[(2, 3, 4)] * 3)))
    got = np.asarray(getattr(work.attention(*(work.Tensor(x.copy()) for x in inputs.values())), "data", ()))
    inverted = attended(*inputs.values(), weigh=lambda s, past: probabilities(np.where(past, -np.inf, s)))
    # The last position then sees nothing, and what it gets depends on the number that masks.
    assert not (got.shape == inverted.shape and probes.close(got[:, :-1], inverted[:, :-1])), (
        "The mask is inverted: it hides the past and shows the future. `np.tri` is 1 where a position may "
        "look, and the very negative number belongs where it is 0."
    )
    probes.verify(work, "attention(q, k, v)", work.attention, attended, inputs, forwards)


@check(check_large_scores)
def check_cross_entropy(work):
    """cross_entropy"""
    targets, [logits] = np.array([[0, 4, 2], [2, 2, 1]]), probes.random((2, 3, 5))
    divisor = "Wrong divisor: take the mean over the B * T positions. Yours divides the sum by"
    factors = {f"{divisor} {by}.": 6 / n for by, n in {"1": 1, "B": 2, "T": 3, "B * T * V": 30}.items()}
    factors["Wrong sign: the loss is minus the logarithm."] = -1
    forwards = {message: lambda x, c=c: c * surprise(x, targets) for message, c in factors.items()}
    f, reference = (lambda x: work.cross_entropy(x, targets)), partial(surprise, targets=targets)
    probes.verify(work, "cross_entropy(logits, targets)", f, reference, {"logits": logits}, forwards)

    logits[..., 3] += 1000
    assert (
        np.isfinite(f(work.Tensor(logits)).data) and np.isfinite(probes.gradients(work, f, logits)).all()
    ), (
        "The logarithm of 0 or of inf: a tiny probability rounds to 0, and exp(1000) overflows. Simplify "
        "log(softmax(x)) on paper, after subtracting each row's maximum."
    )
    probes.verify(work, "cross_entropy(logits, targets)", f, reference, {"logits": logits})

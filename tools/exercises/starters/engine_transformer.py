"""Engine, stage 8: train a transformer.

Add the model, and one step of gradient descent:

    def transformer(params, tokens):
        raise NotImplementedError


    def train_step(params, tokens, targets, lr):
        raise NotImplementedError

- `params` is a dict of leaf Tensors: `tokens` (V, D), `positions` (T, D), `query`, `key` and `value` (D, D),
  `up` (D, H), `down` (H, D) and `head` (D, V). A weight multiplies from the right, and there are no biases.
- The arguments `tokens` and `targets` are NumPy arrays of integers, of shape (B, T).
- `transformer` gives logits of shape (B, T, V). It starts x as each token's row of `params["tokens"]` plus
  its position's row. It adds to x the attention of three projections of layernorm(x), by `query`, `key` and
  `value`. It then adds to x the result of layernorm, `up`, relu and `down`, in that order. The logits are
  layernorm(x) times `head`.
- `train_step` moves every parameter by `lr` times its gradient, downhill on the cross-entropy. Afterwards
  `params` holds the new values, as leaves. It returns the loss before the step, as a float.
"""

# --- grading ---
from functools import partial
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np

FILE = "engine.py"
probes = SimpleNamespace(**run_path(str(Path(__file__).with_name("engine_probes.py")), run_name="probes"))
ops = probes.names_in("attention")
attended, normalised, surprise = ops["attended"], ops["normalised"], ops["surprise"]
check = probes.stage("transformer")
TOKENS, TARGETS = np.array([[0, 2, 2], [1, 0, 2]]), np.array([[2, 2, 1], [0, 2, 0]])


def weights(V=3, T=3, D=4, H=2):
    shapes = {"tokens": (V, D), "positions": (T, D), "query": (D, D), "key": (D, D), "value": (D, D)}
    shapes |= {"up": (D, H), "down": (H, D), "head": (D, V)}
    return {name: w / np.sqrt(len(w)) for name, w in zip(shapes, probes.random(*shapes.values()))}


def logits(table, positions, query, key, value, up, down, head, kept=("x", "x"), last=normalised, placed=1):
    """The options plant bugs. `kept` is what each half of the block adds its result to."""
    x = table[TOKENS] + placed * positions
    branches = [lambda n: attended(n @ query, n @ key, n @ value), lambda n: np.maximum(n @ up, 0) @ down]
    for branch, name in zip(branches, kept):
        x = {"x": x, "layernorm(x)": normalised(x), "nothing": 0}[name] + branch(normalised(x))
    return last(x) @ head


def tensors(work, arrays):
    return {name: work.Tensor(w.copy()) for name, w in arrays.items()}


@check()
def check_transformer(work):
    """transformer"""
    forwards = {
        "No positions: without them, attention cannot tell where a token is.": partial(logits, placed=0),
        "No last layernorm: normalise x before `head`.": partial(logits, last=lambda x: x),
    }
    for bug, wrong in {"A lost residual": "nothing", "A normalised residual": "layernorm(x)"}.items():
        halves = {"attention": (wrong, "x"), "`down`": ("x", wrong), "each half": (wrong, wrong)}
        for half, kept in halves.items():
            message = f"{bug}: add the result of {half} to x itself. Yours is added to {wrong}."
            forwards[message] = partial(logits, kept=kept)
    start = weights()

    def f(*params):
        return work.transformer(dict(zip(start, params)), TOKENS)

    probes.verify(work, "transformer(params, tokens)", f, logits, start, forwards)


@check(check_transformer)
def check_step(work):
    """train_step"""
    params, lr = tensors(work, weights()), 0.1
    for _ in range(2):
        before = {name: np.array(p.data) for name, p in params.items()}
        twins = tensors(work, before)
        work.backward(work.cross_entropy(work.transformer(twins, TOKENS), TARGETS))
        loss = work.train_step(params, TOKENS, TARGETS, lr)
        for name, p in params.items():
            assert isinstance(p, work.Tensor), f"Not a Tensor: params[{name!r}] is now {type(p).__name__}."
            moved, dw = p.data - before[name], twins[name].grad
            assert np.any(moved), (
                f"The update is lost: params[{name!r}] is unchanged. `p = ...` or `p -= ...` in a loop only "
                "rebinds the name p. Assign to `p.data`."
            )
            assert not probes.close(moved, lr * dw), (
                "Gradient ascent: the gradient points uphill. Subtract it."
            )
            assert probes.close(moved, -lr * dw), (
                f"Wrong step: for the change in {name}, {probes.mismatch(moved, -lr * dw)}."
            )
            assert len(work.topological_order(p)) == 1, (
                "The update is in the graph: each parameter now remembers all its earlier values, so every "
                "step is slower than the last. Update with arrays, and not with Tensor ops."
            )
        right = surprise(logits(*before.values()), TARGETS)
        assert not isinstance(loss, work.Tensor), "Not a float: a Tensor keeps its whole graph in memory."
        assert probes.close(loss, right), (
            f"Wrong value: the loss before the step was {right:.6g}, not {loss}."
        )


@check(check_step)
def check_learning(work):
    """it learns to repeat the previous token"""
    check_step(work)  # a wrong step can make the run very slow
    params, rng = tensors(work, weights(V=4, T=4, D=16, H=16)), np.random.default_rng(0)
    for _ in range(150):
        tokens = rng.integers(4, size=(16, 4))
        loss = work.train_step(params, tokens, tokens[:, [0, 0, 1, 2]], 0.3)
    assert loss < 0.3, f"It does not learn: after 150 steps the loss is {loss:.3g}. A blind guess has 1.39."

"""Whatever function of NumPy's or SciPy's is given a Value, the gradient is right or the user is told."""

import collections
import contextlib
import importlib
import io
import warnings

import numpy as np
import pytest

import tinygrad_nu as tn

NUMPY = ["numpy", "numpy.linalg", "numpy.fft", "numpy.ma", "numpy.emath", "numpy.polynomial.polynomial"]
SCIPY = [
    "special", "linalg", "stats", "fft", "signal", "ndimage", "integrate", "interpolate", "spatial.distance",
    "cluster.vq",
]  # fmt: skip
# These use files, change settings, run tests, leave memory unset, or crash on these calls with plain arrays.
# `polyvalfromroots` is another function for what is not an ndarray.
SKIPPED = (
    "save", "load", "from", "genfrom", "set", "test", "info", "show", "get_include", "print",
    "distance_transform", "polyvalfromroots",
)  # fmt: skip
RNG = np.random.default_rng(0)
VECTOR, MATRIX = RNG.uniform(0.2, 0.8, 4), RNG.uniform(0.1, 0.3, (3, 3)) + np.diag([0.4, 0.5, 0.6])
CALLS = [
    (VECTOR, lambda f, x: f(x)),
    (MATRIX, lambda f, x: f(x)),
    (VECTOR, lambda f, x: f(x, VECTOR[::-1] / 2)),
    (MATRIX, lambda f, x: f(MATRIX.T + 0.1, x)),
    (VECTOR, lambda f, x: f([x[0], x[1], x[3]])),
    (VECTOR, lambda f, x: f(VECTOR / 2, x[0])),
]


def functions(name):
    module = np.emath if name == "numpy.emath" else importlib.import_module(name)
    for member in (n for n in module.__all__ if not n.startswith(SKIPPED) and "empty" not in n):
        thing = getattr(module, member)
        if hasattr(thing, "logpdf"):
            yield f"{member}.logpdf", thing.logpdf
        elif callable(thing) and not isinstance(thing, type):
            yield member, thing


def objective(f, call):
    def loss(x):
        out = call(f, x)
        first = out[0] if isinstance(out, tuple) else out
        entries = np.ravel(first)
        return (entries * np.cos(np.arange(entries.size))).sum() + x.sum()

    return loss


def slopes(loss, point):
    """Central differences, or `None` where the function gives no smooth, repeatable float."""
    moves = np.eye(point.size).reshape(-1, *point.shape)
    try:
        first = loss(point.copy())
        if np.asarray(first).dtype != np.float64 or first != loss(point.copy()) or abs(first) > 1e6:
            return None
        found = [[(loss(point + h * m) - loss(point - h * m)) / (2 * h) for m in moves] for h in (1e-5, 1e-6)]
    except Exception:
        return None
    return np.reshape(found[0], point.shape) if np.allclose(*found, rtol=1e-4, atol=1e-6) else None


def by_backward(loss):
    def gradient(point):
        x = tn.Value(point, requires_grad=True)
        loss(x).backward()
        return x.grad

    return gradient


def verdict(gradient, point, expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            is_right = np.allclose(gradient(point).numpy(), expected, rtol=1e-3, atol=1e-5)
        except Exception:
            return "error"
    warned = any("gradient is incomplete" in str(warning.message) for warning in caught)
    return "right" if is_right else "warning" if warned else "silently wrong"


def sweep(module):
    verdicts = collections.defaultdict(list)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        for name, f in functions(module):
            for number, (point, call) in enumerate(CALLS):
                if (expected := slopes(loss := objective(f, call), point)) is not None:
                    for transform in (tn.grad, by_backward):
                        verdicts[verdict(transform(loss), point, expected)].append((name, number))
    return verdicts


@pytest.mark.parametrize(
    "module",
    [
        *(pytest.param(name, marks=pytest.mark.slow) for name in NUMPY),
        *(pytest.param(f"scipy.{name}", marks=pytest.mark.peers) for name in SCIPY),
    ],
)
def test_each_gradient_is_right_or_loud(module):
    verdicts = sweep(module)
    assert verdicts["silently wrong"] == []
    assert verdicts["warning"] or verdicts["error"]

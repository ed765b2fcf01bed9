"""Sorting, rounding and sampling: ties, NaN, distributions, and the same results when compiled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nu as tn
from tinygrad_nu import Value

backends = pytest.mark.parametrize("backend", ["numpy", "c"])
ODD = np.array([0.5, 1.5, -2.5, np.nan, np.inf, -np.inf, -0.0, 1234.567])


@backends
def test_numpys_spellings_compile(backend):
    def f(x):
        rounded = [np.round(x, n) for n in (-2, 0, 2)]
        return [np.isnan(x), np.isinf(x), np.isfinite(x), np.argsort(x), np.sort(x), np.ceil(x), *rounded]

    compiled = tn.jit(f, backend=backend)
    for x in (ODD, ODD[::-1]):
        for found, expected in zip(compiled(x), f(x), strict=True):
            assert_array_equal(found.numpy(), expected, strict=True)


def test_integers_round_to_integers():
    assert_array_equal(tn.round([15, 25, -149], -1).numpy(), [20, 20, -150], strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
@pytest.mark.parametrize("distinct", [3, 250])
def test_topk_prefers_the_first_of_equal_entries(dtype, distinct, rng):
    for x in rng.integers(distinct, size=(20, 2, 40)):
        values, indices = tn.topk(x.astype(dtype), 3)
        assert indices.tolist() == [sorted(range(40), key=lambda i, row=row: -row[i])[:3] for row in x]
        assert_array_equal(values.numpy(), np.sort(x)[:, :-4:-1])


def test_topk_shows_a_nan():
    assert tn.topk([*range(30), np.nan], 2).indices.tolist() == [30, 29]
    assert tn.topk([9, 9, *[0] * 30, np.nan], 2).indices.tolist() == [32, 0]


def test_samples_have_their_distribution(device):
    tn.seed(0)
    n, chances = 40_000, np.array([0.1, 0, 0.6, 0.3])
    logits = Value(np.log(chances, where=chances > 0, out=np.full(4, -np.inf)) + 1e6).to(device)
    classes = tn.categorical(logits[:, None], axis=0, size=n)
    assert classes.shape == (n, 1) and 1 not in classes.numpy()
    assert_allclose(np.bincount(classes.numpy()[:, 0]) / n, chances, atol=0.01)
    assert_allclose(np.bincount(tn.randint(-2, 3, n, device=device).numpy() + 2) / n, [0.2] * 5, atol=0.01)
    assert abs((tn.randint(2**32, size=n, device=device).numpy() % 2).mean() - 0.5) < 0.01
    assert tn.randint([1, 3], size=(99, 2), device=device).max(0).tolist() == [0, 2]


@backends
def test_compiled_draws_are_the_eager_ones(backend, rng):
    def draw(logits, high):
        return [tn.categorical(logits), tn.randint(0, high, 5)]

    logits, runs = rng.normal(size=(6, 9)).astype(np.float32), []
    for f in (draw, tn.jit(draw, backend=backend)):
        tn.seed(1)
        runs.append([[y.tolist() for y in f(logits, high)] for high in (10, 10, 1000)])
    assert runs[0] == runs[1] and runs[0][0] != runs[0][1]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tn.one_hot([0, 3], 3), r"class 3 is outside \[0, 3\)"),
        (lambda: tn.topk([1.0, 2.0], 3), "from 0 to the 2 entries"),
        (lambda: tn.randint(3, 3), "high - low"),
        (lambda: tn.randint(2.5), "integer bounds"),
        (lambda: tn.categorical([0.0, np.nan]), "logits that hold NaN"),
        (lambda: tn.categorical([-np.inf, -np.inf]), "only -inf"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=rf"test_discrete\.py.*{message}"):
        call()

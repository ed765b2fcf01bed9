"""Special and elementary functions at the ends of their domains, eager and in C."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nu as tn

NUMBERS = [
    0.0,
    -0.0,
    1,
    -1,
    2,
    -2,
    0.5,
    -2.5,
    1e-8,
    -1e-8,
    1.4616,
    9.99,
    30,
    -30.25,
    1e6,
    np.inf,
    -np.inf,
    np.nan,
]
IN_C = [
    *(
        special.erf,
        special.erfc,
        special.gamma,
        special.gammaln,
        special.digamma,
        special.expit,
        special.ndtr,
    ),
    *(np.tan, np.sinh, np.cosh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.sinc),
    *(np.exp2, np.log2, np.log10, np.cbrt, np.ceil, np.rint, np.trunc, np.nan_to_num),
]
PAIRS = [np.arctan2, np.hypot, np.logaddexp, np.logaddexp2, np.fmax, np.fmin]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_values_with_no_call_back_to_python(dtype, tolerance):
    def f(x):
        return [g(x) for g in IN_C] + [g(x[:, None], x) for g in PAIRS]

    x, compiled = np.array(NUMBERS, dtype), tn.jit(f, backend="c")
    for results in (compiled(x), f(tn.Value(x, requires_grad=True))):
        for g, found, expected in zip(IN_C + PAIRS, results, f(x), strict=True):
            assert_allclose(
                found.numpy(), expected, tolerance, tolerance / 100, err_msg=g.__name__, strict=True
            )
    assert "in NumPy" not in compiled.source()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("f", "x", "slopes"),
    [
        (lambda x: np.logaddexp(x[0], x[1]), [-np.inf, -np.inf], [0.5, 0.5]),
        (lambda x: np.logaddexp(x[0], x[1]), [-np.inf, 3], [0, 1]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: np.arctan2(x[0], x[1]), [0, 1e-200], [1e200, 0]),
        (lambda x: np.fmax(x[0], x[1]), [np.nan, 1], [0, 1]),
        (lambda x: np.nan_to_num(x, posinf=5).sum(), [np.nan, np.inf, 1], [0, 0, 1]),
        (lambda x: special.xlogy(0, x).sum(), [0, 2], [0, 0]),
        (lambda x: np.cumprod(x).sum(), [2, 0, 3, 0], [1, 8, 0, 0]),
        (lambda x: tn.grad(np.sinc)(x[0]), [0], [-(np.pi**2) / 3]),
        (lambda x: tn.grad(lambda t: np.logaddexp(t, 0))(x[0]), [0], [0.25]),
        (lambda x: tn.grad(tn.grad(tn.gammaln))(x[0]), [1], [-2 * 1.2020569031595942]),
    ],
)
def test_slopes_where_a_plain_formula_fails(f, x, slopes):
    assert_allclose(tn.grad(f)(np.array(x, float)).numpy(), slopes)

"""The vectorised float32 gamma functions against SciPy's in float64, over all magnitudes and at the poles."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_nu as tn


@pytest.mark.parametrize("name", ["gammaln", "digamma"])
def test_against_scipy(name, c, rng):
    sizes, edges = 10 ** rng.uniform(-44, 38.5, 5000), [0, -0.0, 1, 2, -1, -2, np.inf, -np.inf, np.nan]
    x = np.concatenate([rng.uniform(-30, 30, 20_000), sizes, -sizes, edges]).astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = getattr(special, name)(x.astype(np.float64)).astype(np.float32)
        assert_allclose(tn.jit(getattr(tn, name), c)(x).numpy(), wanted, rtol=3e-7, atol=1e-9, strict=True)

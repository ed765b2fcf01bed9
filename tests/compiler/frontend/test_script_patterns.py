"""No ordinary script gives other results when compiled, unless it is told so. A well-behaved one is not."""

import functools
import warnings

import numpy as np
import pytest

import tinygrad_nu as tn
from tests.compiler.frontend.script_patterns import PATTERNS


def outcome(pattern, backend):
    """Whether the compiled script observes what the eager one does, and what it was told."""
    expected = pattern(lambda function: function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            got = pattern(functools.partial(tn.jit, backend=backend))
        except Exception as error:
            return False, [f"{type(error).__name__}: {error}"]
    agrees = len(got) == len(expected) and all(
        np.shape(a) == np.shape(b) and np.allclose(a, b, rtol=1e-6, atol=1e-8, equal_nan=True)
        for a, b in zip(got, expected)
    )
    return agrees, [str(warning.message) for warning in caught]


# An argument that is neither a tensor nor hashable is a TypeError that says what to pass.
REFUSED = {"mutable_config_as_an_argument", "dataclasses_in_and_out"}


@pytest.mark.parametrize("backend", ["numpy", pytest.param("c", marks=pytest.mark.slow)], indirect=True)
@pytest.mark.parametrize("pattern", PATTERNS, ids=lambda pattern: pattern.__name__)
def test_none_differs_in_silence(pattern, backend):
    agrees, told = outcome(pattern, backend)
    if pattern.well_behaved and pattern.__name__ not in REFUSED:
        assert (agrees, told) == (True, [])
    else:
        assert agrees or told
        assert all("script_patterns.py:" in message or "cannot take" in message for message in told)
